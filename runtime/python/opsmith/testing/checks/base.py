"""What all checks have: the op under test, and the ways to call it."""

from __future__ import annotations

import abc
import importlib
from collections.abc import Iterator, Set
from types import ModuleType
from typing import Any

import numpy as np

import opsmith
from opsmith._op import lookup
from opsmith.testing.case import Case, each_array
from opsmith.testing.plan import Slot, bindings_on
from opsmith.testing.sampling import Sample
from opsmith_codegen.library import Library


class Check(abc.ABC):
    def __init__(self, library: Library, module: ModuleType, name: str, device: str) -> None:
        self.library = library
        self.spec = library.spec_of(name)
        self.op = library.compiled(self.spec, self.spec.position)
        self.device = device
        self.bindings = bindings_on(self.op, device)
        self.generated = importlib.import_module(f"{module.__name__}._{name}")
        self.built = lookup(self.generated.__name__)
        self.shown: set[str] = set()
        """All that `examine` has given so far."""

    @abc.abstractmethod
    def slots(self, examples: int) -> Iterator[Slot]: ...

    @abc.abstractmethod
    def examine(self, sample: Sample) -> Set[str]:
        """Raises a Fault, or gives what the case has shown. It may run in a process of its own."""

    def conclude(self) -> list[str]:
        """After the last case: notes on what was not shown. It may raise a Fault."""
        return []

    def placed(self, case: Case, name: str, value: Any) -> Any:
        """A copy of an argument on the device. A GPU's tensors are dense or transposed."""
        if self.device == "cpu":
            return case.laid_out(name, value)
        if name in case.layouts:
            return each_array(value, lambda x: opsmith.Tensor(np.array(x.T), self.device).T)
        return each_array(value, lambda x: opsmith.Tensor(np.array(x), self.device))

    def inputs(self, case: Case) -> dict[str, Any]:
        return {name: self.placed(case, name, value) for name, value in case.inputs.items()}

    def call(self, case: Case, inputs: dict[str, Any]) -> dict[str, Any]:
        """As users do. Gives each input and visible output, in NumPy."""
        has_inputs = not all(tensor.random for tensor in self.spec.inputs)
        where = {} if has_inputs else {"device": self.device}
        returned = self.generated.array_function(**inputs, **case.attrs, **where)
        names = [tensor.name for tensor in self.spec.visible_outputs]
        outputs = dict(zip(names, returned if len(names) > 1 else [returned], strict=False))
        return {name: fetched(value) for name, value in (inputs | outputs).items()}


def fetched(value: Any) -> Any:
    return each_array(value, lambda x: x.numpy() if isinstance(x, opsmith.Tensor) else x)
