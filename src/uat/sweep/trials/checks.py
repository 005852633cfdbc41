"""Refusing a trial before anything trains. An `InfeasibleError` skips the one trial; any other stops the sweep."""

import functools

from uat import usercode
from uat.data.dataset import Source
from uat.errors import InfeasibleError, UatError
from uat.losses import Loss
from uat.models.families import FAMILIES
from uat.models.network import Given, Network
from uat.optim.optimizers import Solver, TorchOptimizer
from uat.search import with_choice
from uat.settings import OptimSettings, Settings
from uat.trial import Trial

MAX_LOGS = 1_000_000


class Checks:
    """Tries each of the user's losses and optimisers once for a whole sweep."""

    def __init__(self) -> None:
        self._try_loss = functools.cache(_try_loss)
        self._try_optimizer = functools.cache(_try_optimizer)

    def __call__(self, trial: Trial) -> None:
        settings, source, design = trial.settings, trial.source, trial.design
        family, train = FAMILIES[settings.model.name], settings.train
        _, val_rows, _ = source.sizes(settings.data)
        _check_loss(trial.loss, settings, source)
        family.check(design, settings, source)
        if family.solve:
            if train.loss not in family.losses:
                others = ", ".join(family.losses)
                raise InfeasibleError(
                    f"{settings.model.name} cannot be fitted under train.loss={train.loss}, only {others}."
                )
            return
        assert isinstance(design, Network)
        if trial.loss.code:
            self._try_loss(trial.loss, design.outputs)
        optimizer = trial.optimizer
        optimizer.check_size(design.params)
        if isinstance(optimizer, Solver):
            _check_solver(optimizer, trial.loss, settings, design)
        if isinstance(optimizer, TorchOptimizer):
            self._try_optimizer(optimizer, with_choice(trial, ()).settings.optim)
        if (train.steps or 0) > MAX_LOGS * (train.log_every or 1):
            raise UatError(f"train.log_every={train.log_every} would log over {MAX_LOGS:,} times. Raise it.")
        if train.patience and not val_rows:
            raise InfeasibleError("train.patience stops on the validation loss, but there are no validation rows.")
        if train.keep_best and not val_rows:
            raise InfeasibleError("train.keep_best goes by the validation loss, but there are no validation rows.")
        if train.matmul and settings.dtype == "float64":
            raise InfeasibleError(f"train.matmul={train.matmul} lowers the precision of float32, but dtype is float64.")


def _check_loss(loss: Loss, settings: Settings, source: Source) -> None:
    name = settings.train.loss
    for key in ("goal", "goal_max", "goal_relative"):
        if getattr(settings.train, key) and not loss.quadratic:
            raise InfeasibleError(f"train.{key} is an error under the squared loss; it cannot stop train.loss={name}.")
    if loss.classifies and settings.data.noise:
        raise InfeasibleError(f"train.loss={name} needs classes, but data.noise is not 0.")
    if loss.link == "sigmoid" and not source.binary:
        raise InfeasibleError(
            f"train.loss={name} needs two classes, or a target of zeros and ones, but the output has other values, or "
            "only one. For more classes use train.loss=cross_entropy."
        )


def _check_solver(solver: Solver, loss: Loss, settings: Settings, net: Network) -> None:
    name = f"optim={settings.optim.name}"
    if net.stochastic:
        raise InfeasibleError(
            f"{net.label} acts differently in training, as dropout, batch statistics and spectral norms do, "
            f"so its loss is no fixed function for {name} to search. "
            f"Use optim=adam{', or call its eval() first' if isinstance(net, Given) else ''}."
        )
    if solver.needs_curvature and not loss.curvature:
        raise InfeasibleError(
            f"{name} needs the loss's curvature, which train.loss={settings.train.loss} does not give. "
            "Use optim=lbfgs or optim=adam."
        )


def _try_loss(loss: Loss, outputs: int) -> None:
    import torch

    path = loss.code
    predictions = torch.linspace(-1, 1, 5 * outputs).reshape(5, outputs).requires_grad_()
    with usercode.blamed_on_user(f"{path}(predictions, targets), both of shape (rows, outputs),"), torch.enable_grad():
        value = loss.terms(predictions, predictions.detach().flip(0) / 2)
    if not (isinstance(value, torch.Tensor) and value.requires_grad):
        raise UatError(f"{path} must return a tensor that autograd can differentiate by the predictions.")


def _try_optimizer(optimizer: TorchOptimizer, optim: OptimSettings) -> None:
    """One step on a matrix and a bias."""
    import torch

    from uat.optim.torch_optim import step_with

    parameters = {"weight": torch.ones(2, 2, requires_grad=True), "bias": torch.ones(2, requires_grad=True)}

    def closure() -> torch.Tensor:
        for parameter in parameters.values():
            parameter.grad = torch.ones_like(parameter)
        return torch.ones(())

    for instance in optimizer.create(parameters, optim):
        with usercode.blamed_on_user(f"A step of {optim.cls or optim.name}"), torch.random.fork_rng(devices=[]):
            step_with(instance, closure)
