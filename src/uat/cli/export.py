"""`uat export TRIAL`"""

from uat.cli.arguments import trial_parser

_USE = {
    ".pt2": "torch.export.load(PATH).module()(x)",
    ".onnx": 'onnxruntime.InferenceSession(PATH).run(None, {"x": x}), with x in float64',
}


def main(arguments: list[str]) -> int:
    parser = trial_parser("export", "Write a model that runs without uat, in the data's own units.")
    parser.add_argument(
        "--format", choices=["torch", "onnx", "formula"], help="default: by the ending of --out, or torch"
    )
    parser.add_argument("-o", "--out", metavar="FILE", help="default: model.pt2, .onnx or .py in the trial's folder")
    options = parser.parse_args(arguments)

    from uat.exporting.write import export

    path = export(options.trial, options.format, options.out, options.trust)
    print(f"Wrote {path}\nTo use it: {_USE.get(path.suffix, 'import it, and call its function predict')}")
    return 0
