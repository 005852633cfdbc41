"""The page's texts, as HTML."""

import base64
import re
from collections.abc import Sequence
from html import escape
from pathlib import Path

from uat.lab.experiment import Experiment, LiveFit
from uat.lab.setup import command
from uat.models.network import Network

_ON_THE_PAGE = {
    "model.params=": "a size of ",
    "target.expr": "the formula",
    "target.x": "the inputs",
    "target.y": "the output",
    "data.n_train": "the points",
}
_NAMES_A_KEY = re.compile(r"\b(target|data|model|optim|train)(\.[a-z_]+|=)")


def message(error: Exception, folder: Path) -> str:
    """In the page's own terms. Advice to set a key that it lacks is left out."""
    text = str(error).replace(f"{folder}/new/", "").replace(f"{folder}/", "")
    for key, words in _ON_THE_PAGE.items():
        text = text.replace(key, words)
    first, *rest = re.split(r"(?<=[.?]) (?=[A-Z])", text)
    text = " ".join([first, *(sentence for sentence in rest if not _NAMES_A_KEY.search(sentence))])
    return escape(text[:1].upper() + text[1:])


def _shape(fit: LiveFit) -> str:
    design = fit.trial.design
    sizes = (
        design.columns if not isinstance(design, Network) else {key: design.columns[key] for key in ("depth", "width")}
    )
    return ", ".join([*(f"{key} {size}" for key, size in sizes.items()), f"{design.params:,} parameters"])


def _line(name: str, shape: str, fit: LiveFit) -> str:
    errors = f"train RMSE <b>{fit.train_rmse:.4g}</b>, test RMSE <b>{fit.test_rmse:.4g}</b>"
    return f"{name}: {shape} &middot; {errors}"


def numbers(experiment: Experiment, remarks: Sequence[str]) -> str:
    main, rival = experiment.main, experiment.rival
    lines = [_line("Model", _shape(main), main)]
    if rival:
        shape = f"segments through {experiment.knots:,} points" if experiment.knots else _shape(rival)
        lines.append(_line("Compared", shape, rival))
    steps = max((fit.steps for fit in experiment.fits if fit.curve), default=None)
    lines.append(" &middot; ".join(filter(None, ["" if steps is None else f"step {steps:,}", *remarks])))
    return "<br>".join(lines)


def commands(experiment: Experiment) -> str:
    lines = (escape(command(fit.keys)) for fit in experiment.fits)
    each = "".join(f'<p style="margin: 0.4em 0"><code>{line}</code></p>' for line in lines)
    return f"The same from the command line:{each}"


def files(experiment: Experiment) -> str:
    links = [
        f'<a download="{name}" href="data:text/plain;base64,{base64.b64encode(content).decode()}">{name}</a>'
        for name, content in experiment.files.items()
    ]
    setup = experiment.setup
    if setup.target == "table" and not setup.edited:
        links.append(f"your table, as table{setup.table_suffix}")
    return f"It reads {', '.join(links)}." if links else ""
