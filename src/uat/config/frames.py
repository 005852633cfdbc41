"""`uat.run(data=...)`: the data are saved in the sweep's folder with their types, so that its trials can be rerun."""

import contextlib
import hashlib
import re
import zipfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from uat.config.overrides import quoted
from uat.data.given import as_array, check_rows, paired_rows
from uat.data.tables.typed import IN_MEMORY
from uat.errors import UatError
from uat.process import replacing


class _Saved(NamedTuple):
    file_name: str
    digest: str
    write: Callable[[IO[bytes]], object]
    overrides: list[str]
    arrays: dict[str, np.ndarray]


def _literal(text: str) -> str:
    """As the value of an override, in which `${...}` would otherwise be looked up."""
    return quoted(re.sub(r"(\\*)\$\{", lambda found: 2 * found[1] + r"\${", text))


def _listed(names: Sequence[str]) -> str:
    return f"[{','.join(map(_literal, names))}]"


def _name_of(values: Any, default: str) -> str:
    return default if not isinstance(values, pd.Series) or values.name in (None, "") else str(values.name)


def _as_frame(values: Any, letter: str) -> pd.DataFrame:
    """An array's columns are y0, y1, ..., or y if there is one."""
    if isinstance(values, pd.Series):
        return values.to_frame(_name_of(values, letter))
    if isinstance(values, pd.DataFrame):
        return values
    array = as_array(f"data's {letter}", values)
    frame = pd.DataFrame(array.reshape(len(array), -1))
    return frame.add_prefix(letter) if frame.shape[1] > 1 else frame.set_axis([letter], axis=1)


def _with_names_as_text(frame: pd.DataFrame) -> pd.DataFrame:
    frame = frame.set_axis(list(map(str, frame.columns)), axis=1)
    if repeated := list(frame.columns[frame.columns.duplicated()]):
        raise UatError(f"data has two columns named {repeated[0]!r}.")
    return frame


def _saved_frame(frame: pd.DataFrame, overrides: list[str]) -> _Saved:
    frame = _with_names_as_text(frame)
    is_own_name = [name is not None and str(name) not in frame.columns for name in frame.index.names]
    frame = frame.rename_axis(
        [str(name) if own else None for name, own in zip(frame.index.names, is_own_name, strict=True)]
    )
    content = pa.BufferOutputStream()
    try:
        for name, dtype in frame.dtypes.to_dict().items():
            if dtype in (object, "category"):
                frame[name] = _in_one_type(frame[name])
            elif isinstance(dtype, pd.PeriodDtype):
                frame[name] = frame[name].dt.to_timestamp()
        pyarrow.parquet.write_table(pa.Table.from_pandas(frame, preserve_index=True), content)
    except (pa.ArrowException, TypeError) as error:
        raise UatError(f"data cannot be stored as a table: {error}") from None
    stored = content.getvalue()
    return _Saved("data.parquet", hashlib.sha256(stored).hexdigest(), lambda file: file.write(stored), overrides, {})


def _in_one_type(column: pd.Series) -> pd.Series:
    """Parquet keeps categories only if they are text, and has no column of both numbers and text."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.cat.rename_categories(
            lambda level: str(level).removesuffix(".0") if isinstance(level, float) else str(level)
        )
    is_mixed = pd.api.types.infer_dtype(column) in ("mixed", "mixed-integer")
    return column.astype("str") if is_mixed and any(isinstance(value, str) for value in column) else column


def _saved_arrays(x: Any, y: Any) -> _Saved:
    x_array = as_array("data's x", x)
    outputs = {str(name): values for name, values in _with_names_as_text(_as_frame(y, "y")).items()}
    if any(re.fullmatch(r"x\d*", name) for name in outputs):
        raise UatError("data's y must not be named x, x0, x1, ..., as its inputs are. Rename it.")
    arrays = {"x": x_array} | {name: as_array("data's y", values) for name, values in outputs.items()}
    digest = hashlib.sha256()
    for name, array in arrays.items():
        check_rows(x_array, array, "data's ")
        digest.update(repr((name, array.dtype.str, array.shape)).encode())
        digest.update(np.ascontiguousarray(array).data)

    def write(file: IO[bytes]) -> None:
        """As `numpy.savez`, which cannot take every name."""
        with zipfile.ZipFile(file, "w") as archive:
            for name, array in arrays.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, array)

    return _Saved("data.npz", digest.hexdigest(), write, ["target.x=x", f"target.y={_listed(list(outputs))}"], arrays)


def _saved(data: Any) -> _Saved:
    if isinstance(data, pd.DataFrame):
        return _saved_frame(data, [])
    if not (isinstance(data, tuple | list) and len(data) == 2):
        raise UatError(f"data must be a DataFrame or a pair (x, y) of arrays, not {type(data).__name__}.")
    x, y = data[0], paired_rows(data[0], data[1], "data's ")
    if not isinstance(x, pd.DataFrame | pd.Series):
        return _saved_arrays(x, y)
    inputs, outputs = _as_frame(x, "x"), _as_frame(y, "y")
    check_rows(inputs, outputs, "data's ")
    overrides = [f"target.y={_listed(list(map(str, outputs.columns)))}"]
    if isinstance(x, pd.Series):
        overrides.append(f"target.x={_listed(list(inputs.columns))}")
    return _saved_frame(pd.concat([inputs, outputs.set_axis(inputs.index)], axis=1), overrides)


@contextlib.contextmanager
def as_table(data: Any, folder: Path) -> Iterator[list[str]]:
    """Yields the overrides that make the data the target. The file stays only if some trial has begun in the folder."""
    saved = _saved(data)
    path = folder.absolute() / "data" / saved.digest[:12] / saved.file_name
    overrides = ["target=table", f"target.path={_literal(str(path))}", *saved.overrides]
    made = [each for each in (path, *path.parents) if not each.exists()]
    trials_before = set(folder.glob("*/.hydra"))
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if path in made:
            with replacing(path) as file:
                saved.write(file)
        IN_MEMORY[path] = saved.arrays
        del saved
        yield overrides
    finally:
        IN_MEMORY.pop(path, None)
        if set(folder.glob("*/.hydra")) == trials_before:
            for each in made:
                with contextlib.suppress(OSError):
                    each.unlink() if each == path else each.rmdir()
