"""Refusing a trial before anything trains. An `InfeasibleError` skips the one trial; any other stops the sweep."""

from uat.data.dataset import Source
from uat.errors import InfeasibleError, UatError
from uat.losses import Loss
from uat.models.families import FAMILIES
from uat.models.network import Given, Network
from uat.optim.optimizers import Solver
from uat.settings import Settings
from uat.trial import Trial

MAX_LOGS = 1_000_000


def check(trial: Trial) -> None:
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
    trial.optimizer.check_size(design.params)
    if isinstance(trial.optimizer, Solver):
        _check_solver(trial.optimizer, trial.loss, settings, trial.net)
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
            f"{name} needs the loss's curvature, which the loss {loss.code or settings.train.loss} does not give. "
            "Use optim=lbfgs or optim=adam."
        )
