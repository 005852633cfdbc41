import runpy

import numpy as np
import pandas as pd
import pytest
from helpers import command, dataset_of
from numpy.polynomial import chebyshev

import uat
from uat.finding import search
from uat.records.store import read_records

QUIET = ["progress=false", "report=false", "workers=1", "device=cpu"]
LINE = np.linspace(-1, 1, 200_001)[:, None]


def find(out, text, **options):
    return uat.find([*text.split(), *QUIET], out, **options)


def errors(found, x, true):
    return runpy.run_path(uat.export(found.trial, "numpy"))["predict"](x) - true


def test_the_command_names_a_model_that_holds_and_resumes_without_training(tmp_path):
    arguments = (
        "find",
        "target=formula",
        "target.expr=x0*exp(x1)",
        "--max",
        "0.02",
        "model.depth=1",
        "model=mlp,polynomial",
        "model.activation=tanh,swiglu",
        "-o",
        "out",
    )
    result = command(*arguments, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    trial, table = tmp_path / result.stdout.splitlines()[-1], pd.read_csv(tmp_path / "out" / "answer.csv")
    assert trial.name == table.trial[0] and table.params.is_monotonic_increasing and len(table) == 2
    x = np.stack(np.meshgrid(*[np.linspace(-1, 1, 700)] * 2), axis=-1).reshape(-1, 2)
    largest = np.abs(uat.load(trial)(x).numpy()[:, 0] - x[:, 0] * np.exp(x[:, 1])).max()
    assert largest <= 0.02 and table.max_error[0] == pytest.approx(largest, rel=0.01)
    assert f"uat export out/{trial.name}" in result.stdout
    assert (tmp_path / "out" / "report.html").exists() and (tmp_path / "out" / "search.png").exists()
    times = {record.trial: record.time for record in read_records(tmp_path / "out")[0]}
    assert command(*arguments, cwd=tmp_path).stdout == result.stdout
    assert {record.trial: record.time for record in read_records(tmp_path / "out")[0]} == times


@pytest.mark.parametrize("allowed", [1e-2, 1e-5, 1e-9])
def test_it_finds_the_least_degree_that_chebyshevs_series_allows(tmp_path, allowed):
    """For an entire function, the first coefficient left out is very nearly the least largest error."""
    left_out = np.abs(chebyshev.chebinterpolate(lambda x: np.exp(2 * x), 30))
    found = find(tmp_path, "target=formula target.expr=exp(2*x) model=polynomial", max=allowed)
    assert found.met and found.table.params[0] == np.argmax(left_out < allowed)
    assert np.abs(errors(found, LINE, np.exp(2 * LINE))).max() <= allowed


def test_every_tolerance_holds_for_every_output(tmp_path):
    found = find(
        tmp_path,
        "target=formula target.expr=[100+x,2+sin(4*x)] model=polynomial,spline",
        rmse=1e-4,
        max=1e-2,
        relative=1e-3,
    )
    true = np.hstack([100 + LINE, 2 + np.sin(4 * LINE)])
    missed = np.abs(errors(found, LINE, true))
    assert np.sqrt(np.mean(missed**2, axis=0)).max() <= 1e-4 and (missed / true).max() <= 1e-3
    assert found.table.rmse[0] == pytest.approx(np.sqrt(np.mean(missed[:, 1] ** 2)), rel=0.05)


def test_a_relative_tolerance_over_many_decades(tmp_path):
    found = find(tmp_path, "target=formula target.expr=exp(9*x)*(2+x) model=polynomial", relative=1e-4)
    true = np.exp(9 * LINE) * (2 + LINE)
    assert found.table.params[0] < 10 and np.abs(errors(found, LINE, true) / true).max() <= 1e-4


def test_a_spike_between_the_points_is_hunted_down(tmp_path):
    spike = "target=formula target.expr=x+exp(-((x-0.30013)*20000)^2) model=polynomial model.degree=1,2"
    found = find(tmp_path, spike, max=0.05)
    assert not found.met and found.table.max_error[0] > 0.4 and "jump or spike" in " ".join(found.text.split())


def test_a_key_narrows_the_search(tmp_path):
    found = find(tmp_path, "target=abs model.activation=relu model.depth=1", rmse=1e-6)
    records, _ = read_records(tmp_path)
    assert {(each.settings["model.name"], each.results["activation"], each.results["depth"]) for each in records} == {
        ("mlp", "relu", 1)
    }
    assert found.table.params[0] == 7  # two units


def test_a_simulator_keeps_to_its_budget(tmp_path):
    (tmp_path / "sim.py").write_text(
        "import numpy as np\ndef f(x):\n    open('calls', 'a').write('.' * len(x))\n    return np.exp(x.sum(axis=1))\n"
    )
    arguments = (
        "find",
        "target=python",
        "target.fn=sim.f",
        "target.domain=[[0,1],[0,1]]",
        "model=polynomial",
        "--max=1e-4",
        "--calls=300",
        "report=false",
    )
    result = command(*arguments, cwd=tmp_path)
    assert result.returncode == 0 and "With 95% confidence" in " ".join(result.stdout.split())
    assert 250 < len((tmp_path / "calls").read_text()) <= 300


def noisy_table(rows, noise, inputs=1):
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (rows, inputs))
    return x, np.sin(3 * x).prod(axis=1) + noise * rng.standard_normal(rows)


def test_a_table_says_how_sure_it_is(tmp_path):
    found = find(tmp_path, "model=polynomial", rmse=0.14, data=noisy_table(2000, 0.1))
    text = " ".join(found.text.split())
    low, high = (float(word.rstrip(".")) for word in text.partition("interval is ")[2].split()[0:3:2])
    assert found.met and found.table.params[0] == 4 and "300 test rows" in text
    assert low < found.table.rmse[0] < high and high / low == pytest.approx(np.exp(2 * 1.96 / np.sqrt(600)), rel=0.06)


@pytest.mark.parametrize(
    ("overrides", "options", "cause"),
    [
        ("model=polynomial", {"data": noisy_table(2000, 0.1)}, "Noise is in the way"),
        ("model=polynomial target=sine data.noise=0.1", {}, "Noise is in the way: data.noise"),
        ("model=polynomial model.degree=6", {"data": noisy_table(50, 0, inputs=2)}, "Data are in the way"),
        ("model=polynomial target=runge model.params=5,10", {}, "Size is in the way"),
        ("model=polynomial model.degree=1", {"data": noisy_table(200, 0)}, "Size is in the way"),
    ],
)
def test_it_says_what_is_in_the_way(tmp_path, overrides, options, cause):
    found = find(tmp_path, overrides, rmse=1e-3, **options)
    assert not found.met and cause in " ".join(found.text.split()) and uat.load(found.trial)


def test_a_training_row_counts_in_the_largest_error_of_every_family(tmp_path):
    x, y = noisy_table(400, 0)
    first = find(tmp_path / "a", "model=random_features model.width=30", max=0.2, data=(x, y))
    y[dataset_of(first.trial).train[0]] += 0.5
    assert first.met and not find(tmp_path / "b", "model=random_features model.width=30", max=0.2, data=(x, y)).met


def test_the_search_goes_on_when_a_model_fails_its_check(tmp_path, monkeypatch):
    check = search.checked_excess
    monkeypatch.setattr(
        search, "checked_excess", lambda trial, *rest: 1.05 if trial.design.degree < 9 else check(trial, *rest)
    )
    assert find(tmp_path, "target=sine model=polynomial", max=0.01).table.model[0] == "polynomial, degree 9"


def test_time_that_runs_out_in_the_first_round_is_said_plainly(tmp_path):
    with pytest.raises(uat.UatError, match="time ran out first"):
        find(tmp_path, "target=compositional model=mlp", max=1e-9, seconds=1e-3)


def test_the_time_bounds_it_and_the_exit_status_says_so(tmp_path):
    result = command(
        "find",
        "target=compositional",
        "model=polynomial,mlp",
        "model.depth=1",
        "model.activation=tanh",
        "--rmse=1e-12",
        "--seconds=3",
        "report=false",
        cwd=tmp_path,
    )
    assert result.returncode == 1 and "the time ran out" in " ".join(result.stdout.split())
    assert (tmp_path / result.stdout.splitlines()[-1] / "record.json").exists()


@pytest.mark.parametrize(
    ("overrides", "options", "message"),
    [
        ("", {}, "needs a tolerance"),
        ("", {"max": -1}, "--max must be a positive number"),
        ("", {"rmse": 1, "seconds": float("nan")}, "--seconds must be"),
        ("target=runge,sine", {"rmse": 1}, "target cannot take several values"),
        ("target=sine", {"relative": 0.1}, "reaches 0"),
        ("target=formula target.expr=(x-0.3)^2", {"relative": 0.1}, "reaches 0"),
        ("", {"rmse": 1, "calls": 500}, "needs target=python"),
        ("data.n_val=0", {"rmse": 1}, "needs both"),
        ("model=polynomial model.depth=2", {"rmse": 1}, "model.depth applies to no trial"),
        ("model.dept=2", {"rmse": 1}, "'model.depth'"),
        ("study=precision", {"rmse": 1}, "cannot take a study"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(tmp_path, overrides, options, message):
    with pytest.raises(uat.UatError, match=message):
        find(tmp_path / "out", overrides, **options)
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_trials_that_stop_at_their_goal_and_miss_elsewhere_get_a_lower_goal(tmp_path):
    """Near 0 a root is steep, so the error between the training points is above the error on them."""
    root = "target=formula target.expr=sqrt(x)*cos(6*x) target.domain=[0,1]"
    found = find(tmp_path, f"{root} model.depth=1 model.activation=tanh", rmse=1e-4)
    x = (LINE + 1) / 2
    assert found.met and found.table.params[0] < 60
    assert np.sqrt(np.mean(errors(found, x, np.sqrt(x) * np.cos(6 * x)) ** 2)) < 1e-4
