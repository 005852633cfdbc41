"""`uat COMMAND ...`. Only the chosen command is imported."""

import atexit
import gc
import importlib
import sys
from collections.abc import Sequence

from uat.errors import UatError, choose
from uat.process import is_multirun
from uat.sweep.signals import raising_on_signals

COMMANDS = {
    "train": "run one trial, or a sweep with -m",
    "find": "search for the smallest model that meets a tolerance",
    "report": "rebuild the report from saved results, or compare several sweeps",
    "board": "TensorBoard on a sweep, with a curve for each architecture",
    "inspect": "a page about one fitted model: its fit, units, pieces and structure",
    "export": "a model that runs without uat: torch, ONNX or a formula",
    "predict": "predictions of a trial's model for a table of inputs, as CSV",
    "rerun": "fit one trial again from its folder, and compare",
    "lab": "the interactive page: move a slider and watch the hinges move",
    "solve": "solve a system of linear equations exactly, with the steps",
}


def _usage() -> str:
    lines = "".join(f"  {name:<9}{purpose}\n" for name, purpose in COMMANDS.items())
    return (
        "usage: uat COMMAND ...\n\nFind the architecture that reaches an error with the fewest parameters.\n\n"
        f"commands:\n{lines}\n`uat COMMAND --help` says more. To start:\n"
        "  uat train -m target=compositional model.depth=1,2,4 model.params=100,300,1000 'seed=range(3)'"
    )


def _dispatch(arguments: Sequence[str]) -> int:
    if not arguments or arguments[0] in ("-h", "--help"):
        print(_usage())
        return 0
    if arguments[0] == "--version":
        from importlib.metadata import version

        print(f"uat-lab {version('uat-lab')}")
        return 0
    choose("command", arguments[0], COMMANDS)
    if _likely_a_local_sweep(arguments):
        from uat.sweep import pools

        pools.start_early()
        try:
            return _run(arguments)
        finally:
            pools.dismiss_early()
    return _run(arguments)


def _likely_a_local_sweep(arguments: Sequence[str]) -> bool:
    others = "workers=", "executor=", "dry_run=", "hydra/", "--cfg", "--info", "--help", "-h"
    is_a_sweep = arguments[0] == "find" or (arguments[0] == "train" and is_multirun(arguments))
    return is_a_sweep and not any(each.startswith(others) or _looks_mistyped(each) for each in arguments)


def _looks_mistyped(argument: str) -> bool:
    """If so, workers that load would only delay the message."""
    from uat.settings import DEFAULTS

    section, _, name = (key := argument.partition("=")[0]).partition(".")
    return section != "hydra" and section.isidentifier() and name.isidentifier() and key not in DEFAULTS


def _run(arguments: Sequence[str]) -> int:
    return int(importlib.import_module(f"uat.cli.{arguments[0]}").main(list(arguments[1:])))


def _skip_the_last_collection() -> None:
    if "triton" not in sys.modules:  # its bindings would print all that is not collected as a leak
        gc.freeze()


def main(arguments: Sequence[str] | None = None) -> None:
    # Imports and trials make many objects and little garbage. Nor is there any need to collect it on the way out.
    gc.set_threshold(50_000)
    atexit.register(_skip_the_last_collection)
    try:
        with raising_on_signals():
            sys.exit(_dispatch(sys.argv[1:] if arguments is None else arguments))
    except (UatError, OSError) as error:
        print(f"uat: {error}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt as interruption:
        sys.exit(128 + getattr(interruption, "number", 2))
