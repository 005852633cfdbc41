"""Moving a pack's weights: a stepper joins one kind of optimiser to any engine's trainer."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, override

import numpy as np

from uat.engines.one_network import OneNetwork, SomeWeights
from uat.engines.trainer import Trainer
from uat.models.kan.design import INTERVALS, Kan
from uat.models.kan.grids import weights_in_use
from uat.optim.optimizers import Solver
from uat.optim.rules import Rule
from uat.optim.schedules import BLOCK, coefficient_table, learning_rate
from uat.records.checkpoint import decode, encode

type State = dict[str, np.ndarray]


class Stepper(ABC):
    def __init__(self, trainer: Trainer) -> None:
        self.trainer, self.pack = trainer, trainer.pack
        self.total_steps = self.pack.settings.train.steps or 0

    @abstractmethod
    def run(self, active: np.ndarray, start: int, stop: int) -> dict[int, int]:
        """Take these steps. Returns the networks that can go no lower, each with its number of steps."""

    @abstractmethod
    def metrics(self, step: int) -> dict[str, np.ndarray]:
        """What sets its step size, by TensorBoard tag, for each network."""

    def why_not_converged(self, index: int) -> str:
        """Of a network that can go no lower. Empty if it is at a minimum."""
        raise NotImplementedError

    def restart(self, index: int) -> None:
        """After a network's weights and buffers have been replaced. Running averages may carry on."""
        return

    @abstractmethod
    def state_dict(self, index: int) -> State: ...

    @abstractmethod
    def load_state_dict(self, index: int, state: Mapping[str, np.ndarray]) -> None: ...


class RuleStepper(Stepper):
    """The engine runs the steps. Each network has its own rate, decay and other coefficients."""

    def __init__(self, trainer: Trainer, rule: Rule) -> None:
        super().__init__(trainer)
        self._rule = rule
        of_each_network = [trial.settings.optim for trial in self.pack.trials]
        self._distinct = {optim: place for place, optim in enumerate(dict.fromkeys(of_each_network))}
        self._place_of = np.array([self._distinct[optim] for optim in of_each_network])

    def run(self, active: np.ndarray, start: int, stop: int) -> dict[int, int]:
        for first in range(start, stop, BLOCK):
            last = min(first + BLOCK, stop)
            tables = [coefficient_table(self._rule, optim, first, last, self.total_steps) for optim in self._distinct]
            self.trainer.run_steps(active, first, np.stack(tables, axis=1)[:, self._place_of])
        return {}

    def metrics(self, step: int) -> dict[str, np.ndarray]:
        rates = np.array([learning_rate(optim, step, self.total_steps) for optim in self._distinct])
        return {"learning_rate": rates[self._place_of]}

    def state_dict(self, index: int) -> State:
        span = self.pack.span(index)
        return {name: self.trainer.to_host(array[span]) for name, array in self.trainer.rule_state.items()}

    def load_state_dict(self, index: int, state: Mapping[str, np.ndarray]) -> None:
        for name, array in self.trainer.rule_state.items():
            array[self.pack.span(index)] = self.trainer.to_device(state[name])


class SolverStepper(Stepper):
    """A solver for each network."""

    def __init__(self, trainer: Trainer, solver: Solver) -> None:
        super().__init__(trainer)
        self._solver_class = solver.load()
        self._problems: dict[int, Any] = {}
        self._models: dict[int, OneNetwork] = {}
        self._solvers: dict[int, Any] = {}
        for index in range(len(self.pack)):
            self.restart(index)

    @override
    def restart(self, index: int) -> None:
        self._set_problem(index)
        weights = self._models[index].get_weights().astype(np.float64)
        self._solvers[index] = self._solver_class.start(self._problems[index], weights)

    def _set_problem(self, index: int) -> None:
        """A KAN on a coarse grid is a smaller KAN, whose steps cost less."""
        from uat.optim.solvers.problem import Problem  # SciPy is slow to load

        trial = self.pack.trials[index]
        net, model = trial.net, OneNetwork(self.trainer, index)
        if isinstance(net, Kan) and (intervals := int(self.trainer.buffers(index)[INTERVALS][0])) < net.grid:
            model = SomeWeights(self.trainer, index, weights_in_use(net, intervals))
            net = dataclasses.replace(net, grid=intervals)
        self._models[index] = model
        self._problems[index] = Problem(model, net, self.pack.samples[index], trial.settings)

    def run(self, active: np.ndarray, start: int, stop: int) -> dict[int, int]:
        stopped = {}
        for index in active.tolist():
            solver, problem = self._solvers[index], self._problems[index]
            for step in range(start, stop):
                if solver.value <= problem.floor or not solver.step(problem):
                    stopped[index] = step
                    break
            self._models[index].set_weights(solver.w)
        return stopped

    @override
    def why_not_converged(self, index: int) -> str:
        from uat.optim.solvers.stationary import why_not_converged

        solver, problem = self._solvers[index], self._problems[index]
        reason = why_not_converged(problem, solver.w)
        self._models[index].set_weights(solver.w)
        return reason

    def metrics(self, step: int) -> dict[str, np.ndarray]:
        tag = self._solver_class.LOGGED
        return {tag: np.array([getattr(solver, tag) for solver in self._solvers.values()], np.float64)}

    def state_dict(self, index: int) -> State:
        return {"solver": np.frombuffer(encode(self._solvers[index]), np.uint8)}

    def load_state_dict(self, index: int, state: Mapping[str, np.ndarray]) -> None:
        self._set_problem(index)
        self._solvers[index] = decode(state["solver"].tobytes(), self._solver_class)
