"""Derives the constants of the math functions. Needs mpmath.

    python3 codegen/math/derive.py | clang-format-19 > codegen/math/constants.c

Each polynomial is a weighted least-squares fit on Chebyshev nodes, which is close to the minimax
one. Coefficients are rounded one by one, lowest power first, and the rest make up for it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import mpmath as mp  # type: ignore[import-not-found,import-untyped,unused-ignore]

Real = Any
Function = Callable[[Real], Real]

mp.mp.prec = 400
NODES = 200
PRECISIONS = (24, 53)
ERF_PIECES, ERF_TERMS = 16, 6
ERF_STEP = mp.mpf(17) / 64  # Its multiples are exact, and erf rounds to about 1 in the last piece.


@dataclass
class Problem:
    """A function to fit, and what turns a fit's error into the relative error of the result."""

    function: Function
    weight: Function
    low: Real
    high: Real
    terms: int


def rounded(value: Real, bits: int) -> Real:
    with mp.workprec(bits):
        return +value


def fit(problem: Problem, bits: int) -> tuple[list[Real], Real]:
    """The coefficients, highest power first, and their largest weighted error."""
    middle, radius = (problem.high + problem.low) / 2, (problem.high - problem.low) / 2
    nodes = [middle + radius * mp.cospi(mp.mpf(2 * k + 1) / (2 * NODES)) for k in range(NODES)]
    weights = [problem.weight(x) for x in nodes]
    count = problem.terms
    columns = [[w * x**k for x, w in zip(nodes, weights, strict=True)] for k in range(count)][::-1]
    columns.append([w * problem.function(x) for x, w in zip(nodes, weights, strict=True)])

    rows = [[mp.fdot(left, right) for right in columns] for left in columns[:count]]
    for pivot in range(count):
        for below in range(pivot + 1, count):
            factor = rows[below][pivot] / rows[pivot][pivot]
            rows[below] = [a - factor * b for a, b in zip(rows[below], rows[pivot], strict=True)]
    solution: list[Real] = []
    for k in reversed(range(count)):
        known = mp.fdot(rows[k][k + 1 : count], solution)
        solution.insert(0, rounded((rows[k][count] - known) / rows[k][k], bits))

    errors = (mp.fdot(row[:count], solution) - row[count] for row in zip(*columns, strict=True))
    return solution, max(abs(error) for error in errors)


def in_square(function: Function, weight: Function, limit: Real, terms: int) -> Problem:
    """A polynomial in x^2, for an even function of x."""
    return Problem(lambda z: function(mp.sqrt(z)), lambda z: weight(mp.sqrt(z)), 0, limit**2, terms)


def erf_slope(x: Real) -> Real:
    return mp.erf(x) / mp.sqrt(1 - mp.erf(x) ** 2)


def problems(wide: bool) -> dict[str, Problem]:
    """The forms are explained in constants.h."""
    slack = mp.mpf("1.001")  # A reduced argument may be a little outside its interval.
    exp_limit = slack * mp.ln2 / 2
    log_limit = slack * (3 - 2 * mp.sqrt(2))
    trig_limit = slack * mp.pi / 4
    shared = {
        "exp": Problem(
            lambda r: (mp.expm1(r) - r) / r**2,
            lambda r: r**2 / mp.expm1(r),
            -exp_limit,
            exp_limit,
            11 if wide else 5,
        ),
        "coth": in_square(
            lambda r: (r * mp.coth(r / 2) - 2) / r**2,
            lambda r: r**3 / 2,
            exp_limit,
            5 if wide else 2,
        ),
        "log": in_square(
            lambda s: (2 * mp.atanh(s) - 2 * s) / s**3,
            lambda s: s**2 / 2,
            log_limit,
            7 if wide else 3,
        ),
        "sin": in_square(
            lambda r: (mp.sin(r) - r) / r**3,
            lambda r: r**3 / mp.sin(r),
            trig_limit,
            6 if wide else 3,
        ),
        "cos": in_square(
            lambda r: (mp.cos(r) - 1) / r**2,
            lambda r: r**2 / mp.cos(r),
            trig_limit,
            7 if wide else 4,
        ),
        "atan": in_square(
            lambda t: (mp.atan(t) - t) / t**3,
            lambda t: t**3 / mp.atan(t),
            slack * mp.tan(mp.pi / 8),
            11 if wide else 5,
        ),
    }
    if not wide:
        return shared | {
            "erf_slope": in_square(
                lambda x: erf_slope(x) / x - 1,
                lambda x: x / erf_slope(x) / (1 + erf_slope(x) ** 2),
                mp.mpf(4),
                10,
            )
        }
    return shared | {
        "erfc_log": Problem(
            lambda x: -mp.log(mp.erfc(x)) / x - 1,
            # The floor keeps the tail near enough for erf to reach 1.
            lambda x: max(x * mp.erfc(x) / mp.erf(x), mp.mpf(1e-14)),
            0,
            mp.mpf(6),
            25,
        ),
        "log_tail": in_square(
            lambda s: (2 * mp.atanh(s) - 2 * s - 2 * s**3 / 3) / s**5,
            lambda s: s**4 / 2,
            log_limit,
            8,
        ),
    }


def erf_piece(number: int) -> list[Real]:
    """The first is exactly 0 at 0, and the last is 1 throughout."""
    zero, centre, reach = mp.mpf(0), number * ERF_STEP, ERF_STEP / 2 * mp.mpf("1.001")
    if number == ERF_PIECES - 1:
        return [zero] * (ERF_TERMS - 1) + [mp.mpf(1)]
    if number == 0:
        slope = Problem(lambda t: mp.erf(t) / t, lambda _: 1, 0, reach, ERF_TERMS - 1)
        return [*fit(slope, PRECISIONS[0])[0], zero]
    around = Problem(lambda t: mp.erf(centre + t), lambda _: 1, -reach, reach, ERF_TERMS)
    return fit(around, PRECISIONS[0])[0]


def split(value: Real, *widths: int) -> list[Real]:
    """Parts of so many bits each, whose sum approaches the value."""
    parts: list[Real] = []
    for bits in widths:
        parts.append(rounded(value - sum(parts), bits))
    return parts


def braces(values: list[Real]) -> str:
    digits = (float(value).hex().split("p") for value in values)
    return "{" + ", ".join(f"{mantissa.rstrip('0')}p{power}" for mantissa, power in digits) + "}"


def main() -> None:
    print('// Written by derive.py; do not edit.\n#include "codegen/math/constants.h"\n')
    for bits in PRECISIONS:
        wide = bits == PRECISIONS[-1]
        print(f"const tn_math_constants tn_{'f64' if wide else 'f32'}_constants = {{")
        print(f".ln2 = {braces(split(mp.ln2, 41 if wide else 15, bits))},")
        print(f".quarter_pi = {braces(split(mp.pi / 4, bits, bits))},")
        for name, problem in problems(wide).items():
            coefficients, error = fit(problem, bits)
            print(f"// Relative error 2^{float(mp.log(error, 2)):.1f}")
            print(f".{name} = {{{problem.terms}, {braces(coefficients)}}},")
        print("};\n")
    pieces = ", ".join(braces(erf_piece(k)) for k in range(ERF_PIECES))
    print(f"const tn_piecewise tn_erf_pieces = {{{float(ERF_STEP)}, {{{pieces}}}}};\n")
    print(f"const double tn_half_pi_parts[] = {braces(split(mp.pi / 2, 33, 33, 33, 53))};\n")
    with mp.workprec(1300):
        digits = [int(mp.ldexp(2 / mp.pi, 24 * (k + 1))) % 2**24 for k in range(49)]
    print(f"const int32_t tn_two_over_pi_digits[] = {{{', '.join(f'{d:#08x}' for d in digits)}}};")


if __name__ == "__main__":
    main()
