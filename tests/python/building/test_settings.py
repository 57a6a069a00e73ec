"""`[tool.opsmith]`. test_installed.py gives the same library to pip and to CMake."""

import pytest

import opsmith
from custom_library import ANSWER, make_archive, write_custom_library
from helpers import unary_spec, write_files, write_library
from opsmith._op import lookup
from opsmith.cli import main


def test_opsmith_build_honours_the_settings_and_sees_each_change(tmp_path):
    folder = write_custom_library(tmp_path / "any name")
    lib = opsmith.build(folder)
    assert lib.probe([0.0, 0.0])[0] == ANSWER
    assert lookup(f"{lib.__name__}._probe").type == "custom.probe"

    make_archive(folder, 5000)
    assert opsmith.build(folder).probe([0.0, 0.0])[0] == ANSWER + 1000
    settings = folder / "pyproject.toml"
    settings.write_text(settings.read_text().replace("-DTENS=20", "-DTENS=30"))
    assert opsmith.build(folder).probe([0.0, 0.0])[0] == ANSWER + 1010


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("include_dirs = []", "no key 'include_dirs'\nnote: did you mean 'include-dirs'"),
        ("sources = 'a.cc'", "sources must be a list of strings"),
        ("compile-flags = [2]", "compile-flags must be a list of strings"),
        ("sources = ['src/*.cc']", r"'src/\*.cc' matches no source file"),
        ("include-dirs = ['nowhere']", "there is no folder 'nowhere'"),
        ("compile-flags = ['-march=native']", "'-march=native' would crash on other CPUs"),
        ("compile-flags = ['-mavx512f']", "'-mavx512f' would crash on other CPUs"),
        ("link-flags = ['lib/a.a']", "neither an option nor a full path"),
        ("name = 'my-ops'", "cannot be called 'my-ops'"),
        ("name = 'opsmith'", "cannot be called 'opsmith'"),
        ("name = ", "at line 2"),
    ],
)
def test_a_bad_setting_is_named(tmp_path, setting, message):
    write_library(tmp_path, f=unary_spec("f", "x"))
    assert main(["generate", str(tmp_path)]) == 0
    write_files(tmp_path, {"pyproject.toml": f"[tool.opsmith]\n{setting}\n"})
    with pytest.raises(opsmith.Error, match=f"pyproject.toml: error: .*{message}"):
        opsmith.build(tmp_path)
