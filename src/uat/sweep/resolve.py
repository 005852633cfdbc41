"""Which keys apply to a trial, and the defaults that depend on other keys."""

from collections.abc import Iterable, Mapping
from typing import Any

from uat.data.catalogue import TARGETS
from uat.errors import choose
from uat.models.architecture import ACTIVATIONS, is_import_path
from uat.models.constructed import construction_keys
from uat.models.families import FAMILIES
from uat.settings import Settings, by_key
from uat.training import loop
from uat.training.methods import METHODS

OVERRULED = ("model.depth", "dtype")
"""The keys whose typed value other settings can overrule."""


def pick(flat: Mapping[str, Any], keys: Iterable[str]) -> dict[str, Any]:
    """Unset keys are left out, so that a setting added in a later release renames no trial."""
    return {key: flat[key] for key in keys if flat[key] is not None and flat[key] is not False}


def resolve(settings: Settings) -> dict[str, Any]:
    """The values of the keys that apply, with every default filled in."""
    target = choose("target", settings.target.name, TARGETS)
    family = choose("model", settings.model.name, FAMILIES)
    size_key = "model.params" if settings.model.params else family.size_key or "model.name"
    keys = ["target.name", *target.keys, "model.name", *family.keys, size_key, "train.loss", "seed", "dtype"]
    filled = by_key(settings)
    if settings.data.seed is None:
        filled["data.seed"] = settings.seed
    if settings.data.split == "auto":
        filled["data.split"] = "group" if settings.data.group else "random"
    if settings.target.test_path:
        filled["data.test_fraction"] = None
    filled["model.depth"] = settings.model.depth or 2
    if "model.activation" in keys and is_import_path(settings.model.activation):
        keys.append("model.activation_args")
    elif settings.model.activation in ACTIVATIONS and ACTIVATIONS[settings.model.activation].gated:
        filled["model.gated"] = False  # it is so already
    if settings.model.name == "construction" or (settings.model.init == "construction" and "model.init" in keys):
        chosen = construction_keys(settings)
        keys, filled = [*keys, *chosen], filled | chosen
    if size_key == "model.width" and isinstance(widths := settings.model.width, tuple):
        filled["model.depth"] = len(widths)
    if family.fit:
        return pick(filled | {"dtype": "float64"}, keys)

    method = choose("optim", settings.optim.name, METHODS)
    steps = filled["train.steps"] = method.steps if settings.train.steps is None else settings.train.steps
    filled["train.log_every"] = settings.train.log_every or max(1, steps // method.logs)
    filled["dtype"] = settings.dtype if settings.dtype in method.dtypes else method.dtypes[0]
    return pick(filled, [*keys, *loop.KEYS, *method.keys])
