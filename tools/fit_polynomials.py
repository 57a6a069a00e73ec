"""Fits the polynomials of the vector functions, and writes simd/coefficients.h."""

import argparse
import subprocess
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

from mpmath import mp  # type: ignore[import-untyped]

# mpmath has no type annotations.
Real = Any

HEADER = Path(__file__).resolve().parents[1] / "runtime/include/opsmith/simd/coefficients.h"
SIGNIFICAND_BITS = {"float": 24, "double": 53}
GRID_POINTS = 300
MAX_EXCHANGES = 30

# These two must match erf.h.
ERF_SQUARINGS = 2
ERFC_CENTRE = 3


@dataclass(frozen=True)
class Sample:
    """What a polynomial should give at one argument."""

    argument: Real
    value: Real
    # The relative error in the final result for each unit of error in the polynomial.
    weight: Real


@dataclass(frozen=True)
class Polynomial:
    """One polynomial; `interval` and `terms` are keyed by C++ type."""

    name: str
    meaning: str
    sample: Callable[[Real], Sample]
    interval: dict[str, tuple[float, float]]
    terms: dict[str, int]


def exp_sample(r: Real) -> Sample:
    return Sample(r, mp.expm1(r) / r, abs(r) / mp.exp(r))


def expm1_sample(r: Real) -> Sample:
    return Sample(r, (mp.expm1(r) - r) / r**2, abs(r**2 / mp.expm1(r)))


def log_sample(s: Real) -> Sample:
    log = 2 * mp.atanh(s / 2)
    return Sample(s**2, (log - s) / s**3, s**3 / log)


def sin_sample(r: Real) -> Sample:
    return Sample(r**2, (mp.sin(r) - r) / r**3, r**3 / mp.sin(r))


def erf_sample(x: Real) -> Sample:
    power = 2**ERF_SQUARINGS
    root = mp.erfc(x) ** (mp.mpf(-1) / power)
    return Sample(x, power * (root - 1) / x - 1, x * mp.erfc(x) / (root * mp.erf(x)))


def erfc_sample(x: Real) -> Sample:
    scaled = mp.erfc(x) * mp.exp(x**2)
    return Sample((x - ERFC_CENTRE) / (x + ERFC_CENTRE), (1 / scaled - 1) / x, x * scaled)


def both(low: float, high: float) -> dict[str, tuple[float, float]]:
    return dict.fromkeys(SIGNIFICAND_BITS, (low, high))


# Each interval is a little wider than its reduction's, which rounds.
POLYNOMIALS = (
    Polynomial(
        "kExp",
        "exp(r) = 1 + r P(r), for |r| <= log(2) / 2",
        exp_sample,
        both(-0.3467, 0.3467),
        {"float": 5, "double": 10},
    ),
    Polynomial(
        "kExpm1",
        "expm1(r) = r + r^2 P(r), for |r| <= log(2) / 2",
        expm1_sample,
        both(-0.3467, 0.3467),
        {"float": 5, "double": 10},
    ),
    Polynomial(
        "kLog",
        "log((2 + s) / (2 - s)) = s + s^3 P(s^2), for |s| <= 6 - 4 sqrt(2)",
        log_sample,
        both(0, 0.3432),
        {"float": 3, "double": 7},
    ),
    Polynomial(
        "kSin",
        "sin(r) = r + r^3 P(r^2), for |r| <= pi / 2",
        sin_sample,
        both(0, 1.6),
        {"float": 4, "double": 8},
    ),
    Polynomial(
        "kErf",
        "1 / erfc(x) = (1 + (x + x P(x)) / 4)^4, as closely as erf(x) needs",
        erf_sample,
        {"float": (0, 4), "double": (0, 6)},
        {"float": 10, "double": 24},
    ),
    Polynomial(
        "kErfc",
        "erfc(x) = exp(-x^2) / (1 + x P((x - 3) / (x + 3))), until it underflows",
        erfc_sample,
        {"float": (0, 10.1), "double": (0, 27.3)},
        {"float": 9, "double": 24},
    ),
)


def errors(samples: Sequence[Sample], coefficients: Sequence[Real]) -> list[Real]:
    return [s.weight * (mp.polyval(coefficients[::-1], s.argument) - s.value) for s in samples]


def level(reference: Sequence[Sample]) -> list[Real]:
    """The coefficients whose error alternates, at one size, over the reference."""
    powers = range(len(reference) - 1)
    rows = [
        [s.argument**power for power in powers] + [(-1) ** i / s.weight]
        for i, s in enumerate(reference)
    ]
    return list(mp.lu_solve(rows, [s.value for s in reference]))[:-1]


def peaks(error: Sequence[Real], count: int) -> list[int]:
    """The positions of `count` extremes of alternating sign."""
    runs = groupby(range(len(error)), key=lambda i: error[i] > 0)
    found = [max(run, key=lambda i: abs(error[i])) for _, run in runs]
    while len(found) > count:
        found.pop(0 if abs(error[found[0]]) < abs(error[found[-1]]) else -1)
    return found


def remez(samples: Sequence[Sample], terms: int) -> list[Real]:
    """The minimax coefficients, lowest first."""
    count = terms + 1
    reference = [(3 * i + 1) * len(samples) // (3 * count) for i in range(count)]
    for _ in range(MAX_EXCHANGES):
        coefficients = level([samples[i] for i in reference])
        previous, reference = reference, peaks(errors(samples, coefficients), count)
        if reference == previous:
            return coefficients
    raise ArithmeticError(f"the exchange did not settle for {terms} terms")


def fit(polynomial: Polynomial, ctype: str) -> tuple[list[Real], float]:
    """The coefficients as `ctype` holds them, and the relative error that they leave."""
    low, high = polynomial.interval[ctype]
    angles = (mp.pi * (i + 0.5) / GRID_POINTS for i in range(GRID_POINTS))
    samples = [polynomial.sample(low + (high - low) * (1 - mp.cos(a)) / 2) for a in angles]
    coefficients = [
        mp.fadd(c, 0, prec=SIGNIFICAND_BITS[ctype]) for c in remez(samples, polynomial.terms[ctype])
    ]
    return coefficients, float(max(map(abs, errors(samples, coefficients))))


def literal(value: Real, ctype: str) -> str:
    return f"{float(value):.8e}F" if ctype == "float" else f"{float(value):.16e}"


def render() -> str:
    lines = [
        "// Minimax polynomials, lowest power first. Written by tools/fit_polynomials.py.",
        "#pragma once",
        "",
        "namespace opsmith::simd::coefficients {",
        "",
        "template <typename T>",
        "struct Of;",
        "",
    ]
    for ctype in SIGNIFICAND_BITS:
        lines += ["template <>", f"struct Of<{ctype}> {{"]
        for polynomial in POLYNOMIALS:
            coefficients, error = fit(polynomial, ctype)
            values = ", ".join(literal(c, ctype) for c in coefficients)
            lines += [
                f"// {polynomial.meaning}; error {error:.1e}.",
                f"static constexpr {ctype} {polynomial.name}[] = {{{values}}};",
            ]
        lines += ["};", ""]
    return "\n".join([*lines, "}  // namespace opsmith::simd::coefficients", ""])


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    mp.dps = 80
    HEADER.write_text(render())
    subprocess.run(["clang-format", "-i", HEADER], check=True)


if __name__ == "__main__":
    main()
