"""A linear system's lines or planes."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from uat.analysis.linear_systems import LinearSystem
from uat.errors import UatError
from uat.report.style import COLOURS


def draw_system(system: LinearSystem) -> Figure:
    """The view is centred on the solution that is nearest to the origin."""
    a, b, size = np.array(system.a, float), np.array(system.b, float).ravel(), len(system.unknowns)
    if size not in (2, 3):
        raise UatError(f"--plot draws systems with 2 or 3 unknowns; this one has {size}.")
    centre, lengths = np.linalg.lstsq(a, b)[0], np.linalg.norm(a, axis=1)
    gaps = (b - a @ centre) / np.where(lengths > 0, lengths, np.inf)
    reach = max(3.0, 1.5 * np.abs(centre).max(), 3 * np.abs(gaps).max())
    figure = Figure(figsize=(6.5, 6), layout="constrained")
    axes: Any = figure.add_subplot(projection="3d" if size == 3 else None)
    for index in np.flatnonzero(lengths):
        foot, along = centre + gaps[index] * a[index] / lengths[index], np.linalg.svd(a[[index]])[2][1:] * reach
        look = {"color": COLOURS[index % len(COLOURS)], "label": system.equations()[index]}
        if size == 2:
            axes.axline(foot, foot + along[0], linestyle=("-", "--", ":")[index % 3], linewidth=2, **look)
        else:
            axes.plot_surface(
                *(foot + np.array([[[-1, -1], [-1, 1]], [[1, -1], [1, 1]]]) @ along).transpose(2, 0, 1),
                alpha=0.35,
                shade=False,
                **look,
            )
    label = {"independent": "the solution", "dependent": "one solution", "inconsistent": "least squares"}[system.kind]
    axes.plot(*centre[:, None], "ko", label=label)
    for axis, unknown, middle in zip("xyz", system.unknowns, centre, strict=False):
        axes.set(**{f"{axis}label": str(unknown), f"{axis}lim": (middle - reach, middle + reach)})
    axes.grid(alpha=0.3)
    axes.set_title(f"The system is {system.kind}")
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    return figure
