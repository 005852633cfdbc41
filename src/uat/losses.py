"""Every choice of `train.loss`. To add one, give it a row in `LOSSES`; only `terms` is needed."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from uat import ops, usercode
from uat.errors import choose
from uat.formulas import Formula, log_add_exp, sigmoid
from uat.ops import Array

if TYPE_CHECKING:
    from torch import Tensor

type Link = Literal["identity", "sigmoid", "softmax"]

_LEAST_SHARE = 1e-15
"""Of a class that no row has."""
HUBER_DELTA = 1.0
"""In standard deviations of the output."""


@dataclass(frozen=True)
class Loss:
    """The mean of its terms, which compare a model's raw outputs with the targets, both (rows, outputs)."""

    terms: Callable[[Tensor, Tensor], Tensor] = field(compare=False)
    """The definition, in torch."""
    formula: Formula | None = None
    """The same terms and their slopes, for the kernels. Under the softmax link it gets log-probabilities."""
    curvature: Formula | None = None
    """The second derivatives, or a bound on them, for Gauss-Newton solvers and reweighted least squares."""
    link: Link = "identity"
    """From raw outputs to predictions. With a link the targets are classes, and are not standardised."""
    quadratic: bool = False
    """Whether it is the squared error, so that linear weights have a closed form."""
    robust: bool = False
    """Whether it is for outliers, which are then left out of the outputs' mean and standard deviation."""
    code: str | None = None
    """The import path, if it is the user's. Its `terms` may then be reduced, and may couple the rows."""

    @property
    def classifies(self) -> bool:
        return self.link != "identity"

    def terms_per_row(self, outputs: int) -> int:
        """What the mean counts: a row's classes share one term."""
        return 1 if self.link == "softmax" else outputs

    def predictions(self, raw: Array) -> Array:
        """Probabilities under a link. `raw` is a NumPy array or a torch tensor, with the outputs last."""
        if self.link == "identity":
            return raw
        if not isinstance(raw, np.ndarray):
            return raw.sigmoid() if self.link == "sigmoid" else raw.softmax(-1)
        return sigmoid(raw)[0] if self.link == "sigmoid" else np.exp(_log_softmax(raw))

    def terms_and_slopes(self, raw: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The `formula` in NumPy, with the outputs last."""
        assert self.formula
        return self.formula(_log_softmax(raw) if self.link == "softmax" else raw, targets)

    def mean(self, raw: np.ndarray, targets: np.ndarray) -> float:
        """The loss of (rows, outputs) arrays."""
        if not self.formula:
            import torch

            return float(self.terms(torch.tensor(raw), torch.tensor(targets)).mean())
        return float(self.terms_and_slopes(raw, targets)[0].sum() / (len(raw) * self.terms_per_row(raw.shape[1])))

    def best_constant(self, targets: np.ndarray) -> np.ndarray:
        """The raw outputs. Under `huber` and the user's own losses they are only near the best."""
        if not self.classifies:
            return np.median(targets, axis=0) if self.robust else targets.mean(axis=0)
        shares = targets.mean(axis=0)
        log_shares = np.log(shares + _LEAST_SHARE)
        return log_shares if self.link == "softmax" else log_shares - np.log(1 - shares + _LEAST_SHARE)

    def metrics(self, raw: np.ndarray, targets: np.ndarray) -> dict[str, float]:
        """What to record besides the errors of the predictions."""
        if not self.classifies:
            return {}
        outputs = raw.shape[1]
        predicted, true = as_classes(raw, targets)
        correct, present = predicted == true, np.unique(true)
        recalls = [correct[true == label].mean() for label in present]
        has_every_class = len(present) == (outputs if true.ndim == 1 else 2)
        return {
            "log_loss": self.mean(raw, targets),
            "accuracy": float(correct.mean()),
            "balanced_accuracy": float(np.mean(recalls)) if has_every_class else np.nan,
        }


def as_classes(logits: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The predicted and the true class: of each row if the targets are one-hot, and else of each cell."""
    if targets.shape[1] > 1 and np.all(targets.sum(axis=1) == 1):
        return logits.argmax(axis=1), targets.argmax(axis=1)
    return logits > 0, targets > 0.5


def _log_softmax(raw: np.ndarray) -> np.ndarray:
    shifted = raw - raw.max(axis=-1, keepdims=True)
    return shifted - np.logaddexp.reduce(shifted, axis=-1, keepdims=True)


def _functional(name: str, **arguments: float) -> Callable[[Tensor, Tensor], Tensor]:
    """A loss of `torch.nn.functional`, which is imported when it is first called."""

    def terms(raw: Tensor, targets: Tensor) -> Tensor:
        from torch.nn import functional

        return getattr(functional, name)(raw, targets, reduction="none", **arguments)

    return terms


def _squared_error(raw: Array, target: Array) -> tuple[Array, Array]:
    error = raw - target
    return error * error, error * 2.0


def _absolute_error(raw: Array, target: Array) -> tuple[Array, Array]:
    error = raw - target
    sign = ops.where_less(error, 0.0, -1.0, ops.where_less(0.0, error, 1.0, 0.0))
    return ops.absolute(error), sign


def _huber(raw: Array, target: Array) -> tuple[Array, Array]:
    """error^2 / 2 up to delta, and delta (|error| - delta / 2) beyond."""
    error = raw - target
    at_most_delta = ops.where_less(HUBER_DELTA, error, HUBER_DELTA, error)
    clipped = ops.where_less(error, -HUBER_DELTA, -HUBER_DELTA, at_most_delta)
    return clipped * (error - clipped * 0.5), clipped


def _huber_curvature(raw: Array, target: Array) -> Array:
    """That of the parabola about the target that touches the loss from above. Its own is 0 beyond delta."""
    size = ops.absolute(raw - target)
    return HUBER_DELTA / ops.where_less(size, HUBER_DELTA, HUBER_DELTA, size)


def _logistic(logit: Array, target: Array) -> tuple[Array, Array]:
    """log(1 + exp(-logit)) for a target of 1, and log(1 + exp(logit)) for 0."""
    probability, _ = sigmoid(logit)
    return log_add_exp(logit - logit * target * 2.0, 0.0), probability - target


def _cross_entropy(log_probability: Array, target: Array) -> tuple[Array, Array]:
    """The slope is by the logit."""
    return log_probability * target * -1.0, ops.exp_nonpositive(log_probability) - target


LOSSES = {
    "mse": Loss(_functional("mse_loss"), _squared_error, curvature=lambda raw, target: 2.0, quadratic=True),
    "l1": Loss(_functional("l1_loss"), _absolute_error, robust=True),
    "huber": Loss(_functional("huber_loss", delta=HUBER_DELTA), _huber, _huber_curvature, robust=True),
    "logistic": Loss(
        _functional("binary_cross_entropy_with_logits"),
        _logistic,
        curvature=lambda logit, target: sigmoid(logit)[1],
        link="sigmoid",
    ),
    "cross_entropy": Loss(
        lambda logits, targets: -targets * logits.log_softmax(-1),
        _cross_entropy,
        # The Hessian is diag(p) - p p'. This is the first part, and the solvers subtract the second.
        curvature=lambda logits, target: np.exp(_log_softmax(logits)),
        link="softmax",
    ),
}

LOSS_FORMULAS: list[Any] = [loss.formula for loss in LOSSES.values() if loss.formula]
"""A kernel knows a loss by its place in this list."""


def find_loss(name: str) -> Loss:
    """A built-in loss, or the user's function or module class, which is imported when it is first called."""
    if not usercode.is_import_path(name):
        return choose("train.loss", name, LOSSES)
    functions: list[Callable[..., Tensor]] = []

    def terms(raw: Tensor, targets: Tensor) -> Tensor:
        if not functions:
            found = usercode.load(name)
            functions.append(found() if isinstance(found, type) else found)
        return functions[0](raw, targets)

    return Loss(in_its_precision(terms), code=name)


def in_its_precision(terms: Callable[[Tensor, Tensor], Tensor]) -> Callable[[Tensor, Tensor], Tensor]:
    """A user's loss may hold float32 tensors of its own, which torch refuses to mix with float64."""

    def converted(raw: Tensor, targets: Tensor) -> Tensor:
        try:
            return terms(raw, targets)
        except RuntimeError:
            return terms(raw.float(), targets.float()).to(raw.dtype)

    return converted
