"""Polynomials of a total degree in any number of inputs, solved in the Chebyshev basis. A line is degree 1."""

import itertools
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from uat.data.sample import Sample
from uat.models.classical.regression import least_squares, regress
from uat.models.design import ClassicalModel, Solution
from uat.ops import Array
from uat.settings import Settings

_WORTH_REFINING = 10**6
"""Rows times terms."""


@dataclass(frozen=True)
class Polynomial(ClassicalModel):
    kind: ClassVar[str] = "polynomial"

    degree: int

    @property
    def terms(self) -> int:
        return math.comb(self.inputs + self.degree, self.degree)

    @property
    def params(self) -> int:
        return self.terms * self.outputs

    @property
    def label(self) -> str:
        return f"polynomial-{self.degree}"

    @property
    def columns(self) -> dict[str, int | str]:
        return {"degree": self.degree}

    @cached_property
    def exponents(self) -> np.ndarray:
        """(terms, inputs), by rising degree: 1, x0, x1, x0^2, x0 x1, x1^2, ..."""
        picks = (itertools.combinations_with_replacement(range(self.inputs), n) for n in range(self.degree + 1))
        return np.array([np.bincount(np.array(pick, int), minlength=self.inputs) for pick in itertools.chain(*picks)])

    def features(self, xp: Any, arrays: dict[str, Array], x: Array) -> Array:
        low, high = arrays["box"][0], arrays["box"][1]
        u = ((2 * x - (low + high)) / (high - low)).T  # whole rows are quicker to gather than columns
        powers = [xp.ones_like(u), u]
        while len(powers) <= self.degree:
            powers.append(2 * u * powers[-1] - powers[-2])
        table, factors = xp.concat(powers), arrays["factors"]
        table = np.ascontiguousarray(table) if xp is np else table
        product = table[factors[0]]
        for index in range(1, factors.shape[0]):
            product = product * table[factors[index]]
        return product.T

    def evaluate(self, xp: Any, arrays: dict[str, Array], x: Array) -> Array:
        return self.features(xp, arrays, x) @ arrays["weights"]

    def factors(self) -> np.ndarray:
        """For each term, the rows of the table of T_n(x_i) to multiply. Few of them are other than T_0 = 1."""
        places = np.where(self.exponents, self.exponents * self.inputs + np.arange(self.inputs), 0)
        return np.ascontiguousarray(np.sort(places, axis=1)[:, -max(min(self.degree, self.inputs), 1) :].T)


def fit_polynomial(design: Polynomial, sample: Sample, settings: Settings) -> Solution:
    return _fit(design, sample, settings.model.weight_decay, sample.box())


def fit_linear(design: Polynomial, sample: Sample, settings: Settings) -> Solution:
    """On the standardised inputs themselves, so that weight decay is the usual ridge."""
    return _fit(design, sample, settings.model.weight_decay, np.outer([-1.0, 1.0], np.ones(design.inputs)))


def _fit(design: Polynomial, sample: Sample, decay: float, box: np.ndarray) -> Solution:
    arrays = {"box": box, "factors": design.factors()}

    def features(x: np.ndarray) -> np.ndarray:
        return design.features(np, arrays, x)

    weights, results = regress(sample, features, design.terms, decay)
    scaling, inputs = sample.scaling, design.inputs
    ends = scaling.shift[:inputs] + scaling.scale[:inputs] * box.astype(np.longdouble)
    coefficients = in_powers(design, ends, weights) * scaling.scale[inputs:]
    coefficients[0] += scaling.shift[inputs:]

    def misfit(rows: np.ndarray) -> np.ndarray:
        x = sample.dataset.x[rows].astype(np.longdouble)
        monomials = np.prod([x[:, [i]] ** powers for i, powers in enumerate(design.exponents.T)], axis=0)
        return (sample.dataset.y[rows] - monomials @ coefficients).astype(np.float64)

    # Going over to powers of the raw inputs magnifies rounding. Fitting what the result misses wins that back.
    train, exact = sample.dataset.train, sample.loss.quadratic and not decay and sample.importance is None
    if exact and len(train) * design.terms * inputs <= _WORTH_REFINING and np.isfinite(misfit(train)).all():
        coefficients += in_powers(design, ends, least_squares(sample, features, design.terms, misfit, decay=0.0)[0])
    return Solution.of(
        design, arrays | {"weights": weights, "coefficients": coefficients.astype(np.float64)}, **results
    )


def in_powers(design: Polynomial, ends: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Weights of Chebyshev products on the box `ends` as coefficients of monomials, one input at a time."""
    coefficients, size = weights.astype(np.longdouble), design.degree + 1
    term_of = {powers.tobytes(): term for term, powers in enumerate(design.exponents)}
    for axis, (low, high) in enumerate(ends.T):
        slope, offset = 2 / (high - low), (low + high) / (low - high)
        expansion = np.eye(size + 1, dtype=np.longdouble)  # row n: T_n(slope x + offset) in powers of x
        expansion[1, :2] = offset, slope
        for n in range(2, size):
            expansion[n] = 2 * (offset * expansion[n - 1] + slope * np.roll(expansion[n - 1], 1)) - expansion[n - 2]
        # Terms that differ only in this input's power form a line, and come in order of that power.
        lines: dict[bytes, list[int]] = {}
        for term in np.flatnonzero(design.exponents[:, axis]).tolist():
            lines.setdefault((design.exponents[term] * (np.arange(design.inputs) != axis)).tobytes(), []).append(term)
        for rest, terms in lines.items():
            line = [term_of[rest], *terms]
            coefficients[line] = expansion[: len(line), : len(line)].T @ coefficients[line]
    return coefficients
