"""Which engines can train a trial."""

from uat.engines.engine import Engine
from uat.engines.numba.engine import NumbaEngine
from uat.engines.torch.engine import GraphEngine, TorchEngine
from uat.engines.triton.engine import TritonEngine
from uat.trial import Trial

ENGINES: dict[str, Engine] = {
    engine.name: engine for engine in (NumbaEngine(), TritonEngine(), GraphEngine(), TorchEngine())
}
_ON_A_GPU: tuple[str, ...] = ("triton", "graph", "torch")
"""Each falls back to the next for what it lacks."""
_ON_THE_CPU: tuple[str, ...] = ("kernel", "torch")


def able_engines(trial: Trial, device: str) -> list[Engine]:
    """Those that `backend` allows and that support the trial, the most specialised first."""
    backend = trial.settings.backend
    if backend == "auto":
        names = _ON_THE_CPU if device == "cpu" else _ON_A_GPU
    else:
        names = _ON_A_GPU[_ON_A_GPU.index(backend) :]
    return [ENGINES[name] for name in names if ENGINES[name].supports(trial, device)]


def engine_for_one(trial: Trial, device: str) -> Engine:
    """For a network that trains alone. On a GPU, Triton would give it one multiprocessor, and the graph all."""
    engines = able_engines(trial, device)
    if device == "cpu":
        return engines[0]
    return min(engines[:2], key=lambda engine: max(*engine.seconds([trial], device), engine.seconds_alone(trial)))


def scoring_engine(trial: Trial) -> Engine:
    """The engine that scores on the CPU what a GPU has trained."""
    return next(ENGINES[name] for name in _ON_THE_CPU if ENGINES[name].supports(trial, "cpu"))
