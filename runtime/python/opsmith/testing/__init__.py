"""Checks any op against its own spec. The generated tests and `opsmith test` both use this."""

from opsmith.testing.case import Case
from opsmith.testing.conformance import Conformance
from opsmith.testing.elements import draw_inputs
from opsmith.testing.runner import Options, check_library, run_library
from opsmith.testing.sampling import sample_arguments
from opsmith.testing.sizes import InvalidCaseError

__all__ = [
    "Case",
    "Conformance",
    "InvalidCaseError",
    "Options",
    "check_library",
    "draw_inputs",
    "run_library",
    "sample_arguments",
]
