"""Which engine trains a trial."""

from uat.engines.engine import Engine
from uat.engines.numba.engine import NumbaEngine
from uat.engines.torch.engine import GraphEngine, TorchEngine
from uat.trial import Trial

ENGINES: dict[str, Engine] = {engine.name: engine for engine in (NumbaEngine(), GraphEngine(), TorchEngine())}
_FOR_BACKEND = {"auto": ("kernel", "torch"), "graph": ("graph", "torch"), "torch": ("torch",)}
"""The engines that a value of `backend` allows, the fastest first. Whatever one lacks falls back to torch."""


def choose_engine(trial: Trial, device: str) -> Engine:
    allowed = (ENGINES[name] for name in _FOR_BACKEND[trial.settings.backend])
    return next(engine for engine in allowed if engine.supports(trial, device))
