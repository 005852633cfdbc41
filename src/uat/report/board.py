"""A TensorBoard log of a whole sweep: a run for each architecture, where the sweep has one for each trial."""

import re
import textwrap
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from uat.records.answer import Answer
from uat.records.events import EventLog
from uat.records.record import Record
from uat.records.table import cell
from uat.report.figures import seed_curves
from uat.report.groups import Panel, Point, panels

MOST_RUNS = 400
"""TensorBoard selects no run by default above 500, and runs out of open files near 2,000."""
_SCORES = ("test_rmse", "test_accuracy", "test_log_loss", "test_max_error", "val_accuracy", "val_rmse", "train_rmse")
"""In the order of the HParams tab's columns."""
_LEAST_LOSS = 1e-40
_TEXT_WIDTH = 90

HParams = dict[str, Any]


def _curve_tags(split: str) -> list[str]:
    """Of the low end, median and high end. TensorBoard opens on the group that sorts first, and on a linear scale."""
    return [f"range/log10_{split}_loss/low", f"curves/log10_{split}_loss", f"range/log10_{split}_loss/high"]


def _hparams(panel: Panel, point: Point) -> HParams:
    first, *others = (record.values for record in point.chosen.values())
    shared = {key: cell(value) for key, value in first.items() if all(each.get(key) == value for each in others)}
    named = {"params": point.params, "series": panel.series_of(point).name, "problem": panel.title}
    return named | {"seeds": len(point.chosen)} | shared


def _log_point(logdir: Path, name: str, panel: Panel, point: Point) -> None:
    (logdir / name).mkdir(parents=True)
    log, now, last_step = EventLog(logdir / name), time.time(), 0
    log.hparams(name, _hparams(panel, point))
    for split in ("train", "val"):
        if found := seed_curves(list(point.chosen.values()), split):
            steps, logs = found[0].tolist(), np.log10(np.maximum(found[1], _LEAST_LOSS))
            log.scalars(_curve_tags(split), zip(steps, [now] * len(steps), logs.T.tolist(), strict=True))
            last_step = steps[-1]
    columns = [column for column in _SCORES if column in panel.example.results]
    log.scalars([f"final/{column}" for column in columns], [(last_step, now, list(map(point.median, columns)))])
    log.flush()


def _columns(all_hparams: Sequence[HParams]) -> HParams:
    """The problem, series and size, and then only what else tells rows apart, so that the errors come soon."""
    examples = {key: value for hparams in all_hparams for key, value in hparams.items()}
    in_the_name = ("model.", "target.", "data.", "problem", "series")
    differing = (key for key in examples if len({each[key] for each in all_hparams if key in each}) > 1)
    return {
        key: examples[key]
        for key in ("problem", "series", "params", *(key for key in differing if not key.startswith(in_the_name)))
    }


def write_board(
    records: Sequence[Record], tune: Sequence[str], answers: Sequence[Answer], figures: Sequence[Path], logdir: Path
) -> tuple[int, int]:
    """Returns how many architectures it shows, and how many there are. The best on validation come first."""
    ranked = []
    for panel in panels(records, tune):
        order = dict.fromkeys([*panel.front, *sorted(panel.points, key=lambda point: point.val)])
        ranked += [(rank, panel, point) for rank, point in enumerate(order)]
    ranked.sort(key=lambda entry: entry[0])
    taken: set[str] = set()
    for _, panel, point in ranked[:MOST_RUNS]:
        name = "/".join(re.sub(r"[^\w=,.+ -]|^\.", "_", part)[:120] for part in (panel.title, point.name))
        if name in taken:
            name += f" ({len(taken)})"
        taken.add(name)
        _log_point(logdir, name, panel, point)
    (logdir / "report").mkdir()
    log = EventLog(logdir / "report")
    log.bands({f"log10 of the {split} loss": _curve_tags(split) for split in ("train", "val")})
    if ranked:
        scores = [f"final/{column}" for column in _SCORES if any(column in each.results for each in records)]
        log.hparams_columns(_columns([_hparams(panel, point) for _, panel, point in ranked[:MOST_RUNS]]), scores)
    for number, answer in enumerate(answers, 1):
        use = [f"The trial to use is {answer.trial}."] if answer.trial else []
        lines = [f"{answer.problem}:", *(statement.text for statement in answer.statements), *use, *answer.doubts]
        log.text(
            f"answer/{number}",
            "\n".join(
                textwrap.fill(line, _TEXT_WIDTH, break_on_hyphens=False, break_long_words=False) for line in lines
            ),
        )
    for path in figures:
        log.image(f"report/{path.stem}", 0, path.read_bytes())
    log.flush()
    return len(taken), len(ranked)
