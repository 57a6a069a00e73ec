"""Saved models and checkpoints. Each is a folder with a program and its weights."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from opsmith import _core
from opsmith._program import Executor, Program
from opsmith._variable import Variable
from opsmith.errors import CheckError, SignatureError


class Model(NamedTuple):
    program: Program
    feeds: list[str]
    """The names of its data variables, in the order that they were declared."""
    fetch: list[Variable]
    """Those that `save_model` was given, in order. A checkpoint has none."""


def _folder(path: str | os.PathLike[str]) -> str:
    if not isinstance(path, str | os.PathLike):
        raise SignatureError(
            f"the first argument is the path of a folder, not {type(path).__name__}"
        )
    folder = os.fsdecode(path)
    if not folder or "\0" in folder:
        raise CheckError(f"{folder!r} is not a path")
    return folder


def save_model(
    path: str | os.PathLike[str],
    program: Program,
    executor: Executor,
    fetch: Sequence[Variable | str],
    *,
    for_inference: bool = True,
) -> None:
    """Saves the part of `program` that computes `fetch`, with the executor's weights for it.

    Unless `for_inference`, that part may hold gradients, and its ops stay in training mode. An
    earlier save at `path` is replaced atomically.
    """
    if not isinstance(fetch, list | tuple) or not all(isinstance(v, Variable | str) for v in fetch):
        raise SignatureError("fetch must be a list of Variables or names, such as [logits]")
    _core.save_model(_folder(path), program, executor, fetch, for_inference)


def load_model(path: str | os.PathLike[str], executor: Executor) -> Model:
    """The saved program, with its weights put in `executor`. Load its op libraries first.

    The weights belong to this program alone, so any number of models can share an executor.
    """
    program = Program(seed=0)
    feeds, fetch = _core.load_model(_folder(path), program, executor)
    return Model(program, feeds, [program.variable(name) for name in fetch])


def save_checkpoint(
    path: str | os.PathLike[str],
    program: Program,
    executor: Executor,
    extra: Mapping[str, Any] | None = None,
) -> None:
    """Saves the whole program, with its parameters, optimiser state and random counters.

    `extra` is for what else a resumed run needs, such as the epoch, and is kept as JSON. An earlier
    save at `path` is replaced atomically.
    """
    try:
        text = json.dumps(dict(extra or {}))
    except (TypeError, ValueError) as error:
        raise CheckError(f"extra must be a dict that JSON can hold: {error}") from None
    _core.save_checkpoint(_folder(path), program, executor, text)


def load_checkpoint(
    path: str | os.PathLike[str], program: Program, executor: Executor, *, strict: bool = True
) -> dict[str, Any]:
    """Sets the variables of a program that was built again, by name, and returns `extra`.

    If `strict`, the save must have just the program's variables, and the op versions that are
    loaded. If not, it sets those that both have, as when training starts from a saved model.
    """
    text = _core.load_checkpoint(_folder(path), program, executor, strict)
    extra: dict[str, Any] = json.loads(text or "{}")
    return extra
