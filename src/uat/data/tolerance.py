"""The errors that a model may have."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Tolerance:
    """Each that is given must hold for every output, in the target's own units."""

    rmse: float | None = None
    max: float | None = None
    relative: float | None = None
    """The largest error as a share of the true value."""

    @property
    def is_pointwise(self) -> bool:
        return bool(self.max or self.relative)

    def allowed(self, true: np.ndarray) -> np.ndarray:
        """The size that the error may have at each value."""
        return np.minimum(
            self.max or np.inf, np.abs(true) * self.relative if self.relative else np.full(true.shape, np.inf)
        )

    def excess_by_row(self, predicted: np.ndarray, true: np.ndarray) -> np.ndarray:
        """How many times its allowed size each row's worst error is. A row without a true value counts as 0."""
        with np.errstate(all="ignore"):
            ratios = np.nan_to_num(np.abs(predicted - true) / self.allowed(true), nan=np.inf, posinf=np.inf)
        return np.where(np.isnan(true) | (predicted == true), 0.0, ratios).max(axis=1)
