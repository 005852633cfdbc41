import re
import subprocess

import pytest
from helpers import ROOT, SMALL, choices, command
from installed import install

import uat
from uat.records.store import read_records
from uat.records.study import study_in
from uat.records.table import COLUMNS, TEXT_RESULTS, numeric_results
from uat.report.groups import panels
from uat.report.judge import judge
from uat.report.study_figures import draw

REDUCED = {
    "polynomial_trouble": "",
    "curse_of_dimensionality": "train.steps=3 data.n_train=50 target.dim=5,10 model.knots=2 model.degree=2 seed=0,1",
    "when_not_deep": "train.steps=3 model.params=100 seed=0,1",
    "kan_vs_mlp": f"{SMALL} optim=lbfgs train.steps=1 seed=0",
    "regularization": "train.steps=3 seed=0,1",
}
OWN = """
claim: More knots help.
shared: target=formula target.expr=sin(3*x)^2 seed=0,1,2
grids: [model=spline model.knots=4, model=spline model.knots=16]
sizes: {noisy: data.noise=0.01}
findings:
  - {say: Few over many, ratio: [{knots: 4}, {knots: 16}], expect: above}
  - {say: Many over few, ratio: [{knots: 16}, {knots: 4}], expect: above}
figures:
  - {say: The errors., x: knots}
"""


def findings_in(folder):
    records, _ = read_records(folder)
    return [each.text for each in judge(panels(records, records[0].tune), study_in(folder)).findings]


@pytest.mark.parametrize("name", choices("study"))
def test_every_study_ends_in_findings_and_figures_at_a_reduced_size(run, tmp_path, name):
    table = run(f"study={name} {REDUCED.get(name, f'{SMALL} train.steps=3 seed=0,1')}", out=tmp_path)
    study, (records, _) = study_in(tmp_path), read_records(tmp_path)
    findings = findings_in(tmp_path)
    assert "failed" not in set(table.status) and findings and not any("not measured" in each for each in findings)
    assert study.figures and all(draw(plot, records).axes[0].lines for plot in study.figures)


@pytest.mark.slow
def test_an_installed_wheel_has_every_study(tmp_path, tmp_path_factory):
    options = {"cwd": tmp_path, "env": install(tmp_path_factory), "capture_output": True, "text": True}
    assert (
        f"Choose from: {', '.join(choices('study'))}." in subprocess.run(["uat", "train", "study=x"], **options).stderr
    )
    result = subprocess.run(["uat", "train", "study=polynomial_trouble"], check=True, **options)
    assert "study_1.png" in result.stdout and "The largest error on runge" in result.stdout


def test_a_users_study_by_name_or_path(tmp_path):
    (tmp_path / "study").mkdir()
    (tmp_path / "study" / "mine.yaml").write_text(OWN)
    first = command("train", "study=mine", "hydra.sweep.dir=out", cwd=tmp_path).stdout
    assert first.index("This supports the claim") < first.index("This contradicts the claim")
    assert "Few over many" in command("report", "out", cwd=tmp_path).stdout
    assert (
        "6 trials" in command("train", "study=study/mine.yaml", "study.size=noisy", "dry_run=true", cwd=tmp_path).stdout
    )


def test_findings_keep_problems_and_earlier_runs_apart_and_choose_nothing_without_validation(run, tmp_path):
    (path := tmp_path / "mine.yaml").write_text(OWN.replace("findings:", "findings:\n  - {say: The best}"))

    def page(overrides):
        run(f"study={path} report=true {overrides}", out=tmp_path / "out")
        return (tmp_path / "out" / "report.html").read_text()

    assert page("data.noise=0,0.5").count("Few over many (noise 0") == 2
    later = page("data.n_val=0")
    assert later.count("Few over many") == 1 and "The best: not measured" in later


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("study=segments,precision", "one study"),
        ("study=segmnts", "Did you mean 'segments'"),
        ("study=segments study.size=big", "study.size"),
    ],
)
def test_refusals(run, overrides, message):
    with pytest.raises(uat.UatError, match=message):
        run(overrides)


def test_a_study_under_another_sweeper_is_refused(tmp_path):
    assert "another sweeper" in command("train", "-m", "study=segments", "hydra/sweeper=basic", cwd=tmp_path).stderr


def test_the_manual_has_every_study_and_an_example_that_runs(run, tmp_path):
    page = (ROOT / "docs" / "studies.md").read_text()
    assert sorted(re.findall(r"### `uat train study=(\w+)`", page)) == sorted(choices("study"))
    (path := tmp_path / "mine.yaml").write_text(page.split("```yaml")[1].split("```")[0])
    run(f"study={path} study.size=large {SMALL} train.steps=3 seed=0,1", out=tmp_path / "out")
    (finding,) = findings_in(tmp_path / "out")
    assert "interval" in finding


@pytest.mark.parametrize(
    ("addition", "message"),
    [
        ("findings: [{say: s, of: test_rsme}]", "of: test_rsme is no column.*Did you mean 'test_rmse'"),
        ("findings: [{say: s, of: ended}]", "of: ended is no measured number"),
        ("findings: [{say: s, per: [lrr]}]", "per: lrr.*Did you mean 'lr'"),
        ("findings: [{say: s, ratio: [{depth: 1}, {dept: 2}]}]", "dept is no column"),
        ("findings: [{say: s, where: {optim: adamm}}]", "no optim 'adamm'"),
        ("figures: [{say: s, lines: [model.widht]}]", "Did you mean 'model.width'"),
        ("findings: [{say: s, where: {depth: 1, depth: 2}}]", "duplicate key depth"),
        ("grids: [model=spline]", "duplicate key grids"),
        ("shared: seed=1 seed=2", "set seed twice"),
    ],
)
def test_a_mistake_in_a_study_is_refused_before_training(run, tmp_path, addition, message):
    (path := tmp_path / "mine.yaml").write_text(f"claim: c\ngrids: [model=linear]\n{addition}\n")
    with pytest.raises(uat.UatError, match=message):
        run(f"study={path}", out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_number_in_a_selection_may_have_an_exponent(run, tmp_path):
    grid = f"{SMALL} train.steps=3 optim.lr=1e-2,1e-6"
    (path := tmp_path / "mine.yaml").write_text(
        f"claim: c\ngrids:\n- {grid}\nfindings: [{{say: s, where: {{lr: 1e-6}}}}]"
    )
    table = run(f"study={path}", out=tmp_path / "out").set_index("lr")
    (finding,) = findings_in(tmp_path / "out")
    assert finding == f"s: {table.test_rmse[1e-6]:.3g}."


def test_a_study_can_name_every_column_of_results(run):
    sweep = f"{SMALL} train.steps=2 model={','.join(set(choices('model')) - {'custom'})}"
    functions = "target=formula target.expr=[x,x^2] data.noise=0.1 data.beyond=0.1"
    for table in (run(f"{sweep} {functions}"), run(f"{sweep} target=step train.loss=logistic")):
        known = {*COLUMNS, *TEXT_RESULTS, *numeric_results(["y0", "y1"]), "folder"}
        assert {column for column in table if "." not in column} <= known
