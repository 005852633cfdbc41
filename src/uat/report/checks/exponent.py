"""Whether a scaling exponent measures something other than the architecture. It is fitted to these points."""

from collections.abc import Sequence

import numpy as np

from uat.report.checks.answer import times_above_limit
from uat.report.checks.blocking import EQUIVALENT
from uat.report.checks.qualifying import INTERPOLATING
from uat.report.groups import Panel, Point
from uat.report.stats import times


def set_by_the_optimiser(panel: Panel, points: Sequence[Point]) -> str:
    above = times_above_limit(points[-1].chosen)
    return f"The optimiser decided it: the largest ends {times(above)} times above its limit." if above else ""


def set_by_the_data(panel: Panel, points: Sequence[Point]) -> str:
    """The training error falls faster than the test error, and has left it behind."""
    columns = f"train_rmse{panel.suffix}", f"test_rmse{panel.suffix}"
    errors = np.array([[point.median(column) for column in columns] for point in points])
    if not np.all((errors > 0) & np.isfinite(errors)):
        return ""
    of_training, of_test = np.polyfit(np.log([point.params for point in points]), np.log(errors), 1)[0]
    gap = errors[-1, 1] / errors[-1, 0]
    falls_twice_as_fast = of_training < 2 * of_test
    if of_training >= of_test or gap < (EQUIVALENT if falls_twice_as_fast else INTERPOLATING):
        return ""
    return (
        f"It measures a lack of data: the largest has {times(gap)} times its training RMSE on test points, and the "
        f"training RMSE has the exponent {of_training:.2g}."
    )
