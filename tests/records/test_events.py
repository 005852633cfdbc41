import json

import pytest
from helpers import SMALL
from serving import serving
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from uat.fitting.loop import Training
from uat.records.store import read_record


@pytest.mark.parametrize("fast", ["true", "false"])
def test_a_real_tensorboard_serves_scalars_and_hparams(run, tmp_path, fast):
    table = run(f"{SMALL} model.width=4,[5,3] optim=adam,sgd train.steps=100 train.log_every=25", out=tmp_path)
    with serving("tensorboard.main", "--logdir", tmp_path, "--host", "127.0.0.1", f"--load_fast={fast}") as get:
        tags = get("plugin/scalars/tags", lambda runs: sum("final/test_rmse" in tags for tags in runs.values()) == 4)
        assert set(tags) == set(table.trial)
        wanted = {"loss/train", "loss/val", "learning_rate", *(f"gradient_norm/layer_{n}" for n in (1, 2, 3))}
        assert wanted <= set(tags[table.trial[0]])
        points = get("plugin/scalars/scalars", bool, run=table.trial[0], tag="loss/val")
        assert [step for _, step, _ in points] == [0, 25, 50, 75, 100]
        assert [value for *_, value in points] == pytest.approx(read_record(table.folder[0]).curve.val, rel=1e-4)

        experiment = get("plugin/hparams/experiment", bool, body=b"{}")
        types = {info["name"]: info["type"] for info in experiment["hparamInfos"]}
        assert types["params"] == types["lr"] == types["optim.momentum"] == types["width"] == "DATA_TYPE_FLOAT64"
        request = json.dumps({"allowedStatuses": ["STATUS_UNKNOWN", "STATUS_SUCCESS"], "sliceSize": 10}).encode()
        groups = get("plugin/hparams/session_groups", bool, body=request)["sessionGroups"]
    assert len(groups) == 4
    for group in groups:
        row = table.set_index("trial").loc[group["name"]]
        metrics = {metric["name"]["tag"]: metric["value"] for metric in group["metricValues"]}
        assert group["hparams"]["params"] == row.params and metrics["final/test_rmse"] == pytest.approx(row.test_rmse)


@pytest.mark.parametrize("target", ["runge", "exp_sin"])
def test_histograms_and_pictures_on_request(run, target):
    folder = run(
        f"{SMALL} target={target} train.steps=20 train.log_every=10 train.log_weights=true train.log_fit=true"
    ).folder[0]
    events = EventAccumulator(str(folder), {"histograms": 0}).Reload()
    assert [event.histogram_value.num for event in events.Histograms("weights/output.weight")] == [32] * 3
    assert [image.step for image in events.Images("fit")] == [0, 10, 20]


def test_curves_are_on_disk_while_training_goes_on(run, tmp_path, monkeypatch):
    advance, seen = Training.advance, []

    def spy(self, most):
        if self.step == 20:
            (folder,) = tmp_path.glob("exp_sin*")
            seen.extend(event.step for event in EventAccumulator(str(folder)).Reload().Scalars("loss/train"))
        return advance(self, 10)

    monkeypatch.setattr("uat.sweep.tensorboard.FLUSH_SECONDS", 0)
    monkeypatch.setattr(Training, "advance", spy)
    folder = run(f"{SMALL} optim.lr=0.01 train.steps=40 train.log_every=10", out=tmp_path).folder[0]
    assert seen == [0, 10, 20]
    assert [event.step for event in EventAccumulator(str(folder)).Reload().Scalars("loss/train")] == [
        0,
        10,
        20,
        30,
        40,
    ]
