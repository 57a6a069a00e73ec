"""Checks any op against its own spec. The generated tests and `opsmith test` both use this."""

from opsmith.testing.conformance import Conformance, run_library

__all__ = ["Conformance", "run_library"]
