"""A trial's name: a readable label, and the hash of all that determines its result."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from uat.models.design import Design
from uat.records.record import target_label
from uat.settings import AUTO, SIZE_KEYS

_SHOWN = {"optim.lr": "lr", "optim.weight_decay": "wd", "model.weight_decay": "wd"}
_USUALLY_SHOWN = (
    *("target.name", "target.path", "target.fn", "model.name", "model.activation", "model.factory", "model.depth"),
    *("optim.name", "seed", *SIZE_KEYS, *_SHOWN),
)
_OPERATORS = str.maketrans({"+": " plus ", "-": " minus ", "*": " times ", "/": " over ", "^": " to "})
_LONGEST_VALUE, _LONGEST_LABEL = 40, 200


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


def showing_swept_keys(identities: Mapping[str, Mapping[str, Any]], swept: Sequence[str]) -> dict[str, str]:
    """By name, a longer name that also shows the swept keys that its label does not."""
    words: dict[str, list[str]] = {name: [] for name in identities}

    def labels(more: Mapping[str, str]) -> int:
        return len({(name.rpartition("-")[0], *words[name], more.get(name)) for name in identities})

    for key in sorted(swept, key=lambda key: key in _USUALLY_SHOWN):
        values = {name: identity.get(key) for name, identity in identities.items()}
        by_value = _words_for(key, list(dict.fromkeys(values.values())))
        more = {name: by_value[value] for name, value in values.items()}
        if key not in _USUALLY_SHOWN or labels(more) > labels({}):
            for name in filter(more.get, identities):
                words[name].append(more[name])
    longer = {}
    for name in identities:
        label, seed, digest = name.rsplit("-", 2)
        longer[name] = "-".join(["-".join([label, *words[name]])[:_LONGEST_LABEL], seed, digest])
    return longer


def _words_for(key: str, values: Sequence[Any]) -> dict[Any, str]:
    """Safe in a folder's name and in an override. Values that would then look alike are numbered."""
    short, has_true = key.rpartition(".")[2], any(value is True for value in values)

    def word(value: Any) -> str:
        if value is None or value is True:
            return short if value else f"{short}_false" if has_true else ""
        text = f"{value:g}" if isinstance(value, float) else str(value)
        text = text.translate(_OPERATORS) if key == "target.expr" else text
        return f"{short}_{re.sub(r'[^A-Za-z0-9.]+', '_', text).strip('_')[-_LONGEST_VALUE:]}"

    found = list(map(word, values))
    if len(set(found)) < len(found):
        found = [f"{each}.{number}" if each else "" for number, each in enumerate(found, 1)]
    return dict(zip(values, found, strict=True))
