"""Where the configuration is, and the node that holds its defaults."""

from pathlib import Path

from hydra.core.config_store import ConfigStore

from uat.settings import defaults

CONFIG_NAME = "config"


def config_dir() -> Path:
    """The `conf/` folder. A wheel has it inside the package; a checkout has it at its top level."""
    # The node is untyped: a frozen dataclass rejects overrides, and OmegaConf has no `int | list[int]`.
    ConfigStore.instance().store(name="uat_defaults", node=defaults(), provider="uat", replace=True)
    package = Path(__file__).resolve().parents[1]
    shipped = package / "conf"
    return shipped if shipped.is_dir() else package.parents[1] / "conf"
