"""`uat export TRIAL`"""

from uat.cli.arguments import trial_parser

_USE = {
    "torch": "torch.export.load(PATH).module()(x)",
    "onnx": 'onnxruntime.InferenceSession(PATH).run(None, {"x": x}), with x in float64',
    "c": "compile it with -lm, and call predict(x, y) for each row, with the arrays of doubles that the file declares",
    "numpy": "import it, and call predict(x) on an array with a row for each point",
    "formula": "import it, and call its function predict with a number for each input, or with one image",
}


def main(arguments: list[str]) -> int:
    parser = trial_parser("export", "Write a model that runs without uat, in the data's own units.")
    parser.add_argument("--format", choices=list(_USE), help="default: by the ending of --out, or torch")
    parser.add_argument("-o", "--out", metavar="FILE", help="default: a file in the trial's folder")
    options = parser.parse_args(arguments)

    from uat.exporting.write import export, format_for

    format = format_for(options.trial, options.format, options.out)
    print(f"Wrote {export(options.trial, format, options.out, options.trust)}\nTo use it: {_USE[format]}")
    return 0
