"""Opening the executor that a sweep asks for."""

import importlib.util
import sys

from uat.errors import UatError
from uat.settings import Options
from uat.sweep.executors import local
from uat.sweep.executors.base import Executor


def _require(package: str, extra: str) -> None:
    if not importlib.util.find_spec(package):
        advice = f'executor={extra} needs the {extra} extra: run pip install ".[{extra}]" in the uat checkout.'
        if package == "ray" and sys.version_info >= (3, 15):
            advice += " Do that under Python 3.14, since Ray has no build for 3.15 yet."
        raise UatError(advice)


def open_executor(options: Options) -> Executor:
    if options.executor == "ray":
        _require("ray", "ray")
        from uat.sweep.executors.ray import RayExecutor

        return RayExecutor(options)
    if options.executor == "slurm":
        _require("submitit", "slurm")
        from uat.sweep.executors.slurm import SlurmExecutor

        return SlurmExecutor(options)
    return local.open_executor(options)
