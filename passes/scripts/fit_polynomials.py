"""Fits the polynomials of the inline maths functions. Needs numpy and mpmath.

Usage: python fit_polynomials.py | rustfmt > ../src/legalize/coefficients.rs
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import mpmath
import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Function = Callable[[float], float]

SAMPLES = 4000
ROUNDS = 300
HALF_LN2 = math.log(2) / 2 * 1.001
TURN_PIECES = 5
TURN_PIECE_BITS = 28


@dataclass
class Fit:
    """A polynomial in `x ** step` that follows `target`, with its error scaled by `weight`."""

    name: str
    meaning: str
    target: Function
    weight: Function
    interval: tuple[float, float]
    terms: int
    step: int = 1
    single: bool = True
    first: float | None = None


def minimax(basis: Array, target: Array) -> Array:
    """Lawson's method: least squares that stress the worst points more in each round."""
    scale = np.abs(basis).max(axis=0)
    stress = np.ones(len(target))
    for _ in range(ROUNDS):
        root = np.sqrt(stress)
        solution: Array = np.linalg.lstsq(basis / scale * root[:, None], target * root)[0] / scale
        stress *= np.abs(basis @ solution - target) + 1e-30
        stress /= stress.max()
    return solution


def solve(fit: Fit) -> tuple[list[float], float]:
    """Rounds one coefficient at a time, so that the later ones make up for it."""
    low, high = fit.interval
    points = low + (high - low) * (1 - np.cos(np.pi * (np.arange(SAMPLES) + 0.5) / SAMPLES)) / 2
    weight = np.array([fit.weight(x) for x in points])
    basis = np.vander(points**fit.step, fit.terms, increasing=True) * weight[:, None]
    rest = np.array([fit.target(x) for x in points]) * weight
    coefficients = []
    for term in range(fit.terms):
        value = fit.first if term == 0 and fit.first else minimax(basis[:, term:], rest)[0]
        coefficients.append(float(np.float32(value) if fit.single else value))
        rest = rest - coefficients[-1] * basis[:, term]
    return coefficients, float(np.abs(rest).max())


def erf_tangent(x: float) -> float:
    """The `y` for which erf(x) is y / sqrt(1 + y^2)."""
    return math.erf(x) / math.sqrt(math.erfc(x) * (1 + math.erf(x)))


def scaled_erfc(t: float) -> float:
    x = mpmath.mpf(2 / t - 2)
    return float(mpmath.erfc(x) * mpmath.exp(x * x) / t)


def lgamma_without_zeros(u: float) -> float:
    x = mpmath.mpf(u) + 1.5
    return float(mpmath.loggamma(x) / ((x - 1) * (x - 2)))


FITS = [
    Fit(
        "EXP_HALF",
        "`exp(r / 2)`, in `r`",
        lambda r: math.exp(r / 2),
        lambda r: math.exp(-r / 2),
        (-2 * HALF_LN2, 2 * HALF_LN2),
        terms=7,
        first=1.0,
    ),
    Fit(
        "EXPM1",
        "`(expm1(r) - r) / r^2`, in `r`",
        lambda r: (math.expm1(r) - r) / r**2,
        lambda r: r**2 / abs(math.expm1(r)),
        (-HALF_LN2, HALF_LN2),
        terms=5,
    ),
    Fit(
        "LOG1P",
        "`(log1p(f) - f) / f^2`, in `f`",
        lambda f: (math.log1p(f) - f) / f**2,
        lambda f: f**2 / abs(math.log1p(f)),
        (math.sqrt(0.5) - 1, math.sqrt(2) - 1),
        terms=8,
    ),
    Fit(
        "TANH",
        "`y / x`, in `x^2`, where `tanh(x)` is `y / sqrt(1 + y^2)`",
        lambda x: math.sinh(x) / x,
        lambda x: x / math.sinh(x) / math.cosh(x) ** 2,
        (0, 10),
        terms=6,
        step=2,
        first=1.0,
    ),
    Fit(
        "ERF",
        "`y / x`, in `x^2`, where `erf(x)` is `y / sqrt(1 + y^2)`",
        lambda x: erf_tangent(x) / x,
        lambda x: x / erf_tangent(x) / (1 + erf_tangent(x) ** 2),
        (0, 4.2),
        terms=9,
        step=2,
    ),
    Fit(
        "SINE",
        "`sin(2 pi t) / t`, in `t^2`",
        lambda t: math.sin(math.tau * t) / t,
        lambda t: t / math.sin(math.tau * t),
        (0, 0.2502),
        terms=5,
        step=2,
        single=False,
    ),
    Fit(
        "LOG2",
        "`log2((1 + s) / (1 - s)) / s`, in `s^2`",
        lambda s: 2 * math.atanh(s) / math.log(2) / s,
        lambda s: math.log(2) / 2,
        (0, 0.1716),
        terms=5,
        step=2,
        single=False,
    ),
    Fit(
        "EXP2",
        "`2^r`, in `r`",
        lambda r: math.pow(2, r),
        lambda r: math.pow(2, -r),
        (-0.5, 0.5),
        terms=7,
        single=False,
        first=1.0,
    ),
    Fit(
        "SHORT_EXP2",
        "`2^r`, in `r`",
        lambda r: math.pow(2, r),
        lambda r: math.pow(2, -r),
        (-0.5, 0.5),
        terms=6,
        first=1.0,
    ),
    Fit(
        "ATAN",
        "`(atan(x) - x) / x^3`, in `x^2`",
        lambda x: float((mpmath.atan(x) - x) / mpmath.mpf(x) ** 3),
        lambda x: x**3 / math.atan(x),
        (0, 1),
        terms=8,
        step=2,
    ),
    Fit(
        "ASIN",
        "`(asin(x) - x) / x^3`, in `x^2`",
        lambda x: float((mpmath.asin(x) - x) / mpmath.mpf(x) ** 3),
        lambda x: x**3 / math.asin(x),
        (0, 0.5),
        terms=5,
        step=2,
    ),
    Fit(
        "ERFC",
        "`erfc(x) * exp(x^2) / t`, in `t`, which is `2 / (x + 2)`",
        scaled_erfc,
        lambda t: 1 / scaled_erfc(t),
        (2 / 13, 1),
        terms=12,
        single=False,
    ),
    Fit(
        "LGAMMA",
        "`lgamma(x) / ((x - 1) * (x - 2))`, in `x - 1.5`",
        lgamma_without_zeros,
        lambda u: 1 / lgamma_without_zeros(u),
        (-0.625, 0.625),
        terms=12,
        single=False,
    ),
]


def turn_pieces() -> list[float]:
    """1 / (2 pi) in pieces whose products with any f32 are exact in f64, and then the rest."""
    with mpmath.workprec(400):
        rest, pieces = 1 / (2 * mpmath.pi), []
        for piece in range(1, TURN_PIECES + 1):
            unit = mpmath.ldexp(1, -piece * TURN_PIECE_BITS)
            pieces.append(float(mpmath.floor(rest / unit) * unit))
            rest -= pieces[-1]
        return [*pieces, float(rest)]


def main() -> None:
    mpmath.mp.dps = 40
    print("//! Made by `scripts/fit_polynomials.py`. Coefficients start at the constant term.")
    print('\n#![allow(clippy::approx_constant, reason = "a fit may land near a named number")]')
    for fit in FITS:
        coefficients, error = solve(fit)
        print(f"\n/// {fit.meaning}. Relative error of the fit: {error:.1e}.")
        print(f"pub(super) const {fit.name}: &[f64] = &{coefficients};")
    print("\n/// Pieces of `1 / (2 pi)`. All but the last multiply an `f32` exactly.")
    print(f"pub(super) const TURNS_PER_RADIAN: &[f64] = &{turn_pieces()};")


if __name__ == "__main__":
    main()
