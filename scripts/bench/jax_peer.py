"""A sweep as `jit(vmap(scan))` in JAX. Usage: python -m bench.jax_peer whole|sharded WORKLOAD [compile]

`sharded` deals the shapes out to one pinned process for each core. Compilations are cached on disk, and no
results are written. Prints JSON with each trial's last training loss.
"""

import functools
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from bench.workloads import GAUSSIAN, SNAKE, WORKLOADS, Workload

type Shape = tuple[int, int, str]


def train(work: Workload, shapes: list[Shape], cache: str, only_compiles: bool = False) -> dict[str, Any]:
    import jax
    import optax

    jax.config.update("jax_compilation_cache_dir", str(Path(tempfile.gettempdir(), f"uat-bench-jax-{cache}")))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    jax.config.update("jax_default_matmul_precision", "highest")
    jax.config.update("jax_enable_x64", work.dtype == "float64")
    units = {name: getattr(jax.nn, name) for name in ("relu", "tanh", "sigmoid")}
    units["gelu"] = functools.partial(jax.nn.gelu, approximate=False)
    units["swiglu"] = lambda z: jax.nn.silu(z[:, : z.shape[1] // 2]) * z[:, z.shape[1] // 2 :]
    units["torch.sin"] = jax.numpy.sin
    units[GAUSSIAN] = lambda z: z * jax.numpy.exp(-z * z)
    units[SNAKE] = lambda z, a: z + jax.numpy.sin(a * z) ** 2 / a

    def fit(unit: Any, layers: Any, x: Any, y: Any, rate: Any, batches: Any) -> Any:
        adam = optax.adam(rate)

        def mse(layers: Any, rows: Any) -> Any:
            h, wanted = (x, y) if rows is None else (x[rows], y[rows])
            for index, (matrix, bias, norm, own) in enumerate(layers[:-1]):
                z = h @ matrix + bias
                if norm:
                    z = jax.nn.standardize(z, epsilon=1e-5) * norm[0] + norm[1]
                h = h + unit(z, *own) if work.residual and index else unit(z, *own)
            matrix, bias = layers[-1]
            return jax.numpy.mean((h @ matrix + bias - wanted) ** 2)

        def step(state: Any, rows: Any) -> Any:
            loss, gradient = jax.value_and_grad(mse)(state[0], rows)
            change, moments = adam.update(gradient, state[1])
            return (optax.apply_updates(state[0], change), moments), loss

        return jax.lax.scan(step, (layers, adam.init(layers)), batches, length=work.steps)

    rng, losses, seconds = np.random.default_rng(0), [], 0.0
    samples = [work.sample(seed) for seed in range(work.seeds)] * len(work.rates)
    x, y = map(np.stack, zip(*samples, strict=True))
    rates = np.repeat(work.rates, work.seeds).astype(work.dtype)
    batches = rng.integers(work.rows, size=(len(x), work.steps, work.batch), dtype="int32") if work.batch else None

    def draw(fan_in: int, *shape: int) -> np.ndarray:
        return (rng.uniform(-1, 1, (len(x), *shape)) / fan_in**0.5).astype(work.dtype)

    for shape in shapes:
        *hidden, last = [(draw(i, i, o), draw(i, o)) for i, o in work.layers(*shape)]
        ones = np.ones((len(x), shape[0]), work.dtype)
        norm, own = (ones, 0 * ones) if work.layer_norm else (), (ones[:, 0],) if shape[2] == SNAKE else ()
        layers = [*((*layer, norm, own) for layer in hidden), last]
        arguments = layers, x, y, rates, batches
        compiled = jax.jit(jax.vmap(functools.partial(fit, units[shape[2]]))).lower(*arguments).compile()
        if only_compiles:
            continue
        started = time.perf_counter()
        losses += np.asarray(compiled(*arguments)[1])[:, -1].tolist()
        seconds += time.perf_counter() - started
    return {"losses": losses, "training": seconds}


def deal(work: Workload, hands: int) -> list[list[Shape]]:
    """Balance the shapes by their products and their activations."""
    costs = {s: work.params(*s) + s[0] * s[1] * (10 if s[2] == "relu" else 34) for s in work.shapes()}
    dealt: list[list[Shape]] = [[] for _ in range(hands)]
    for shape in sorted(costs, key=costs.__getitem__, reverse=True):
        min(dealt, key=lambda hand: sum(costs[each] for each in hand)).append(shape)
    return dealt


def main(mode: str, name: str, *flags: str) -> dict[str, Any]:
    work, cores = WORKLOADS[name], sorted(os.sched_getaffinity(0))
    if mode == "whole":
        return train(work, work.shapes(), mode, "compile" in flags)
    if mode == "sharded":
        commands = [[sys.executable, "-m", "bench.jax_peer", str(hand), name, *flags] for hand in range(len(cores))]
        children = [subprocess.Popen(command, stdout=subprocess.PIPE) for command in commands]
        return {"losses": [loss for child in children for loss in json.loads(child.communicate()[0])["losses"]]}
    os.sched_setaffinity(0, [cores[int(mode)]])
    return train(work, deal(work, len(cores))[int(mode)], mode, "compile" in flags)


if __name__ == "__main__":
    print(json.dumps(main(*sys.argv[1:])))
