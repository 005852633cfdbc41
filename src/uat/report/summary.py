"""What the terminal shows when a sweep ends."""

import collections
import statistics
from collections.abc import Sequence

from uat.records.record import Record
from uat.report.groups import Panel, panels

_SHOWN = 12


def _aligned(table: Sequence[Sequence[str]]) -> str:
    """The first column to the left, the others to the right."""
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return "\n".join("  " + "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in table)


def _best(panel: Panel) -> str:
    shown = panel.points[:_SHOWN]
    heading = f"{panel.title}: no validation rows, so nothing is ranked."
    if panel.validated:
        front = panel.front()
        shown = (
            [front[round(i * (len(front) - 1) / (_SHOWN - 1))] for i in range(_SHOWN)] if len(front) > _SHOWN else front
        )
        heading = f"{panel.title}: the architectures that beat every smaller one on validation error."
    if len(panel.points) == 1:
        heading = f"{panel.title}:"
    columns = [
        key for key in ("train_rmse", "val_rmse", "test_rmse", "test_accuracy") if key in shown[0].records[0].results
    ]
    table = [
        [
            "architecture",
            "params",
            *(key.replace("_", " ").replace("rmse", "RMSE") for key in columns),
            "seeds",
        ]
    ]
    for point in shown:
        medians = (f"{statistics.median(point.values(key)):.4g}" for key in columns)
        table.append([point.name, f"{point.params:,}", *medians, str(len(point.records))])
    return f"{heading}\n{_aligned(table)}"


def summary(records: Sequence[Record]) -> str:
    """Medians over seeds for the best architectures, then what did not end well."""
    counts = collections.Counter(record.status for record in records)
    tally = ", ".join(f"{count} {status}" for status, count in counts.most_common())
    lines = [f"{len(records)} trial{'s' * (len(records) != 1)}: {tally}."]
    for status in ("skipped", "diverged", "failed"):
        first = {record.reason: record for record in reversed(records) if record.status == status}
        listed = (
            [record for record in records if record.status == status]
            if status == "failed"
            else list(first.values())[:3]
        )
        lines += [f"  {status}: {record.trial}: {record.reason}" for record in listed]
    return "\n\n".join([*map(_best, panels(records)), "\n".join(lines)])
