"""From a recording to the source of one unit's formula, with its derivatives by the chain rule."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from uat.models.traced import Argument, FormulaSource
from uat.tracing.operations import DIFFERENTIABLE
from uat.tracing.recorder import Node, Recorder
from uat.tracing.rewrites import UntraceableError

INPUT = "the input"
"""The name under which a recorder is given it. No parameter can have this name."""
_MOST_LINES = 400


class _Line(NamedTuple):
    result: str
    operation: str
    arguments: tuple[str, ...]


class Writer:
    """Follows one row of the output back, for all its units at once. They must all take the same path."""

    def __init__(self, recorder: Recorder, trained_names: Collection[str], output: np.ndarray) -> None:
        """`output` has the ids of the first row."""
        self._recorder, self._trained_names = recorder, trained_names
        self.trained: list[Argument] = []
        self.fixed: list[Argument] = []
        self.unregistered: dict[str, np.ndarray] = {}
        self._constants: list[float] = []
        self._lines: list[_Line] = []
        self._variables: dict[bytes, str] = {}
        self._value = self._variable(output)

    def source(self) -> FormulaSource:
        trained = [f"trained{index}" for index in range(len(self.trained))]
        fixed = [f"fixed{index}" for index in range(len(self.fixed))]
        body = ["one = ops.ones_like(z)"]
        for result, operation, arguments in self._lines:
            slopes = [f"{result}_by{place}" for place in range(len(arguments))] if operation in DIFFERENTIABLE else []
            body.append(f"{', '.join([result, *slopes])} = op_{operation}({', '.join(arguments)})")
        pulled = self._pull_back(body, wanted={"z", *trained})
        derivatives = [pulled.get(variable, "one * 0.0") for variable in ("z", *trained)]
        body.append(f"return {', '.join([self._value, *derivatives])}")
        header = f"def activation({', '.join(['z', *trained, *fixed])}):"
        return FormulaSource("\n    ".join([header, *body]) + "\n", tuple(self._constants))

    def _pull_back(self, body: list[str], wanted: set[str]) -> dict[str, str]:
        """Add the backward pass. Returns an expression for the value's derivative by each variable that has one."""
        varying = set(wanted)
        for line in self._lines:
            if line.operation in DIFFERENTIABLE and not varying.isdisjoint(line.arguments):
                varying.add(line.result)
        pulled = {self._value: "one"}
        for result, operation, arguments in reversed(self._lines):
            if result not in pulled or result not in varying:
                continue
            body.append(f"by_{result} = {pulled[result]}")
            for place, argument in enumerate(arguments):
                term = f"by_{result} * {result}_by{place}"
                if operation == "where":  # as in autograd, the side that is not taken gets 0, even of an infinite slope
                    term = f"ops.where_less(0.0, {result}_by{place}, by_{result}, 0.0)"
                pulled[argument] = f"{pulled[argument]} + {term}" if argument in pulled else term
        return pulled

    def _variable(self, ids: np.ndarray) -> str:
        """The expression that holds, for each unit, the element with that id."""
        if (key := ids.tobytes()) not in self._variables:
            node = self._recorder.node_of(ids.min())
            if self._recorder.node_of(ids.max()) is not node:
                raise UntraceableError("its units do not all have the same formula")
            places = ids - node.first_id
            if node.arguments:
                arguments = tuple([self._variable(sources[places]) for sources in node.arguments])
                self._variables[key] = self._add_line(node.name, arguments)
            else:
                self._variables[key] = self._given(node, places)
        return self._variables[key]

    def _add_line(self, operation: str, arguments: tuple[str, ...]) -> str:
        if len(self._lines) == _MOST_LINES:
            raise UntraceableError(f"a unit takes more than {_MOST_LINES} operations")
        self._lines.append(_Line(f"v{len(self._lines)}", operation, arguments))
        return self._lines[-1].result

    def _given(self, node: Node, places: np.ndarray) -> str:
        name = node.name
        if name == INPUT:
            if not np.array_equal(places, np.arange(len(places))):
                raise UntraceableError("a unit's output depends on other units or rows")
            return "z"
        if name in self._trained_names:
            self.trained.append(Argument(name, places))
            return f"trained{len(self.trained) - 1}"
        if node.values is not None:
            if np.isnan(values := np.unique(node.values[places])).all():
                return "ops.nan_like(z)"
            if len(values) == 1:
                self._constants.append(float(values[0]))
                return f"one * c{len(self._constants) - 1}"
            name = f"tensor {len(self.unregistered)}"
            self.unregistered[name] = node.values
        self.fixed.append(Argument(name, places))
        return f"fixed{len(self.fixed) - 1}"
