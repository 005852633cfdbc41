"""A TensorBoard log of a whole sweep: a run for each architecture, where the sweep has one for each trial."""

import re
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from uat.records.events import EventLog
from uat.records.record import Record
from uat.records.table import cell
from uat.report.figures import seed_curves
from uat.report.groups import Panel, Point, panels

MOST_RUNS = 400
"""TensorBoard selects no run by default above 500, and runs out of open files near 2,000."""
_PARTS = ("low", "median", "high")


def _log_point(folder: Path, panel: Panel, point: Point) -> None:
    records, series = list(point.chosen.values()), panel.series_of(point)
    shared = {
        key: cell(value)
        for key, value in records[0].values.items()
        if all(each.values.get(key) == value for each in records)
    }
    named: dict[str, Any] = {
        "problem": panel.title,
        "series": series.name,
        "params": point.params,
        "seeds": len(records),
    }
    folder.mkdir(parents=True)
    log, now = EventLog(folder), time.time()
    log.hparams(shared | named)
    for split in ("train", "val"):
        if found := seed_curves(records, split):
            log.scalars(
                [f"loss/{split}/{part}" for part in _PARTS],
                zip(found[0].tolist(), [now] * len(found[0]), found[1].T.tolist(), strict=True),
            )
    columns = [
        column
        for column in ("train_rmse", "val_rmse", "test_rmse", "test_max_error")
        if column in panel.example.results
    ]
    log.scalars([f"final/{column}" for column in columns], [(0, now, list(map(point.median, columns)))])
    log.flush()


def write_board(
    records: Sequence[Record], tune: Sequence[str], figures: Sequence[Path], logdir: Path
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
        _log_point(logdir / name, panel, point)
    (logdir / "report").mkdir()
    log = EventLog(logdir / "report")
    log.bands({f"{split} loss": [f"loss/{split}/{part}" for part in _PARTS] for split in ("train", "val")})
    for path in figures:
        log.image(f"report/{path.stem}", 0, path.read_bytes())
    log.flush()
    return len(taken), len(ranked)
