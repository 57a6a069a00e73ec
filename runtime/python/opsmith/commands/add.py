"""`opsmith add`."""

from __future__ import annotations

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

from opsmith import paths, skeleton
from opsmith.errors import Error
from opsmith_codegen.diagnostics import GenerationError, Mistake, Position, Source
from opsmith_codegen.emit.outline import Outline, outline
from opsmith_codegen.library import Layout, Library, files_under, folded
from opsmith_codegen.reader.scope import check_name

SUMMARY = "add an op's spec to a library, and on request a kernel with the right signature"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("op", metavar="OP", help="the op's name")
    parser.add_argument(
        "path",
        metavar="PATH",
        nargs="?",
        type=Path,
        default=Path(),
        help="the library's folder (default: .)",
    )
    parser.add_argument(
        "--kernel",
        action="store_true",
        help="write a kernel too; or if the spec is there, each kernel that it promises and lacks",
    )


def _outline(layout: Layout, spec: Path) -> Outline:
    library = Library(replace(layout, only=spec), paths.BUILTIN_SPECS)
    (op,) = (op for op in library.ops if op.spec.position.source.path.samefile(spec))
    return outline(op, library)


def _new_spec(name: str, kernel: bool) -> tuple[str, Outline]:
    """Its text, which is compiled apart first, so that a refused name leaves nothing behind."""
    try:
        check_name(name, Position(Source(Path(), "", "")))
    except Mistake as mistake:
        raise Error(f"error: {mistake.message}\nnote: {mistake.note}") from None
    text = skeleton.render("op.yaml", op=name, kernel=kernel)
    with tempfile.TemporaryDirectory() as folder:
        spec = Path(folder, f"{name}.yaml")
        spec.write_text(text, encoding="utf-8")
        try:
            return text, _outline(Layout.at(spec), spec)
        except GenerationError as error:
            raise Error(str(error).replace(f"{folder}/", "")) from None


def _kernels(op: Outline, folder: Path, is_new: bool) -> dict[Path, str]:
    written = {path.name for path in files_under(folder, ".cc", ".cu")}
    return {
        folder / f"{op.name}{target.suffix}": skeleton.render(
            "kernel", op=op.name, target=target, signatures=signatures.values(), is_new=is_new
        )
        for target, signatures in op.kernels.items()
        if signatures and f"{op.name}{target.suffix}" not in written
    }


def _refuse_rivals(op: Outline, specs: list[Path]) -> None:
    family = set(map(folded, op.family))
    for spec in specs:
        if family & {folded(spec.stem), folded(f"{spec.stem}_grad")}:
            raise Error(f"error: the name '{op.name}' is too like that of the op in {spec}")


def run(args: argparse.Namespace) -> int:
    if not (args.path / "opdefs").is_dir():
        raise Error(f"error: {args.path} is no library, as it has no opdefs/; see `opsmith new`")
    layout = Layout.at(args.path)
    kernels, specs = layout.root / "kernels", layout.spec_paths()
    spec = next((path for path in specs if path.stem == args.op), None)
    if spec is None:
        text, op = _new_spec(args.op, args.kernel)
        _refuse_rivals(op, specs)
        files = {layout.specs / f"{op.name}.yaml": text, **_kernels(op, kernels, is_new=True)}
    elif not args.kernel:
        raise Error(f"error: the op '{args.op}' is there already, in {spec}")
    else:
        op = _outline(layout, spec)
        if not any(op.kernels.values()):
            raise Error(f"error: {spec} promises no kernel; give it `kernel: [cpu]` first")
        files = _kernels(op, kernels, is_new=False)
        if not files:
            raise Error(f"error: each kernel of '{args.op}' has its file already, in {kernels}")
    skeleton.write_new(files)
    print(*(f"wrote {path}" for path in files), sep="\n")
    print("edit, then run `opsmith test` and `opsmith generate`")
    return 0
