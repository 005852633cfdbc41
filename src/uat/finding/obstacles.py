"""Why nothing met the tolerance: noise, data or size."""

import math

import numpy as np

from uat.finding.judging import Errors, rmse_on
from uat.finding.policy import Attempt
from uat.finding.search import ModelSearch
from uat.fitting.minimax import free_function
from uat.report.groups import is_table

_FITS_ITS_SAMPLE = 2.0
"""Its validation RMSE is so many times its training RMSE."""
_CLEARLY_LARGER, _AS_GOOD = 2.0, 1.2
_ROUNDING = 1e-13
"""Of the outputs' spread."""
_A_JUMP, _PEAK_OVER_RMSE = 0.05, 8.0
"""A largest error that stays above this share of the spread, and so many times the RMSE."""


def obstacle(search: ModelSearch, nearest: Attempt, checked: Errors) -> str:
    trial, record, tolerance = nearest.trial, nearest.record, search.maker.tolerance
    assert trial and record and record.rows
    noise, on_val, on_train = trial.settings.data.noise, rmse_on(record, "val"), rmse_on(record, "train")
    largest = max(each.params for each in search.attempts if each.trial)
    if noise and noise > min(tolerance.rmse or math.inf, (tolerance.max or math.inf) / 4, on_val / 1.5):
        return f"Noise is in the way: data.noise={noise:g} is in every point, and no model can predict it."
    if not free_function(trial):
        fits = f"an RMSE of {on_train:.2g} on its {record.rows[0]:,} training rows, and {on_val:.2g} on others"
        nearly_as_good = min(each.params for each in search.attempts if each.excess <= _AS_GOOD * nearest.excess)
        has_levelled_off = largest >= _CLEARLY_LARGER * nearly_as_good
        more = "It takes more rows." if is_table(record) else "Allow more --calls, unless the simulator is noisy."
        if on_val > _FITS_ITS_SAMPLE * on_train or (has_levelled_off and not is_table(record)):
            return f"Data are in the way: the nearest has {fits}. {more}"
        if has_levelled_off:
            return (
                f"Noise is in the way, or an input that is missing: {largest:,} parameters did hardly better than "
                f"{nearly_as_good:,}, and the nearest has {fits}."
            )
    below_rounding = (tolerance.rmse or tolerance.max or math.inf) < np.finfo(float).eps * record.spread
    if checked.rmse < _ROUNDING * record.spread or below_rounding:
        return "Rounding is in the way: float64 cannot hold these outputs so exactly."
    peak = checked.max
    if (
        tolerance.is_pointwise
        and not search.is_out_of_time
        and peak > max(_A_JUMP * record.spread, _PEAK_OVER_RMSE * checked.rmse)
    ):
        return (
            "The target seems to jump or spike: the largest error stays high in one small place, at any size. "
            "Use --rmse, or a domain without that place."
        )
    if search.is_out_of_time:
        return f"Size is in the way: the time ran out at {largest:,} parameters. Allow more --seconds, and it goes on."
    return f"Size is in the way: no model of up to {largest:,} parameters came nearer. model.params sets other sizes."
