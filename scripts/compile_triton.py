#!/usr/bin/env python3
"""Compile the Triton kernel for compute capabilities such as 90, and check what it needs. It needs no GPU.

The trainer makes its real calls. A stand-in for CUDA's driver names the GPU, and no launch goes past compiling. The
exit status counts the variants that need more shared memory than there is, or spill registers.
"""

import argparse
import itertools
import re
import subprocess
import sys
import tempfile
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import triton
from triton.backends.compiler import GPUTarget

from uat.engines.pack import Pack
from uat.engines.triton import kernel
from uat.engines.triton.layout import PADDED_WIDTHS
from uat.engines.triton.trainer import TritonTrainer
from uat.fitting.fit import draw_samples
from uat.fitting.steppers import RuleStepper
from uat.models.starting import initial_arrays
from uat.sweep.trials.build import build_sweep
from uat.trial import Job

SHARED_KIBIBYTES = {75: 64, 80: 163, 86: 99, 89: 99, 90: 227, 100: 227, 120: 99}
"""The most that one program may have, by compute capability."""
_OTHER_SIZES = {"model.depth": 1, "train.batch_size": 7}


class Needs(NamedTuple):
    registers: int
    spilled_bytes: int
    shared_bytes: int


def _train(settings: dict[str, Any]) -> None:
    trials = build_sweep(
        [Job.from_defaults({"optim.lr": 0.01, "optim.weight_decay": 0.0} | settings)], is_full_sweep=False
    ).trials
    (sample,) = draw_samples(trials, keep=None)
    pack = Pack(trials, [sample], [initial_arrays(trials[0].net, sample, trials[0].settings)])
    trainer, active = TritonTrainer(pack, "cpu"), np.arange(1)
    assert pack.rule
    trainer.losses(next(trainer.batches(0, 1)), active, backward=True)
    RuleStepper(trainer, pack.rule).run(active, 0, 3)


def compile_variant(settings: dict[str, Any], capability: int) -> Any:
    driver = mock.Mock()
    driver.get_current_device.return_value = capability  # Triton keeps each device's kernels apart
    driver.get_current_target.return_value = GPUTarget("cuda", capability, 32)
    triton.runtime.driver.set_active(driver)
    compiled, run = set(), kernel.run_steps.run

    def compile_only(**arguments: Any) -> None:
        compiled.add(run(**arguments | {"warmup": True}))

    with mock.patch.object(kernel.run_steps, "run", compile_only):
        _train(settings)
        _train(settings | _OTHER_SIZES)
    (variant,) = compiled  # one serves every depth, batch and stage
    return variant


def needs_of(variant: Any) -> Needs:
    with tempfile.NamedTemporaryFile(suffix=".cubin") as cubin:
        cubin.write(variant.asm["cubin"])
        cubin.flush()
        usage = subprocess.check_output([triton.knobs.nvidia.cuobjdump.path, "-res-usage", cubin.name], text=True)
    registers, stack = re.findall(r"REG:(\d+) STACK:(\d+)", usage)[0]
    return Needs(int(registers), int(stack), variant.metadata.shared)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("capabilities", type=int, nargs="+", choices=SHARED_KIBIBYTES)
    parser.add_argument("--activations", nargs="+", default=["gelu"], help="names, or import paths to trace")
    parser.add_argument("--widths", type=int, nargs="+", choices=PADDED_WIDTHS, default=PADDED_WIDTHS)
    parser.add_argument("--dtypes", nargs="+", default=["float32", "float64"])
    parser.add_argument("--loss", default="mse")
    parser.add_argument("--optim", default="adam")
    parser.add_argument("--target", default="exp_sin", help="such as digits, for many inputs and classes")
    parser.add_argument("--may-spill", action="store_true")
    options, failures = parser.parse_args(), 0
    shared = {"train.loss": options.loss, "optim.name": options.optim, "target.name": options.target}
    variants = itertools.product(options.capabilities, options.activations, options.dtypes, options.widths)
    for capability, activation, dtype, width in variants:
        settings = shared | {"model.activation": activation, "model.width": width, "dtype": dtype}
        needs = needs_of(compile_variant(settings, capability))
        is_too_large = needs.shared_bytes > 1024 * SHARED_KIBIBYTES[capability]
        failures += is_too_large or bool(needs.spilled_bytes and not options.may_spill)
        print(f"sm_{capability} {activation} {dtype} width {width}: {needs}", flush=True)
    return failures


if __name__ == "__main__":
    sys.exit(main())
