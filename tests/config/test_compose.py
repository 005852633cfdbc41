import shutil

import hydra
import pytest
from helpers import ROOT, SMALL
from omegaconf import OmegaConf

from uat.config.location import config_dir
from uat.config.overrides import parse_override, protect


@pytest.mark.parametrize(
    "overrides",
    [
        "target=runge,exp_sin model=mlp,linear_stack model.width=3,[4,5] optim.lr=1e-3,1 seed=range(2)",
        "target=formula target.expr=sin(x)^2,max(x,0),1e-3 target.domain=[[0,2*pi]] train.batch_size=null,8",
        "model.depth=1,2 model.width=${model.depth} ++optim.lr=0.1",
        "model={width:3,depth:1} optim=adam,sgd",
    ],
)
def test_fused_configs_equal_those_that_hydra_composes(run, overrides):
    table = run(f"{SMALL} train.steps=1 {overrides}")
    assert len(table) > 1
    with hydra.initialize_config_dir(str(config_dir())):
        for folder in table.folder:
            own = hydra.compose("config", list(OmegaConf.load(folder / ".hydra" / "overrides.yaml")))
            saved = OmegaConf.load(folder / ".hydra" / "config.yaml")
            assert OmegaConf.to_yaml(saved) == OmegaConf.to_yaml(own, resolve=True)


@pytest.mark.parametrize("text", ["sin(x)", "x^2 + 1", "1.10", "max(x0, x1)", "[x, -x]", "π*x", "it's"])
def test_formulas_reach_the_config_as_typed(text):
    assert parse_override(protect(f"target.expr={text}")).value() == text


@pytest.mark.parametrize("name", ["Länge, mm", "1.10", "load (kN, peak)", "true", "a=b"])
def test_column_names_reach_the_config_as_typed(name):
    assert parse_override(protect(f"target.y={name}")).value() == name


def test_a_value_that_is_quoted_already_is_kept():
    assert parse_override(protect("target.expr='x,1'")).value() == "x,1"


def test_a_checkout_reads_its_live_configuration():
    assert config_dir() == ROOT / "conf"


def test_an_edited_config_file_takes_effect_in_the_same_process(run, tmp_path, monkeypatch):
    conf = shutil.copytree(config_dir(), tmp_path / "conf")
    monkeypatch.setattr("uat.api.config_dir", lambda: conf)
    for degree in (2, 3):
        (conf / "model" / "polynomial.yaml").write_text(f"name: polynomial\ndegree: {degree}\n")
        assert run("target=runge model=polynomial").params.tolist() == [degree + 1]
