"""One network's training objective, as the solvers see it."""

import math
from functools import cached_property

import numpy as np

from uat.data.dataset import CHUNK, chunks, thinned
from uat.data.sample import Sample
from uat.models.architecture import Architecture
from uat.models.network import Given, Network
from uat.optim.solvers.jacobian import Batch, Curvature, Differentiable, Jacobian, LayerJacobian
from uat.optim.solvers.linear_weights import linear_mask
from uat.settings import Settings

_JACOBIAN_VALUES = 2**23
"""The Jacobian is formed for so few rows at a time that it has about this many entries."""
_FEWEST_IN_A_BATCH = 64
_ROWS_TO_FIND_LINEAR = 64
_ROUNDING_DRAWS = 4

type Rows = slice | np.ndarray
"""Places among the training rows."""
ALL = slice(None)


class Problem:
    """Minimise (loss + decay |w|^2 / 2) exp(prior |w|^2), in float64 vectors. Predictions are (outputs, rows).

    The last factor is 1 unless `prior` is set. It acts as a weight decay in proportion to the loss, so it
    keeps a fit smooth and yet puts no floor under its error.
    """

    def __init__(self, model: Differentiable, net: Network, sample: Sample, settings: Settings) -> None:
        self._model, self._sample, self._loss = model, sample, sample.loss
        self._rows = sample.dataset.train
        self.rows = len(self._rows)
        self.eps = float(np.finfo(net.dtype if isinstance(net, Given) and net.dtype else settings.dtype).eps)
        self._batch = model.load_batch(self._rows)
        self.net, self.seed, self.steps = net, settings.seed, settings.train.steps or 0
        self.decay = float(settings.optim.weight_decay)
        self.prior = 0.0
        self.terms = len(self._rows) * self._loss.terms_per_row(net.outputs)
        self.floor = (4 * self.eps) ** 2 if net.is_standardised else 0.0
        """A loss below this is rounding error."""
        if self._loss.code:  # the user's own may be negative
            self.floor = -math.inf

    def value_and_gradient(self, w: np.ndarray) -> tuple[float, np.ndarray]:
        loss, gradient = self._model.loss_and_gradient(w, self._batch)
        if not (self.decay or self.prior):
            return loss, gradient
        value, factor, decay = self.penalise(loss, w)
        return value, (gradient + decay * w) * factor

    def value(self, w: np.ndarray) -> float:
        if not self._loss.formula:
            return self.value_and_gradient(w)[0]
        return self.penalise(self.loss(self.predict(w)), w)[0]

    def rounding(self, w: np.ndarray, value: float) -> float:
        """How much the objective changes with the last bits of the weights."""
        signs = np.random.default_rng(0).choice([-4.0, 4.0], (_ROUNDING_DRAWS, len(w)))
        changes = [abs(self.value(w * (1 + self.eps * sign)) - value) for sign in signs]
        return float(np.nan_to_num(max(changes), posinf=0.0))

    def name_of(self, place: int) -> str:
        """Of the parameter that has this place among the weights."""
        places = self.net.unpack(np.arange(self.net.trainable_params))
        return self.net.users_name(next(name for name, own in places.items() if place in own))

    @property
    def is_least_squares(self) -> bool:
        return self._loss.quadratic and not self.decay

    def residuals(self, w: np.ndarray) -> np.ndarray:
        return (self.predict(w) - self._targets).ravel()

    def residuals_jacobian(self, w: np.ndarray) -> np.ndarray:
        """(residuals, weights)"""
        return self.linearise(w).weighted(Curvature(1.0)).T

    def penalise(self, loss: float, w: np.ndarray) -> tuple[float, float, float]:
        """The objective, its last factor, and the plain weight decay with the same gradient direction here."""
        size = float(w @ w)
        decayed = loss + self.decay * size / 2
        factor = math.exp(min(self.prior * size, 700.0))
        return decayed * factor, factor, self.decay + 2 * self.prior * decayed

    def predict(self, w: np.ndarray) -> np.ndarray:
        return self._model.predict(w, self._batch).T

    def loss(self, predictions: np.ndarray) -> float:
        terms, _ = self._loss.terms_and_slopes(predictions.T, self._targets.T)
        return float(terms.sum()) / self.terms

    def slopes(self, predictions: np.ndarray) -> np.ndarray:
        """The loss's derivative by each prediction."""
        _, slopes = self._loss.terms_and_slopes(predictions.T, self._targets.T)
        return slopes.T / self.terms

    def curvature(self, predictions: np.ndarray) -> Curvature:
        assert self._loss.curvature
        diagonal = self._loss.curvature(predictions.T, self._targets.T)
        if not isinstance(diagonal, np.ndarray):
            return Curvature(diagonal / self.terms)
        coupling = diagonal.T / math.sqrt(self.terms) if self._loss.link == "softmax" else None
        return Curvature(diagonal.T / self.terms, coupling)

    def loss_gradient(self, w: np.ndarray) -> np.ndarray:
        return self._model.loss_and_gradient(w, self._batch)[1]

    def linearise(
        self, w: np.ndarray, rows: Rows = ALL, only: np.ndarray | None = None, held: bool = False
    ) -> Jacobian:
        """The Jacobian on some rows, by all the weights or by `only` some. If it is `held`, it is worked out once."""
        numbers = self._rows[rows]
        batches = self._all_batches if rows is ALL else self._batches(numbers)
        picked = ALL if only is None else only
        return Jacobian(self._model, w, batches, (self.net.outputs, len(numbers)), picked, held)

    def linearise_in_factors(self, w: np.ndarray, rows: Rows) -> Jacobian:
        numbers = self._rows[rows]
        batch = self._batch if rows is ALL else self._model.load_batch(numbers)
        return LayerJacobian(self._model, w, batch, (self.net.outputs, len(numbers)))

    @property
    def has_layer_factors(self) -> bool:
        return self._model.has_layer_factors

    @cached_property
    def linear(self) -> np.ndarray:
        """The indices of a set of weights in which the loss is quadratic. Only the squared error has any."""
        if not self._loss.quadratic:
            return np.arange(0)
        batch = self._model.load_batch(thinned(self._rows, _ROWS_TO_FIND_LINEAR))
        return np.flatnonzero(linear_mask(self.net, lambda w: self._model.predict(w, batch), self.eps))

    @cached_property
    def is_shallow(self) -> bool:
        """Whether it has one hidden layer, and linear weights after it that are cheap to solve for."""
        if isinstance(self.net, Given) and self.net.couples_rows:  # each solve would take a whole Jacobian
            return False
        if isinstance(self.net, Architecture):
            return len(self.net.widths) == 1 and len(self.linear) > 0
        is_linear = np.isin(np.arange(self.net.trainable_params), self.linear)
        other_matrices = sum(part.ndim > 1 and not part.all() for part in self.net.unpack(is_linear).values())
        return len(self.linear) > 0 and other_matrices <= 1

    @property
    def box(self) -> np.ndarray:
        """(2, inputs): the ends of the inputs, standardised."""
        return self._sample.box()

    def inspect(self, w: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
        """On some of the rows: the inputs and each hidden layer's outputs, and how badly each row is fitted."""
        places = thinned(np.arange(len(self._rows)))
        rows, layer_ends = self._rows[places], np.cumsum(self.net.widths)
        units = self._model.hidden_units(w, self._model.load_batch(rows), np.arange(layer_ends[-1]))
        misfit = np.square(self.slopes(self.predict(w))[:, places]).sum(axis=0)
        return [self._sample.x(rows), *np.split(units, layer_ends[:-1], axis=1)], misfit

    @cached_property
    def _targets(self) -> np.ndarray:
        return np.ascontiguousarray(self._sample.y(self._rows).T)

    @cached_property
    def _all_batches(self) -> list[tuple[slice, Batch]]:
        return self._batches(self._rows)

    def _batches(self, rows: np.ndarray) -> list[tuple[slice, Batch]]:
        size = min(max(_JACOBIAN_VALUES // self.net.trainable_params, _FEWEST_IN_A_BATCH), CHUNK)
        return [
            (slice(number * size, (number + 1) * size), self._model.load_batch(some))
            for number, some in enumerate(chunks(rows, size))
        ]
