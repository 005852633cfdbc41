"""`uat rerun TRIAL`"""

import itertools
import tempfile
from pathlib import Path

from uat.cli.arguments import trial_parser
from uat.errors import UatError
from uat.records.outputs import OutputFolder
from uat.records.record import CODE, FINGERPRINT, START_WEIGHTS, hash_of
from uat.records.store import read_record
from uat.records.table import RESULTS, write_results
from uat.settings import DEFAULTS, as_configured, code_paths, nest
from uat.sweep.placement import Earlier
from uat.sweep.run import run_sweep
from uat.sweep.trials.freeze import freeze, none_can_run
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
    sweep = freeze([Job(nest(config), overridden_keys=frozenset(config))], is_full_sweep=False)
    if sweep.skipped:
        raise none_can_run(sweep.skipped)
    hashes = FINGERPRINT, CODE, START_WEIGHTS
    if any(sweep.trials[0].applicable.get(key) != old.settings.get(key) for key in hashes):
        raise UatError("The data, code or weights that the trial names have changed since, so this would be another.")
    with tempfile.TemporaryDirectory() as scratch:
        name = sweep.trials[0].name
        folder = _folder_without(name, options.out) if options.out else Path(scratch)
        OutputFolder(folder).check([RESULTS])
        where = Earlier.of(old)
        run_sweep(sweep, folder, ["uat", "rerun", *arguments], earlier={name: where} if where else {})
        write_results(folder)
        new = read_record(folder / name)
    if options.out:
        print(f"The new result is {folder / name}.")
    same = new.weights_crc32c == old.weights_crc32c and new.status == old.status
    print(
        f"Test RMSE {new.results.get('test_rmse')}; it was {old.results.get('test_rmse')}. "
        f"The weights {'are identical' if same else 'differ'}."
    )
    for name in new.environment:
        if not same and new.environment[name] != old.environment.get(name):
            print(f"  {name} is {new.environment[name]}; it was {old.environment.get(name)}.")
    return int(new.status == "failed")
