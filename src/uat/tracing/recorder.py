"""Recording how each element of a module's output comes about.

Every element of every tensor gets a number, its *id*. The ids lie in a shadow of the tensor's storage, so views and
writes in place need no rules. An operator that only moves elements is run on the ids as well. One that computes adds a
`Node`, with new ids.
"""

import bisect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

from uat.tracing.operations import OPERATIONS
from uat.tracing.rewrites import REWRITES, UntraceableError

_MOST_OPERATIONS = 400
_MOVES = {"clone", "cat", "stack", "repeat", "flip", "roll", "index", "index_select", "gather", "_unsafe_view"}
"""Each copies elements of its first argument."""
_READS_ONLY_THE_SHAPE = {
    *("ones_like", "zeros_like", "full_like", "empty_like"),
    *("new_ones", "new_zeros", "new_full", "new_empty"),
}
_INTO_PYTHON = "it takes a tensor's values into Python or NumPy, or branches on them"
_REASONS = {
    **dict.fromkeys(("_local_scalar_dense", "equal", "any", "all"), _INTO_PYTHON),
    **dict.fromkeys(("index", "index_put", "gather"), "it indexes by values, where torch.where may do"),
}
_CHANGES_ITS_STATE = "it changes its parameters or buffers as it runs"


@dataclass(frozen=True, eq=False)
class Node:
    """A tensor as it was at one moment. Its elements have consecutive ids."""

    first_id: int
    name: str
    """Its operation; or the name under which it was given; or empty for a constant."""
    arguments: Sequence[np.ndarray] = ()
    """For each argument of its operation, the id that each of its elements was computed from."""
    values: np.ndarray | None = None
    """Those of a constant."""


class Recorder(TorchDispatchMode):
    """Sees the operators that a call comes down to, however it was spelled."""

    def __init__(self, given: Mapping[str, Tensor]) -> None:
        super().__init__()
        self._nodes: list[Node] = []
        self._next_id = 0
        self._shadows: dict[int, tuple[Tensor, Tensor]] = {}
        """By a storage's address: a tensor that keeps the storage alive, and its ids."""
        for name, tensor in given.items():
            self._set_ids(tensor, self._add(tensor.shape, name))
        self._given = set(self._shadows)
        self._detached: set[int] = set()
        """A detached tensor is recorded as a copy, so a write to it would not reach its source."""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Otherwise torch would import its compiler, which takes a second."""
        return False

    def node_of(self, element: int) -> Node:
        return self._nodes[bisect.bisect_right(self._nodes, element, key=lambda node: node.first_id) - 1]

    def ids(self, value: Tensor | float) -> Tensor:
        if not isinstance(value, Tensor):
            return self._add((), values=np.array([value], np.float64))
        if (address := _address(value)) not in self._shadows:
            whole = value.as_strided((value.untyped_storage().nbytes() // value.itemsize,), (1,), 0)
            self._shadows[address] = value, self._add(whole.shape, values=np.array(whole.tolist(), np.float64))
        return self._shadows[address][1].as_strided(value.shape, value.stride(), value.storage_offset())

    def is_traced(self, value: object) -> bool:
        return isinstance(value, Tensor) and _address(value) in self._shadows

    def __torch_dispatch__(self, operator: Any, types: Any, arguments: Any = (), options: Any = None) -> Any:
        options = options or {}
        name = operator.overloadpacket.__name__
        if torch.Tag.nondeterministic_seeded in operator.tags:
            raise UntraceableError("it draws random numbers")
        tensors = [each for each in tree_leaves((arguments, options)) if isinstance(each, Tensor)]
        if any(each.requires_grad and not self.is_traced(each) for each in tensors):
            raise UntraceableError("it reaches a parameter through a lambda, a hook or a global variable")
        is_constant = name in _READS_ONLY_THE_SHAPE or not any(map(self.is_traced, tensors))
        if is_constant:
            return operator(*arguments, **options)
        if operator.has_kernel_for_dispatch_key(torch.DispatchKey.CompositeImplicitAutograd):
            with self:  # torch defines it by other operators
                return operator.decompose(*arguments, **options)
        if (operator.is_view and name != "detach") or torch.Tag.inplace_view in operator.tags:
            return operator(*arguments, **options)
        if name.endswith("_"):
            return self._in_place(name.removesuffix("_"), arguments, options)
        return self._record(name, operator, arguments, options)

    def _in_place(self, name: str, arguments: Sequence[Any], options: Mapping[str, Any]) -> Tensor:
        target: Tensor = arguments[0]
        if _address(target) in self._given:
            raise UntraceableError(_CHANGES_ITS_STATE)
        if _address(target) in self._detached:
            raise UntraceableError("it writes to a tensor through .data or .detach()")
        if name in ("copy", "fill", "zero"):
            result = arguments[1] if name != "zero" else 0.0
        else:
            result = self._record(name, getattr(torch.ops.aten, name), arguments, options)
        self.ids(target).copy_(self.ids(result).clone())
        return target

    def _record(self, name: str, operator: Callable[..., Any], arguments: Any, options: Mapping[str, Any]) -> Any:
        if name in REWRITES:
            with self:
                if (rewritten := REWRITES[name](*arguments, **options)) is not NotImplemented:
                    return rewritten
        if name == "_to_copy":
            return self._converted(arguments[0], options.get("dtype") or arguments[0].dtype)
        if name in _MOVES and not any(map(self.is_traced, tree_leaves(arguments[1:]))):
            ids = operator(tree_map(self.ids, arguments[0]), *arguments[1:], **options)
            return self._set_ids(operator(*arguments, **options).clone(), ids)
        if name not in OPERATIONS or "out" in options:
            raise UntraceableError(_REASONS.get(name, f"the kernel has no formula for torch's {name}"))
        result = operator(*arguments, **options).clone()
        if name == "detach":
            self._detached.add(_address(result))
        sources = [self.ids(each).expand(result.shape).flatten().numpy().copy() for each in arguments]
        return self._set_ids(result, self._add(result.shape, name, sources))

    def _converted(self, x: Tensor, dtype: torch.dtype) -> Tensor:
        if dtype.is_floating_point or x.dtype in (torch.bool, dtype):
            return self._set_ids(x.to(dtype, copy=True), self.ids(x))
        with self:
            whole = x != 0 if dtype == torch.bool else x.trunc()
        return self._set_ids(x.to(dtype), self.ids(whole))

    def _add(self, shape: Sequence[int], name: str = "", arguments: Any = (), values: Any = None) -> Tensor:
        """The ids of a new node."""
        self._nodes.append(Node(self._next_id, name, arguments, values))
        if sum(bool(node.arguments) for node in self._nodes) > _MOST_OPERATIONS:
            raise UntraceableError(f"it takes more than {_MOST_OPERATIONS} operations")
        ids = torch.arange(self._next_id, self._next_id + int(np.prod(shape))).reshape(tuple(shape))
        self._next_id += ids.numel()
        return ids

    def _set_ids(self, tensor: Tensor, ids: Tensor) -> Tensor:
        if (address := _address(tensor)) not in self._shadows:
            size = tensor.untyped_storage().nbytes() // tensor.itemsize
            self._shadows[address] = tensor, torch.zeros(size, dtype=torch.int64)
        self.ids(tensor).copy_(ids)
        return tensor


def _address(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


class NoEscape(TorchFunctionMode):
    """Refuses the ways out of torch that no operator stands for."""

    def __torch_function__(self, function: Any, types: Any, arguments: Any = (), options: Any = None) -> Any:
        if function in (Tensor.numpy, Tensor.tolist, Tensor.__array__, Tensor.data_ptr):
            raise UntraceableError(_INTO_PYTHON)
        if function == Tensor.data.__set__:  # type: ignore[attr-defined]
            raise UntraceableError(_CHANGES_ITS_STATE)
        return function(*arguments, **options or {})
