"""Each page's Python runs, in order, beside the files that the page shows."""

import re

import pytest

from helpers import ROOT, run_python, write_files
from opsmith.cli import main

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, languages):
    return re.findall(rf"```(?:{languages})\n(.*?)```", page.read_text(), re.DOTALL)


@pytest.mark.parametrize(
    "page", [p for p in PAGES if blocks(p, "python|yaml")], ids=lambda p: p.name
)
def test_the_snippets_run(page, tmp_path):
    # A block that begins with a file's name is that file.
    named = ((re.match(r"(?:#|//) (\w+\.\w+)\n", text), text) for text in blocks(page, "yaml|cpp"))
    write_files(tmp_path, {name[1]: text for name, text in named if name})
    run_python("\n".join(blocks(page, "python")), cwd=tmp_path)
    for spec in tmp_path.glob("*.yaml"):
        assert main(["test" if "formula:" in spec.read_text() else "check", str(spec)]) == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    links = re.findall(r"\]\(([\w./]+)[)#]", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_demo_reaches_its_goal():
    output = run_python(
        "import runpy, sys; runpy.run_path(sys.argv[1], run_name='__main__')",
        ROOT / "examples/digits/demo.py",
    )
    assert float(re.search(r"Held-out accuracy: ([\d.]+)%", output)[1]) >= 95
    assert "2 passed, 0 failed" in output
