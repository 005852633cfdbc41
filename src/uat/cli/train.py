"""`uat train`: an ordinary Hydra app, followed by a summary."""

import os
import shlex
import sys
from pathlib import Path

import hydra
from hydra.utils import UNSAFE_DISABLE_EXECUTION_CHECKS

from uat.config.command import Command
from uat.config.location import CONFIG_NAME, config_dir
from uat.config.messages import plain_errors
from uat.config.overrides import first_value, protect
from uat.config.studies import take_study
from uat.process import MULTIRUN_FLAGS, is_multirun
from uat.records.study import study_in
from uat.records.table import RESULTS, write_results
from uat.report.summary import summary

_INFO_TOPICS = ("all", "config", "defaults", "defaults-tree", "plugins", "searchpath")


def _for_hydra(arguments: list[str], is_study: bool) -> list[str]:
    """The arguments as Hydra's parser needs them: the flags first, and then the overrides in one run."""
    flags, overrides = [], []
    for argument, following in zip(arguments, [*arguments[1:], ""], strict=False):
        if argument in ("-i", "--info") and following not in _INFO_TOPICS:
            flags.append("--info=all")  # or it would take the next override for its topic
        elif ("=" in argument or argument.startswith("~")) and not argument.startswith("-"):
            overrides.append(protect(argument))
        else:
            flags.append(argument)
    folders = [each.partition("=") for each in overrides if each.startswith(("hydra.run.dir=", "hydra.sweep.dir="))]
    if len(folders) == 1:  # either key names the folder, with -m or without
        ((key, _, folder),) = folders
        overrides.append(f"{'hydra.sweep.dir' if key == 'hydra.run.dir' else 'hydra.run.dir'}={folder}")
    sweeps = is_study or is_multirun(flags)
    flags = [flag for flag in flags if flag not in MULTIRUN_FLAGS]
    if sweeps and any(flag.partition("=")[0] in ("-c", "--cfg", "-i", "--info") for flag in flags):
        return [*flags, *map(first_value, overrides)]  # these describe one job
    return ["-m", *flags, *overrides] if sweeps else [*flags, *overrides]


def main(arguments: list[str]) -> int:
    study, size, rest = take_study(arguments)
    command = Command(["uat", "train", *arguments], study, size)
    os.environ["HYDRA_FULL_ERROR"] = "1"  # so that errors reach us, and Hydra does not print them
    with plain_errors():
        sys.argv = ["uat train", *_for_hydra(rest, is_study=bool(study))]
        # A configuration is the user's own program: it names their code, as in model.factory and Hydra's callbacks.
        app = hydra.main(str(config_dir()), CONFIG_NAME, execution_whitelist=UNSAFE_DISABLE_EXECUTION_CHECKS)
        app(command)()
    if command.error:
        raise command.error
    if command.folder is None or command.options.dry_run:  # --cfg and the like
        return 0

    folder = command.folder.relative_to(Path.cwd()) if command.folder.is_relative_to(Path.cwd()) else command.folder
    records = write_results(folder)
    asked_for = [record for record in records if record.trial in command.trials]
    print(f"\n{summary(records, command.options.tune, asked_for)}\n")
    places = {"Trial": folder / asked_for[0].trial} if len(asked_for) == 1 else {}
    places["Results"] = folder / RESULTS
    if command.options.report:
        from uat.report.write import write_report

        written = write_report(records, folder, command.options.tune, study_in(folder))
        places |= {"Plot": written.figures[0]} if written.figures else {}
        places["Report"] = written.page
        if len(records) > 1:
            print(written.text(), end="\n\n")
    for name, path in places.items():
        print(f"{name + ':':<13}{path}")
    print(f"TensorBoard: uat board {shlex.quote(str(folder))}")
    statuses = {record.status for record in asked_for}
    return 1 if "failed" in statuses or "ok" not in statuses else 0
