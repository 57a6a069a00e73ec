"""Every snippet of the manual runs as it is written. snippets.py says how."""

import importlib
import importlib.util
import os
import pkgutil
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

import snippets
from environments import Environment, run
from helpers import ROOT, run_python
from opsmith import commands
from opsmith.cli import main
from opsmith.hosts.onnxruntime import ADAPTER
from snippets import Block

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FRAMEWORKS = ("torch", "jax", "onnx", "onnxruntime", "transformers")

# What a page takes its reader to have. $CHECKOUT is this one.
GIVEN = {
    "benchmarking.md": """
        opsmith new my_ops && cp "$CHECKOUT/examples/llm/opdefs/rms_norm.yaml" my_ops/opdefs
    """,
    "building.md": "mkdir my_ops && echo 'int main() {}' > my_ops/app.cc",
    "changes.md": """
        git init -qb main && mkdir opdefs && cp "$CHECKOUT/examples/llm/opdefs/rms_norm.yaml" opdefs
        git add . && git -c user.name=t -c user.email=t@example.org commit -qm.
        sed -i s/1e-6/1e-5/ opdefs/rms_norm.yaml
    """,
    "packaging.md": "opsmith new my_ops && cd my_ops",
    "saving.md": 'ln -s "$CHECKOUT/runtime" runtime',
}


def blocks_of(page):
    return snippets.blocks(page.read_text(encoding="utf-8"))


def frameworks_of(block):
    imported = re.findall(r"^(?:import|from) (\w+)", block.text, re.MULTILINE)
    return set(imported) & set(FRAMEWORKS) if block.language == "python" else set()


def is_heavy(block):
    light = r"opsmith (new|add|check|show|diff|schema|generate)\b|(cd|git|protoc)\b"
    typed = [line for line in block.lines if not snippets.is_the_projects(line)]
    words = [" ".join(command) for line in typed for command in snippets.commands(line)]
    is_built = block.language in ("cpp", "cmake") and not block.path
    return is_built or frameworks_of(block) or not all(re.match(light, each) for each in words)


def light_start(page):
    blocks = blocks_of(page)
    return blocks[: next((i for i, block in enumerate(blocks) if is_heavy(block)), None)]


def release_of_onnxruntime(folder):
    """Laid out as ONNX Runtime's own archives are, from its header and its wheel."""
    cache = (ROOT / "build/CMakeCache.txt").read_text()
    given = re.search("^OPSMITH_ONNXRUNTIME_INCLUDE:.*=(.*)", cache, re.MULTILINE)[1]
    package = Path(importlib.util.find_spec("onnxruntime").origin).parent
    (library,) = package.glob("capi/libonnxruntime.so.*")
    (folder / "lib").mkdir(parents=True)
    (folder / "include").symlink_to(given or ROOT / ".onnxruntime")
    for name in ("libonnxruntime.so", "libonnxruntime.so.1"):
        (folder / "lib" / name).symlink_to(library)
    return folder


def follow(page, blocks, tmp_path):
    """In an empty folder, and an environment where pip can install without touching this one."""
    needed = {name for block in blocks for name in frameworks_of(block)}
    variables = {"CHECKOUT": str(ROOT)}
    if missing := [name for name in needed if importlib.util.find_spec(name) is None]:
        pytest.skip(f"the page needs {missing}")
    if "onnxruntime" in needed:
        if not ADAPTER.exists():
            pytest.skip("opsmith was built without ONNX Runtime's header")
        variables["ORT"] = str(release_of_onnxruntime(tmp_path / "onnxruntime"))

    own = Environment(tmp_path / "environment")
    (own.site / "outer.pth").write_text(
        f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})"
    )
    pip = own.python.with_name("pip")
    pip.write_text(f'#!/bin/sh\nexec {shlex.quote(str(own.python))} -m pip "$@"\n')
    pip.chmod(0o755)
    variables["PATH"] = f"{pip.parent}:{Path(sys.executable).parent}:{os.environ['PATH']}"

    folder = tmp_path / "reader"
    folder.mkdir()
    steps = "".join(map(str, [Block("sh", f"{GIVEN.get(page.name, 'true').strip()}\n"), *blocks]))
    run(own.python, snippets.__file__, input=steps, cwd=folder, env=os.environ | variables)
    return folder


def pages(keep):
    return pytest.mark.parametrize("page", list(filter(keep, PAGES)), ids=lambda page: page.name)


@pages(lambda page: any(block.language not in snippets.PROSE for block in light_start(page)))
def test_the_snippets_run_up_to_the_first_heavy_one(page, tmp_path):
    blocks = light_start(page)
    folder = follow(page, blocks, tmp_path)
    for name in (block.path for block in blocks if block.path and block.language == "yaml"):
        (spec,) = folder.rglob(name)
        stands_alone = spec.parent == folder and "formula:" in spec.read_text()
        assert main([*(["test", "--no-hosts"] if stands_alone else ["check"]), str(spec)]) == 0


@pytest.mark.slow
@pages(lambda page: any(map(is_heavy, blocks_of(page))))
def test_all_the_snippets_run(page, tmp_path):
    follow(page, blocks_of(page), tmp_path)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("nvcc"), reason="there is no nvcc")
@pages(lambda page: any((block.path or "").endswith(".cu") for block in blocks_of(page)))
def test_the_cuda_kernels_compile(page, tmp_path):
    files = [block for block in blocks_of(page) if block.path]
    code = "".join(
        f"opsmith.build({block.path[:-2] + 'yaml'!r}, cuda=True)\n"
        for block in files
        if block.path.endswith(".cu")
    )
    follow(page, [*files, Block("python", f"import opsmith\n{code}")], tmp_path)


def check_command(words):
    if words[0] == "opsmith":
        assert main(words[1:]) == 0
    elif words[0] == "./dev":
        assert re.search(f"^  {words[1]} ", run(ROOT / "dev", "help"), re.MULTILINE), words
    elif words[0].startswith(("tools/", ".ci/")):
        assert os.access(ROOT / words[0], os.X_OK), words


@pages(blocks_of)
def test_every_snippet_is_well_formed(page, monkeypatch):
    """This covers the heavy ones in CI, and the project's own commands, which are never run."""
    for found in pkgutil.iter_modules(commands.__path__):
        module = importlib.import_module(f"{commands.__name__}.{found.name}")
        monkeypatch.setattr(module, "run", lambda _: 0)
    blocks = blocks_of(page)
    assert 2 * len(blocks) == len(re.findall("^ *```", page.read_text(), re.MULTILINE))
    for block in blocks:
        if block.language == "python":
            compile("\n" * (block.line - 1) + block.text, page, "exec")
        elif block.language in snippets.PARSERS:
            snippets.PARSERS[block.language](block.text)
        elif block.language in snippets.SHELL:
            subprocess.run(["bash", "-n"], input="\n".join(block.lines), text=True, check=True)
            for words in (words for line in block.lines for words in snippets.commands(line)):
                check_command(words)
        elif block.language in snippets.PROSE:
            assert not re.match(r"\$ |opsmith \w|pip |cmake ", block.text), f"make it sh: {block}"
        else:
            assert block.language in ("cpp", "cmake") or block.path, block


@pytest.mark.parametrize(
    "wrong",
    [
        Block("python", "assert 1 == 2\n"),
        Block("sh", "false && true\ntrue\n"),
        Block("console", "$ echo 1\n2\n"),
        Block("toml", "a = \n"),
    ],
    ids=lambda block: block.language,
)
def test_a_wrong_snippet_is_caught(wrong, tmp_path):
    with pytest.raises(AssertionError, match=f"--- {wrong.language}: {re.escape(wrong.text[:3])}"):
        follow(PAGES[0], [wrong], tmp_path)


def anchors(page):
    text = re.sub("```.*?```", "", page.read_text(), flags=re.DOTALL)
    headings = re.findall("^#+ (.*)", text, re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pages(None)
def test_the_links_lead_somewhere(page):
    def leads(path, anchor):
        target = page.parent / path if path else page
        return target.exists() and (not anchor or anchor in anchors(target))

    links = re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text())
    assert [link for link in links if not leads(*link)] == []


def test_the_demo_reaches_its_goal():
    output = run_python(
        "import runpy, sys; runpy.run_path(sys.argv[1], run_name='__main__')",
        ROOT / "examples/digits/demo.py",
    )
    assert float(re.search(r"Held-out accuracy: ([\d.]+)%", output)[1]) >= 95
    assert "2 passed, 0 failed" in output
