"""Other second-order optimisers, on uat's points and from uat's initial weights, with a process for each core.

Usage: python -m bench.solver_peers PEER TARGET. Prints how many trials reached the goal.
"""

import multiprocessing
import os
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from uat.data.catalogue import open_target
from uat.data.dataset import Request
from uat.data.sample import Scaling
from uat.losses import find_loss
from uat.models.architecture import Architecture
from uat.models.init import initial_weights
from uat.settings import DataSettings, TargetSettings

TRIALS, ROWS = 20, 1000
PROBLEMS = {"runge": ((12, 12), 1e-5), "exp_sin": ((12, 12), 3e-4), "feynman_i_6_2b": ((10, 10, 10), 1e-4)}
"""The widths of a tanh network, and the training RMSE to reach."""
GIVE_UP = 3.0
"""Seconds for one trial. If a peer runs out, its time is a lower bound."""

type Stop = Callable[[float], bool]


def _module(net: Architecture, w: np.ndarray) -> Any:
    import torch

    from uat.models.modules import build_module

    module = build_module(net).double()
    torch.nn.utils.vector_to_parameters(torch.tensor(w), module.parameters())
    return module


def torch_lbfgs(net: Architecture, w: np.ndarray, x: np.ndarray, y: np.ndarray, stop: Stop) -> None:
    import torch

    module, points, wanted = _module(net, w), torch.tensor(x), torch.tensor(y)
    lbfgs = torch.optim.LBFGS(module.parameters(), tolerance_grad=0, tolerance_change=0, line_search_fn="strong_wolfe")

    def closure() -> Any:
        lbfgs.zero_grad()
        # Summed, and scaled up: torch skips its updates when the curvature product is below 1e-10.
        loss = (module(points) - wanted).square().sum() * 1e3
        loss.backward()
        return loss

    while not stop(lbfgs.step(closure).item() / (1e3 * len(x))):
        pass


def scipy_least_squares(net: Architecture, w: np.ndarray, x: np.ndarray, y: np.ndarray, stop: Stop) -> None:
    from scipy.optimize import least_squares

    def forward(w: np.ndarray) -> tuple[list[np.ndarray], list[np.ndarray]]:
        parts, layers = list(net.unpack(w).values()), [x]
        for matrix, bias in zip(parts[:-2:2], parts[1:-2:2], strict=True):
            layers.append(np.tanh(layers[-1] @ matrix.T + bias))
        return parts, layers

    def residuals(w: np.ndarray) -> np.ndarray:
        parts, layers = forward(w)
        errors = (layers[-1] @ parts[-2].T + parts[-1] - y).ravel()
        if stop(np.mean(errors**2)):
            raise StopIteration
        return errors

    def jacobian(w: np.ndarray) -> np.ndarray:
        (parts, layers), delta, blocks = forward(w), np.ones_like(y), []
        for matrix, below in zip(parts[-2::-2], layers[::-1], strict=True):
            blocks[:0] = (delta[:, :, None] * below[:, None, :]).reshape(len(x), -1), delta
            delta = delta @ matrix * (1 - below**2)
        return np.hstack(blocks)

    try:
        least_squares(residuals, w, jacobian, method="trf", x_scale=1.0, ftol=1e-15, xtol=1e-15, gtol=1e-15)
    except StopIteration:
        return


def torch_lm(net: Architecture, w: np.ndarray, x: np.ndarray, y: np.ndarray, stop: Stop) -> None:
    import torch
    from torch_levenberg_marquardt.damping import StandardDampingStrategy
    from torch_levenberg_marquardt.training import LevenbergMarquardtModule

    damping = StandardDampingStrategy(min_value=1e-16, conditional_stopping=False)
    trainer = LevenbergMarquardtModule(_module(net, w), damping_strategy=damping, solve_method="cholesky")
    points, wanted = torch.tensor(x), torch.tensor(y)
    while not stop(float(trainer.training_step(points, wanted)[1])):
        pass


PEERS = {
    "torch.optim.LBFGS": torch_lbfgs,
    "scipy.optimize.least_squares": scipy_least_squares,
    "torch-levenberg-marquardt": torch_lm,
}


def trial(peer: str, target: str, seed: int) -> bool:
    widths, goal = PROBLEMS[target]
    data = open_target(Request(TargetSettings(target))).draw(DataSettings(ROWS, seed=seed))
    scaling, net = Scaling.fit(data, find_loss("mse")), Architecture(data.x.shape[1], 1, widths, "tanh")
    reached, deadline = False, None

    def stop(loss: float) -> bool:
        nonlocal reached, deadline
        reached, deadline = loss**0.5 * scaling.scale[-1] <= goal, deadline or time.perf_counter() + GIVE_UP
        return reached or time.perf_counter() > deadline

    x, y = scaling.scale_x(data.x[data.train]), scaling.scale_y(data.y[data.train])
    PEERS[peer](net, initial_weights(net, "auto", seed), x, y, stop)
    return bool(reached)


if __name__ == "__main__":
    with multiprocessing.get_context("fork").Pool(len(os.sched_getaffinity(0))) as pool:
        print(sum(pool.starmap(trial, [(*sys.argv[1:], seed) for seed in range(TRIALS)], chunksize=1)))
