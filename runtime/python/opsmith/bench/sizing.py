"""Chooses the shapes of an op's inputs from its spec alone."""

from __future__ import annotations

import bisect
import math
import random
from collections.abc import Mapping
from typing import Any, NamedTuple

from opsmith.bench.call import Shape
from opsmith.errors import Error
from opsmith.testing.sizes import InvalidCaseError, Sizes, bind_shapes, evaluate
from opsmith_codegen.model import Spec, Tensor
from opsmith_codegen.op import Op
from opsmith_codegen.sizes.expr import INT, Expr

_LIST_LENGTH = 3
_ATTEMPTS = 3000


class Size(NamedTuple):
    rows: int
    width: int
    """Of a last dim. The other dims grow until a tensor has `rows * width` elements."""
    narrow_width: int
    """The same where a signature has over three dims, as images and attention heads do."""


SIZES = {"small": Size(64, 256, 16), "odd": Size(301, 1003, 37), "large": Size(4096, 1024, 64)}


def _dims_of(tensor: Tensor) -> list[Expr]:
    values = (item.value for item in tensor.shape or () if item.value)
    return [symbol for value in values for symbol in value.symbols if symbol.op == "dim"]


def settable(spec: Spec) -> dict[str, Expr]:
    """What may be given: the inputs' dims, and the inputs whose signatures leave dims unnamed."""
    dims = {dim for tensor in spec.inputs for dim in _dims_of(tensor)}
    free = {t.name for t in spec.inputs if t.shape is None or not all(i.value for i in t.shape)}
    return {name: symbol for name, symbol in spec.symbols.items() if symbol in dims or name in free}


class _Sizer:
    def __init__(
        self, op: Op, attrs: Mapping[str, Any], size: Size, given: Mapping[str, Shape]
    ) -> None:
        self._op, self._attrs, self._size = op, attrs, size
        spec = self._spec = op.spec
        self._fixed: Sizes = {spec.symbols[name]: value for name, value in attrs.items()}
        for name, symbol in settable(spec).items():
            if name in given and symbol.type == INT and len(given[name]) != 1:
                raise Error(f"error: {name} is one dim of {spec.name}, so it takes one number")
            if name in given:
                self._fixed[symbol] = given[name][0] if symbol.type == INT else given[name]
        dims = (dim for tensor in spec.inputs for dim in _dims_of(tensor))
        self._dims = [dim for dim in dict.fromkeys(dims) if dim not in self._fixed]
        lasts = [t.shape[-1].value for t in spec.inputs if t.shape and len(t.shape) > 1]
        self._wide = {d for v in lasts if v for d in v.symbols if d in self._dims and d.type == INT}
        rank = max((len(tensor.shape or ()) for tensor in spec.inputs), default=0)
        self._width = size.width if rank <= 3 else size.narrow_width

    def _shapes(self, dims: Mapping[Expr, int], rows: int, absent: Any = ()) -> dict[str, Any]:
        """`rows` is for dims with no name."""
        # Starred dims that are all of a shape stand for a matrix, and others for one dim.
        whole = {t.shape[0].value for t in self._spec.inputs if t.shape and len(t.shape) == 1}
        whole -= {
            i.value for t in self._spec.inputs if len(t.shape or ()) > 1 for i in t.shape or ()
        }
        sizes = self._fixed | {
            dim: n if dim.type == INT else (n, self._width) if dim in whole else (n,)
            for dim, n in dims.items()
        }
        shapes = {}
        for tensor in self._spec.inputs:
            symbol = self._spec.symbols[tensor.name]
            shape: Shape = (rows, self._width) * (tensor.shape is None)
            for item in tensor.shape or ():
                value: Any = evaluate(item.value, sizes) if item.value else (rows,)
                shape += value if item.starred else (value,)
            shape = self._fixed.get(symbol, shape)
            present = (shape,) * _LIST_LENGTH if tensor.is_list else shape
            shapes[tensor.name] = sizes[symbol] = None if tensor.name in absent else present
        return shapes

    def _grown(self, extent: int) -> dict[Expr, int]:
        return {dim: self._width if dim in self._wide else extent for dim in self._dims}

    def _counts(self, extent: int) -> list[int]:
        """Of the elements of each input and output. Those that cannot be told are 0."""
        counts = dict.fromkeys(self._spec.tensors, 0)
        try:
            shapes = self._shapes(self._grown(extent), extent)
            counts |= {name: _elements(shape) for name, shape in shapes.items()}
            sizes = self._bound(shapes)
            counts |= {name: _elements(evaluate(e, sizes)) for name, e in self._op.shapes.items()}
        except (InvalidCaseError, ArithmeticError, LookupError, ValueError):
            pass
        return list(counts.values())

    def _bound(self, shapes: Mapping[str, Any]) -> Sizes:
        return bind_shapes(self._op, shapes, self._attrs)

    def choose(self) -> dict[str, Any]:
        most = self._size.rows * self._size.width
        least = self._counts(1)

        def largest(extent: int) -> int:
            """Of the tensors that grow. A weight may be larger than all of them."""
            pairs = zip(self._counts(extent), least, strict=True)
            return max((count for count, first in pairs if count > first), default=0)

        extent = max(bisect.bisect_right(range(1, most + 1), most, key=largest), 1)
        usual, rng = self._grown(extent), random.Random(0)
        optional = [tensor.name for tensor in self._spec.inputs if tensor.optional]
        best, reasons = None, []
        # If the checks refuse the usual dims, the nearest of many others that they allow is taken.
        for attempt in range(_ATTEMPTS):
            dims = {d: _near(rng, n, [*usual.values()]) if attempt else n for d, n in usual.items()}
            absent = [name for name in optional if attempt and rng.random() < 0.2]
            distance = len(absent) + sum(abs(math.log(dims[d] / usual[d])) for d in dims)
            if best and distance >= best[0]:
                continue
            try:
                shapes = self._shapes(dims, extent, absent)
                self._bound(shapes)
                best = distance, shapes
            except (InvalidCaseError, ArithmeticError, LookupError, ValueError) as error:
                reasons.append(str(error))
            if best and best[0] == 0:
                break
        if best is None:
            raise InvalidCaseError(reasons[0])
        return best[1]


def _elements(shape: Any) -> int:
    is_list = bool(shape) and isinstance(shape[0], tuple)
    return sum(map(math.prod, shape)) if is_list else math.prod(shape or ())


def _near(rng: random.Random, usual: int, others: list[int]) -> int:
    multiple = 2 ** rng.randrange(8)
    options = (usual, usual + rng.randint(-8, 8), usual // multiple * multiple, multiple)
    return max(rng.choice((*options, rng.randint(1, 8), min(usual, rng.choice(others)))), 1)


def choose_shapes(
    op: Op, attrs: Mapping[str, Any], size: Size, given: Mapping[str, Shape]
) -> dict[str, Any]:
    """For each input a shape, a tuple of them, or None. `given` fixes some of what is `settable`.

    Raises InvalidCaseError if none are found that pass the op's checks.
    """
    return _Sizer(op, attrs, size, given).choose()
