"""Which keys apply to a trial, and the defaults that depend on other keys."""

from collections.abc import Iterable, Mapping
from operator import attrgetter
from typing import Any

from uat.data.catalogue import TARGETS
from uat.errors import choose
from uat.models.activations import ACTIVATIONS
from uat.models.constructed import construction_keys
from uat.models.families import FAMILIES, size_key_of
from uat.optim.optimizers import OPTIMIZERS, STEPS_IN_BATCHES, Optimizer
from uat.settings import AUTO, LOGGING_KEYS, SIZE_KEYS, Settings, TrainSettings, by_key
from uat.usercode import is_import_path

_TRAINING_KEYS = (
    *("optim.name", "backend", "train.steps", "train.patience", "train.log_every", "train.matmul"),
    *LOGGING_KEYS,
)
"""The settings that apply to every trained network."""
OVERRULED = ("model.depth", "dtype")
"""The keys whose typed value other settings can overrule."""


def pick(flat: Mapping[str, Any], keys: Iterable[str]) -> dict[str, Any]:
    """Unset keys are left out, so that a setting added in a later release renames no trial."""
    return {key: flat[key] for key in keys if flat.get(key) is not None and flat[key] is not False}


def resolve(settings: Settings) -> dict[str, Any]:
    """The values of the keys that apply, with every default filled in that does not need the target's data."""
    target = choose("target", settings.target.name, TARGETS)
    family = choose("model", settings.model.name, FAMILIES)
    model_keys = [*family.keys, family.size_key or "model.name"]
    if settings.model.params:
        replaced = size_key_of(settings.model.name, settings.model.width)
        model_keys = [*(key for key in model_keys if key != replaced), "model.params"]
    keys = ["target.name", *target.keys, "model.name", *model_keys, "train.loss", "seed", "dtype"]
    filled = by_key(settings)
    if settings.data.seed is None:
        filled["data.seed"] = settings.seed
    if settings.data.split == "auto":
        filled["data.split"] = "group" if settings.data.group else "random"
    if settings.data.split == "ordered" and "data.split" in keys:
        filled["data.seed"] = 0  # there is only one such split
    if settings.target.test_path and "target.test_path" in keys:
        filled["data.test_fraction"] = None
    filled["model.depth"] = settings.model.depth or 2
    tied = bool(settings.model.aspect) and "model.aspect" in keys
    if tied:  # the width follows from the depth, and the depth from a budget
        filled["model.width"] = None
        filled["model.depth"] = None if settings.model.params else filled["model.depth"]
    if settings.model.start and "model.start" in keys:
        filled["model.init"] = filled["model.frequency"] = None
    if "model.activation" in keys and is_import_path(settings.model.activation):
        keys.append("model.activation_args")
    elif settings.model.activation in ACTIVATIONS and ACTIVATIONS[settings.model.activation].gated:
        filled["model.gated"] = False  # it is so already
    if settings.model.name == "construction" or (filled["model.init"] == "construction" and "model.init" in keys):
        chosen = construction_keys(settings)
        keys, filled = [*keys, *chosen], filled | chosen
    if "model.width" in keys and isinstance(widths := filled["model.width"], tuple):
        filled["model.depth"] = len(widths) or None
    has_one_layer = filled["model.depth"] == 1
    if filled["model.init"] == "construction" or (filled["model.init"] == "auto" and has_one_layer):
        filled["model.init_gain"] = None  # `auto` places the first layer's units by the data
    if family.solve:
        return pick(filled | {"dtype": "float64"}, keys)

    optimizer = choose("optim", settings.optim.name, OPTIMIZERS)
    filled |= training_length(settings.train, optimizer)
    if not optimizer.keeps_best:
        keys.append("train.keep_best")
    filled["dtype"] = settings.dtype if settings.dtype in optimizer.dtypes else optimizer.dtypes[0]
    return pick(filled, [*keys, *_TRAINING_KEYS, *optimizer.keys])


def worked_out(settings: Settings) -> list[str]:
    """The keys whose default `resolve` fills in from the others."""
    keys = "data.seed", "data.split", "model.depth", "train.steps", "train.log_every", "dtype"
    return [key for key in keys if attrgetter(key)(settings) in (None, AUTO)]


def training_length(train: TrainSettings, optimizer: Optimizer) -> dict[str, int]:
    in_batches = train.batch_size is not None and "train.batch_size" in optimizer.keys
    usual_steps = STEPS_IN_BATCHES if in_batches else optimizer.steps
    steps = usual_steps if train.steps is None else train.steps
    return {"train.steps": steps, "train.log_every": train.log_every or max(1, steps // optimizer.logs)}


def why_unused(key: str, config: Mapping[str, Any]) -> str:
    """What would make a key apply, given the settings of a trial to which it does not."""
    if key in config:
        return f"The other settings fix it at {config[key]}."
    is_a_size = key in SIZE_KEYS or key == size_key_of(config["model.name"], config.get("model.width"))
    if is_a_size and "model.params" in config:
        return "model.params takes its place; give one or the other."
    if key in ("model.width", "model.depth") and "model.aspect" in config:
        return "model.aspect sets the width from the depth, and with model.params the depth too."
    if key == "train.keep_best" and "optim.name" in config:
        return f"optim={config['optim.name']} always keeps the best validation weights."
    if key == "model.init_gain" and "model.init" in config:
        return "model.init=auto scales only the layers after the first, and a construction none."
    readers = {
        "target": [name for name, target in TARGETS.items() if key in target.keys],
        "model": [name for name, family in FAMILIES.items() if key in (*family.keys, family.size_key)],
        "optim": [name for name, optimizer in OPTIMIZERS.items() if key in (*optimizer.keys, *_TRAINING_KEYS)],
    }
    for group, names in readers.items():
        if group == "optim" and names and "optim.name" not in config:
            return "It is for networks that are trained, such as model=mlp."
        if names and config[f"{group}.name"] not in names:
            return f"It needs {group}={' or '.join(names[:3])}{' or the like' if len(names) > 3 else ''}."
    return "See docs/configuration.md for the settings that it goes with."
