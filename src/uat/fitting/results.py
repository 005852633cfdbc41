"""From a fitted model to its record and the arrays to save."""

import math
import time
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from uat.data.dataset import chunks, thinned
from uat.data.sample import Sample, Scaling
from uat.data.tables.seen_rows import rows_to_save
from uat.engines.one_network import OneNetwork
from uat.engines.trainer import Trainer
from uat.fitting.anchors import anchors
from uat.fitting.loop import Trained
from uat.fitting.minimax import by_reweighting, by_rising_powers, goals_of, lower_largest_error
from uat.fitting.predicting import raw_outputs
from uat.fitting.scores import Blocks, Predict, Scores, profile, score, scores_each_output
from uat.models.architecture import Architecture
from uat.models.design import ClassicalModel, Design, Solution, as_fields
from uat.models.families import FAMILIES
from uat.models.network import probe_rows
from uat.records.record import WORSE_THAN_A_CONSTANT, Curve, Record, Status
from uat.settings import with_values
from uat.trial import Trial

DEAD_RANGE = 1e-6
"""A hidden unit is dead if its output varies by no more than this over the training rows."""
_CURVE_POINTS = 101


class Result(NamedTuple):
    record: Record
    arrays: dict[str, np.ndarray] | None
    """The model's arrays and the scaling. None if it diverged."""


def bare_record(trial: Trial, status: Status, reason: str = "", design: Design | None = None, **fields: Any) -> Record:
    """What is known of a trial whether or not it was fitted. `design` replaces the trial's if fitting refined it."""
    design, source = design or trial.design, trial.source
    return Record(
        trial=trial.name,
        status=status,
        reason=reason,
        settings=trial.to_dict(),
        automatic=trial.automatic,
        tuned=trial.tuned,
        probes=trial.probes,
        inputs=source.inputs,
        outputs=source.outputs,
        notes=source.notes(trial.settings.data),
        conventions=source.conventions,
        design=as_fields(design),
        results={**design.columns, "params": design.params, **fields.pop("results", {})},
        **fields,
    )


def _score(predict: Predict, sample: Sample, trial: Trial) -> Scores:
    may_share_test_rows = sample.source.box is None or "data.seed" not in trial.automatic
    blocks: Blocks = "in order" if trial.settings.data.split == "ordered" else "random"
    return score(predict, sample, blocks if may_share_test_rows else None)


def _reason(why_it_stalled: str, scores: Scores) -> str:
    return f"{why_it_stalled} {WORSE_THAN_A_CONSTANT if scores.is_worse_than_a_constant else ''}".strip()


def _about(sample: Sample, scores: Scores) -> dict[str, Any]:
    """A record's fields on the data."""
    dataset, scaling = sample.dataset, sample.scaling
    return {
        "rows": (len(dataset.train), len(dataset.val), len(dataset.test)),
        "extent": sample.extent.tolist(),
        "spread": scaling.largest_y_scale,
        "spreads": tuple(scaling.scale[scaling.inputs :].tolist()) if scores_each_output(sample) else (),
        "extremes": 0 if dataset.extremes is None else len(dataset.extremes),
        "test_shares": scores.test_shares,
        "is_worse_than_a_constant": scores.is_worse_than_a_constant,
    }


def _with_scaling(arrays: dict[str, np.ndarray], sample: Sample) -> dict[str, np.ndarray]:
    return arrays | {"scaling.shift": sample.scaling.shift, "scaling.scale": sample.scaling.scale}


def solve(trial: Trial, sample: Sample) -> Result:
    """Fit a classical method or a construction, and score it."""
    method, started = FAMILIES[trial.settings.model.name].solve, time.perf_counter()
    assert method
    solution = method(trial.design, sample, trial.settings)
    design, found = solution.design, {}
    if goals_of(trial.settings).is_pointwise:
        assert isinstance(design, ClassicalModel)
        refit = by_reweighting(lambda weighted: method(trial.design, weighted, trial.settings).arrays)
        arrays, found["excess"] = lower_largest_error(trial, design, solution.arrays, sample, refit)
        solution = Solution.of(design, dict(arrays), **solution.results)
    costs = {"steps": 0, "seconds": round(time.perf_counter() - started, 4)}
    if "condition_number" in solution.results:
        terms = solution.results.get("trained_params", design.params) // design.outputs
        costs["flop"] = 2.0 * len(sample.dataset.train) * terms**2

    def predict(rows: np.ndarray) -> np.ndarray:
        return solution.predict(sample.x(rows))

    scores = _score(predict, sample, trial)
    results = scores.columns | costs | solution.results | found | anchors(design, solution.arrays, sample)
    fields = {"profile": profile(predict, sample), "environment": {"backend": "closed form"}, **_about(sample, scores)}
    return Result(
        bare_record(trial, "ok", _reason("", scores), design, results=results, **fields),
        _with_scaling(solution.arrays, sample),
    )


def network_result(trainer: Trainer, index: int, trained: Trained) -> Result:
    """Score a network of the trainer's pack. It may have been trained elsewhere."""
    pack = trainer.pack
    trial, sample, net = pack.trials[index], pack.samples[index], pack.nets[index]
    weights, buffers, ending = trained.weights, trained.buffers, trained.ending
    started, found = time.perf_counter(), {}
    if goals_of(trial.settings).is_pointwise and ending.name != "diverged":
        start = net.unpack(weights) | buffers
        lowered, found["excess"] = lower_largest_error(trial, net, start, sample, by_rising_powers(trial))
        weights = np.concatenate([lowered[name].ravel() for name in net.shapes])
    seconds = trained.seconds + sum(probe.seconds for probe in trial.probes) + time.perf_counter() - started
    model = OneNetwork(trainer, index)
    trainer.set_buffers(index, buffers)

    def predict(rows: np.ndarray) -> np.ndarray:
        return model.predict(weights, model.load_batch(rows))

    scores = _score(predict, sample, trial)
    batch_size = int(trainer.batch_order.counts[pack.loader_of[index]])
    results: dict[str, Any] = {
        "steps": ending.steps,
        "best_step": min(trained.best_step, ending.steps),
        "seconds": round(seconds, 4),
        "flop": ending.steps * trial.optimizer.step_flop(net.trainable_params, batch_size, net.outputs),
        "ended": ending.name,
        "gradient_fade": trained.gradient_fade,
        **found,
    }
    curve = _curve(trained.history, has_val=len(sample.dataset.val) > 0)
    where = {"backend": trained.engine, "device": trained.device}
    fields = {"curve": curve, "profile": profile(predict, sample), "environment": where, **_about(sample, scores)}
    # Test rows never choose anything, not even the status.
    if ending.name == "diverged" or not math.isfinite(scores.columns["train_rmse"]):
        advice = " Try a lower optim.lr." if "optim.lr" in trial.keys and "optim.lr" not in trial.searched else ""
        reason = f"The loss blew up by step {ending.steps}.{advice}"
        return Result(bare_record(trial, "diverged", reason, results=results | {"ended": "diverged"}, **fields), None)

    arrays = net.unpack(weights) | buffers
    if isinstance(net, Architecture):
        results["dead_units"] = _dead_units(model, weights, sum(net.widths), thinned(sample.dataset.train))
    results = scores.columns | results | anchors(net, arrays, sample)
    if net.code:
        arrays["scaling.probe"] = _probe(trial, arrays, sample).astype(pack.dtype)
    arrays |= rows_to_save(trial.source, sample.dataset, trial.settings.data, trial.start or {})
    return Result(
        bare_record(trial, "ok", _reason(ending.reason, scores), results=results, **fields),
        _with_scaling(arrays, sample),
    )


def _probe(trial: Trial, arrays: dict[str, np.ndarray], sample: Sample) -> np.ndarray:
    """As the loaded module will give it: on standardised values."""
    scaling = Scaling(np.zeros_like(sample.scaling.shift), np.ones_like(sample.scaling.scale), trial.net.inputs)
    exact = replace(trial, settings=with_values(trial.settings, {"train.matmul": None}))
    return raw_outputs(exact, arrays, replace(sample, scaling=scaling), probe_rows(trial.net.inputs))


def _curve(history: np.ndarray, has_val: bool) -> Curve:
    steps, train, val = thinned(history, _CURVE_POINTS).T.tolist()

    def rounded(losses: list[float]) -> list[float | None]:
        return [float(f"{loss:.5g}") for loss in losses]

    return Curve(list(map(int, steps)), rounded(train), rounded(val) if has_val else [])


def _dead_units(model: OneNetwork, weights: np.ndarray, units: int, rows: np.ndarray) -> int:
    """How many hidden units put out the same value on all these rows. A few rows clear most of them."""
    suspects = np.arange(units)
    low, high = np.full(units, np.inf), np.full(units, -np.inf)
    for some_rows in (rows[:256], *chunks(rows[256:], max(2**22 // units, 1))):
        outputs = model.hidden_units(weights, model.load_batch(some_rows), suspects)
        low, high = np.minimum(low, outputs.min(axis=0)), np.maximum(high, outputs.max(axis=0))
        still_constant = high - low <= DEAD_RANGE
        suspects, low, high = suspects[still_constant], low[still_constant], high[still_constant]
        if not len(suspects):
            break
    return len(suspects)
