"""The names of a report's files. They are known before a sweep runs, so that one in the way is refused in time."""

import re
from pathlib import Path

from uat.records.outputs import OutputFolder

REPORT = "report.html"
_FIGURES = "study|error_vs_params|error_vs_key|error_vs_arithmetic|heat_map|heat_map_of_keys|learning_curves"
_FIGURE = rf"figures/({_FIGURES})(_\d\w*)?\.(png|pdf)"
_TABLE = r"tables/(answers|verdicts|levels|exponents|depth|architectures)(_\d\w*)?\.(csv|tex)"
"""`depth` is of release 0.1's reports, and goes when they are rebuilt."""


def is_report_file(name: str) -> bool:
    return name == REPORT or bool(re.fullmatch(f"{_FIGURE}|{_TABLE}", name))


def report_files(folder: Path) -> list[str]:
    """The files in the folder that a report may replace."""
    paths = folder / REPORT, *folder.glob("figures/*"), *folder.glob("tables/*")
    names = (path.relative_to(folder).as_posix() for path in paths)
    return list(filter(is_report_file, names))


def check_report_folder(folder: Path) -> None:
    OutputFolder(folder).check(
        [*report_files(folder), "figures/error_vs_params.png", "tables/architectures.csv", "tables/verdicts.csv"]
    )
