#!/usr/bin/env python3
"""Compile every variant of the Triton kernel for compute capabilities such as 90. It needs no GPU."""

import itertools
import sys
from typing import Any

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from uat.engines.triton import kernel
from uat.engines.triton.layout import TILES

SHARED_BYTES = {80: 163 * 1024, 86: 99 * 1024, 89: 99 * 1024, 90: 227 * 1024}
"""The most that one program may have, by compute capability."""
_WHOLE_NUMBERS = ("layouts", "active", "counts")


def compile_variant(width: int, dtype: str, capability: int) -> Any:
    constants = {**kernel.TABLES, "WIDTH": width, "POINTS": TILES[width].points}
    signature, aligned = {}, {}
    for place, name in enumerate(kernel.run_steps.arg_names):
        if name in constants:
            signature[name] = "constexpr"
        elif name in kernel.RUN_TIME_SIZES:
            signature[name] = "i32"
        else:
            signature[name] = "*i32" if name in _WHOLE_NUMBERS else f"*{dtype}"
            aligned[place,] = [["tt.divisibility", 16]]
    options = {"num_warps": TILES[width].warps, "num_stages": 1, "enable_fp_fusion": True}
    source = ASTSource(kernel.run_steps, signature, constants, aligned)
    return triton.compile(source, target=GPUTarget("cuda", capability, 32), options=options)


def main(capabilities: list[int]) -> int:
    too_large = 0
    for capability, dtype, width in itertools.product(capabilities, ("fp32", "fp64"), TILES):
        shared = compile_variant(width, dtype, capability).metadata.shared
        too_large += shared > SHARED_BYTES[capability]
        print(f"sm_{capability} {dtype} width {width}: {shared:,} of {SHARED_BYTES[capability]:,} bytes", flush=True)
    return too_large


if __name__ == "__main__":
    sys.exit(main(list(map(int, sys.argv[1:]))))
