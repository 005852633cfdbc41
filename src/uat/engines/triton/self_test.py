"""Before the kernel trains a kind of network on a device, one step of it is compared with the torch engine's."""

import dataclasses
import traceback
from collections.abc import Hashable
from typing import cast

import numpy as np

from uat.data.dataset import Dataset
from uat.engines.engine import Engine
from uat.engines.pack import Pack
from uat.engines.torch.engine import TorchEngine
from uat.engines.trainer import Trainer
from uat.models.architecture import Architecture
from uat.optim.schedules import coefficient_table

_ROWS = 150
"""Several tiles, and part of one."""
_TOLERANCE = {"float32": 2e-5, "float64": 1e-10}
"""Of the error's norm, relative to the values'. Plain TF32 products would be off by 3e-4."""
_ATTEMPTS = 2
"""A unit that rounding puts on the other side of a ReLU's kink is no fault, and does not happen twice."""

_verdicts: dict[Hashable, str] = {}


def problem_with(engine: Engine, pack: Pack, device: str) -> str:
    """Why the engine cannot be trusted with this pack. Empty if it can."""
    deepest_last = sorted(range(len(pack)), key=lambda index: len(pack.nets[index].widths))
    examples = {cast(Architecture, pack.nets[index]).unit: index for index in deepest_last}
    for unit, index in examples.items():
        trial = pack.trials[index]
        shape = engine.pack_key(trial, device), trial.net.inputs, trial.net.outputs, len(trial.net.widths) > 1
        kind = device, unit, shape, pack.dtype, pack.settings.train.loss, pack.settings.optim.name
        if kind not in _verdicts:
            _verdicts[kind] = _test(engine, pack, index, device)
        if _verdicts[kind]:
            return _verdicts[kind]
    return ""


def _test(engine: Engine, pack: Pack, index: int, device: str) -> str:
    for attempt in range(_ATTEMPTS):
        small = _small_pack(pack, index, np.random.default_rng(attempt))
        expected = _one_step(TorchEngine().open(small, "cpu"))
        try:
            found = _one_step(engine.open(small, device))
        except Exception as error:  # Triton is missing, or cannot compile for this GPU or launch on it
            return traceback.format_exception_only(error)[-1].strip().splitlines()[0].rstrip(".")
        tolerance = _TOLERANCE[pack.dtype.name]
        wrong = [
            name
            for name, values in expected.items()
            if not np.linalg.norm(found[name] - values) <= tolerance * np.linalg.norm(values)
        ]
        if not wrong:
            return ""
    return f"it differs from torch in a trial step's {wrong[0]}"


def _small_pack(pack: Pack, index: int, rng: np.random.Generator) -> Pack:
    """Two of that network on a few of its rows, with random weights so that no term is zero."""
    net, sample = pack.nets[index], pack.samples[index]
    rows, none = rng.choice(sample.dataset.train, _ROWS), np.arange(0)
    dataset = Dataset(sample.dataset.x[rows], sample.dataset.y[rows], np.arange(_ROWS), none, none)
    shapes = cast(Architecture, net).linear_shapes.items()
    initial = [
        {**pack.initial[index], **{name: rng.standard_normal(shape) / (2 * shape[-1]) ** 0.5 for name, shape in shapes}}
        for _ in range(2)
    ]
    return Pack([pack.trials[index]] * 2, [dataclasses.replace(sample, dataset=dataset)] * 2, initial)


def _one_step(trainer: Trainer) -> dict[str, np.ndarray]:
    pack, both = trainer.pack, np.arange(2)
    assert pack.rule
    found = {"loss": trainer.to_host(trainer.losses(next(trainer.batches(0, 1)), both, backward=True))}
    found["gradient"] = trainer.to_host(trainer.gradients)

    for array in trainer.rule_state.values():
        for index in both.tolist():
            array[pack.span(index)] = 0.5  # from zero, Adam would magnify the rounding of the smallest gradients
    optim = dataclasses.replace(pack.settings.optim, lr=0.5, warmup=0.0)
    coefficients = coefficient_table(pack.rule, optim, 0, 1, 1)
    trainer.run_steps(both, 0, np.stack([coefficients] * 2, axis=1))
    found["weights"] = trainer.to_host(trainer.weights)
    return found | {name: trainer.to_host(array) for name, array in trainer.rule_state.items()}
