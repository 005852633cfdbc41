"""Each classical model as a program, from a vector of standardised inputs to one of raw outputs."""

from collections.abc import Mapping

import numpy as np

from uat.exporting.code import Code
from uat.models.classical.grids import Grid, PiecewiseLinear, Spline
from uat.models.classical.polynomial import Polynomial
from uat.models.classical.trees import Trees

type Arrays = Mapping[str, np.ndarray]


def polynomial(code: Code, design: Polynomial, arrays: Arrays, u: str) -> str:
    """In the Chebyshev basis, in which it was fitted."""
    (low, high), inputs = arrays["box"], design.inputs
    code.table("centre", (low + high) / 2)
    code.table("stretch", 2 / (high - low))
    code.vector("chebyshev", (max(design.degree, 1) + 1) * inputs)
    with code.loop("i", inputs):
        code.let("t", f"({u}[i] - centre[i]) * stretch[i]")
        code.set("chebyshev[i]", "1.0")
        code.set(f"chebyshev[{inputs} + i]", "t")
        if design.degree > 1:
            with code.loop("n", design.degree - 1):
                now, last, before_last = (f"chebyshev[(n + {shift}) * {inputs} + i]" for shift in (2, 1, 0))
                code.set(now, f"2.0 * t * {last} - {before_last}")
    factors = arrays["factors"].T
    code.table("factors", factors)
    code.vector("terms", design.terms)
    with code.loop("n", design.terms):
        count = factors.shape[1]
        code.set("terms[n]", " * ".join(f"chebyshev[factors[n * {count} + {index}]]" for index in range(count)))
    return code.linear("out", "terms", arrays["weights"].T)


def _locate(code: Code, design: Grid, arrays: Arrays, u: str) -> None:
    """The place `corner` of the cell's first coefficient, and the vector `within` of the position in the cell."""
    low, high = arrays["box"]
    code.table("low", low)
    code.table("stretch", (design.knots - 1) / (high - low))
    code.table("stride", design.outputs * design.side ** np.arange(design.inputs))
    code.table("coefficients", arrays["weights"])
    code.vector("within", design.inputs)
    code.vector("out", design.outputs)
    code.let_index("corner", "0")
    with code.loop("i", design.inputs):
        code.let("position", f"min(max(({u}[i] - low[i]) * stretch[i], 0.0), {design.knots - 1}.0)")
        code.let("cell", f"min(floor(position), {design.knots - 2}.0)")
        code.set("within[i]", "position - cell")
        code.set("corner", "corner + whole(cell) * stride[i]")


def piecewise_linear(code: Code, design: PiecewiseLinear, arrays: Arrays, u: str) -> str:
    """The walk across the cell takes each input after those that are further in, and on a tie the earlier first."""
    _locate(code, design, arrays, u)
    with code.loop("n", design.outputs):
        code.set("out[n]", "coefficients[corner + n]")
    with code.loop("i", design.inputs):
        code.let_index("start", "corner")
        with code.loop("j", design.inputs):
            comes_first = "(within[j] > within[i]) | ((within[j] == within[i]) & (j < i))"
            code.set("start", f"start + ({comes_first}) * stride[j]")
        with code.loop("n", design.outputs):
            code.set("out[n]", "out[n] + within[i] * (coefficients[start + stride[i] + n] - coefficients[start + n])")
    return "out"


def spline(code: Code, design: Spline, arrays: Arrays, u: str) -> str:
    _locate(code, design, arrays, u)
    code.vector("bumps", 4 * design.inputs)
    with code.loop("i", design.inputs):
        code.let("t", "within[i]")
        code.let("s", "1.0 - t")
        code.set("bumps[4 * i]", "s * s * s / 6.0")
        code.set("bumps[4 * i + 1]", "(4.0 + 3.0 * t * t * (t - 2.0)) / 6.0")
        code.set("bumps[4 * i + 2]", "(4.0 + 3.0 * s * s * (s - 2.0)) / 6.0")
        code.set("bumps[4 * i + 3]", "t * t * t / 6.0")

    def sum_over(axis: int, place: str, factor: str) -> None:
        if axis == design.inputs:
            with code.loop("n", design.outputs):
                code.set("out[n]", f"out[n] + {factor} * coefficients[{place} + n]")
            return
        with code.loop(f"k{axis}", 4):
            code.let_index(f"place{axis}", f"{place} + k{axis} * stride[{axis}]")
            code.let(f"factor{axis}", " * ".join(filter(None, [factor, f"bumps[{4 * axis} + k{axis}]"])))
            sum_over(axis + 1, f"place{axis}", f"factor{axis}")

    sum_over(0, "corner", "")
    return "out"


def trees(code: Code, design: Trees, arrays: Arrays, u: str) -> str:
    """A leaf is its own child."""
    code.table("values", arrays["values"])
    code.table("roots", arrays["roots"])
    code.vector("out", design.outputs)
    with code.loop("n", design.outputs), code.loop("tree", design.trees):
        code.let_index("node", f"roots[n * {design.trees} + tree]")
        if design.levels:
            code.table("feature", arrays["feature"])
            code.table("children", np.column_stack([arrays["left"], arrays["right"]]))
            with code.loop("level", design.levels):
                value = f"pick({u}, feature[node])"
                code.let("goes_right", f"{f'single({value})' if design.rounds_inputs else value} > values[node]")
                code.set("node", "children[2 * node + whole(goes_right)]")
        code.set("out[n]", "out[n] + values[node]")
    return "out"
