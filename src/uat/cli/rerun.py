"""`uat rerun TRIAL`"""

import itertools
import tempfile
from pathlib import Path

import numpy as np

from uat.cli.arguments import trial_parser
from uat.errors import UatError
from uat.records.outputs import OutputFolder
from uat.records.own_data import is_own_data
from uat.records.record import CODE, REVISION, START_WEIGHTS, hash_of
from uat.records.store import read_record, read_weights
from uat.records.table import RESULTS, write_results
from uat.settings import DEFAULTS, as_configured, code_paths, nest
from uat.sweep.placement import Earlier
from uat.sweep.run import run_sweep
from uat.sweep.trials.build import build_sweep, none_can_run
from uat.trial import Job


def _folder_without(trial: str, out: Path) -> Path:
    """`out`, or a folder within it if it holds the trial already. That result is neither reused nor replaced."""
    folders = itertools.chain([out], (out / "reruns" / str(number) for number in itertools.count(1)))
    return next(folder for folder in folders if not any(folder.glob(f"*-{hash_of(trial)}")))


def main(arguments: list[str]) -> int:
    parser = trial_parser("rerun", "Fit one trial again from the settings in its folder, and compare the weights.")
    parser.add_argument("-o", "--out", type=Path, metavar="DIR", help="keep the new result here")
    options = parser.parse_args(arguments)
    old = read_record(options.trial)
    settings = as_configured(old.settings)
    code = [*code_paths(settings), *filter(None, [settings.get("target.fn")])]
    if code and not options.trust:
        raise UatError(f"{options.trial} would run the code {code[0]!r}. If you trust it, pass --trust.")
    config = {**DEFAULTS, **settings}
    sweep = build_sweep([Job(nest(config), overridden_keys=frozenset(config))], is_full_sweep=False)
    if sweep.skipped:
        raise none_can_run(sweep.skipped)
    (trial,) = sweep.trials
    old_arrays = read_weights(options.trial, old) if old.status == "ok" else {}
    is_same_code = all(trial.hashes.get(key, "").startswith(old.settings.get(key, "")) for key in (CODE, START_WEIGHTS))
    if not (is_same_code and is_own_data(trial.source, old, old_arrays)):
        raise UatError("The data, code or weights that the trial names have changed since, so this would be another.")
    with tempfile.TemporaryDirectory() as scratch:
        name = trial.name
        folder = _folder_without(name, options.out) if options.out else Path(scratch)
        OutputFolder(folder).check([RESULTS])
        where = Earlier.of(old)
        run_sweep(sweep, folder, ["uat", "rerun", *arguments], earlier={name: where} if where else {})
        write_results(folder)
        new = read_record(folder / name)
        new_arrays = read_weights(folder / name, new) if new.status == "ok" else {}
    if options.out:
        print(f"The new result is {folder / name}.")
    if new.settings.get(REVISION) != old.settings.get(REVISION):
        print("A fix to uat has changed such trials since this one was fitted. See the changelog.")
    same = new.status == old.status and all(
        np.array_equal(new_arrays.get(key, ()), old_arrays[key]) for key in old_arrays
    )
    print(
        f"Test RMSE {new.results.get('test_rmse')}; it was {old.results.get('test_rmse')}. "
        f"The weights {'are identical' if same else 'differ'}."
    )
    for name in new.environment:
        if not same and new.environment[name] != old.environment.get(name):
            print(f"  {name} is {new.environment[name]}; it was {old.environment.get(name)}.")
    return int(new.status == "failed")
