"""`uat find OVERRIDES --max E`"""

import argparse
import datetime
from pathlib import Path

_FOLDER_KEYS = ("hydra.run.dir=", "hydra.sweep.dir=")
_EXAMPLE = "example: uat find target=formula 'target.expr=exp(-x0*x1)' target.domain=[0,1] --max 1e-4"


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(
        "uat find",
        description="Find the model with the fewest parameters that meets every tolerance given. The last line of "
        "output is its trial's folder. If none does, that is the nearest, and the exit status is 1.",
        epilog=_EXAMPLE,
    )
    parser.add_argument("overrides", nargs="*", metavar="key=value", help="the target, and keys that narrow the search")
    parser.add_argument("--rmse", type=float, metavar="E", help="the root mean square error allowed")
    parser.add_argument("--max", type=float, metavar="E", help="the largest error allowed anywhere")
    parser.add_argument("--relative", type=float, metavar="E", help="the same as a share of the true value")
    parser.add_argument("--seconds", type=float, metavar="S", help="stop searching after so long (default: 600)")
    parser.add_argument("--calls", type=int, metavar="N", help="the most points to ask a simulator for (default: 2000)")
    parser.add_argument("-o", "--out", type=Path, metavar="DIR", help="where to write or resume (default: in outputs/)")
    options = vars(parser.parse_intermixed_args(arguments))
    words, out = options.pop("overrides"), options.pop("out")
    folders = [Path(word.partition("=")[2]) for word in words if word.startswith(_FOLDER_KEYS)]
    folder = out or next(iter(folders), Path("outputs", f"{datetime.datetime.now():%Y-%m-%d_%H-%M-%S_%f}"))

    from uat.api import find
    from uat.finding.find import FIGURE
    from uat.report.files import REPORT

    found = find([word for word in words if not word.startswith(_FOLDER_KEYS)], folder, **options)
    print(f"\n{found.text}\nSearch:  {found.trial.parent / FIGURE}")
    if (report := found.trial.parent / REPORT).exists():
        print(f"Report:  {report}")
    print(f"\n{found.trial}")
    return 0 if found.met else 1
