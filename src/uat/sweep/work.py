"""Running one pack, from its data to its records. This is all that a worker does."""

import traceback
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from uat.records.record import Record
from uat.sweep.fitting import fit_pack
from uat.sweep.outcomes import Destination
from uat.sweep.plan import Plan
from uat.usercode import own_traceback


@dataclass(frozen=True)
class Update:
    """News for the user: estimated seconds of work done since the last update, and trials finished."""

    work: float = 0.0
    finished: int = 0
    message: str = ""


Notify = Callable[[Update], None]


def run_pack(plan: Plan, destination: Destination, notify: Notify) -> list[Record]:
    """Fit every trial. If the pack raises, its halves run apart, until the trial at fault fails alone."""
    done: dict[str, Record] = {}
    try:
        with np.errstate(all="ignore"):
            for headway in fit_pack(plan, destination):
                done |= {record.trial: record for record in headway.records}
                notify(Update(float(headway.work), len(headway.records)))
    except OSError:
        raise
    except Exception as error:
        left = [index for index, trial in enumerate(plan.trials) if trial.name not in done]
        if len(plan.trials) == 1:
            trial, reason = plan.trials[0], f"{type(error).__name__}: {error}"
            notify(Update(plan.costs[0], 1, f"{trial.name} failed. {own_traceback(error) or reason}"))
            return [destination.fail(trial, reason, traceback.format_exc())]
        for half in filter(None, (left[: len(left) // 2], left[len(left) // 2 :])):
            part = Plan([plan.trials[index] for index in half], [plan.costs[index] for index in half])
            done |= {record.trial: record for record in run_pack(part, destination, notify)}
    return list(done.values())
