"""The sweeps that uat and its peers are timed on."""

import itertools
from dataclasses import dataclass, replace

import numpy as np


@dataclass(frozen=True)
class Workload:
    """Adam at a constant rate. The target is `exp_sin`, or `friedman1` if there are more than two inputs."""

    widths: tuple[int, ...] = (8, 16, 32, 64)
    depths: tuple[int, ...] = (1, 2, 4)
    activations: tuple[str, ...] = ("relu", "gelu")
    rates: tuple[float, ...] = (1e-3, 3e-3, 1e-2)
    seeds: int = 5
    steps: int = 2000
    rows: int = 256
    inputs: int = 2
    batch: int | None = None
    dtype: str = "float32"
    budgets: tuple[int, ...] = ()
    """Parameter budgets, in place of `widths`."""
    residual: bool = False
    layer_norm: bool = False

    def overrides(self) -> list[str]:
        axes = {
            "model.params" if self.budgets else "model.width": self.budgets or self.widths,
            "model.depth": self.depths,
            "model.activation": self.activations,
            "optim.lr": self.rates,
        }
        target = "target=exp_sin" if self.inputs == 2 else f"target=friedman1 target.dim={self.inputs}"
        fixed = (
            f"{target} seed=range({self.seeds}) data.n_train={self.rows} data.n_val=256 data.n_test=1024 "
            f"train.steps={self.steps} train.log_every=50 optim.schedule=constant dtype={self.dtype} "
            f"train.batch_size={self.batch or 'null'} train.patience=null report=false "
            f"model.residual={self.residual} model.norm={'layer' if self.layer_norm else 'none'}"
        )
        return [f"{key}={','.join(map(str, values))}" for key, values in axes.items()] + fixed.split()

    def layers(self, width: int, depth: int, activation: str) -> list[tuple[int, int]]:
        """Each layer's (fan-in, fan-out)."""
        fan_out = width * (2 if activation == "swiglu" else 1)
        return [(self.inputs, fan_out), *[(width, fan_out)] * (depth - 1), (width, 1)]

    def params(self, width: int, depth: int, activation: str) -> int:
        return sum((fan_in + 1) * fan_out for fan_in, fan_out in self.layers(width, depth, activation))

    def shapes(self) -> list[tuple[int, int, str]]:
        """Each (width, depth, activation)."""
        if not self.budgets:
            return list(itertools.product(self.widths, self.depths, self.activations))
        return [
            (next(w for w in itertools.count() if self.params(w + 1, depth, name) > budget), depth, name)
            for budget, depth, name in itertools.product(self.budgets, self.depths, self.activations)
        ]

    def gflop(self) -> float:
        """The arithmetic of its matrix products."""
        weights = sum(fan_in * fan_out for shape in self.shapes() for fan_in, fan_out in self.layers(*shape))
        return 6e-9 * weights * len(self.rates) * self.seeds * (self.batch or self.rows) * self.steps

    def sample(self, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """Inputs in [-1, 1], and the standardised target."""
        x = np.random.default_rng(seed).uniform(-1, 1, (self.rows, self.inputs))
        if self.inputs == 2:
            y = np.exp(np.sin(np.pi * x[:, 0]) + x[:, 1] ** 2)
        else:
            u = (x.T + 1) / 2
            y = 10 * np.sin(np.pi * u[0] * u[1]) + 20 * (u[2] - 0.5) ** 2 + 10 * u[3] + 5 * u[4]
        return x.astype(self.dtype), ((y - y.mean()) / y.std())[:, None].astype(self.dtype)


GAUSSIAN, SNAKE = "bench.activations.gaussian", "bench.activations.Snake"
REFERENCE = Workload()
IDEA = Workload((16, 32, 64), (2, 4), ("gelu",), (1e-3, 3e-3))
WORKLOADS = {
    "reference": REFERENCE,
    "small": replace(REFERENCE, widths=(4, 8, 16), depths=(1, 2, 3), activations=("relu", "tanh"), seeds=20),
    "large": Workload((256,), (2, 4), ("gelu",), (1e-3,), seeds=2, steps=200, rows=2048),
    "swiglu": replace(REFERENCE, activations=("swiglu",)),
    "tanh-sigmoid": replace(REFERENCE, activations=("tanh", "sigmoid")),
    "minibatch": replace(REFERENCE, rows=10_000, inputs=20, batch=64),
    "budgets": replace(REFERENCE, budgets=(200, 700, 2500, 9000)),
    "float64": replace(REFERENCE, dtype="float64"),
    "custom": replace(REFERENCE, activations=(SNAKE,), steps=500),
    "idea-gelu": IDEA,
    "idea-sin": replace(IDEA, activations=("torch.sin",)),
    "idea-gaussian": replace(IDEA, activations=(GAUSSIAN,)),
    "idea-snake": replace(IDEA, activations=(SNAKE,)),
    "idea-residual": replace(IDEA, residual=True),
    "idea-norm": replace(IDEA, residual=True, layer_norm=True),
    "gpu": replace(REFERENCE, seeds=50, rows=1024),
    "single": Workload((32,), (2,), ("relu",), (1e-3,), seeds=1, steps=20_000),
    "single-large": Workload((512,), (4,), ("gelu",), (1e-3,), seeds=1, steps=100, rows=4096),
}
