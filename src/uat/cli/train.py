"""`uat train`: an ordinary Hydra app, followed by a summary."""

import os
import shlex
import sys
from pathlib import Path

import hydra

from uat.config.command import Command
from uat.config.location import CONFIG_NAME, config_dir
from uat.config.messages import plain_errors
from uat.config.overrides import protect
from uat.records.table import RESULTS, write_results
from uat.report.summary import summary
from uat.report.write import write_report


def main(arguments: list[str]) -> int:
    command = Command()
    sys.argv = ["uat train", *map(protect, arguments)]
    os.environ["HYDRA_FULL_ERROR"] = "1"  # so that errors reach us, and Hydra does not print them
    with plain_errors():
        hydra.main(config_path=str(config_dir()), config_name=CONFIG_NAME, version_base="1.3")(command)()
    if command.refusal:
        raise command.refusal
    if command.folder is None:  # --cfg and the like
        return 0

    folder = command.folder.relative_to(Path.cwd()) if command.folder.is_relative_to(Path.cwd()) else command.folder
    records = write_results(folder)
    mine = [record for record in records if record.trial in command.trials]
    print(f"\n{summary(mine)}\n")
    places = {"Trial": folder / mine[0].trial} if len(mine) == 1 else {}
    places["Results"] = folder / RESULTS
    if command.options.report:
        places |= write_report(records, folder)
    for name, path in places.items():
        print(f"{name + ':':<13}{path}")
    print(f"TensorBoard: tensorboard --logdir {shlex.quote(str(folder))}")
    return 1 if any(record.status == "failed" for record in mine) else 0
