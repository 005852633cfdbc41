"""Arguments that several commands take."""

import argparse

from uat.records.store import trial_folder


def trial_parser(command: str, description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(f"uat {command}", description=description)
    parser.add_argument("trial", type=trial_folder, metavar="TRIAL", help="a trial's folder")
    parser.add_argument("--trust", action="store_true", help="import the code that the trial names, if it needs any")
    return parser
