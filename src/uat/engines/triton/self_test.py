"""Before the kernel trains a kind of network on a device, a few steps are compared with the torch engine's."""

import dataclasses
from collections.abc import Hashable
from typing import cast

import numpy as np

from uat.data.dataset import Dataset
from uat.engines.engine import Engine
from uat.engines.pack import Pack
from uat.engines.torch.engine import TorchEngine
from uat.engines.trainer import DeviceArray, Trainer
from uat.engines.triton.layout import kind_of
from uat.errors import root_cause
from uat.models.architecture import Architecture
from uat.optim.schedules import coefficient_table

_ROWS = 150
"""Several tiles, and part of one."""
_STEPS = 3
"""In one launch, so that a step must see the update before it, and its own rate."""
_TOLERANCE = {"float32": 2e-5, "float64": 1e-10}
"""Of the error's norm, relative to the values'. Plain TF32 products would be off by 3e-4."""
_ATTEMPTS = 2
"""A unit that rounding puts on the other side of a ReLU's kink is no fault, and does not happen twice."""

_verdicts: dict[Hashable, str] = {}


def problem_with(engine: Engine, pack: Pack, device: str) -> str:
    """Why the engine cannot be trusted with this pack. Empty if it can."""
    nets, settings = cast(list[Architecture], pack.nets), pack.settings
    shared = device, nets[0].inputs, nets[0].outputs, pack.dtype, settings.train.loss, settings.optim.name
    deepest_last = sorted(range(len(pack)), key=lambda index: len(nets[index].widths))
    deepest = {kind_of(nets[index]): index for index in deepest_last}
    examples = {(*shared, kind, len(nets[index].widths) > 1): index for kind, index in deepest.items()}
    if untested := [case for case in examples if case not in _verdicts]:
        verdict = _test(engine, pack, [examples[case] for case in untested], device)
        _verdicts.update(dict.fromkeys(untested, verdict))
    return max(_verdicts[case] for case in examples)


def _test(engine: Engine, pack: Pack, indices: list[int], device: str) -> str:
    for attempt in range(_ATTEMPTS):
        small = _small_pack(pack, indices, np.random.default_rng(attempt))
        expected = _first_steps(TorchEngine().open(small, "cpu"))
        try:
            found = _first_steps(engine.open(small, device))
        except Exception as error:  # Triton is missing, or cannot compile for this GPU or launch on it
            return root_cause(error)
        tolerance = _TOLERANCE[pack.dtype.name]
        wrong = [
            name
            for name, of_each_network in expected.items()
            for ours, theirs in zip(found[name], of_each_network, strict=True)
            if not np.linalg.norm(ours - theirs) <= tolerance * np.linalg.norm(theirs)
        ]
        if not wrong:
            return ""
    return f"it differs from torch in a trial step's {wrong[0]}"


def _small_pack(pack: Pack, indices: list[int], rng: np.random.Generator) -> Pack:
    """Two of each of those networks on a few rows, with random weights so that no term is zero."""
    sample = pack.samples[0]
    rows, none = rng.choice(sample.dataset.train, _ROWS), np.arange(0)
    dataset = Dataset(sample.dataset.x[rows], sample.dataset.y[rows], np.arange(_ROWS), none, none)
    trials, initial = [], []
    for index in np.repeat(indices, 2):
        shapes = cast(Architecture, pack.nets[index]).linear_shapes
        random = {name: rng.standard_normal(shape) / (2 * shape[-1]) ** 0.5 for name, shape in shapes.items()}
        trials.append(pack.trials[index])
        initial.append({**pack.initial[index], **random})
    return Pack(trials, [dataclasses.replace(sample, dataset=dataset)] * len(trials), initial)


def _first_steps(trainer: Trainer) -> dict[str, list[np.ndarray]]:
    """By name, each network's part of what they give."""
    pack, everyone = trainer.pack, np.arange(len(trainer.pack))
    assert pack.rule
    spans = [pack.span(index) for index in range(len(pack))]

    def parts(array: DeviceArray) -> list[np.ndarray]:
        on_host = trainer.to_host(array)
        return [on_host[span] for span in spans]

    trainer.warm_up()
    losses = trainer.losses(next(trainer.batches(0, 1)), everyone, backward=True)
    found = {"loss": list(trainer.to_host(losses)), "gradient": parts(trainer.gradients)}

    for array in trainer.rule_state.values():
        for span in spans:
            array[span] = 0.5  # from zero, Adam would magnify the rounding of the smallest gradients
    optim = dataclasses.replace(pack.settings.optim, lr=0.1, warmup=0.0)
    coefficients = coefficient_table(pack.rule, optim, 0, _STEPS, _STEPS)
    trainer.run_steps(everyone, 0, np.stack([coefficients] * len(pack), axis=1))
    return found | {name: parts(array) for name, array in {"weights": trainer.weights, **trainer.rule_state}.items()}
