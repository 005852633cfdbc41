"""KANs, SIRENs and Fourier features are ordinary models."""

import numpy as np
import pytest
import torch
from helpers import SMALL, choices, dataset_of, pack_of, saved_weights

import uat
from uat.engines.numba.fourier_trainer import FourierTrainer
from uat.engines.one_network import OneNetwork
from uat.fitting.fit import Fit
from uat.models.architecture import Fourier
from uat.records.checkpoint import Checkpoint, decode, encode
from uat.records.store import read_record, read_records
from uat.report.groups import panels
from uat.sweep.trials.build import build_sweep
from uat.trial import Job

RIVALS = {"kan": "model=kan", "siren": "model=siren model.frequency=2", "fourier": "model=fourier model.frequency=0.5"}


def rate_for(optim):
    return {"lm": "", "lbfgs": "", "precise": ""}.get(optim, "optim.lr=0.01")


@pytest.mark.parametrize("optim", choices("optim"))
@pytest.mark.parametrize("model", RIVALS.values())
def test_every_optimiser_trains_them_and_the_saved_model_has_the_score(run, model, optim):
    steps = 60 if rate_for(optim) or optim == "lbfgs" else 16
    (row,) = run(f"{model} model.width=4 optim={optim} {rate_for(optim)} train.steps={steps} {SMALL}").itertuples()
    data, curve = dataset_of(row.folder), read_record(row.folder).curve
    assert curve.train[-1] < 0.8 * curve.train[0]
    errors = uat.load(row.folder)(data.x[data.test]).numpy() - data.y[data.test]
    assert np.sqrt(np.mean(errors**2)) == pytest.approx(row.test_rmse, rel=1e-4)


@pytest.mark.parametrize("model", RIVALS.values())
def test_the_kernel_trains_them_as_torch_does(run, model):
    table = run(f"{model} model.width=3,4 backend=auto,torch dtype=float64 optim.lr=0.01 train.steps=20 {SMALL}")
    assert {read_record(folder).environment["backend"] for folder in table.folder} == {"kernel", "torch"}
    for _, (first, second) in table.groupby("width").test_rmse:
        assert first == pytest.approx(second, rel=1e-9)


@pytest.mark.parametrize("optim", ["adam", "lm", "precise", "muon"])
def test_a_kan_resumes_from_any_step_to_the_same_bits(optim):
    settings = {"model.name": "kan", "model.width": [2], "model.grid": 6, "optim.name": optim, "optim.lr": 0.01}
    settings |= {"train.steps": 32, "train.log_every": 3, "data.n_train": 50}
    trials, checkpoints = build_sweep([Job.from_defaults(settings)], is_full_sweep=False).trials, []
    for event in Fit(trials):
        if event.observation and not event.ended:
            checkpoints.append(encode(Checkpoint(event.training.step, event.training.state_dict(0), 0)))
        results = list(event.results)
    for checkpoint in checkpoints:
        (resumed,) = (
            each for event in Fit(trials, checkpoints={0: decode(checkpoint, Checkpoint)}) for each in event.results
        )
        np.testing.assert_equal(resumed.arrays, results[0].arrays)


def test_fourier_features_on_the_kernel_are_those_of_the_paper():
    net, rng = Fourier(3, 2, (5, 4), "tanh"), np.random.default_rng(0)
    pack, weights = pack_of([net], 300), rng.standard_normal(net.trainable_params)
    frequencies = 10 * rng.standard_normal((5, 3))
    pack.initial = [net.unpack(weights) | {"frequencies": frequencies}]
    model = OneNetwork(FourierTrainer(pack), 0)

    def by_hand(flat):
        angles = torch.tensor(pack.x @ frequencies.T)
        w1, b1, w2, b2, w3, b3 = net.unpack(flat).values()
        return ((torch.cat([angles.sin(), angles.cos()], 1) @ w1.T + b1).tanh() @ w2.T + b2).tanh() @ w3.T + b3

    batch, flat = model.load_batch(np.arange(300)), torch.tensor(weights)
    np.testing.assert_allclose(model.predict(weights, batch), by_hand(flat), atol=1e-12)
    np.testing.assert_allclose(model.jacobian(weights, batch, 1), torch.func.jacfwd(by_hand)(flat)[:, 1].T, atol=1e-11)
    assert net.params == len(weights) + frequencies.size


@pytest.mark.parametrize("model", ["siren", "fourier"])
def test_the_frequency_follows_the_target_and_is_chosen_on_validation(run, model):
    common = f"model={model} model.depth=1 model.width=24 target=formula train.steps=800 optim.lr=0.01 data.n_train=500"
    slow, fast = (run(common, f"target.expr=sin({rate}*x)").iloc[0] for rate in (1, 80))
    assert fast["model.frequency"] >= 4 * slow["model.frequency"] and fast.test_rmse < 0.05
    short_probes = read_record(fast.folder).probes
    assert fast["model.frequency"] == min(short_probes, key=lambda probe: probe.val_loss).frequency
    typed = run(common, "target.expr=sin(80*x)", f"model.frequency={fast['model.frequency']}").iloc[0]
    np.testing.assert_equal(saved_weights(typed.folder), saved_weights(fast.folder))


def test_without_validation_rows_the_frequency_must_be_given(run):
    with pytest.raises(uat.UatError, match="chooses on validation rows"):
        run("model=siren data.n_val=0")


@pytest.mark.parametrize("model", RIVALS.values())
def test_they_can_be_inspected_and_trained_further(run, model):
    (row,) = run(f"{model} model.width=3 optim=lm train.steps=8 {SMALL}").itertuples()
    page = uat.inspect(row.folder).read_text()
    assert ("The edges" if "kan" in model else "The units") in page
    (again,) = run(f"model.start={row.folder} train.steps=0").itertuples()
    assert again.test_rmse == pytest.approx(row.test_rmse)


def test_a_structure_is_a_series_of_its_own(run, tmp_path):
    common = f"model.params=60,120 optim=lm train.steps=2 {SMALL}"
    run(f"model=kan model.width=[1],[2],[] {common}", out=tmp_path)
    run(f"model=kan,fourier,siren model.depth=1 model.grid=2 model.frequency=1 {common}", out=tmp_path)
    (panel,) = panels(read_records(tmp_path)[0], [])
    names = {"kan [2,1,1]", "kan [2,2,1]", "kan [2,1]", "kan, depth 1", "fourier relu, depth 1", "siren, depth 1"}
    assert {series.name: len(series.points) for series in panel.series} == dict.fromkeys(names, 2)
