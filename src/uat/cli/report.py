"""`uat report DIR [DIR ...]`"""

import argparse
import math
import sys
from pathlib import Path

from uat.errors import UatError
from uat.records.record import common_tune
from uat.records.store import gather
from uat.records.study import study_in
from uat.records.table import write_results
from uat.report.files import check_report_folder
from uat.settings import check_tune


def _default_folder(options: argparse.Namespace) -> Path:
    """Only the plain report of one sweep takes the place of that sweep's own."""
    first = options.folders[0]
    if len(options.folders) > 1:
        return first / "comparison"
    words = []
    if options.metric != "rmse":
        words.append(f"metric-{options.metric}")
    if options.tolerance is not None:
        words.append(f"tolerance-{options.tolerance}")
    if options.tune is not None:
        words.append(f"tune-{options.tune.replace(',', '+') or 'nothing'}")
    return first / "reports" / "_".join(words) if words else first


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser("uat report", description="Rebuild the report from saved results.")
    parser.add_argument("folders", nargs="+", type=Path, metavar="DIR", help="a sweep's folder; several are compared")
    parser.add_argument("--tolerance", type=float, help="the one error level to answer for; it names the trial to use")
    parser.add_argument("--metric", choices=["rmse", "max", "relative"], default="rmse")
    parser.add_argument(
        "--tune", metavar="KEY,KEY", help="the keys chosen on validation error (default: as in the sweep)"
    )
    parser.add_argument(
        "-o",
        "--out",
        type=Path,
        metavar="DIR",
        help="default: DIR, or DIR/reports/NAME with options, or DIR/comparison for several",
    )
    options = parser.parse_args(arguments)
    if options.tolerance is not None and not 0 < options.tolerance < math.inf:
        raise UatError("--tolerance must be above 0.")
    first, several = options.folders[0], len(options.folders) > 1
    records, problems = gather(options.folders)
    tune = common_tune(records) if options.tune is None else check_tune(list(filter(None, options.tune.split(","))))
    if options.metric == "relative" and not any("test_relative_error" in record.results for record in records):
        raise UatError("These trials have no relative error: a true value is 0, or there are no test rows.")
    out = options.out or _default_folder(options)
    check_report_folder(out)
    if out == first and not several:
        write_results(first)  # which names the damaged ones
    else:
        for problem in problems:
            print(problem, file=sys.stderr)

    from uat.report.write import write_report

    if options.metric == "max" and options.tolerance:
        from uat.report.worst_points import with_worst_points

        records = with_worst_points(records, tune, options.tolerance, Path() if several else first)
    written = write_report(
        records, out, tune, None if several else study_in(first), options.metric, options.tolerance, problems
    )
    print(f"{written.text()}\n\nReport: {written.page}")
    return 0
