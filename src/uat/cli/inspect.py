"""`uat inspect TRIAL`"""

from uat.cli.arguments import trial_parser


def main(arguments: list[str]) -> int:
    parser = trial_parser("inspect", "Write a page about one fitted model: its fit, units, pieces and structure.")
    parser.add_argument("-o", "--out", metavar="FILE", help="default: inspect.html in the trial's folder")
    options = parser.parse_args(arguments)

    from uat.inspection.write import inspect

    print(f"Wrote {inspect(options.trial, options.out, options.trust)}")
    return 0
