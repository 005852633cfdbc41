"""One network of a pack as a function of its weights, for solvers and for scoring."""

from typing import override

import numpy as np

from uat.engines.trainer import DeviceArray, Trainer, WithJacobians
from uat.optim.solvers.jacobian import Batch, LayerFactors


class OneNetwork:
    def __init__(self, trainer: Trainer, index: int) -> None:
        self._trainer, self._index = trainer, index
        self._only_this = np.array([index])

    def get_weights(self) -> np.ndarray:
        return self._trainer.get_weights(self._index)

    def set_weights(self, weights: np.ndarray) -> None:
        self._trainer.set_weights(self._index, weights)

    def load_batch(self, rows: np.ndarray) -> Batch:
        return self._trainer.load_own_rows(self._trainer.pack.loader_of[self._index], rows)

    def loss_and_gradient(self, weights: np.ndarray, batch: Batch) -> tuple[float, np.ndarray]:
        trainer, index = self._trainer, self._index
        trainer.set_weights(index, weights)
        loss = float(trainer.losses(batch, self._only_this, backward=True)[index])
        return loss, trainer.to_host(trainer.gradients[trainer.pack.span(index)]).astype(np.float64, copy=False)

    def predict(self, weights: np.ndarray, batch: Batch) -> np.ndarray:
        return self._trainer.predict(self._index, weights, batch)

    def hidden_units(self, weights: np.ndarray, batch: Batch, units: np.ndarray) -> np.ndarray:
        return self._trainer.hidden_units(self._index, weights, batch, units)

    def jacobian(self, weights: np.ndarray, batch: Batch, output: int) -> DeviceArray:
        assert isinstance(self._trainer, WithJacobians)
        return self._trainer.jacobian(self._index, weights, batch, output)

    @property
    def has_layer_factors(self) -> bool:
        return isinstance(self._trainer, WithJacobians) and self._trainer.has_layer_factors

    def layer_factors(self, weights: np.ndarray, batch: Batch, output: int) -> list[LayerFactors]:
        assert isinstance(self._trainer, WithJacobians)
        return self._trainer.layer_factors(self._index, weights, batch, output)

    def to_device(self, array: np.ndarray) -> DeviceArray:
        return self._trainer.to_device(array)

    def to_host(self, array: DeviceArray) -> np.ndarray:
        return self._trainer.to_host(array)


class SomeWeights(OneNetwork):
    """The same as a function of the weights at some places, with the others at zero."""

    def __init__(self, trainer: Trainer, index: int, places: np.ndarray) -> None:
        super().__init__(trainer, index)
        self._places, self._size = places, trainer.pack.nets[index].trainable_params

    @override
    def get_weights(self) -> np.ndarray:
        return super().get_weights()[self._places]

    @override
    def set_weights(self, weights: np.ndarray) -> None:
        super().set_weights(self._all(weights))

    @override
    def loss_and_gradient(self, weights: np.ndarray, batch: Batch) -> tuple[float, np.ndarray]:
        loss, gradient = super().loss_and_gradient(self._all(weights), batch)
        return loss, gradient[self._places]

    @override
    def predict(self, weights: np.ndarray, batch: Batch) -> np.ndarray:
        return super().predict(self._all(weights), batch)

    @override
    def jacobian(self, weights: np.ndarray, batch: Batch, output: int) -> DeviceArray:
        return super().jacobian(self._all(weights), batch, output)[self._places]

    def _all(self, weights: np.ndarray) -> np.ndarray:
        whole = np.zeros(self._size)
        whole[self._places] = weights
        return whole
