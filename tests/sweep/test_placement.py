"""Which engine and device each trial gets. No test here needs a GPU, and none depends on the estimates' values."""

import collections
import heapq

import pytest
from helpers import use_gpus
from hypothesis import given, settings
from hypothesis import strategies as st

import uat
from uat.engines.choice import ENGINES, engine_for_one
from uat.search import expected_steps
from uat.sweep.executors import local
from uat.sweep.machine import Gpus, Machine, Speeds
from uat.sweep.placement import choose_placements
from uat.sweep.plan import plan_packs
from uat.sweep.trials.build import build_sweep
from uat.trial import Job

SPEED_KEYS = ["cpu", "triton float32", "triton float64", "graph float32", "graph float64"]
FREE_GPU = Speeds(dict.fromkeys(SPEED_KEYS[1:], 1e-9), gpu_start_seconds=0.0)


def trials_of(configs):
    shared = {"target.name": "exp_sin", "optim.lr": 0.01, "train.batch_size": None, "train.steps": 2000}
    return build_sweep([Job.from_defaults(shared | config) for config in configs], is_full_sweep=False).trials


@st.composite
def sweeps(draw):
    shared = {
        "dtype": draw(st.sampled_from(["float32", "float64"])),
        "data.n_train": draw(st.sampled_from([256, 4096, 50_000])),
        "train.batch_size": draw(st.sampled_from([None, None, 128])),
        "train.steps": draw(st.sampled_from([200, 5000, 100_000])),
    }
    widths = draw(st.sets(st.sampled_from([4, 16, 40, 64, 100, 512]), min_size=1, max_size=3))
    depths = draw(st.sets(st.integers(1, 5), min_size=1, max_size=2))
    seeds = range(draw(st.sampled_from([1, 4, 30])))
    axes = [{"model.width": w, "model.depth": d, "seed": seed} for w in widths for d in depths for seed in seeds]
    return trials_of([shared | values for values in axes])


@st.composite
def machines(draw):
    slowdowns = {key: draw(st.sampled_from([0.5, 1.0, 3.0, 60.0])) for key in SPEED_KEYS}
    speeds = Speeds(slowdowns, gpu_start_seconds=draw(st.sampled_from([2.0, 20.0])))
    names = tuple(f"cuda:{index}" for index in range(draw(st.integers(1, 2))))
    memory = draw(st.sampled_from([2e7, 8e10]))
    return Machine(draw(st.sampled_from([2, 16, 64])), 8e9, Gpus(names, memory, speeds))


def plans_of(trials, machine):
    plans, too_large = plan_packs(trials, choose_placements(trials, machine, {}), machine)
    assert not too_large
    return plans


def places_of(trials, machine):
    places = choose_placements(trials, machine, {}).values()
    return collections.Counter(f"{where.engine.name} {where.device}" for where in places)


def seconds_of(plans, machine):
    """Each pack goes to the worker that is free first, as the executor hands them out."""
    free_at = {
        False: [0.0] * machine.workers,
        True: [machine.gpus.speeds.gpu_start_seconds] * len(machine.gpus.names),
    }
    ends = []
    for plan in plans:
        workers = free_at[plan.placement.on_gpu]
        ends.append(workers[0] + sum(plan.costs))
        heapq.heapreplace(workers, ends[-1])
    return max(ends)


def test_a_plan_is_never_slower_than_the_cores_alone_and_keeps_to_the_gpus_limits():
    used_a_gpu = []

    @settings(max_examples=150)
    @given(sweeps(), machines())
    def check(trials, machine):
        cores_alone = Machine(machine.workers, machine.memory, Gpus(speeds=machine.gpus.speeds))
        plans = plans_of(trials, machine)
        assert sorted(trial.name for plan in plans for trial in plan.trials) == sorted(trial.name for trial in trials)
        assert seconds_of(plans, machine) <= seconds_of(plans_of(trials, cores_alone), cores_alone)
        on_gpus = [plan for plan in plans if plan.placement.on_gpu]
        for plan in on_gpus:
            assert plan.memory <= machine.gpus.memory
            if plan.placement.engine.name == "triton":
                assert sum(plan.costs) / expected_steps(plan.trials[0]) < 0.5  # a launch is at least one step
        used_a_gpu.append(bool(on_gpus))

    check()
    assert 20 < sum(used_a_gpu) < len(used_a_gpu) - 20


def test_the_measured_speeds_decide():
    trials = trials_of([{"seed": seed, "dtype": "float64"} for seed in range(50)])

    def places_with(slowdowns):
        speeds = Speeds(FREE_GPU.slowdowns | {"cpu": 100.0} | slowdowns, gpu_start_seconds=0.0)
        return set(places_of(trials, Machine(2, 8e9, Gpus(("cuda:0",), 8e10, speeds))))

    assert places_with({"graph float64": 1e9}) == {"triton cuda"}
    assert places_with({"triton float64": 1e9}) == {"graph cuda"}
    assert places_with({"triton float64": 1e9, "graph float64": 1e9}) == {"kernel cpu"}


def test_a_dtype_in_which_triton_failed_goes_to_the_graph():
    gpus = Gpus(("cuda:0",), 8e10, Speeds(triton_problems={"float64": "It is missing."}))
    trials = trials_of([{"backend": "triton", "dtype": "float32"}, {"backend": "triton", "dtype": "float64"}])
    assert [where.engine.name for where in choose_placements(trials, Machine(2, 8e9, gpus), {}).values()] == [
        "triton",
        "graph",
    ]


def test_a_step_that_would_freeze_a_display_goes_to_the_graph_even_if_triton_is_asked_for():
    slow_card = Gpus(("cuda:0",), 8e10, Speeds({"triton float32": 1e9}))
    assert places_of(trials_of([{"backend": "triton"}]), Machine(2, 8e9, slow_card)) == {"graph cuda": 1}


def test_solvers_go_to_a_gpu_only_if_it_is_asked_for():
    trials, gpus = trials_of([{"optim.name": "lm", "optim.lr": "auto"}]), Gpus(("cuda:0",), 8e10, FREE_GPU)
    assert places_of(trials, Machine(2, 8e9, gpus)) == {"kernel cpu": 1}
    assert places_of(trials, Machine(2, 8e9, gpus, gpus_only=True)) == {"torch cuda": 1}


@pytest.mark.parametrize("rows", [64, 100_000])
def test_one_network_gets_the_engine_that_ends_it_soonest(rows):
    (trial,) = trials_of([{"data.n_train": rows, "model.width": 64, "model.depth": 4}])
    seconds = {"triton": ENGINES["triton"].seconds_alone(trial), "graph": ENGINES["graph"].seconds([trial], "cuda")[0]}
    assert engine_for_one(trial, "cuda").name == min(seconds, key=seconds.get)


@pytest.mark.parametrize("command", ["seed=0", "optim=precise seed=range(99)", "device=cpu train.steps=1000000"])
def test_a_sweep_that_no_gpu_could_shorten_never_starts_cuda(monkeypatch, tmp_path, command):
    monkeypatch.setattr(local, "has_driver", lambda: True)
    monkeypatch.setattr(local, "measured_gpus", lambda: pytest.fail("CUDA was started"))
    uat.run([*command.split(), "dry_run=true"], tmp_path)


def test_a_dry_run_shows_the_plan(run, monkeypatch, capsys):
    use_gpus(monkeypatch, "cpu:0")
    run("device=cuda dry_run=true backend=triton model.width=8,100 seed=0,1")
    shown = capsys.readouterr().out
    assert "triton on cuda: 2 trials in 1 pack" in shown
    assert "graph on cuda: 2 trials in 1 pack" in shown
