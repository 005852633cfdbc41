"""What the terminal shows when a sweep ends."""

import collections
from collections.abc import Sequence

from uat.records.record import Record
from uat.report.choices import CHOICES, usual_choices
from uat.report.groups import Panel, panels
from uat.report.page import number

_SHOWN = 12
"""Up to so many architectures, all are shown."""
_MOST_ROWS = 24


def aligned(table: Sequence[Sequence[str]]) -> str:
    """The first column to the left, the others to the right."""
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return "\n".join("  " + "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in table)


def _best(panel: Panel) -> str:
    shown, heading = panel.points, "no validation rows, so nothing is ranked."
    if panel.validated and len(panel.points) > _SHOWN:
        shown = sorted((series.best for series in panel.series), key=lambda point: point.val)
        heading = "each series' best, by validation error."
    elif panel.validated:
        heading = "* beats every smaller architecture on validation error."
    shown, left_out = shown[:_MOST_ROWS], len(shown) - _MOST_ROWS
    columns, choices = panel.columns(), {point: usual_choices(point.chosen.values()) for point in shown}
    chosen = [name for name in CHOICES if len({each.get(name) for each in choices.values()}) > 1]
    alike = [f"{name} {number(value)}" for name, value in choices[shown[0]].items() if name not in chosen]
    table = [["architecture", "params", *columns.values(), *chosen, "seeds"]]
    for point in shown:
        is_starred = heading.startswith("*") and len(shown) > 1 and point in panel.front
        name = f"{point.name} *" if is_starred else point.name
        scores = (f"{point.median(key):.4g}" for key in columns)
        usual = (number(choices[point].get(choice)) for choice in chosen)
        table.append([name, f"{point.params:,}", *scores, *usual, str(len(point.chosen))])
    title = f"{panel.title}: {heading}" if len(panel.points) > 1 else f"{panel.title}:"
    lines = [title, aligned(table)]
    lines += [f"  ... and {left_out:,} more, in results.csv"] if left_out > 0 else []
    lines += [f"  The same for all: {', '.join(alike)}."] if alike else []
    return "\n".join(lines)


def tally(records: Sequence[Record]) -> list[str]:
    """How many trials have each status, then every failure and a few of the other reasons."""
    counts = collections.Counter(record.status for record in records)
    by_status = ", ".join(f"{count:,} {status}" for status, count in counts.most_common())
    lines = [f"{len(records):,} {'trial' if len(records) == 1 else 'trials'}: {by_status}."]
    for status in ("skipped", "diverged", "failed"):
        with_status = [record for record in records if record.status == status]
        listed = (
            with_status if status == "failed" else list({record.reason: record for record in with_status}.values())[:3]
        )
        lines += [f"{status}: {record.trial}: {record.reason}" for record in listed]
    return lines


def summary(records: Sequence[Record], tune: Sequence[str], own: Sequence[Record]) -> str:
    """Medians over seeds for a folder's best architectures, then how a command's `own` trials ended."""
    done = [panel for whole in panels(records, tune) if whole.example.status == "ok" for panel in whole.by_output]
    return "\n\n".join([*map(_best, done), "\n  ".join(tally(own))])
