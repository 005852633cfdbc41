"""Running one pack, from its data to its records. This is all that a worker does, wherever it is."""

import traceback
from collections.abc import Callable, Iterator

import numpy as np
import scipy.linalg  # noqa: F401 (a limit on threads reaches only the libraries that are loaded)
import threadpoolctl

from uat.sweep.fitting import fit_pack
from uat.sweep.outcomes import Destination, News
from uat.sweep.plan import Plan
from uat.usercode import own_traceback

_LIBRARIES = threadpoolctl.ThreadpoolController()


def run_pack(plan: Plan, destination: Destination, stopping: Callable[[], bool]) -> Iterator[News]:
    """Fit each trial that has no record yet. An error in writing is raised; any other fails its trial alone."""
    left = []
    for index, trial in enumerate(plan.trials):
        if brief := destination.finished(trial.name):  # by an earlier attempt at this pack
            yield News(plan.costs[index], (brief,))
        else:
            left.append(index)
    plan, done = plan.only(left), set[str]()
    steps = fit_pack(plan, destination, stopping) if left else iter(())
    try:
        while True:
            # With one BLAS thread a trial rounds the same wherever it runs.
            with np.errstate(all="ignore"), _LIBRARIES.limit(limits=1, user_api="blas"):
                news = next(steps, None)
            if news is None:
                return
            done.update(brief.trial for brief in news.finished)
            yield news
    except Exception as error:
        if isinstance(error, OSError) and not own_traceback(error):
            raise
        if len(plan.trials) == 1:
            reason = traceback.format_exception_only(error)[-1].strip()
            brief = destination.fail(plan.trials[0], reason, traceback.format_exc())
            yield News(plan.costs[0], (brief,), f"{brief.trial} failed. {own_traceback(error) or reason}")
            return
    # The halves run apart, which finds the trial at fault, and also suits a pack that ran out of memory.
    for half in plan.without(done).halves():
        yield from run_pack(half, destination, stopping)
