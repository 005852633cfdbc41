"""A pack's search for its rates and decays, with its checkpoints and events."""

import dataclasses
import functools
from collections.abc import Iterator

import numpy as np

from uat.fitting.search import Search
from uat.optim.search import expected_steps, with_choice
from uat.records.checkpoint import write_checkpoint
from uat.sweep.folder import SweepFolder
from uat.sweep.plan import Plan
from uat.sweep.progress import Progress
from uat.sweep.tensorboard import FLUSH_SECONDS, log_probes
from uat.sweep.worker import Timer, Worker


def run_search(search: Search, plan: Plan, folder: SweepFolder, worker: Worker, timer: Timer) -> Iterator[Progress]:
    assert plan.place.engine
    device, engine = worker.device_for(plan), plan.place.engine
    log_of = functools.cache(lambda index: folder.begin(plan.trials[index]))
    logged = dict.fromkeys(search.unfinished(), 0)  # the others may have the curves of their real runs already
    for index in () if plan.place.on_gpu else logged:  # a GPU would wait for thousands of folders
        log_of(index)
    cost_of_a_step = np.array(plan.costs) / [max(expected_steps(trial), 1) for trial in plan.trials]
    flush_timer = Timer(FLUSH_SECONDS)
    for progress in search.run(device, engine):
        must_stop = worker.stopping()
        must_save = must_stop or timer.is_due()
        if must_save or (flush_timer.is_due() and not plan.place.on_gpu):
            for index, count in logged.items():
                log_probes(log_of(index), search.probes[index], start=count)
                log_of(index).flush()
                logged[index] = len(search.probes[index])
            flush_timer.restart()
        if must_save:
            for index in logged:
                write_checkpoint(folder.path / plan.trials[index].name, search.checkpoint(index, device, engine))
            timer.restart()
        yield Progress(cost_of_a_step[list(progress.indices)].sum() * progress.steps, message=progress.message)
        if must_stop:
            return


def after_search(plan: Plan, search: Search) -> Plan:
    """What is left to do: each trial's real run, with the values chosen."""
    trials = [with_choice(trial, probes) for trial, probes in zip(plan.trials, search.probes, strict=True)]
    shares = (expected_steps(new) / max(expected_steps(old), 1) for new, old in zip(trials, plan.trials, strict=True))
    costs = [cost * share for cost, share in zip(plan.costs, shares, strict=True)]
    return dataclasses.replace(plan, trials=trials, costs=costs)
