"""Many classes, from a column of labels to an export."""

import io
import runpy

import numpy as np
import pandas as pd
import pytest
import sklearn.ensemble
import sklearn.linear_model
import sklearn.metrics
import torch
from helpers import choices, command, dataset_of, saved_weights

import uat

RNG = np.random.default_rng(0)
X = RNG.normal(size=(400, 2))
LABELS = np.argmax(X @ [[2, -2, 0], [1, 1, -2]] + RNG.normal(size=(400, 3)), axis=1)
FRAME = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "kind": np.array(["ash", "birch", "oak"])[LABELS]})


@pytest.fixture
def trees(tmp_path):
    FRAME.to_csv(tmp_path / "t.csv", index=False)
    return f"target=table target.path={tmp_path}/t.csv target.y=kind train.loss=cross_entropy"


@pytest.mark.slow
def test_a_net_of_3000_parameters_reads_digits(run):
    table = run("target=digits model.params=3000 seed=range(5)")
    assert table.params.le(3000).all() and table.test_accuracy.median() >= 0.96


@pytest.mark.parametrize("model", [name for name in choices("model") if name not in ("custom", "construction")])
def test_every_model_gives_probabilities_and_honest_scores(run, trees, model):
    few_steps = "train.steps=100" if model in ("mlp", "linear_stack") else ""
    row = run(f"{trees} model={model} model.params=60 {few_steps}").iloc[0]
    data = dataset_of(row.folder)
    probabilities, true = uat.load(row.folder)(data.x[data.test]).numpy(), LABELS[data.test]
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert row.test_accuracy == sklearn.metrics.accuracy_score(true, probabilities.argmax(axis=1)) > 0.6
    assert row.test_balanced_accuracy == pytest.approx(
        sklearn.metrics.balanced_accuracy_score(true, probabilities.argmax(axis=1))
    )
    if probabilities.min() > 1e-15:  # below which scikit-learn clips
        assert row.test_log_loss == pytest.approx(sklearn.metrics.log_loss(true, probabilities), rel=1e-4)


@pytest.mark.parametrize("classes", [2, 3])
def test_classical_methods_and_solvers_agree_with_scikit_learn(run, trees, tmp_path, classes):
    FRAME[classes > LABELS].to_csv(tmp_path / "t.csv", index=False)
    line = run(f"{trees} model=linear model.weight_decay=0.1").folder[0]
    data, model = dataset_of(line), uat.load(line).requires_grad_()
    x, y = data.x[data.train], data.y[data.train].argmax(axis=1)
    objective = torch.nn.functional.nll_loss(model(x).log(), torch.tensor(y))
    (objective + 0.05 * model.core.weights[1:].square().sum()).backward()
    assert model.core.weights.grad.abs().max() < 1e-6

    theirs = sklearn.linear_model.LogisticRegression(alpha=1e-12, tol=1e-10).fit(x, y).predict_proba(x)
    for folder in run(
        f"{trees} model=linear,linear_stack model.width=3 optim=lm,lbfgs train.steps=150 optim.weight_decay=0 train.keep_best=false"
    ).folder:
        np.testing.assert_allclose(uat.load(folder)(x), theirs, atol=1e-4)

    folder = run(f"{trees} model=boosted_trees model.trees=20 model.leaves=3 model.shrinkage=0.1").folder[0]
    scaled = (x - saved_weights(folder)["scaling.shift"][:2]) / saved_weights(folder)["scaling.scale"][:2]
    options = {"n_estimators": 20, "learning_rate": 0.1, "max_leaf_nodes": 3, "max_depth": None, "random_state": 0}
    theirs = sklearn.ensemble.GradientBoostingClassifier(**options).fit(scaled, y).predict_proba(scaled)
    np.testing.assert_allclose(uat.load(folder)(x), theirs, atol=1e-9)


def test_predict_export_inspect_and_the_report(run, trees, tmp_path):
    folder = run(f"{trees} model.width=4 train.steps=100 report=true", out=tmp_path / "out").folder[0]
    wanted = uat.load(folder)(X).numpy()
    predicted = pd.read_csv(io.StringIO(command("predict", folder, "t.csv", cwd=tmp_path).stdout))
    assert list(predicted) == [*(f"kind (probability of {name})" for name in ("ash", "birch", "oak")), "kind"]
    assert predicted.kind.tolist() == np.array(["ash", "birch", "oak"])[wanted.argmax(axis=1)].tolist()
    np.testing.assert_allclose(predicted.iloc[:, :3], wanted)
    np.testing.assert_allclose(runpy.run_path(uat.export(folder, "formula"))["predict"](*X[0]), wanted[0], atol=1e-5)
    np.testing.assert_allclose(torch.export.load(uat.export(folder)).module()(torch.tensor(X)), wanted)
    assert "test accuracy" in uat.inspect(folder).read_text()
    assert "test_accuracy" in (tmp_path / "out" / "report.html").read_text()


@pytest.mark.parametrize("loss", ["logistic", "cross_entropy"])
def test_one_hot_columns_are_right_only_where_the_whole_row_is(run, tmp_path, loss):
    pd.get_dummies(FRAME, dtype=int).to_csv(tmp_path / "t.csv", index=False)
    outputs = "target.y=[kind_ash,kind_birch,kind_oak]"
    row = run(f"target=table target.path={tmp_path}/t.csv {outputs} model=linear train.loss={loss}").iloc[0]
    test = dataset_of(row.folder).test
    assert row.test_accuracy == np.mean(uat.load(row.folder)(X[test]).numpy().argmax(axis=1) == LABELS[test])


def test_it_says_how_whole_numbers_are_fitted(run, tmp_path, capsys):
    FRAME.assign(kind=5 * LABELS + 1).to_csv(tmp_path / "t.csv", index=False)
    sweep = f"target=table target.path={tmp_path}/t.csv target.y=kind model=linear"
    run(sweep)
    assert "3 whole-number values, and is fitted as a number" in capsys.readouterr().err.splitlines()[3]
    model = uat.load(run(f"{sweep} train.loss=cross_entropy").folder[0])
    assert "fitted as 3 classes" in capsys.readouterr().err and model.record.outputs[0].levels == ("1", "6", "11")
    with pytest.raises(uat.UatError, match="whole numbers"):
        run(f"{sweep} target.y=a train.loss=cross_entropy")


def test_a_rare_class_reaches_every_split_and_an_unseen_one_is_refused(run, trees, tmp_path):
    FRAME.assign(kind=["yew"] * 4 + FRAME.kind.tolist()[4:]).to_csv(tmp_path / "rare.csv", index=False)
    for folder in run(f"{trees} target.path={tmp_path}/rare.csv model=linear seed=range(5)").folder:
        data = dataset_of(folder)
        assert [data.y[rows, 3].sum() for rows in (data.train, data.val, data.test)] == [2, 1, 1]
    with pytest.raises(uat.UatError, match="has not seen 'yew'"):
        run(f"{trees} target.test_path={tmp_path}/rare.csv")


def test_a_formula_of_whole_numbers_has_classes(run):
    table = run("target=formula target.expr=(x>-0.5)+(x>0.5) train.loss=cross_entropy model=linear")
    assert table.params[0] == 6 and table.test_accuracy[0] > 0.99
