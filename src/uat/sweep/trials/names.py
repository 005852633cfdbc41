"""A trial's name: a readable label, and the hash of all that determines its result."""

import hashlib
import re
from collections.abc import Mapping
from typing import Any

import msgspec

from uat.models.design import Design
from uat.records.record import target_label
from uat.settings import AUTO

_SHOWN = {"optim.lr": "lr", "optim.weight_decay": "wd", "model.weight_decay": "wd"}


def identity_hash(identity: Mapping[str, Any]) -> str:
    return hashlib.sha256(msgspec.json.encode(identity, order="sorted")).hexdigest()[:12]


def trial_name(identity: Mapping[str, Any], design: Design | None) -> str:
    words = target_label(identity), _model_label(identity["model.name"], design), identity.get("optim.name")
    label = re.sub(r"[^A-Za-z0-9_.-]|^[.-]", "_", "-".join(filter(None, words)))[:80]
    given = {key: identity[key] for key in _SHOWN if identity.get(key) not in (None, 0, AUTO)}
    shown = "".join(f"-{_SHOWN[key]}{value:g}".replace("+", "") for key, value in given.items())
    return f"{label}{shown}-s{identity['seed']}-{identity_hash(identity)}"


def _model_label(name: str, design: Design | None) -> str:
    if design is None or name == "linear":
        return name
    return f"{name}-{design.label}" if name in ("construction", "random_features") else design.label
