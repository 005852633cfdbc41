"""Running a solver for each member of a pack."""

import importlib
from typing import Any

import numpy as np

from uat.records.checkpoint import decode, encode
from uat.training.backend import Backend
from uat.training.batches import Batches
from uat.training.optimizer import Optimizer


class SecondOrder(Optimizer):
    def __init__(self, solver: str, dial_name: str, backend: Backend, batches: Batches) -> None:
        """`solver` is a class in `solvers`, as module.Name. It is imported late, as SciPy is slow to load."""
        from uat.training.solvers.problem import Problem

        super().__init__(backend, batches)
        module, name = solver.split(".")
        kind = getattr(importlib.import_module(f"uat.training.solvers.{module}"), name)
        points = next(batches.between(0, 1))
        self.dial_name = dial_name
        self._problems = [Problem(backend, index, points) for index in range(len(self.pack.members))]
        self._solvers: list[Any] = [
            kind.start(problem, backend.weights(index).astype(np.float64))
            for index, problem in enumerate(self._problems)
        ]

    def advance(self, live: np.ndarray, start: int, stop: int) -> dict[int, int]:
        converged = {}
        for member in live.tolist():
            solver, problem = self._solvers[member], self._problems[member]
            for step in range(start, stop):
                if solver.value <= problem.floor or not solver.step(problem):
                    converged[member] = step
                    break
            self.backend.set_weights(member, solver.w)
        return converged

    def save(self, member: int) -> bytes:
        return encode(self._solvers[member])

    def restore(self, member: int, saved: bytes) -> None:
        self._solvers[member] = decode(saved, type(self._solvers[member]))

    def dial(self, step: int) -> np.ndarray:
        return np.array([solver.dial for solver in self._solvers], np.float64)
