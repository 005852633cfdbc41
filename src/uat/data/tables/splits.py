"""Dividing a table's rows into training, validation and test rows."""

import numpy as np

type Split = tuple[np.ndarray, np.ndarray, np.ndarray]
_TRAIN, _VAL, _TEST = range(3)


def twins(x: np.ndarray) -> np.ndarray:
    """A label for each row, equal where the inputs are equal. Labels run in order of first appearance."""
    digest = np.zeros(len(x), np.uint64)
    for column in x.T:
        # SplitMix64's mixer. Two rows in 2^64 collide, which only keeps them in the same split.
        digest ^= (column + 0.0).view(np.uint64)  # adding 0.0 turns -0.0 into 0.0
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
            digest = (digest ^ digest >> np.uint64(shift)) * np.uint64(factor)
        digest ^= digest >> np.uint64(31)
    _, first, labels = np.unique(digest, return_index=True, return_inverse=True)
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


def at_random(groups: np.ndarray, strata: np.ndarray | None, val: float, test: float, seed: int) -> Split:
    """Keep each group whole. With `strata`, a label for each group, divide each stratum in the same proportions.

    Test rows are drawn first, so that the validation fraction does not move them.
    """
    sizes = np.bincount(groups)
    order = np.random.default_rng([seed, 0]).permutation(len(sizes))
    split_of = np.zeros(len(sizes), np.int8)
    by_stratum = [order] if strata is None else [order[strata[order] == label] for label in np.unique(strata)]
    for unassigned in by_stratum:
        rows = int(sizes[unassigned].sum())
        for split, fraction in ((_TEST, test), (_VAL, val)):
            if wanted := _held_out(rows, fraction):
                middles = np.cumsum(sizes[unassigned]) - sizes[unassigned] / 2
                val_needs_one = split == _TEST and val > 0 and len(unassigned) > 2
                spare = len(unassigned) - (2 if val_needs_one else 1)  # training keeps at least one
                count = min(max(int(np.searchsorted(middles, wanted)), 1), spare)
                split_of[unassigned[:count]] = split
                unassigned = unassigned[count:]
    split_of = split_of[groups]
    return np.flatnonzero(split_of == _TRAIN), np.flatnonzero(split_of == _VAL), np.flatnonzero(split_of == _TEST)


def in_order(groups: np.ndarray, val: float, test: float) -> Split:
    """The first rows train and the last ones test. A row whose group began in an earlier split is not used."""
    rows = len(groups)
    first_test = rows - _held_out(rows, test)
    split_of = np.digitize(np.arange(rows), (first_test - _held_out(rows, val), first_test))
    split_of[split_of != split_of[np.unique(groups, return_index=True)[1]][groups]] = -1
    return np.flatnonzero(split_of == _TRAIN), np.flatnonzero(split_of == _VAL), np.flatnonzero(split_of == _TEST)
