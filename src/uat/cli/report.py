"""`uat report DIR [DIR ...]`"""

import argparse
import math
import re
import sys
from pathlib import Path

from uat.errors import UatError
from uat.records.record import Record, common_tune
from uat.records.store import RECORD, gather
from uat.records.study import Plot, study_in
from uat.records.table import write_results
from uat.report.files import check_report_folder
from uat.report.groups import METRICS, check_metric
from uat.report.style import inches
from uat.settings import check_tune


def _default_folder(options: argparse.Namespace) -> Path:
    """Only the plain report of one sweep takes the place of that sweep's own."""
    first = options.folders[0]
    if len(options.folders) > 1:
        return first / "comparison"
    words = []
    if options.metric:
        words.append(f"metric-{options.metric}")
    if options.tolerance is not None:
        words.append(f"tolerance-{options.tolerance}")
    if options.tune is not None:
        words.append(f"tune-{options.tune.replace(',', '+') or 'nothing'}")
    for name in ("x", "y", "lines", "heat", "width"):
        if value := getattr(options, name):
            words.append(f"{name}-{re.sub(r'[^A-Za-z0-9._]', '+', value)}")
    if options.latex:
        words.append("latex")
    return first / "reports" / "_".join(words) if words else first


def _plots(options: argparse.Namespace, records: list[Record], tune: list[str]) -> dict[str, Plot]:
    """Those that were asked for, by the names of their files."""
    from uat.report.plot import against_key, heat_map

    records, plots = [record for record in records if record.status != "skipped"], {}
    if options.x or options.lines or (options.y and not options.heat):
        lines = list(filter(None, (options.lines or "").split(",")))
        plots["error_vs_key"] = against_key(records, tune, options.x or "params", options.y, lines, options.metric)
    if options.heat:
        plots["heat_map_of_keys"] = heat_map(records, options.heat.split(","), options.y, options.metric)
    return plots


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser("uat report", description="Rebuild the report from saved results.")
    parser.add_argument("folders", nargs="+", type=Path, metavar="DIR", help="a sweep's folder; several are compared")
    parser.add_argument("--tolerance", type=float, help="the one error level to answer for; it names the trial to use")
    parser.add_argument("--metric", choices=list(METRICS), help="default: accuracy for classes, and else rmse")
    parser.add_argument(
        "--tune", metavar="KEY,KEY", help="the keys chosen on validation error (default: as in the sweep)"
    )
    parser.add_argument("--x", metavar="KEY", help="also plot the error against this key, such as data.n_train")
    parser.add_argument("--y", metavar="KEY", help="plot this column of results.csv in place of the error")
    parser.add_argument("--heat", metavar="KEY,KEY", help="also draw a heat map over these two keys")
    parser.add_argument("--lines", metavar="KEY,KEY", help="a line for each of their values (default: all swept keys)")
    parser.add_argument("--latex", action="store_true", help="also write each table as LaTeX")
    parser.add_argument("--width", metavar="LENGTH", help="make the figures for print, so wide: 3.25in, 85mm or 246pt")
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
    check_metric(records, options.metric)
    if options.metric == "accuracy" and (options.tolerance or 0) > 1:
        raise UatError("With --metric accuracy, --tolerance is the least accuracy, such as 0.95.")
    width, plots = inches(options.width) if options.width else None, _plots(options, records, tune)
    out = options.out or _default_folder(options)
    check_report_folder(out)
    if out == first and not several:
        write_results(first)  # which names the damaged ones
    else:
        for problem in problems:
            print(problem, file=sys.stderr)

    from uat.report.write import ReportOptions, write_report

    trials_in = Path() if several else first.parent if (first / RECORD).exists() else first
    if options.metric == "max" and options.tolerance:
        from uat.report.worst_points import with_worst_points

        records = with_worst_points(records, tune, options.tolerance, trials_in)
    asked = ReportOptions(options.metric, options.tolerance, plots, options.latex, width)
    written = write_report(records, out, tune, None if several else study_in(first), asked, problems, trials_in)
    print(written.text(), end="\n\n")
    if written.figures and (plots or width):
        print(f"Plot:   {written.figures[0].with_suffix('.pdf')}")
    print(f"Report: {written.page}")
    return 0
