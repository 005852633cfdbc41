#!/usr/bin/env python3
"""Compile every variant of the Triton kernel for compute capabilities such as 90. It needs no GPU.

The trainer makes its real calls. A stand-in for CUDA's driver names the GPU, and no launch goes past compiling.
"""

import argparse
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
from uat.models.starting import initial_arrays
from uat.sweep.trials.freeze import freeze
from uat.trial import Job

SHARED_BYTES = {80: 163 * 1024, 86: 99 * 1024, 89: 99 * 1024, 90: 227 * 1024}
"""The most that one program may have, by compute capability."""
_OTHER_SIZES = {"model.depth": 1, "model.activation": "swiglu", "train.batch_size": 7, "train.loss": "huber"}


def _train(settings: dict[str, Any]) -> None:
    trials = freeze([Job.from_defaults(settings)], is_full_sweep=False).trials
    (sample,) = draw_samples(trials, keep=None)
    pack = Pack(trials, [sample], [initial_arrays(trials[0].net, sample, trials[0].settings)])
    trainer, active = TritonTrainer(pack, "cpu"), np.arange(1)
    assert pack.rule
    trainer.losses(next(trainer.batches(0, 1)), active, backward=True)
    RuleStepper(trainer, pack.rule).run(active, 0, 3)


def compile_variant(width: int, dtype: str, capability: int, activation: str | None = None) -> Any:
    driver = mock.Mock()
    driver.get_current_device.return_value = capability  # Triton keeps each device's kernels apart
    driver.get_current_target.return_value = GPUTarget("cuda", capability, 32)
    triton.runtime.driver.set_active(driver)
    compiled, run = set(), functools.partial(type(kernel.run_steps).run, kernel.run_steps)

    def compile_only(*arguments: Any, **options: Any) -> None:
        compiled.add(run(*arguments, **options | {"warmup": True}))

    with mock.patch.object(kernel.run_steps, "run", compile_only):
        for others in ({}, _OTHER_SIZES):
            _train(
                {"model.width": width, "dtype": dtype, **others}
                | ({"model.activation": activation} if activation else {})
            )
    (variant,) = compiled  # one serves every size, loss and built-in activation
    return variant


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("capabilities", type=int, nargs="+", choices=SHARED_BYTES)
    parser.add_argument("--activation", help="the import path of one to trace, in place of the built-in ones")
    parser.add_argument("--widths", type=int, nargs="+", choices=TILES, default=list(TILES))
    parser.add_argument("--dtypes", nargs="+", default=["float32", "float64"])
    options, too_large = parser.parse_args(), 0
    for capability, dtype, width in itertools.product(options.capabilities, options.dtypes, options.widths):
        shared = compile_variant(width, dtype, capability, options.activation).metadata.shared
        too_large += shared > SHARED_BYTES[capability]
        print(f"sm_{capability} {dtype} width {width}: {shared:,} of {SHARED_BYTES[capability]:,} bytes", flush=True)
    return too_large


if __name__ == "__main__":
    sys.exit(main())
