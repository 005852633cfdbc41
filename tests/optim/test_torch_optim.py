"""Optimisers against plain loops with torch's own classes."""

import signal
from pathlib import Path

import kill_test
import numpy as np
import pytest
import torch
from helpers import SMALL, dataset_of, saved_weights

import uat
from uat.fitting.loop import Training

NET = f"{SMALL} model.width=[7,5,4] model.activation=tanh dtype=float64 optim.schedule=linear optim.lr=0.02"
CLASSES = {
    "AdamW": ("{betas:[0.8,0.9]}", {"betas": (0.8, 0.9)}),
    "NAdam": ("null", {}),
    "Adafactor": ("null", {}),
    "LBFGS": ("{max_iter:3}", {"max_iter": 3}),
}


def assert_matches_a_plain_loop(run, overrides, make_optimizers):
    table = run(f"{NET} train.steps=0,12 {overrides}").set_index("steps")
    model, data = uat.load(table.folder[0]).core.requires_grad_(), dataset_of(table.folder[0])
    x, y = (torch.tensor((each - each.mean(0)) / each.std(0)) for each in (data.x[data.train], data.y[data.train]))
    optimizers = make_optimizers(model)
    schedulers = [torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.0, 12) for optimizer in optimizers]

    def closure():
        model.zero_grad()
        loss = torch.nn.functional.mse_loss(model(x), y)
        loss.backward()
        return loss

    for _ in range(12):
        optimizers[0].step(closure)
        for each in (*optimizers[1:], *schedulers):
            each.step()
    start, end = saved_weights(table.folder[0]), saved_weights(table.folder[12])
    for name, parameter in model.named_parameters():
        assert np.abs(end[name] - start[name]).max() > 1e-5
        np.testing.assert_allclose(end[name], parameter.detach(), rtol=0, atol=1e-9)


@pytest.mark.parametrize("backend", ["auto", "torch"])
@pytest.mark.parametrize("name", CLASSES)
def test_any_class_matches_a_plain_loop(run, name, backend):
    typed, arguments = CLASSES[name]
    overrides = f"optim=torch optim.cls=torch.optim.{name} optim.args={typed} backend={backend}"
    assert_matches_a_plain_loop(
        run, overrides, lambda net: [getattr(torch.optim, name)(net.parameters(), 0.02, **arguments)]
    )


def test_rmsprop_matches_torchs(run):
    overrides = "optim=rmsprop optim.weight_decay=0.1"
    assert_matches_a_plain_loop(
        run, overrides, lambda net: [torch.optim.RMSprop(net.parameters(), 0.02, weight_decay=0.1)]
    )


def test_muon_takes_the_hidden_matrices_and_adamw_the_rest(run):
    def optimizers(net):
        hidden = [net.hidden[1].linear.weight, net.hidden[2].linear.weight]
        rest = [parameter for parameter in net.parameters() if not any(parameter is each for each in hidden)]
        muon = torch.optim.Muon(hidden, 0.02, weight_decay=0, adjust_lr_fn="match_rms_adamw")
        return [torch.optim.AdamW(rest, 0.02, weight_decay=0), muon]

    assert_matches_a_plain_loop(run, "optim=muon", optimizers)


@pytest.mark.parametrize("cls", ["torch.optim.NAdam", "torch.optim.LBFGS", "noisy.Langevin"])
def test_it_resumes_to_the_bit(run, tmp_path, monkeypatch, cls):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    Path("noisy.py").write_text(
        "import torch\nclass Langevin(torch.optim.SGD):\n    def step(self, closure=None):\n        super().step()\n"
        "        for p in self.param_groups[0]['params']:\n            p.data += 1e-3 * torch.randn_like(p)\n"
    )
    sweep, advance = (
        f"{NET} optim=torch optim.cls={cls} train.steps=8 train.log_every=4 train.batch_size=16",
        Training.advance,
    )
    run(sweep, out=tmp_path / "whole")

    def interrupting(self, most):
        if self.step == 0:
            signal.raise_signal(signal.SIGINT)
        return advance(self, 3)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Training, "advance", interrupting)
        run(sweep, out=tmp_path / "cut")
    assert list(tmp_path.glob("cut/*/checkpoint.msgpack"))
    run(sweep, out=tmp_path / "cut")
    assert kill_test.contents(tmp_path / "cut") == kill_test.contents(tmp_path / "whole")


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("optim.cls=torch.optim.Adm", "Did you mean 'Adam'"),
        ("optim.cls=torch.nn.Linear", "not a subclass"),
        ("optim.args={speed:1}", "speed"),
        ("optim.args={lr:1}", "as optim.lr"),
        ("optim.cls=torch.optim.SparseAdam", "dense gradients"),
    ],
)
def test_mistakes_are_shown_before_training(run, tmp_path, overrides, message):
    with pytest.raises(uat.UatError, match=message):
        run(f"optim=torch {overrides}", out=tmp_path / "out")
    assert not (tmp_path / "out").exists()
