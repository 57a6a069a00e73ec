"""Python environments that have an opsmith of their own, and nothing of the checkout."""

import os
import platform
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

LEVELS = ["x86-64-v2", "x86-64-v3", "x86-64-v4"]
IS_X86 = platform.machine() == "x86_64"


def runnable_levels():
    """As the C library sees it, which owes nothing to opsmith's own check."""
    report = subprocess.check_output(["/lib64/ld-linux-x86-64.so.2", "--help"], text=True)
    return [level for level in LEVELS if f"{level} (supported" in report]


def run(*command, check=True, **options):
    """Gives all that it printed."""
    result = subprocess.run(
        list(map(str, command)),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
        **options,
    )
    assert (result.returncode == 0) == check, result.stdout
    return result.stdout


class Environment:
    def __init__(self, folder):
        venv.create(folder, symlinks=True)
        self.folder = folder
        self.python = folder / "bin" / "python"
        self.site = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))

    def borrow_packages(self):
        """Python reads no .pth file in these folders, so the editable opsmith stays out."""
        folders = [path for path in sys.path if path.endswith("-packages")]
        (self.site / "borrowed.pth").write_text("\n".join(folders))
        return self

    def run(self, *arguments, check=True, cwd=None, **variables):
        env = os.environ | {"OPSMITH_CUDA": "OFF", **variables}
        return run(self.python, *arguments, check=check, cwd=cwd or self.folder, env=env)

    def pip(self, *arguments, **options):
        return self.run("-m", "pip", "--disable-pip-version-check", *arguments, **options)
