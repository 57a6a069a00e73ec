"""Checks any op against its own spec. The generated tests and `opsmith test` both use this."""

from opsmith.testing.arguments import sample_arguments
from opsmith.testing.conformance import Conformance, run_library
from opsmith.testing.sampling import Case

__all__ = ["Case", "Conformance", "run_library", "sample_arguments"]
