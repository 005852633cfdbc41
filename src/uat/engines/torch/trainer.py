"""Training a pack with autograd. This is the reference that the other engines are tested against."""

import contextlib
import functools
import itertools
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, override

import numpy as np
import torch
from torch import Tensor

from uat.engines.pack import Pack
from uat.engines.torch.precision import autocast, float32_products
from uat.engines.torch.stack import Buffers, Stack
from uat.engines.trainer import WithJacobians
from uat.models.mlp import Hidden
from uat.seeding import seeded

_VALUES_AT_A_TIME = 2**25
"""Rows are taken in slices, so that a stack's activations number about this many at most."""


@dataclass(frozen=True)
class TorchBatch:
    x: Tensor  # (loaders, rows, inputs)
    y: Tensor  # (loaders, rows, outputs)
    share: Tensor  # (loaders, rows, 1): each loss term's part in its loader's mean, 0 for padding
    counts: np.ndarray


@dataclass(frozen=True)
class _Group:
    """Neighbouring networks of one architecture. Their weights are the rows of one matrix."""

    indices: slice
    stack: Stack
    state: Tensor  # (1 + arrays of the rule's state, networks, trained), the weights first
    gradients: Tensor  # (networks, trained)
    loaders: Tensor  # (networks,)


class TorchTrainer(WithJacobians):
    def __init__(self, pack: Pack, device: str) -> None:
        super().__init__(pack)
        state_names = pack.rule.state if pack.rule else ()
        self._state = torch.zeros(1 + len(state_names), pack.size, device=device, dtype=getattr(torch, pack.dtype.name))
        self.weights = self._state[0]
        self.weights[:] = self.to_device(pack.initial_weights())
        self.rule_state = dict(zip(state_names, self._state[1:], strict=True))
        self.gradients = torch.zeros_like(self.weights)
        self._device = self.weights.device
        with warnings.catch_warnings(action="ignore"):  # that the rows are read-only; on the CPU they are not copied
            self._x = torch.as_tensor(pack.x, device=device)
            self._y = torch.as_tensor(pack.y, device=device)
        self._shift = torch.as_tensor(pack.shift[:, None], device=device)
        self._scale = torch.as_tensor(pack.scale[:, None], device=device)
        self._network_bounds = torch.tensor([*pack.starts, pack.size], device=device)
        self._layer_bounds = torch.tensor([*pack.layer_starts, pack.size], device=device)

    def run_steps(self, active: np.ndarray, start: int, coefficients: np.ndarray) -> None:
        batches = self.batches(start, start + len(coefficients))
        for step, (batch, of_this_step) in enumerate(zip(batches, self.to_device(coefficients), strict=True), start):
            self._step(batch, active, of_this_step, step)

    def _step(self, batch: TorchBatch, active: np.ndarray, coefficients: Tensor, step: int | None) -> None:
        """Without a `step` it always works out the gradients, as a graph that is replayed must."""
        assert self.pack.rule
        for group, chosen in self._active_groups(active):
            if step is None or step != self.gradients_at or group.stack.net.stochastic:
                self._evaluate(group, chosen, batch, backward=True, step=step)
            weights, *state = group.state[:, chosen]
            each_as_a_column = coefficients[group.indices][chosen].T[..., None]
            updated = self.pack.rule.update(weights, group.gradients[chosen], *state, *each_as_a_column)
            for array, values in zip(group.state, updated, strict=True):
                array[chosen] = values

    def losses(self, batch: TorchBatch, active: np.ndarray, backward: bool = False, step: int | None = None) -> Tensor:
        losses = self.weights.new_full((len(self.pack),), torch.nan)
        for group, chosen in self._active_groups(active):
            losses[group.indices][chosen] = self._evaluate(group, chosen, batch, backward, step)
        return losses

    def load_batch(self, rows: Any, counts: np.ndarray, reuse: TorchBatch | None = None) -> TorchBatch:
        """`rows` may have a first axis for several steps, which `x` and `y` then have too."""
        rows, inputs, outputs = self.rows_to_device(rows), self._x.shape[1], self._y.shape[1]
        batch = reuse
        if batch is None:
            is_real = np.arange(rows.shape[-1]) < counts[:, None]
            terms = np.maximum(counts, 1)[:, None] * self.pack.loss.terms_per_row(outputs)
            share = self.to_device((is_real / terms)[..., None])
            batch = TorchBatch(
                share.new_empty(*rows.shape, inputs), share.new_empty(*rows.shape, outputs), share, counts
            )
        for loaded, values, columns in ((batch.x, self._x, slice(inputs)), (batch.y, self._y, slice(inputs, None))):
            scaled = (values[rows] - self._shift[..., columns]) / self._scale[..., columns]
            loaded.copy_(torch.where(batch.share > 0, scaled, 0.0))
        return batch

    def predict(self, index: int, weights: np.ndarray, batch: TorchBatch) -> np.ndarray:
        stack, buffers, x = self._alone(index, batch)
        with float32_products(self._device), autocast(self._device, bfloat16=False):
            return self.to_host(stack.call(self.to_device(weights), buffers, x)).astype(np.float64)

    @override
    def hidden_units(self, index: int, weights: np.ndarray, batch: TorchBatch, units: np.ndarray) -> np.ndarray:
        outputs: list[np.ndarray] = []
        with contextlib.ExitStack() as hooks:
            for layer in self._group_of(index).stack.module.modules():
                if isinstance(layer, Hidden):
                    hooks.enter_context(
                        layer.register_forward_hook(lambda _, __, out: outputs.append(self.to_host(out)))
                    )
            self.predict(index, weights, batch)
        return np.concatenate(outputs, axis=1)[:, units].astype(np.float64)

    def jacobian(self, index: int, weights: np.ndarray, batch: TorchBatch, output: int) -> Tensor:
        stack, buffers, x = self._alone(index, batch)
        with float32_products(self._device), autocast(self._device, bfloat16=False):
            return stack.jacobian(self.to_device(weights), buffers, x, output)

    def to_device(self, array: np.ndarray) -> Tensor:
        return self._state.new_tensor(array)

    def to_host(self, array: Tensor) -> np.ndarray:
        return array.detach().to("cpu", copy=True).numpy()

    @override
    def rows_to_device(self, rows: np.ndarray) -> Tensor:
        return torch.as_tensor(rows, device=self._device)

    def sum_of_squares(self, values: Tensor, per_layer: bool) -> Tensor:
        bounds = self._layer_bounds if per_layer else self._network_bounds
        return torch.segment_reduce(values.double().square(), "sum", offsets=bounds, unsafe=True)

    @override
    def wait(self) -> None:
        if self.weights.is_cuda:
            torch.cuda.synchronize(self._device)

    @override
    def fetch(self, arrays: Mapping[str, Tensor]) -> dict[str, np.ndarray]:
        joined = self.to_host(torch.cat([array.double() for array in arrays.values()]))
        ends = np.cumsum([len(array) for array in arrays.values()])
        return dict(zip(arrays, np.split(joined, ends[:-1]), strict=True))

    @override
    def copy_weights(self, indices: list[int], into: Tensor) -> None:
        chosen = self.rows_to_device(np.isin(np.arange(len(self.pack)), indices))
        is_copied = chosen.repeat_interleave(self._network_bounds.diff(), output_size=self.pack.size)
        torch.where(is_copied, self.weights, into, out=into)

    def buffers(self, index: int) -> dict[str, np.ndarray]:
        if self.pack.nets[index].plain:
            return {}
        group = self._group_of(index)
        buffers = group.stack.buffers_of(index - group.indices.start)
        return {name: self.to_host(tensor) for name, tensor in buffers.items()}

    def set_buffers(self, index: int, arrays: Mapping[str, np.ndarray]) -> None:
        for name, array in arrays.items():
            group = self._group_of(index)
            group.stack.buffers[name][index - group.indices.start] = torch.tensor(array)

    @functools.cached_property
    def _groups(self) -> list[_Group]:
        pack, bounds, groups = self.pack, [*self.pack.starts, self.pack.size], []
        for net, alike in itertools.groupby(range(len(pack)), pack.nets.__getitem__):
            indices = list(alike)
            first, stop = indices[0], indices[-1] + 1
            state, gradients = (
                flat[..., bounds[first] : bounds[stop]].unflatten(-1, (len(indices), -1))[..., : net.trainable_params]
                for flat in (self._state, self.gradients)
            )
            stack = Stack(net, [pack.initial_buffers(index) for index in indices], like=self.weights)
            loaders = self.rows_to_device(pack.loader_of[first:stop])
            groups.append(_Group(slice(first, stop), stack, state, gradients, loaders))
        return groups

    def _group_of(self, index: int) -> _Group:
        return next(group for group in self._groups if index < group.indices.stop)

    def _alone(self, index: int, batch: TorchBatch) -> tuple[Stack, Buffers, Tensor]:
        group, loader = self._group_of(index), self.pack.loader_of[index]
        return group.stack, group.stack.buffers_of(index - group.indices.start), batch.x[loader, : batch.counts[loader]]

    def _active_groups(self, active: np.ndarray) -> Iterator[tuple[_Group, Any]]:
        """Each group with active networks, and an index that picks them from it."""
        for group in self._groups:
            within = active[(active >= group.indices.start) & (active < group.indices.stop)] - group.indices.start
            if len(within) == len(group.loaders):
                yield group, slice(None)
            elif len(within):
                yield group, within.tolist()

    @contextlib.contextmanager
    def _training_mode(self, stack: Stack, step: int | None) -> Iterator[None]:
        """Turn dropout and batch statistics on for a step. A network that has them is alone in its pack."""
        if step is None or not stack.net.stochastic:
            yield
            return
        with seeded(self.pack.settings.seed, 5, step, device=self._device):
            stack.module.train()
            yield
            stack.module.eval()

    def _evaluate(self, group: _Group, chosen: Any, batch: TorchBatch, backward: bool, step: int | None) -> Tensor:
        """The chosen networks' mean losses, and with `backward` their gradients."""
        stack, loss, matmul = group.stack, self.pack.loss, self.pack.settings.train.matmul
        weights = group.state[0, chosen].detach().requires_grad_(backward)
        loaders, buffers = group.loaders[chosen], stack.buffers_of(chosen)
        all_rows = batch.x.shape[1]
        values_per_row = len(weights) * stack.net.values_per_row
        at_a_time = max(2, all_rows if loss.code else _VALUES_AT_A_TIME // values_per_row)
        total = weights.new_zeros(len(weights))
        with (
            self._training_mode(stack, step),
            float32_products(self._device, tf32=matmul == "tf32"),
            torch.set_grad_enabled(backward),
        ):
            for start in range(0, all_rows, at_a_time):
                rows = slice(start, start + at_a_time)
                x, y, share = (array[:, rows].index_select(0, loaders) for array in (batch.x, batch.y, batch.share))
                with autocast(self._device, bfloat16=matmul == "bfloat16"):
                    raw = stack.call_each(weights, buffers, x).to(y.dtype)
                if loss.code:  # it may couple the rows, so it sees one network's at a time, without padding
                    counts = batch.counts[self.pack.loader_of[group.indices][chosen]]
                    each = [loss.terms(raw[i, :count], y[i, :count]).mean() for i, count in enumerate(counts)]
                    losses = torch.stack(each)
                else:
                    losses = (loss.terms(raw, y) * share).sum(dim=(1, 2))
                if backward:
                    losses.sum().backward(inputs=[weights])
                total += losses.detach()
        if weights.grad is not None:
            group.gradients[chosen] = weights.grad
        return total
