"""Data that a program hands over: arrays, tensors, lists and DataFrames. They keep their types and their names."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from uat.errors import UatError


def is_pandas(values: Any) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(values, pandas.DataFrame | pandas.Series)


def as_array(name: str, values: Any) -> np.ndarray:
    """With a row for each point. What a mask hides, and what pandas calls missing, is NaN, or in text is empty."""
    try:
        array = _unmasked(_from_its_library(values))
    except (TypeError, ValueError, RuntimeError) as error:
        raise UatError(
            f"{name} must be an array, a tensor or a DataFrame, with rows of one shape, but {error}"
        ) from None
    if not array.ndim:
        raise UatError(f"{name} must have rows, as a dense array has. It is a {type(values).__name__}.")
    if not array.size or array.dtype.kind not in "biufU":
        raise UatError(
            f"{name} must have rows of real numbers or text, but it is {array.dtype} of shape {array.shape}."
        )
    return array


def _from_its_library(values: Any) -> np.ndarray:
    torch = sys.modules.get("torch")
    if torch and isinstance(values, torch.Tensor):
        tensor = values.detach().cpu()
        is_short = tensor.is_floating_point() and tensor.element_size() < 4  # NumPy has no bfloat16
        return (tensor.float() if is_short else tensor).numpy()
    if isinstance(values, np.ma.MaskedArray):
        return values
    array = np.ma.asanyarray(values) if isinstance(values, list) else np.asarray(values)
    is_text_from_a_list = isinstance(values, list | tuple) and array.dtype.kind == "U"  # NaN would have become "nan"
    return np.array(values, object) if is_text_from_a_list else array


def _unmasked(values: np.ndarray) -> np.ndarray:
    array, hidden = np.asarray(values), np.ma.getmask(values)
    if array.dtype == object and array.ndim:
        import pandas

        hidden = hidden | pandas.isna(array)
        is_text = {isinstance(value, str) for value in array[~hidden].flat}
        if len(is_text) > 1:
            raise TypeError("it mixes numbers and text. In a DataFrame each column keeps its type")
        return (
            np.where(hidden, "", array).astype(str) if any(is_text) else np.where(hidden, np.nan, array).astype(float)
        )
    if array.dtype.kind == "S":
        array = array.astype(str)
    return np.where(hidden, "" if array.dtype.kind == "U" else np.nan, array) if hidden.any() else array


def check_rows(x: Any, y: Any, which: str) -> None:
    if len(x) != len(y):
        raise UatError(f"{which}x has {len(x):,} rows, but y has {len(y):,}.")


def paired_rows(x: Any, y: Any, which: str) -> Any:
    """`y` in the order of the rows of `x`. If both have an index, their labels pair them, as in pandas."""
    if not (is_pandas(x) and is_pandas(y)):
        return y
    check_rows(x, y, which)
    levels = list(x.index.names)
    if len(set(levels)) > 1 and set(levels) == set(y.index.names):
        y = y.reorder_levels(levels)
    if x.index.equals(y.index):
        return y
    if not (x.index.is_unique and y.index.is_unique and x.index.isin(y.index).all()):
        raise UatError(
            f"The rows of {which}x and y cannot be paired by their index, whose labels differ or repeat. Give both the "
            "same index, or pass y.to_numpy() to pair them by position."
        )
    return y.loc[x.index]


def column_names(values: Any) -> list[str]:
    """Only a DataFrame has any."""
    return list(map(str, values.columns)) if is_pandas(values) and values.ndim == 2 else []


def with_columns(values: Any, names: Sequence[str], name: str) -> Any:
    """A DataFrame with just these columns, in this order. Anything else, or with no `names`, stays as it is."""
    own = column_names(values)
    if not (own and names) or own == list(names):
        return values
    if any(own.count(wanted) != 1 for wanted in names):
        raise UatError(f"{name} has the columns {own}, but the model was given {list(names)}.")
    return values.iloc[:, [own.index(wanted) for wanted in names]]
