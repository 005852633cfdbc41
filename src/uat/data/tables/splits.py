"""Dividing a table's rows into training, validation and test rows."""

import math

import numpy as np

type Split = tuple[np.ndarray, np.ndarray, np.ndarray]
TRAIN, VAL, TEST = range(3)
_VALUES_AT_A_TIME = 2**15


def _mixed(bits: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """In place. The shifts bring the high bits down, where a product spreads them over all."""
    bits ^= bits >> np.uint64(32)
    bits *= factors
    bits ^= bits >> np.uint64(29)
    return bits


def row_hashes(x: np.ndarray, precision: type = np.float64) -> np.ndarray:
    """64 bits for each row, by its values in any dtype. Trials store these, so they must never change.

    Two different rows that collide are only kept in the same split.
    """
    golden_ratio = np.array([0x9E3779B97F4A7C15], np.uint64)
    places = np.arange(1, x.shape[1] + 1, dtype=np.uint64)
    factors = _mixed(_mixed(places, golden_ratio), golden_ratio) | np.uint64(1)
    step = math.ceil(_VALUES_AT_A_TIME / x.shape[1])
    hashes = np.empty(len(x), np.uint64)
    for start in range(0, len(x), step):
        with np.errstate(over="ignore"):
            rounded: np.ndarray = x[start : start + step].astype(precision, copy=False)
        values = np.add(rounded, 0.0, dtype=np.float64)  # which turns -0.0 into 0.0
        hashes[start : start + step] = _mixed(values.view(np.uint64), factors).sum(axis=1)
    return hashes


def twins(hashes: np.ndarray) -> np.ndarray:
    """A label for each row, equal where the hashes are equal. Labels run in order of first appearance."""
    _, first, labels = np.unique(hashes, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[labels]


def joined(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Labels that are equal for rows linked by a chain of equal labels of either kind."""
    from scipy.sparse import coo_array, csgraph

    offset = first.max() + 1
    size = offset + second.max() + 1
    links = coo_array((np.ones(len(first)), (first, second + offset)), shape=(size, size))
    return csgraph.connected_components(links, directed=False)[1][first]


def _held_out(rows: int, fraction: float) -> int:
    return max(round(rows * fraction), 1) if fraction else 0


def at_random(
    groups: np.ndarray, strata: np.ndarray | None, val: float, test: float, seed: int, last_split: np.ndarray
) -> Split:
    """Keep each group whole. With `strata`, a label for each group, divide each stratum in the same proportions.

    Test rows are drawn first, so that the validation fraction does not move them. `last_split` is the last of TRAIN,
    VAL and TEST that each row may be in.
    """
    sizes = np.bincount(groups)
    order = np.random.default_rng([seed, 0]).permutation(len(sizes))
    last_split_of = np.full(len(sizes), TEST, np.int8)
    np.minimum.at(last_split_of, groups, last_split)
    split_of = np.zeros(len(sizes), np.int8)
    by_stratum = [order] if strata is None else [order[strata[order] == label] for label in np.unique(strata)]
    for unassigned in by_stratum:
        rows = int(sizes[unassigned].sum())
        for split, fraction in ((TEST, test), (VAL, val)):
            if wanted := _held_out(rows, fraction):
                allowed = unassigned[last_split_of[unassigned] >= split]
                middles = np.cumsum(sizes[allowed]) - sizes[allowed] / 2
                val_needs_one = split == TEST and val > 0 and len(unassigned) > 2
                spare = len(unassigned) - (2 if val_needs_one else 1)  # training keeps at least one
                count = min(max(int(np.searchsorted(middles, wanted)), 1), spare)
                split_of[allowed[:count]] = split
                unassigned = unassigned[split_of[unassigned] == TRAIN]
    split_of = split_of[groups]
    return np.flatnonzero(split_of == TRAIN), np.flatnonzero(split_of == VAL), np.flatnonzero(split_of == TEST)


def in_order(groups: np.ndarray, val: float, test: float) -> Split:
    """The first rows train and the last ones test. A row whose group began in an earlier split is not used."""
    rows = len(groups)
    first_test = rows - _held_out(rows, test)
    split_of = np.digitize(np.arange(rows), (first_test - _held_out(rows, val), first_test))
    split_of[split_of != split_of[np.unique(groups, return_index=True)[1]][groups]] = -1
    return np.flatnonzero(split_of == TRAIN), np.flatnonzero(split_of == VAL), np.flatnonzero(split_of == TEST)
