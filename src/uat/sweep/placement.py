"""Choosing each trial's engine and device, so that the sweep ends soonest."""

import collections
import itertools
import os
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from uat.engines.choice import ENGINES, able_engines
from uat.engines.engine import Engine
from uat.errors import UatError
from uat.optim.optimizers import Solver
from uat.records.record import Record
from uat.search import expected_steps
from uat.sweep.costs import HOST_SECONDS, Placement, pack_key, trial_bytes, trial_seconds
from uat.sweep.machine import Machine, Speeds
from uat.trial import Trial

_WORTH_A_GPU = 0.8
"""Estimates are rough, so the GPUs must promise to cut the time to this share."""
_BUSY_CORES = 1.5
"""Cores that all work, beside a GPU's worker, may be so much slower than the one that was measured alone."""
_MOST_IN_A_BLOCK = 64


class Earlier(NamedTuple):
    """The engine and device of an earlier attempt at a trial, as its record or checkpoint names them."""

    engine: str
    device: str

    @classmethod
    def of(cls, record: Record) -> Earlier | None:
        engine = record.environment.get("backend", "")
        return cls(engine, record.environment.get("device", "cpu")) if engine in ENGINES else None


@dataclass(frozen=True)
class _Block:
    """A few trials of one architecture, which go to a GPU together or not at all."""

    trials: Sequence[Trial]
    placement: Placement
    pack: Hashable
    """Blocks with equal values share packs."""
    gpu_seconds: float
    seconds_alone: float
    cpu_seconds: float
    longest_on_a_core: float


def choose_placements(
    trials: Sequence[Trial], machine: Machine, earlier: Mapping[str, Earlier]
) -> dict[str, Placement]:
    """By trial name. A trial keeps its `earlier` engine where that is available."""
    placements = {trial.name: Placement(_cpu_engine(trial), False) for trial in trials}
    if machine.gpus.names:
        placements |= _on_gpus(trials, placements, machine, earlier)
    if Placement(ENGINES["triton"], False) in placements.values() and os.environ.get("TRITON_INTERPRET") != "1":
        raise UatError(
            "backend=triton needs a CUDA GPU. On the CPU use backend=auto; or, to debug the kernel in Triton's slow "
            "interpreter, set TRITON_INTERPRET=1."
        )
    if any(_needs_tensor_cores(trial) and not placements[trial.name].on_gpu for trial in trials):
        raise UatError("train.matmul=tf32 needs a CUDA GPU, and would change nothing on the CPU. Leave it out here.")
    return placements


def _needs_tensor_cores(trial: Trial) -> bool:
    return trial.settings.train.matmul == "tf32"


def _cpu_engine(trial: Trial) -> Engine | None:
    return able_engines(trial, "cpu")[0] if trial.uses_optimizer else None


def _on_gpus(
    trials: Sequence[Trial], on_cpu: Mapping[str, Placement], machine: Machine, earlier: Mapping[str, Earlier]
) -> dict[str, Placement]:
    groups: dict[tuple[tuple[Engine, ...], bool, Hashable], list[Trial]] = collections.defaultdict(list)
    for trial in trials:
        before = earlier.get(trial.name)
        if engines := _gpu_engines(trial, machine, before):
            asks_for_it = trial.settings.backend in ("triton", "graph") and _cpu_engine(trial) is not ENGINES["torch"]
            is_bound = machine.gpus_only or before is not None or asks_for_it or _needs_tensor_cores(trial)
            groups[engines, is_bound, pack_key(trial, Placement(engines[0], True))].append(trial)

    bound: list[_Block] = []  # to a GPU, whatever that costs
    free: list[_Block] = []
    cpu_seconds = trial_seconds(trials, on_cpu, machine)
    for (engines, is_bound, _), group in groups.items():
        on_each_engine = [_blocks(group, Placement(engine, True), machine, cpu_seconds) for engine in engines]
        (bound if is_bound else free).extend(min(on_each_engine, key=_gpu_seconds))
    moved = _worth_moving(bound, free, cpu_seconds, machine)
    return {trial.name: block.placement for block in moved for trial in block.trials}


def _gpu_engines(trial: Trial, machine: Machine, earlier: Earlier | None) -> tuple[Engine, ...]:
    """Those to choose among. None if it stays on the CPU."""
    if not trial.uses_optimizer:
        return ()
    engines = [engine for engine in able_engines(trial, "cuda") if _works_here(engine, trial, machine.gpus.speeds)]
    if not machine.gpus_only:
        is_a_solver = isinstance(trial.optimizer, Solver)  # they factorise on the host
        stays = earlier.device == "cpu" if earlier else is_a_solver and not _needs_tensor_cores(trial)
        if stays or trial_bytes(trial, engines[0]) > machine.gpus.memory:
            return ()
    if earlier and ENGINES.get(earlier.engine) in engines:
        return (ENGINES[earlier.engine],)
    # Triton takes as long for one network as for hundreds, so for a few the graph may be quicker.
    return tuple(engines[:2] if engines[0].name == "triton" and trial.settings.backend == "auto" else engines[:1])


def _works_here(engine: Engine, trial: Trial, speeds: Speeds) -> bool:
    dtype = trial.settings.dtype
    if engine.name == "triton" and dtype in speeds.triton_problems:
        return False
    seconds = speeds.slowdown(engine, True, dtype) * engine.seconds_alone(trial)
    return seconds <= engine.limits.step_seconds * max(expected_steps(trial), 1)


def _blocks(
    group: Sequence[Trial], where: Placement, machine: Machine, cpu_seconds: Mapping[str, float]
) -> list[_Block]:
    assert where.engine
    slowdown = machine.gpus.speeds.slowdown(where.engine, True, group[0].settings.dtype)
    by_net = collections.defaultdict(list)
    for trial, seconds in zip(group, where.engine.seconds(group, "cuda"), strict=True):
        by_net[trial.net].append((trial, slowdown * seconds))
    blocks = []
    for alike in by_net.values():
        for block in itertools.batched(alike, _MOST_IN_A_BLOCK):
            trials, gpu_seconds = zip(*block, strict=True)
            on_cores = [cpu_seconds[trial.name] for trial in trials]
            alone = slowdown * where.engine.seconds_alone(trials[gpu_seconds.index(max(gpu_seconds))])
            pack = where, pack_key(trials[0], where)
            blocks.append(_Block(trials, where, pack, sum(gpu_seconds), alone, sum(on_cores), max(on_cores)))
    return blocks


class _GpuLoad:
    """The seconds that one GPU would take for some blocks."""

    def __init__(self) -> None:
        self.seconds = 0.0
        self._packs: dict[Hashable, tuple[float, float]] = {}
        """Each one's seconds on a full GPU, and those of its slowest network alone."""

    def seconds_with(self, block: _Block) -> float:
        return self.seconds - max(self._packs.get(block.pack, (0.0,))) + max(self._joined(block))

    def add(self, block: _Block) -> None:
        self.seconds = self.seconds_with(block)
        self._packs[block.pack] = self._joined(block)

    def _joined(self, block: _Block) -> tuple[float, float]:
        together, alone = self._packs.get(block.pack, (0.0, 0.0))
        return together + block.gpu_seconds, max(alone, block.seconds_alone)


def _gpu_seconds(blocks: Sequence[_Block]) -> float:
    load = _GpuLoad()
    for block in blocks:
        load.add(block)
    return load.seconds


def _worth_moving(
    bound: Sequence[_Block], free: Sequence[_Block], cpu_seconds: Mapping[str, float], machine: Machine
) -> list[_Block]:
    """Blocks move, those that gain most first, while the GPUs would end with them before the cores would."""
    load, left = _GpuLoad(), sum(cpu_seconds.values())
    on_the_cores_alone = max([left / machine.workers, *cpu_seconds.values()])
    cores = max(machine.workers - len(machine.gpus.names), 1)  # a GPU's worker keeps one busy

    def gpus_end(seconds: float) -> float:
        return machine.gpus.speeds.gpu_start_seconds + seconds / len(machine.gpus.names)

    moved: list[_Block] = []
    for block in (*bound, *sorted(free, key=lambda block: block.gpu_seconds / block.cpu_seconds)):
        cores_end = max(_BUSY_CORES * left / cores, block.longest_on_a_core)
        if len(moved) < len(bound) or gpus_end(load.seconds_with(block)) <= cores_end:
            moved.append(block)
            load.add(block)
            left -= block.cpu_seconds - HOST_SECONDS * len(block.trials)

    names = {trial.name for block in moved for trial in block.trials}
    staying = [seconds for name, seconds in cpu_seconds.items() if name not in names]
    with_gpus = max([gpus_end(load.seconds), left / cores, *staying])
    return moved if bound or with_gpus <= _WORTH_A_GPU * on_the_cores_alone else []
