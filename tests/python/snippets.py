"""Follows a page of the manual as a reader would. As a script, it reads the page from stdin.

A block whose first line is a comment with a path is that file. Of the others, Python runs in one
session, shell commands run in the folder that the last ones left, a console block must print what
it shows, C++ is built and run, CMake is the project's, and data must parse.
"""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
import textwrap
import tomllib
from pathlib import Path
from typing import NamedTuple

import yaml

PROJECT = "cmake_minimum_required(VERSION 3.25)\nproject(reader LANGUAGES CXX)\n"
PARSERS = {"yaml": yaml.safe_load, "toml": tomllib.loads, "json": json.loads}
PROSE = ("", "text")
SHELL = ("sh", "console")


class Block(NamedTuple):
    language: str
    text: str
    line: int = 0

    def __str__(self):
        return f"```{self.language}\n{self.text}```\n"

    @property
    def path(self):
        found = re.match(r"(?:#|//) ([\w/.-]+\.\w+)\n", self.text)
        return found and found[1]

    @property
    def lines(self):
        """Those that a reader types at a shell."""
        lines = self.text.replace("\\\n", "").splitlines() if self.language in SHELL else []
        return lines if self.language == "sh" else [x[2:] for x in lines if x.startswith("$ ")]


def blocks(markdown):
    pattern = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
    return [
        Block(found[2], textwrap.dedent(found[3]), markdown.count("\n", 0, found.start()) + 2)
        for found in pattern.finditer(markdown)
    ]


def commands(line):
    """The words of each command on a line, without its variables and redirections."""
    words = shlex.shlex(line, posix=True, punctuation_chars=True)
    words.whitespace_split = True
    found, skips = [[]], False
    for word in words:
        if word in ("&&", "||", "|", ";"):
            found.append([])
        elif not (skips or word in ("<", ">", ">>") or (not found[-1] and "=" in word)):
            found[-1].append(word)
        skips = word in ("<", ">", ">>")
    return [command for command in found if command]


def is_the_projects(line):
    """Whether it builds or tests opsmith itself, which a test cannot do from within."""
    return any(re.match(r"\./dev$|tools/|\.ci/", command[0]) for command in commands(line))


def _shell(block):
    lines = [line for line in block.lines if not is_the_projects(line)]
    # bash -e goes on after a failure that comes before a &&.
    script = "\n".join(f"{line}\n(exit $?)" if "&&" in line else line for line in lines)
    with tempfile.NamedTemporaryFile("r") as place:
        result = subprocess.run(
            ["bash", "-euo", "pipefail", "-c", f"trap 'pwd >{place.name}' EXIT\n{script}"],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )
        os.chdir(place.read().rstrip("\n"))
    print(result.stdout, end="", flush=True)
    shown = "".join(x for x in block.text.splitlines(keepends=True) if not x.startswith("$ "))
    if block.language == "console" and shown:
        # The page may be showing a failure. "..." stands for what varies.
        pattern = ".*".join(map(re.escape, shown.split("...")))
        assert re.fullmatch(pattern, result.stdout, re.DOTALL), f"the page shows:\n{shown}"
    else:
        assert result.returncode == 0, f"it exited with {result.returncode}"


def _cpp(block):
    source = block.text
    if "int main(" not in source:
        heading, body = re.fullmatch(r"((?:#.*\n|\n)*)((?s:.*))", source).groups()
        source = f"{heading}int main() {{\n{body}}}\n"
    folder = Path(tempfile.mkdtemp(dir="."))
    (folder / "main.cc").write_text(source)
    (folder / "CMakeLists.txt").write_text(
        f"{PROJECT}find_package(opsmith REQUIRED)\nadd_executable(main main.cc)\n"
        "target_link_libraries(main PRIVATE opsmith::program opsmith_static)\n"
    )
    configure = f'cmake -GNinja -S {folder} -B {folder}/build -Dopsmith_ROOT="$(opsmith cmakedir)"'
    _shell(Block("sh", f"{configure}\ncmake --build {folder}/build\n{folder}/build/main\n"))


def _follow(block, session):
    if block.path:
        Path(block.path).parent.mkdir(parents=True, exist_ok=True)
        Path(block.path).write_text(block.text, encoding="utf-8")
    elif block.language == "python":
        # From a file, since torch.compile and others ask for the source.
        with tempfile.NamedTemporaryFile(
            "w", suffix=".py", dir=session["__dir"], delete=False
        ) as f:
            f.write(block.text)
        exec(compile(block.text, f.name, "exec"), session)
    elif block.language in SHELL:
        _shell(block)
    elif block.language == "cpp":
        _cpp(block)
    elif block.language == "cmake":
        Path("CMakeLists.txt").write_text(PROJECT + block.text)
    elif block.language not in PROSE:
        PARSERS[block.language](block.text)


def main():
    with tempfile.TemporaryDirectory() as sources:
        session = {"__name__": "__main__", "__dir": sources}
        for block in blocks(sys.stdin.read()):
            print(f"--- {block.language}: {block.text.splitlines()[0]}", flush=True)
            _follow(block, session)


if __name__ == "__main__":
    main()
