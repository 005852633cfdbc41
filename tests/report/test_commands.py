import shlex

import pytest
import yaml
from helpers import ROOT
from hypothesis import example, given
from hypothesis import strategies as st
from omegaconf import OmegaConf

from uat.config.overrides import parse_override, protect
from uat.records.store import read_record
from uat.report.commands import OWN_DEFAULTS, as_asked, sweep_of, train_command, without_defaults

texts = st.text("ab ,'\"\\[]{}()$=:^*-.1é#", min_size=1, max_size=8) | st.sampled_from(
    ["null", "1.10", "${seed}", "Length, mm"]
)


@given(texts | st.lists(texts, min_size=1, max_size=3))
@example([")", "1"])
@example(["(", "a", ")"])
def test_a_users_text_comes_back_as_it_was(value):
    (word,) = shlex.split(train_command({"target.y": [value]}))[2:]
    config = OmegaConf.create({"y": parse_override(protect(word)).value()})
    assert OmegaConf.to_container(config, resolve=True)["y"] == value


@pytest.mark.parametrize(
    "overrides",
    [
        "target=formula target.expr=atan2(x0,x1+3) target.domain=[[0,2*pi],[0,2^2]] model.width=[3,2] train.steps=4",
        "target=runge optim=torch optim.cls=torch.optim.AdamW optim.args={betas:[0.8,0.9]} train.steps=2 data.seed=4",
        "target=digits optim=muon model.params=400 train.steps=2 data.split=ordered train.keep_best=false",
        "target=sine model=piecewise_linear model.least_squares=false",
        "target=sine model=spline optim=precise",
        "target=sawtooth model=construction",
    ],
)
def test_a_records_command_asks_for_the_same_trial(run, overrides):
    table = run(overrides)
    words = shlex.split(train_command(without_defaults(sweep_of(as_asked([read_record(table.folder[0])])))))
    assert run("", *words[2:]).trial.tolist() == table.trial.tolist()


def test_a_command_keeps_a_default_that_its_choice_would_replace():
    own = {}
    for path in sorted((ROOT / "conf").glob("[mo]*/*.yaml")):
        for key in yaml.safe_load(path.read_text()).keys() - {"name"}:
            own.setdefault(f"{path.parent.name}.{key}", []).append(path.stem)
    assert own == OWN_DEFAULTS
    assert without_defaults({"model.name": ["kan"], "model.width": [32], "seed": [0]}) == {
        "model.name": ["kan"],
        "model.width": [32],
    }
