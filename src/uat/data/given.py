"""Data that a program hands over: arrays, tensors, lists and DataFrames. They keep their types and their names."""

import sys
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
        raise UatError(f"{name} must be an array, a tensor or a DataFrame, with rows of one shape: {error}") from None
    if not array.ndim or not array.size or array.dtype.kind not in "biufU":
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
    if is_pandas(values) and values.isna().to_numpy().any():
        return np.ma.masked_array(values.to_numpy(), values.isna().to_numpy())
    return np.ma.asanyarray(values) if isinstance(values, list | np.ma.MaskedArray) else np.asarray(values)


def _unmasked(values: np.ndarray) -> np.ndarray:
    array, hidden = np.asarray(values), np.ma.getmask(values)
    if array.dtype == object and array.ndim:
        hidden = hidden | np.equal(array, np.array(None))
        is_text = any(isinstance(value, str) for value in array[~hidden].flat)
        return np.where(hidden, "", array).astype(str) if is_text else np.where(hidden, np.nan, array).astype(float)
    if array.dtype.kind == "S":
        array = array.astype(str)
    return np.where(hidden, "" if array.dtype.kind == "U" else np.nan, array) if hidden.any() else array


def paired_rows(x: Any, y: Any, which: str = "") -> Any:
    """`y` in the order of the rows of `x`. If both have an index, their labels pair them, as in pandas."""
    if not (is_pandas(x) and is_pandas(y)) or x.index.equals(y.index):
        return y
    if len(x) != len(y):
        raise UatError(f"{which}x has {len(x):,} rows, but y has {len(y):,}.")
    if not (x.index.is_unique and y.index.is_unique and x.index.isin(y.index).all()):
        raise UatError(
            f"The rows of {which}x and y cannot be paired by their index, whose labels differ or repeat. Give both the "
            "same index, or pass y.to_numpy() to pair them by position."
        )
    return y.loc[x.index]


def with_columns_of(model: Any, values: Any, name: str) -> Any:
    """If both are DataFrames, `values` with its columns in the order of those of `model`."""
    if not (is_pandas(model) and is_pandas(values) and model.ndim == values.ndim == 2):
        return values
    if model.columns.equals(values.columns):
        return values
    if not (model.columns.is_unique and values.columns.is_unique and set(model.columns) == set(values.columns)):
        raise UatError(f"{name} has the columns {list(values.columns)}, but the training's has {list(model.columns)}.")
    return values[model.columns]
