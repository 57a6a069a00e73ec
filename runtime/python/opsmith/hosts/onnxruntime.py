"""`lib.onnxruntime`: a library's ops as custom ops of ONNX Runtime."""

from __future__ import annotations

import importlib
import itertools
from collections.abc import Callable, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from opsmith import _core, _op
from opsmith.errors import Error
from opsmith.hosts import Schema, require, schema_of

ADAPTER = Path(_core.__file__).parent / _core.cpu_level() / "libopsmith_onnxruntime.so"
"""The custom op library that ONNX Runtime loads. A build without its header has none."""

OPSET = 1
"""The version of every library's domain. Each node records that of its own op."""


def _need(*modules: str) -> None:
    for module in modules:
        require(module, extra="onnx", user="this")


def _name_library(options: Any, path: str) -> None:
    for key in (f"opsmith.library.{index}" for index in itertools.count()):
        try:
            if options.get_session_config_entry(key) == path:
                return
        except RuntimeError:
            options.add_session_config_entry(key, path)
            return


class Library:
    """Registers a library with ONNX Runtime, and writes its ops into ONNX models."""

    def __init__(self, package: ModuleType) -> None:
        self._package = package

    def __repr__(self) -> str:
        return f"<the ONNX domain '{self.domain}'>"

    def _schema(self, name: str) -> Schema:
        getattr(self._package, name)
        return schema_of(self._package.__name__, name)

    def _packages(self) -> list[ModuleType]:
        """A library's formulas may call built-in ops, so those come with it."""
        return list(dict.fromkeys([importlib.import_module(_op.BUILTIN), self._package]))

    @property
    def domain(self) -> str:
        """The domain of the library's nodes, which is its name."""
        return self._schema(self._package.__all__[0]).built_as

    @property
    def opset(self) -> Any:
        """The entry for the `opset_imports` of a model that has such nodes."""
        _need("onnx")
        return importlib.import_module("onnx.helper").make_opsetid(self.domain, OPSET)

    @property
    def adapter(self) -> Path:
        """The file to give ONNX Runtime as a custom op library."""
        if not ADAPTER.exists():
            raise Error(
                "this build of opsmith has no adapter for ONNX Runtime, since it had no header of "
                "that. In a checkout, run tools/onnxruntime-header and build again. With pip, set "
                "OPSMITH_ONNXRUNTIME_INCLUDE to the folder of onnxruntime_c_api.h (1.24 or later) "
                "and install opsmith from source."
            )
        return ADAPTER

    @property
    def libraries(self) -> list[Path]:
        """The files for the adapter to load: the built-in ops, and these."""
        return [Path(package.__file__ or "").with_name("libops.so") for package in self._packages()]

    def register(self, options: Any = None) -> Any:
        """Adds these ops and the built-in ones to `SessionOptions`, or to new ones; gives those."""
        _need("onnxruntime")
        adapter = self.adapter
        if options is None:
            options = importlib.import_module("onnxruntime").SessionOptions()
        for path in self.libraries:
            _name_library(options, str(path))
        options.register_custom_ops_library(str(adapter))
        return options

    def node(
        self,
        op: str,
        inputs: Sequence[str | Sequence[str] | None],
        outputs: Sequence[str | None],
        /,
        **attrs: Any,
    ) -> Any:
        """A `NodeProto` for an op, with every attr exact.

        `inputs` has a name, None or a list of names for each of the op's inputs. `outputs` names
        each tensor of its outputs, and then the new value of each mutable input.
        """
        _need("onnx")
        from opsmith.hosts import onnx_nodes  # noqa: PLC0415

        return onnx_nodes.make_node(self._schema(op), inputs, outputs, attrs)

    def translations(self) -> dict[Any, Callable[..., Any]]:
        """The `custom_translation_table` of `torch.onnx.export`, for these ops and the built-in."""
        _need("onnx", "onnxscript")
        for package in self._packages():
            importlib.import_module(f"{package.__name__}.torch")
        from opsmith.hosts import onnx_export  # noqa: PLC0415

        return onnx_export.translations({package.__name__ for package in self._packages()})


def bind(package: ModuleType) -> Library:
    return Library(package)
