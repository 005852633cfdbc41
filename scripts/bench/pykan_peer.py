"""The settings of pykan's "Example 1: Function Fitting", on exp_sin. It writes checkpoints to the current folder.

Prints its final test RMSE, its lowest at the end of any grid, and the seconds from the process's start to that.
"""

import time

import psutil
import torch
from kan import KAN, create_dataset

GRIDS = (3, 10, 20, 50, 100)
STEPS_A_GRID = 200


def main() -> None:
    data = create_dataset(lambda x: (torch.sin(torch.pi * x[:, :1]) + x[:, 1:] ** 2).exp(), n_var=2)
    model, ends = KAN(width=[2, 1, 1], grid=GRIDS[0], k=3, seed=1), []
    for grid in GRIDS:
        model = model if grid == GRIDS[0] else model.refine(grid)
        error = float(model.fit(data, opt="LBFGS", steps=STEPS_A_GRID)["test_loss"][-1])
        ends.append((error, time.time() - psutil.Process().create_time()))
    print(ends[-1][0], *min(ends))


if __name__ == "__main__":
    main()
