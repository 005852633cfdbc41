"""Running one pack, from its data to its records. This is all that a worker does, wherever it is."""

import os
import traceback
from collections.abc import Iterator

import numpy as np
import threadpoolctl

from uat.sweep.folder import SweepFolder
from uat.sweep.pack_run import fit_pack
from uat.sweep.plan import Plan
from uat.sweep.pools import ONE_THREAD
from uat.sweep.progress import Progress
from uat.sweep.worker import Worker
from uat.threads import using_cores
from uat.usercode import own_traceback

if any(os.environ.get(name) != count for name, count in ONE_THREAD.items()):  # a worker starts with these
    import scipy.linalg  # noqa: F401 (a limit on threads reaches only the libraries that are loaded)
_LIBRARIES = threadpoolctl.ThreadpoolController()


def run_pack(plan: Plan, sweep_folder: SweepFolder, worker: Worker) -> Iterator[Progress]:
    """Fit each trial that has no record yet. An error in writing is raised; any other fails its trial alone."""
    left = []
    for index, trial in enumerate(plan.trials):
        if finished := sweep_folder.finished(trial.name):  # by an earlier attempt at this pack
            yield Progress(plan.costs[index], (finished,))
        else:
            left.append(index)
    plan, done = plan.only(left), set[str]()
    steps = fit_pack(plan, sweep_folder, worker) if left else iter(())
    try:
        while True:
            # With one BLAS thread a trial rounds the same wherever it runs.
            with np.errstate(all="ignore"), _LIBRARIES.limit(limits=1, user_api="blas"), using_cores(worker.cores()):
                progress = next(steps, None)
            if progress is None:
                return
            done.update((each.trial for each in progress.finished), progress.unscored)
            yield progress
    except Exception as error:
        if isinstance(error, OSError) and not own_traceback(error):
            raise
        if plan.place.on_gpu and worker.hands_over and _gpu_is_lost(worker.gpu):
            traceback.print_exc()
            os._exit(1)  # the driver starts another worker, and runs the pack again in halves
        if len(plan.trials) == 1:
            reason = traceback.format_exception_only(error)[-1].strip()
            failed = sweep_folder.fail(plan.trials[0], reason, traceback.format_exc())
            yield Progress(plan.costs[0], (failed,), f"{failed.trial} failed. {own_traceback(error) or reason}")
            return
    # The halves run apart, which finds the trial at fault, and also suits a pack that ran out of memory.
    for half in plan.without(done).halves():
        yield from run_pack(half, sweep_folder, worker)


def _gpu_is_lost(gpu: str) -> bool:
    """After an error such as an illegal access, every later CUDA call of the process fails too."""
    import torch

    try:
        torch.zeros(1, device=gpu).item()
    except torch.OutOfMemoryError:
        return False
    except RuntimeError:
        return True
    return False
