"""Whatever came before, generating through the cache gives what generating afresh does."""

import pytest

from opsmith import paths
from opsmith_codegen import incremental
from opsmith_codegen.diagnostics import GenerationError
from opsmith_codegen.emit.files import library_files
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
