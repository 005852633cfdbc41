"""`uat.run(data=...)`: a DataFrame or arrays become a table in the sweep's folder, so that its trials can be rerun."""

import contextlib
import hashlib
import io
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow

from uat.config.overrides import quoted
from uat.errors import UatError
from uat.process import write_atomically


def _as_columns(values: Any, letter: str) -> pd.DataFrame:
    """Pandas keeps its names. An array's columns are x0, x1, ..., or x if there is one."""
    if isinstance(values, pd.DataFrame):
        return values.reset_index(drop=True).rename(columns=str)
    name = getattr(values, "name", None) if isinstance(values, pd.Series) else None
    array = np.asarray(values.detach().cpu() if hasattr(values, "detach") else values)
    if array.ndim not in (1, 2):
        raise UatError(f"data's {letter} must have shape (rows,) or (rows, columns), not {array.shape}.")
    frame = pd.DataFrame(array)
    single = [str(name or letter)]
    return frame.set_axis(single if frame.shape[1] == 1 else [f"{letter}{index}" for index in frame.columns], axis=1)


def _listed(names: Sequence[str]) -> str:
    return f"[{','.join(map(quoted, names))}]"


def _table_and_overrides(data: Any) -> tuple[pd.DataFrame, list[str]]:
    if isinstance(data, pd.DataFrame):
        frame, overrides = data.rename(columns=str), []
    elif isinstance(data, tuple | list) and len(data) == 2:
        x, y = _as_columns(data[0], "x"), _as_columns(data[1], "y")
        if len(x) != len(y):
            raise UatError(f"data's x has {len(x):,} rows, but its y has {len(y):,}.")
        frame = pd.concat([x, y], axis=1)
        overrides = [f"target.y={_listed(list(y.columns))}"]
        if not isinstance(data[0], pd.DataFrame):  # every column of an array is meant as an input
            overrides.append(f"target.x={_listed(list(x.columns))}")
    else:
        raise UatError(f"data must be a DataFrame or a pair (x, y) of arrays, not {type(data).__name__}.")
    if repeated := list(frame.columns[frame.columns.duplicated()]):
        raise UatError(f"data has two columns named {repeated[0]!r}.")
    if categories := list(frame.select_dtypes("category").columns):
        overrides.append(f"target.text={_listed(categories)}")
    return frame, overrides


def _as_parquet(frame: pd.DataFrame) -> bytes:
    mixed = {name: "string" for name, kind in frame.dtypes.items() if kind in (object, "category")}
    content = io.BytesIO()
    try:
        frame.astype(mixed).to_parquet(content, index=False)
    except pyarrow.ArrowException as error:
        raise UatError(f"data cannot be stored as a table: {error}") from None
    return content.getvalue()


@contextlib.contextmanager
def as_table(data: Any, folder: Path) -> Iterator[list[str]]:
    """Yields the overrides that make the data the target. The file stays only if some trial has begun in the folder."""
    frame, overrides = _table_and_overrides(data)
    content = _as_parquet(frame)
    path = folder.absolute() / "data" / hashlib.sha256(content).hexdigest()[:12] / "data.parquet"
    made = [each for each in (path, *path.parents) if not each.exists()]
    path.parent.mkdir(parents=True, exist_ok=True)
    if path in made:
        write_atomically(path, content)
    trials_before = set(folder.glob("*/.hydra"))
    try:
        yield ["target=table", f"target.path={quoted(str(path))}", *overrides]
    finally:
        if set(folder.glob("*/.hydra")) == trials_before:
            for each in made:
                with contextlib.suppress(OSError):
                    each.unlink() if each == path else each.rmdir()
