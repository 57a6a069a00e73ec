"""Whatever came before, generating through the cache gives what generating afresh does."""

import shutil

import pytest

from helpers import ROOT, run_python
from opsmith import paths
from opsmith_codegen import incremental
from opsmith_codegen.diagnostics import GenerationError
from opsmith_codegen.emit.files import library_files, runtime_files
from opsmith_codegen.library import Layout, Library


def spec(name, formula):
    return (
        f"op: {name}\ntypes:\n  T: floating\ninputs:\n  x: T[*s]\n"
        f"outputs:\n  out: T[*s]\nformula: {formula}\n"
    )


class Folder:
    def __init__(self, root):
        self.specs, self.cache = root / "opdefs", root / "cache"
        self.specs.mkdir()
        self.layout = Layout.at(root)

    def write(self, name, formula, file=None):
        (self.specs / f"{file or name}.yaml").write_text(spec(name, formula))

    def generate(self):
        return incremental.generate(self.layout, paths.BUILTIN_SPECS, self.cache)[1]

    def afresh(self):
        return library_files(Library(self.layout, paths.BUILTIN_SPECS))


@pytest.fixture
def folder(tmp_path):
    folder = Folder(tmp_path)
    folder.write("inner", "gelu(x) * 2")
    folder.write("middle", "inner(x) + 1")
    folder.write("outer", "middle(x) * x")
    folder.write("apart", "x * x")
    folder.generate()
    return folder


@pytest.mark.parametrize(
    ("name", "made"),
    [
        ("outer", {"outer"}),
        ("inner", {"inner", "middle", "outer"}),
        ("gelu", {"gelu", "inner", "middle", "outer"}),
        ("unrelated", {"unrelated"}),
    ],
)
def test_an_edit_remakes_the_ops_that_it_reaches(folder, monkeypatch, name, made):
    asked, make = [], incremental._make
    monkeypatch.setattr(incremental, "_make", lambda *args: asked.extend(args[2]) or make(*args))
    folder.write(name, "x * 7")
    assert folder.generate() == folder.afresh()
    assert folder.generate() == folder.afresh()
    assert sorted(path.stem for path in asked) == sorted(made)


def test_a_spec_may_be_moved_or_deleted(folder):
    (folder.specs / "more").mkdir()
    (folder.specs / "inner.yaml").rename(folder.specs / "more/inner.yaml")
    assert folder.generate() == folder.afresh()
    (folder.specs / "apart.yaml").unlink()
    assert folder.generate() == folder.afresh()


@pytest.mark.parametrize(
    "edit",
    [
        lambda folder: (folder.specs / "inner.yaml").unlink(),
        lambda folder: folder.write("inner", "outer(x)"),
        lambda folder: folder.write("a_part", "x"),
        lambda folder: folder.write("apart_grad", "x"),
        lambda folder: folder.write("apart", "x", file="copy"),
        lambda folder: (folder.specs / "apart.yml").write_text(spec("apart", "x")),
    ],
)
def test_mistakes_are_reported_as_without_a_cache(folder, edit):
    edit(folder)
    with pytest.raises(GenerationError) as wanted:
        folder.afresh()
    with pytest.raises(GenerationError) as found:
        folder.generate()
    assert str(found.value) == str(wanted.value)


def test_a_cache_that_is_cut_short_or_cannot_be_written_is_ignored(folder):
    (saved,) = folder.cache.iterdir()
    saved.write_bytes(saved.read_bytes()[:-500])
    assert folder.generate() == folder.afresh()
    folder.cache = saved / "not_a_folder"
    assert folder.generate() == folder.afresh()


def test_batches_in_other_processes_give_the_same_files(folder, monkeypatch):
    monkeypatch.setattr(incremental, "_BATCH", 1)
    folder.cache = folder.cache.with_name("empty")
    assert folder.generate() == folder.afresh()


@pytest.mark.parametrize("part", ["", "opdefs/middle.yaml"])
def test_a_build_gets_just_the_files_that_it_needs(folder, part):
    layout = Layout.at(folder.specs.parent / part)
    ops, files = incremental.generate_for_build(layout, paths.BUILTIN_SPECS, folder.cache)
    assert files == runtime_files(Library(layout, paths.BUILTIN_SPECS))
    assert len(ops) == (2 if part else 4)


@pytest.mark.parametrize(
    "edited",
    [
        "emit/templates/header.h.j2",
        *(pytest.param(name, marks=pytest.mark.slow) for name in ("emit/cpp.py", "built-in")),
    ],
)
def test_a_changed_template_generator_or_built_in_op_empties_the_cache(folder, edited, tmp_path):
    generator = shutil.copytree(ROOT / "codegen/opsmith_codegen", tmp_path / "opsmith_codegen")
    builtin = shutil.copytree(paths.BUILTIN_SPECS, tmp_path / "builtin")
    code = """
        import pathlib, sys
        from opsmith_codegen import incremental, library
        root = pathlib.Path(sys.argv[1])
        assert pathlib.Path(incremental.__file__).resolve().is_relative_to(root.resolve())
        _, files = incremental.generate(library.Layout.at(root), root / "builtin", root / "cache")
        print(ascii(files))
    """
    # An editable install's finder would come before the copy.
    code = (
        """
        import sys
        sys.meta_path[:] = [f for f in sys.meta_path if "Redirect" not in type(f).__name__]"""
        + code
    )
    before = run_python(code, tmp_path, cwd=tmp_path)
    path, old, new = {
        "emit/templates/header.h.j2": (generator / edited, "#pragma once", "#pragma once // new"),
        "emit/cpp.py": (generator / edited, "WIDTH = 100", "WIDTH = 60"),
        "built-in": (builtin / "math/multiply.yaml", "out.grad *", "2 * out.grad *"),
    }[edited]
    path.write_text(path.read_text().replace(old, new))
    after = run_python(code, tmp_path, cwd=tmp_path)
    assert after != before
    shutil.rmtree(folder.cache)
    assert run_python(code, tmp_path, cwd=tmp_path) == after
