"""No winner comes from an unfair race, and the command that a verdict gives does settle it."""

import shlex

import msgspec
import numpy as np
import pandas as pd
import pytest
from helpers import command
from synthetic import record

import uat
from uat.records.record import Probe
from uat.records.store import read_records
from uat.records.study import study_in
from uat.report.answers import statements_on
from uat.report.groups import panels
from uat.report.judge import judge

FEW = "data.n_train=400 data.n_val=100 data.n_test=400 train.steps=300 seed=range(5) workers=1"


def judged(records):
    return judge(panels(records, ["optim.lr"]))


def verdicts_in(folder):
    return judged(read_records(folder)[0]).verdicts


def said(folder):
    found = judged(read_records(folder)[0]).of_panel
    return " ".join(each.text for panel, verdicts in found.items() for each in statements_on(panel, verdicts))


def settled(verdict, run, tmp_path):
    for part in verdict.command.split(" && "):
        run("workers=1", *(word for word in shlex.split(part)[2:] if "hydra." not in word), out=tmp_path / "settled")
    return verdicts_in(tmp_path / "settled")


@pytest.mark.parametrize(
    ("first", "second", "why"),
    [
        ("train.steps=5", "", "train.steps is 5 against 300"),
        ("optim.lr=1e-5", "optim.lr=1e-2,3e-2,1e-1", "optim.lr is 1e-05 against 0.01,0.03,0.1"),
        ("seed=7", "", "no seed in common"),
        ("train.keep_best=true", "", "train.keep_best is True against unset"),
        ("train.batch_size=2", "", "train.batch_size is 2 against unset"),
    ],
)
def test_two_commands_in_one_folder(run, tmp_path, first, second, why):
    common = f"target=sine model.width=8 model.depth=1 {FEW}"
    run(f"{common} model.activation=gelu {first}", out=tmp_path / "out")
    run(f"{common} model.activation=relu {second}", out=tmp_path / "out")
    (verdict,) = verdicts_in(tmp_path / "out")
    assert verdict.outcome == "undecided" and why in verdict.why
    assert "No architecture is named as the best" in said(tmp_path / "out")
    fair = [each for each in settled(verdict, run, tmp_path) if "alike" not in each.why and "common" not in each.why]
    assert any(each.comparison.first.name[:4] != each.comparison.second.name[:4] for each in fair)


def test_one_model_may_be_trained_in_two_ways(run, tmp_path):
    run(f"target=sine model.width=8 {FEW} train.steps=5,300", out=tmp_path)
    (verdict,) = verdicts_in(tmp_path)
    assert (verdict.outcome, verdict.comparison.second.name) == ("second", "relu, depth 2, steps=300")


def test_a_loser_whose_best_rate_is_at_the_edge_though_it_is_not_on_the_front():
    def errors(depth, lr, seed):
        return [(0.1 if lr == 0.01 else 0.2) * (1 + seed / 50) if depth == 1 else 1 / lr * (1 - seed / 50)] * 2

    records = [
        record(depth, 90, seed, *errors(depth, lr, seed), lr=lr)
        for depth in (1, 3)
        for lr in (0.001, 0.01, 0.1)
        for seed in range(5)
    ]
    (verdict,) = judged(records).verdicts
    assert (
        verdict.outcome == "undecided"
        and '"relu, depth 3" is at the edge of its grid: the highest tried, 0.1' in verdict.why
    )


def test_straight_segments_see_only_the_training_points_unless_asked(run, tmp_path):
    common = "target=runge data.n_train=8 model=spline,piecewise_linear model.params=300 seed=range(5)"
    table = run(common)
    assert table.test_rmse.min() > 0.005
    run(f"{common} model.least_squares=false", out=tmp_path / "out")
    (verdict,) = verdicts_in(tmp_path / "out")
    assert verdict.outcome == "undecided" and "evaluates the target at its knots" in verdict.why
    assert "least_squares" not in verdict.command


def test_each_output_is_judged(run, tmp_path):
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 600)
    frame = pd.DataFrame({"x": x, "pressure": 1e5 * x + rng.normal(0, 1e3, 600), "efficiency": 1e-3 * np.cos(6 * x)})
    uat.run(
        [
            "target.y=[pressure,efficiency]",
            "model=linear,mlp",
            "model.width=16",
            "train.steps=1500",
            "seed=range(5)",
            "progress=false",
        ],
        tmp_path,
        data=frame,
    )
    table = pd.read_csv(tmp_path / "tables" / "verdicts.csv").set_index("output")
    assert list(table.columns) == ["problem", "first", "second", "params", "ratio", "low", "high", "verdict", "why"]
    assert set(table["second"]) == {"linear"} and table.verdict.efficiency == "first" and table.ratio.efficiency < 0.1
    assert table.verdict.pressure != "first" and "rounding" not in (tmp_path / "report.html").read_text()


def test_a_verdict_on_the_sample_is_withheld_and_more_points_reverse_it(run, tmp_path):
    run("target=exp_sin data.n_train=30 model=polynomial,spline model.params=100 seed=range(8)", out=tmp_path / "out")
    (verdict,) = verdicts_in(tmp_path / "out")
    assert (
        verdict.outcome == "undecided"
        and "verdict on the sample" in verdict.why
        and "30 training points" in verdict.why
    )
    (ample,) = settled(verdict, run, tmp_path)
    assert ample.outcome in ("first", "second")


@pytest.mark.parametrize("frauds", [10, 2, 1])
def test_a_rare_class_that_no_input_predicts(run, tmp_path, frauds):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(1000, 2)), columns=["a", "b"])
    frame.assign(y=["fraud"] * frauds + ["fine"] * (1000 - frauds)).to_csv(tmp_path / "t.csv", index=False)
    sweep = f"target=table target.path={tmp_path}/t.csv target.y=y train.loss=logistic seed=range(5)"
    table = run(f"{sweep} model=linear,boosted_trees model.trees=20", out=tmp_path / "out")
    between_models, against_guessing = verdicts_in(tmp_path / "out")
    assert between_models.outcome == "undecided" and against_guessing.outcome != "first"
    guessing = f"always guessing the majority has an accuracy of {table.test_majority_accuracy.median():.3g}"
    assert ("only the commonest class" if frauds == 1 else guessing) in said(tmp_path / "out")
    assert table.test_majority_accuracy.between(0.98, 1).all()
    assert table.test_balanced_accuracy.isna().all() == (frauds == 1)
    assert table.val_balanced_accuracy.isna().all() == (frauds < 3)


def test_a_class_that_can_be_predicted_beats_guessing(run, tmp_path):
    run("target=breast_cancer train.loss=logistic model=linear model.weight_decay=0.01 seed=range(5)", out=tmp_path)
    (verdict,) = verdicts_in(tmp_path)
    assert verdict.outcome == "first" and verdict.comparison.second.name == "always guessing the majority"


def test_where_the_limit_shows_that_the_optimiser_decided(run, tmp_path):
    run(
        f"target=runge model=mlp,random_features model.depth=1 model.params=40,70,130 {FEW} train.steps=30",
        out=tmp_path,
    )
    assert "The optimiser decided it: under adam" in " ".join(each.why for each in verdicts_in(tmp_path))
    output = command("report", tmp_path, cwd=tmp_path).stdout
    assert "Doubts:" in output and "from its exact limit" in " ".join(output.split())
    exponents = pd.read_csv(tmp_path / "tables" / "exponents.csv").set_index("series").loc["relu, depth 1"]
    assert exponents.optimiser == "adam" and "The optimiser decided it" in exponents.remark


@pytest.mark.parametrize(("gain", "outcome"), [(1.1, "first"), (2.0, "undecided")])
def test_a_loser_that_is_catching_up(gain, outcome):
    def probed(depth, seed, error, gain):
        probes = Probe(100, 0.01, 0, (gain * error) ** 2, 0), Probe(800, 0.01, 0, error**2, 0)
        plain = record(depth, 90, seed, error, error, lr="auto", settings={"train.steps": 800})
        return msgspec.structs.replace(plain, probes=probes, tuned={"optim.lr": 0.01})

    records = [probed(*each) for seed in range(5) for each in ((1, seed, 1.0, 1.0), (4, seed, 1.5 + seed / 50, gain))]
    (verdict,) = judged(records).verdicts
    assert verdict.outcome == outcome and ("train.steps=6400" in verdict.command) == (outcome == "undecided")


def test_a_larger_net_does_not_win_by_its_size(run, tmp_path):
    run(f"target=exp_sin model.depth=1,3 model.width=8 model.activation=gelu {FEW}", out=tmp_path / "out")
    (verdict,) = verdicts_in(tmp_path / "out")
    assert verdict.outcome == "undecided" and "model.params=177" in verdict.command and "width" not in verdict.command


def test_a_winner_that_diverged_on_some_seeds():
    records = [record(1, 9, seed, 0.1, 0.1 + seed / 1e3, status="ok" if seed else "diverged") for seed in range(6)]
    (verdict,) = judged(records + [record(2, 9, seed, 1.0, 1.0) for seed in range(6)]).verdicts
    assert verdict.outcome == "undecided" and "diverged or failed on 1 of its seeds" in verdict.why


def test_a_study_and_the_table_give_one_verdict(run, tmp_path):
    (path := tmp_path / "mine.yaml").write_text(
        "claim: c\ngrids: ['target=runge data.n_train=300 model=polynomial,spline model.params=21 seed=range(5)']\n"
        "findings:\n"
        "- {say: One, ratio: [{model: spline}, {model: polynomial}], expect: below}\n"
        "- {say: Two, ratio: [{model: polynomial}, {model: spline}], expect: same}"
    )
    run(f"study={path} report=true", out=tmp_path / "out")
    (row,) = pd.read_csv(tmp_path / "out" / "tables" / "verdicts.csv").itertuples()
    one, two = command("report", "out", cwd=tmp_path).stdout.split("Two:")
    assert (row.first, row.verdict) == ("polynomial", "second") and f"{row.ratio:.2g} times" in two
    assert "supports the claim" in one and "contradicts the claim" in two


def test_a_wide_interval_supports_no_claim_of_sameness(run, tmp_path):
    (path := tmp_path / "mine.yaml").write_text(
        "claim: c\ngrids: ['target=runge data.n_train=50 model.width=4,5 train.steps=20 seed=0,1']\n"
        "findings: [{say: s, ratio: [{width: 4}, {width: 5}], expect: same}]"
    )
    run(f"study={path} report=true", out=tmp_path / "out")
    page = (tmp_path / "out" / "report.html").read_text()
    assert "Undecided." in page and "supports the claim" not in page


def test_one_initialisation_on_several_samples_is_one_seed(run, tmp_path):
    sweep = f"target=sine {FEW} seed=1 data.seed=range(5) train.steps=30"
    run(f"{sweep} model.width=6 model.activation=relu,tanh", out=tmp_path / "networks")
    (verdict,) = verdicts_in(tmp_path / "networks")
    assert verdict.interval == (-np.inf, np.inf) and "'seed=range(5)'" in verdict.command
    assert "data.seed" not in verdict.command
    run("target=sine data.seed=range(5) model=linear,spline", out=tmp_path / "classical")
    assert verdicts_in(tmp_path / "classical")[0].outcome == "second"


def test_an_error_interpolated_from_far_away(run, tmp_path):
    sweep = "target=sine data.noise=0.05 data.n_train=2000 model=spline seed=range(5)"
    run(f"{sweep} model.params=5,200", out=tmp_path)
    run(f"{sweep} model.params=30 model.weight_decay=1e-12", out=tmp_path)
    (verdict,) = verdicts_in(tmp_path)
    assert verdict.outcome == "undecided" and "model.params=30" in verdict.command


def test_a_grid_that_only_one_seed_had():
    records = [record(1, 9, seed, 1.0, 0.5 + seed / 99, lr=lr) for seed in range(5) for lr in (0.1, 0.2)]
    records += [record(2, 9, seed, 1.0, 1.0, lr=0.1) for seed in range(5)] + [record(2, 9, 0, 1.0, 1.0, lr=0.2)]
    assert "optim.lr is 0.1,0.2 against 0.1,0.2 or 0.1" in judged(records).verdicts[0].why


@pytest.mark.parametrize("of", ["test_rmse", "test_max_error"])
def test_a_studys_unfair_race_on_any_error_and_output(run, tmp_path, of):
    (path := tmp_path / "mine.yaml").write_text(
        f"claim: c\nshared: target=formula target.expr=[x,x^2] {FEW}\n"
        "grids: [model.activation=relu train.steps=3, model.activation=tanh train.steps=100]\n"
        f"findings: [{{say: s, of: {of}, ratio: [{{activation: relu}}, {{activation: tanh}}], expect: above}}]"
    )
    run(f"study={path}", out=tmp_path / "out")
    records, _ = read_records(tmp_path / "out")
    findings = judge(panels(records, []), study_in(tmp_path / "out")).findings
    assert [each.text[:8] for each in findings] == ["s, on y0", "s, on y1"]
    assert all("Undecided. They were not trained alike" in each.text for each in findings)
    assert "They were not trained alike" in " ".join(
        command("report", "out", "--tolerance=9", cwd=tmp_path).stdout.split()
    )


@pytest.mark.parametrize("cause", ["one test file", "an older release"])
def test_largest_errors_that_cannot_be_compared(cause):
    def one(depth, seed):
        table = {"rows": (9, 9, 9), "settings": {"target.test_path": "t"}} if cause == "one test file" else {}
        plain = record(depth, 9, seed, 1.0, 1.0, val_max_error=depth, test_max_error=depth + seed / 99, **table)
        return msgspec.structs.replace(plain, extremes=99 * (depth == 2 and not table))

    (verdict,) = judge(panels([one(depth, seed) for depth in (1, 2) for seed in range(5)], [], "max")).verdicts
    assert verdict.outcome == "undecided" and "largest error" in verdict.why


def test_networks_that_went_on_from_a_fair_sweep_are_compared(run, tmp_path):
    first = run(f"target=sine {FEW} model.width=6 model.activation=relu,tanh train.steps=50")
    run(f"model.start={','.join(map(str, first.folder))} optim=lm train.steps=20", out=tmp_path / "on")
    assert verdicts_in(tmp_path / "on")[0].outcome == "second"


def test_one_perfect_seed_does_not_hide_a_classifiers_skill():
    def one(seed):
        error, scores = 1e-9 if seed == 0 else 0.15, {"test_accuracy": 0.97, "test_majority_accuracy": 0.4}
        return record(1, 9, seed, 0.1, error, rows=(140, 30, 30), test_majority_rmse=0.47, **scores)

    assert judged(list(map(one, range(10)))).verdicts[0].outcome == "first"


def test_two_models_under_two_optimisers_are_settled_under_one(run, tmp_path):
    common = f"target=sine model.width=6 {FEW} train.steps=30"
    run(f"{common} model.activation=relu optim.lr=0.01", out=tmp_path / "out")
    run(f"{common} model.activation=tanh optim=lm", out=tmp_path / "out")
    (verdict,) = verdicts_in(tmp_path / "out")
    assert verdict.outcome == "undecided" and verdict.command.count("optim") == verdict.command.count("optim=lm") == 1
    assert settled(verdict, run, tmp_path)[0].outcome == "second"
