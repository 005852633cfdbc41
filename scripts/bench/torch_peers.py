"""A sweep in PyTorch, as people write it. Usage: python -m bench.torch_peers PEER WORKLOAD

Prints JSON: each trial's last training loss, and the start-up time that must not be scaled with the seeds.
"""

import time

STARTED = time.perf_counter()

# ruff: noqa: E402
import itertools
import json
import sys
import tempfile
from typing import Any

import torch
from torch import Tensor, nn

from bench.activations import Snake
from bench.workloads import SNAKE, WORKLOADS, Workload


class SwiGLU(nn.Module):
    def forward(self, z: Tensor) -> Tensor:
        gate, partner = z.chunk(2, dim=-1)
        return nn.functional.silu(gate) * partner


UNITS = {
    "relu": nn.ReLU,
    "gelu": nn.GELU,
    "tanh": nn.Tanh,
    "sigmoid": nn.Sigmoid,
    "swiglu": SwiGLU,
    SNAKE: Snake,
}


def network(work: Workload, width: int, depth: int, activation: str) -> nn.Sequential:
    parts = [(nn.Linear(*layer), UNITS[activation]()) for layer in work.layers(width, depth, activation)]
    return nn.Sequential(*list(itertools.chain(*parts))[:-1]).to(getattr(torch, work.dtype))


def batch_rows(work: Workload) -> Any:
    return torch.randint(work.rows, (work.batch,)) if work.batch else slice(None)


def train_one(work: Workload, shape: tuple[int, int, str], rate: float, seed: int, writer: Any = None) -> float:
    torch.manual_seed(seed)
    model, (x, y) = network(work, *shape), map(torch.from_numpy, work.sample(seed))
    adam = torch.optim.Adam(model.parameters(), lr=rate)
    for step in range(work.steps):
        rows = batch_rows(work)
        loss = nn.functional.mse_loss(model(x[rows]), y[rows])
        adam.zero_grad()
        loss.backward()
        adam.step()
        if writer and not step % 50:
            writer.add_scalar("loss", loss.item(), step)
    return loss.item()


def script(work: Workload) -> dict[str, Any]:
    """A plain loop, writing nothing."""
    trials = itertools.product(work.shapes(), work.rates, range(work.seeds))
    return {"losses": [train_one(work, *trial) for trial in trials]}


def stock_hydra(work: Workload) -> dict[str, Any]:
    """A multirun of the first seed, with a job and a SummaryWriter for each trial."""
    import hydra
    from hydra.core.config_store import ConfigStore
    from hydra.core.hydra_config import HydraConfig
    from torch.utils.tensorboard import SummaryWriter

    losses: list[float] = []

    def job(config: Any) -> None:
        with SummaryWriter(HydraConfig.get().runtime.output_dir) as writer:
            losses.append(train_one(work, work.shapes()[config.shape], config.rate, 0, writer))

    ConfigStore.instance().store("job", {"shape": 0, "rate": 0.0})
    torch.optim.Adam([torch.zeros(1, requires_grad=True)])  # the first optimiser imports much of torch
    startup = time.perf_counter() - STARTED
    with tempfile.TemporaryDirectory() as folder:
        sys.argv[1:] = ["-m", f"shape=range({len(work.shapes())})", f"rate={','.join(map(str, work.rates))}"]
        sys.argv += [
            f"hydra.sweep.dir={folder}",
            "hydra/hydra_logging=disabled",
            "hydra/job_logging=disabled",
        ]
        hydra.main(None, "job")(job)()
    return {"losses": losses, "startup": startup}


def ensembles(work: Workload) -> dict[str, Any]:
    """`torch.func` with a stack for each shape. The stock optimiser gives a whole stack one rate."""
    samples = [work.sample(seed) for seed in range(work.seeds)] * len(work.rates)
    x, y = (torch.stack(list(map(torch.from_numpy, column))) for column in zip(*samples, strict=True))
    for shape in work.shapes():
        models = [network(work, *shape) for _ in samples]
        weights = torch.func.stack_module_state(models)[0]
        call = torch.vmap(lambda own, points, model=models[0]: torch.func.functional_call(model, own, points))
        adam = torch.optim.Adam(weights.values(), lr=work.rates[0], fused=True)
        for _ in range(work.steps):
            rows = batch_rows(work)
            adam.zero_grad()
            (call(weights, x[:, rows]) - y[:, rows]).square().mean(dim=(1, 2)).sum().backward()
            adam.step()
    return {}


if __name__ == "__main__":
    peers = {"script": script, "hydra": stock_hydra, "func": ensembles}
    print(json.dumps(peers[sys.argv[1]](WORKLOADS[sys.argv[2]])))
