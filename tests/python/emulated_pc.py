"""Runs a shell script in Linux on Bochs, which emulates AVX-512 where QEMU does not.

It needs Debian's bochs, bochs-term, busybox-static, cpio, genisoimage and isolinux, and an x86-64
kernel: /vmlinuz, or the file that OPSMITH_TEST_KERNEL names.
"""

import os
import re
import shutil
import subprocess
from pathlib import Path

from environments import run

KERNEL = Path(os.environ.get("OPSMITH_TEST_KERNEL", "/vmlinuz"))
BOOT_LOADER = [
    Path("/usr/lib/ISOLINUX/isolinux.bin"),
    Path("/usr/lib/syslinux/modules/bios/ldlinux.c32"),
]
# Bochs 2.7 does not work with the compact forms of XSAVE, so Linux and glibc go without.
KERNEL_OPTIONS = "console=ttyS0,115200 quiet mitigations=off noxsaves clearcpuid=xsaves,xsavec"
UNUSED = re.compile(r"[.](a|h|opt-.[.]pyc)$|/numpy/.*tests/|/opsmith/share/")
INIT = """#!/bin/busybox sh
/bin/busybox --install -s /bin
mount -t proc proc /proc
mount -t devtmpfs dev /dev
export LD_BIND_NOW=1 GLIBC_TUNABLES=glibc.cpu.hwcaps=-XSAVEC
{script}
sleep 1
poweroff -f
"""
MACHINE = """
megs: 1536
cpu: model=corei7_skylake_x, ips=200000000
ata0-master: type=cdrom, path=boot.iso, status=inserted
boot: cdrom
com1: enabled=1, mode=file, dev=serial.txt
display_library: term
log: bochs.log
clock: sync=none
sound: driver=dummy
speaker: enabled=0
"""


def missing():
    tools = [t for t in ("bochs", "busybox", "cpio", "genisoimage") if not shutil.which(t)]
    return tools + [str(path) for path in (KERNEL, *BOOT_LOADER) if not path.exists()]


def _fill(root, paths):
    """Each file or folder goes to the place that it has here, with the libraries that it links."""

    def copy(file):
        target = root / os.path.normpath(file).lstrip("/")
        target.parent.mkdir(parents=True, exist_ok=True)
        # With its time, or Python would compile it again.
        shutil.copy2(file, target)

    files = [f for path in paths for f in ([path] if path.is_file() else path.rglob("*"))]
    for file in files:
        if file.is_file() and not UNUSED.search(str(file)):
            copy(file)
    programs = [f for f in files if f.suffix == ".so" or f.parent.name == "bin"]
    linked = subprocess.run(["ldd", *programs], capture_output=True, text=True, check=False).stdout
    for library in set(re.findall(r"(/.*) \(0x", linked)):
        copy(library)


def run_script(folder, script, paths):
    """Gives what it printed."""
    root, disc = folder / "root", folder / "disc"
    for name in (root / "bin", root / "dev", root / "proc", disc):
        name.mkdir(parents=True)
    _fill(root, paths)
    shutil.copy(shutil.which("busybox"), root / "bin")
    (root / "init").write_text(INIT.format(script=script))
    (root / "init").chmod(0o755)
    names = "\n".join(str(path.relative_to(root)) for path in sorted(root.rglob("*")))
    run("cpio", "-o", "-H", "newc", "-O", disc / "initrd", input=names, cwd=root)

    shutil.copy(KERNEL, disc / "vmlinuz")
    for file in BOOT_LOADER:
        shutil.copy(file, disc)
    (disc / "isolinux.cfg").write_text(f"default /vmlinuz initrd=/initrd {KERNEL_OPTIONS}\n")
    boot = ("-b", "isolinux.bin", "-no-emul-boot", "-boot-load-size", "4", "-boot-info-table")
    run("genisoimage", "-quiet", "-o", folder / "boot.iso", *boot, disc)

    (folder / "bochsrc").write_text(MACHINE)
    (folder / "debugger").write_text("continue\n")
    # `script` gives it the terminal that it insists on. It exits with 1 when the PC is turned off.
    subprocess.run(
        ["script", "-qc", "bochs -q -f bochsrc -rc debugger", os.devnull],
        cwd=folder,
        env=os.environ | {"TERM": "xterm"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        timeout=3600,
        check=False,
    )
    return (folder / "serial.txt").read_text(errors="replace")
