"""`uat train`: an ordinary Hydra app, followed by a summary."""

import os
import shlex
import sys
import textwrap
from pathlib import Path

import hydra

from uat.config.command import Command
from uat.config.location import CONFIG_NAME, config_dir
from uat.config.messages import plain_errors
from uat.config.overrides import protect
from uat.config.studies import take_study
from uat.records.study import study_in
from uat.records.table import RESULTS, write_results
from uat.report.summary import summary


def main(arguments: list[str]) -> int:
    study, size, rest = take_study(arguments)
    command = Command(["uat", "train", *arguments], study, size)
    folders = [each for each in rest if each.startswith(("hydra.run.dir=", "hydra.sweep.dir="))]
    if len(folders) == 1:  # either key names the folder, with -m or without
        rest.append(f"hydra.{'sweep' if '.run.' in folders[0][:11] else 'run'}.dir={folders[0].partition('=')[2]}")
    implied = ["-m"] * bool(study and not {"-m", "--multirun", "-c", "--cfg", "-i", "--info"} & set(rest))
    # Hydra takes its overrides in one run, so the flags go before them.
    sys.argv = [
        "uat train",
        *implied,
        *map(protect, sorted(rest, key=lambda each: ("=" in each or each[:1] == "~") and each[0] != "-")),
    ]
    os.environ["HYDRA_FULL_ERROR"] = "1"  # so that errors reach us, and Hydra does not print them
    with plain_errors():
        hydra.main(config_path=str(config_dir()), config_name=CONFIG_NAME, version_base="1.3")(command)()
    if command.refusal:
        raise command.refusal
    if command.folder is None or command.options.dry_run:  # --cfg and the like
        return 0

    folder = command.folder.relative_to(Path.cwd()) if command.folder.is_relative_to(Path.cwd()) else command.folder
    records = write_results(folder)
    mine = [record for record in records if record.trial in command.trials]
    print(f"\n{summary(mine, command.options.tune)}\n")
    places = {"Trial": folder / mine[0].trial} if len(mine) == 1 else {}
    places["Results"] = folder / RESULTS
    if command.options.report:
        from uat.report.write import write_report

        written = write_report(records, folder, command.options.tune, study_in(folder))
        places |= {"Plot": written.figures[0]} if written.figures else {}
        places["Report"] = written.page
        if len(records) > 1:
            print(
                *(textwrap.fill(sentence, 110, subsequent_indent="  ") for sentence in written.sentences),
                sep="\n",
                end="\n\n",
            )
    for name, path in places.items():
        print(f"{name + ':':<13}{path}")
    print(f"TensorBoard: uat board {shlex.quote(str(folder))}")
    return 1 if any(record.status == "failed" for record in mine) else 0
