#!/usr/bin/env python3
"""Compile every variant of the Triton kernel for compute capabilities such as 90. It needs no GPU.

The trainer makes its real calls. A stand-in for CUDA's driver names the GPU, and no launch goes past compiling.
"""

import functools
import itertools
import sys
from typing import Any
from unittest import mock

import numpy as np
import triton
from triton.backends.compiler import GPUTarget

from uat.engines.pack import Pack
from uat.engines.triton import kernel
from uat.engines.triton.layout import TILES
from uat.engines.triton.trainer import TritonTrainer
from uat.fitting.fit import draw_samples
from uat.fitting.steppers import RuleStepper
from uat.sweep.trials.freeze import freeze
from uat.trial import Job

SHARED_BYTES = {80: 163 * 1024, 86: 99 * 1024, 89: 99 * 1024, 90: 227 * 1024}
"""The most that one program may have, by compute capability."""
_OTHER_SIZES = {"model.depth": 1, "model.activation": "swiglu", "train.batch_size": 7, "train.loss": "huber"}


def _train(settings: dict[str, Any]) -> None:
    trials = freeze([Job.from_defaults(settings)], is_full_sweep=False).trials
    net = trials[0].net
    pack = Pack(trials, list(draw_samples(trials, keep=None)), [net.unpack(np.zeros(net.params))])
    trainer, active = TritonTrainer(pack, "cpu"), np.arange(1)
    assert pack.rule
    trainer.losses(next(trainer.batches(0, 1)), active, backward=True)
    RuleStepper(trainer, pack.rule).run(active, 0, 3)


def compile_variant(width: int, dtype: str, capability: int) -> Any:
    driver = mock.Mock()
    driver.get_current_device.return_value = capability  # Triton keeps each device's kernels apart
    driver.get_current_target.return_value = GPUTarget("cuda", capability, 32)
    triton.runtime.driver.set_active(driver)
    compiled, run = set(), functools.partial(type(kernel.run_steps).run, kernel.run_steps)

    def compile_only(*arguments: Any, **options: Any) -> None:
        compiled.add(run(*arguments, **options | {"warmup": True}))

    with mock.patch.object(kernel.run_steps, "run", compile_only):
        for others in ({}, _OTHER_SIZES):
            _train({"model.width": width, "dtype": dtype, **others})
    (variant,) = compiled  # one serves every size, activation and loss
    return variant


def main(capabilities: list[int]) -> int:
    too_large = 0
    for capability, dtype, width in itertools.product(capabilities, ("float32", "float64"), TILES):
        shared = compile_variant(width, dtype, capability).metadata.shared
        too_large += shared > SHARED_BYTES[capability]
        print(f"sm_{capability} {dtype} width {width}: {shared:,} of {SHARED_BYTES[capability]:,} bytes", flush=True)
    return too_large


if __name__ == "__main__":
    sys.exit(main(list(map(int, sys.argv[1:]))))
