"""Finding this machine's GPUs, and choosing those that a sweep can use."""

import ctypes
import os
import re
import sys

from uat.errors import UatError, nearest
from uat.sweep.cards import CardStore
from uat.sweep.machine import Card, Gpus, Speeds

_USABLE_MEMORY = 0.9
"""The share of a GPU's free memory that packs may plan with."""
_SLOWEST_PARTNER = 2.0
"""GPUs get equal shares of the work, so one that is more than this much slower than the best would delay a sweep."""


def gpu_index(name: str) -> int | None:
    """The N of `cuda:N`. Refuses a name that is no device."""
    if not (match := re.fullmatch(r"auto|cpu|cuda(?::([0-9]{1,4}))?", name)):
        raise UatError(f"Unknown device {name!r}. {nearest(name, ['auto', 'cpu', 'cuda', 'cuda:N'])}")
    return int(match[1]) if match[1] else None


def has_driver() -> bool:
    """Whether NVIDIA's driver is installed, and not hidden. Asking torch would cost every CPU sweep a second."""
    # CUDA ignores this list from its first entry that names no GPU, such as -1.
    if not re.match(r"\s*(\d|GPU-|MIG-)", os.environ.get("CUDA_VISIBLE_DEVICES", "0")):
        return False
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True


def named_gpus(device: str) -> Gpus:
    """Those of `device=cuda` or `cuda:N`."""
    index, advice = gpu_index(device), "Use device=cpu or device=auto."
    if not has_driver():
        raise UatError(f"device={device}, but there is no CUDA GPU: NVIDIA's driver is missing or hidden. {advice}")
    store = CardStore()
    cards = store.all() if index is None else [store.card(index)]
    if index and 0 < (count := cards[0].count) <= index:
        raise UatError(f"device={device}, but torch finds only {count} CUDA GPU{'s' if count > 1 else ''}. {advice}")
    if all(card.problem for card in cards):
        raise UatError(f"device={device}, but {'; '.join(map(_why_not, cards))}. {advice}")
    return _usable(cards, store)


def measured_gpus() -> Gpus:
    store = CardStore()
    return _usable(store.all(), store)


def _why_not(card: Card) -> str:
    return f"{card.name} cannot be used: {card.problem}"


def _usable(cards: list[Card], store: CardStore) -> Gpus:
    """Says why any is left out. The rest are planned for as if each were the slowest and the smallest."""
    for card in cards:
        if card.problem:
            print(f"{_why_not(card)}. The sweep goes on without it.", file=sys.stderr)
    working = [card for card in cards if not card.problem]
    if not working:
        return Gpus()
    best = min(working, key=lambda card: (len(card.speeds.triton_problems), card.speeds.slowdowns["triton float32"]))
    chosen = []
    for card in working:
        if _keeps_up(card.speeds, best.speeds):
            chosen.append(card)
        else:
            print(f"{card.name} is not used, since {best.name} would wait for it.", file=sys.stderr)
    slowest = {key: max(card.speeds.slowdowns[key] for card in chosen) for key in best.speeds.slowdowns}
    advice = f"To try it again, delete {store.path(best.index)}."
    problems = {dtype: f"{problem} {advice}" for dtype, problem in best.speeds.triton_problems.items()}
    return Gpus(
        names=tuple(card.name for card in chosen),
        memory=_USABLE_MEMORY * min(map(store.free_memory, chosen)),
        speeds=Speeds(slowest, max(card.speeds.gpu_start_seconds for card in chosen), problems),
    )


def _keeps_up(speeds: Speeds, best: Speeds) -> bool:
    on_the_gpu = best.slowdowns.keys() - {"cpu"}
    is_fast_enough = all(speeds.slowdowns[key] <= _SLOWEST_PARTNER * best.slowdowns[key] for key in on_the_gpu)
    return is_fast_enough and speeds.triton_problems.keys() <= best.triton_problems.keys()
