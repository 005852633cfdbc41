"""Writing one program in C or in Python with NumPy, and counting its arithmetic.

A program is for one row. In NumPy each of its variables holds all rows at once. Expressions are in the syntax that the
two languages share, with the functions in `FUNCTIONS`, `whole(x)`, `single(x)` and `pick(vector, index)`.
"""

import contextlib
import math
import re
import textwrap
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

import numpy as np

FUNCTIONS = ("cos", "erf", "exp", "floor", "fmax", "fmin", "log", "log1p", "sin", "sqrt", "tanh")
_OPERATION = re.compile(rf" [-+*/] | [<>]=? |\b(?:{'|'.join(FUNCTIONS)})\(")
_INDEX = re.compile(r"\[[^\[\]]*\]")
_INDENT = "    "


class Code(ABC):
    """The inputs are the vector `x`, and the outputs `y`."""

    def __init__(self, input_shape: tuple[int, ...], outputs: int) -> None:
        """The caller gives inputs of that shape, and the program sees them flattened by rows."""
        self.input_shape, self.inputs, self.outputs = input_shape, math.prod(input_shape), outputs
        self.operations = 0
        """For one row: each +, -, *, /, comparison and function counts as one, apart from those on indices."""
        self._tables: dict[str, np.ndarray] = {}
        self._lines: list[str] = []
        self._repeats: list[int] = []

    def table(self, name: str, values: np.ndarray) -> str:
        """A constant, flattened by rows."""
        self._tables[name] = np.asarray(values)
        return name

    def let(self, name: str, expression: str) -> None:
        """A new variable."""
        self._statement(f"{self._DOUBLE}{name}", expression)

    def let_index(self, name: str, expression: str) -> None:
        self._line(f"{self._INT}{name} = {expression}{self._END}")

    def set(self, target: str, expression: str) -> None:
        self._statement(target, expression)

    @contextlib.contextmanager
    def loop(self, index: str, count: int) -> Iterator[None]:
        self._line(self._loop_head(index, count))
        self._repeats.append(count)
        yield
        self._repeats.pop()
        if self._LOOP_END:
            self._line(self._LOOP_END)

    def linear(self, name: str, source: str, weight: np.ndarray, bias: np.ndarray | None = None) -> str:
        """A new vector: weight @ source + bias."""
        self.table(f"{name}_weight", weight)
        if bias is not None:
            self.table(f"{name}_bias", bias)
        before = self.operations
        self._linear(name, source, weight.shape[0], weight.shape[1], has_bias=bias is not None)
        self.operations = before + 2 * weight.size
        return name

    def _statement(self, target: str, expression: str) -> None:
        expression = re.sub(r"\b(max|min)\(", r"f\1(", expression)
        values_only = expression
        while _INDEX.search(values_only):
            values_only = _INDEX.sub("", values_only)
        self.operations += len(_OPERATION.findall(values_only)) * int(np.prod(self._repeats))
        self._line(f"{target} = {expression}{self._END}")

    def _line(self, text: str) -> None:
        self._lines.append(_INDENT * (1 + len(self._repeats)) + text)

    def _uses(self, function: str) -> bool:
        return any(re.search(rf"\b{function}\(", line) for line in self._lines)

    _DOUBLE = _INT = _END = _LOOP_END = ""

    @abstractmethod
    def vector(self, name: str, size: int) -> str:
        """A new vector of zeros."""

    @abstractmethod
    def _loop_head(self, index: str, count: int) -> str: ...

    @abstractmethod
    def _linear(self, name: str, source: str, rows: int, columns: int, has_bias: bool) -> None: ...

    @abstractmethod
    def source(self, comments: Sequence[str]) -> str:
        """The whole file. Each comment is one line of ASCII."""


def _numbers(values: np.ndarray, not_finite: dict[str, str]) -> str:
    """With every digit."""
    words = (not_finite.get(word, word) for word in map(repr, values.ravel().tolist()))
    return textwrap.fill(
        ", ".join(words), 116, initial_indent=_INDENT, subsequent_indent=_INDENT, break_on_hyphens=False
    )


class C(Code):
    _DOUBLE, _INT, _END, _LOOP_END = "double ", "int ", ";", "}"
    _MACROS = (("whole", "(x) ((int)(x))"), ("single", "(x) ((double)(float)(x))"), ("pick", "(v, i) ((v)[i])"))

    def vector(self, name: str, size: int) -> str:
        self._line(f"double {name}[{size}] = {{0}};")
        return name

    def _loop_head(self, index: str, count: int) -> str:
        return f"for (int {index} = 0; {index} < {count}; {index}++) {{"

    def _linear(self, name: str, source: str, rows: int, columns: int, has_bias: bool) -> None:
        self.vector(name, rows)
        with self.loop("i", rows):
            self.let("sum", f"{name}_bias[i]" if has_bias else "0.0")
            with self.loop("j", columns):
                self.set("sum", f"sum + {name}_weight[i * {columns} + j] * {source}[j]")
            self.set(f"{name}[i]", "sum")

    def source(self, comments: Sequence[str]) -> str:
        # A star could end the comment, and two question marks could begin a trigraph.
        safe = [line.replace("*", r"\x2a").replace("?", r"\x3f") for line in comments]
        is_image = len(self.input_shape) > 1
        argument = ("image" if is_image else "x") + "".join(f"[{size}]" for size in self.input_shape)
        signature = f"void predict(const double {argument}, double y[{self.outputs}])"
        flattening = [f"{_INDENT}double x[{self.inputs}];", f"{_INDENT}memcpy(x, image, sizeof x);"] if is_image else []
        includes = "#include <math.h>" + ("\n#include <string.h>" if is_image else "")
        macros = "".join(f"\n#define {name}{body}" for name, body in self._MACROS if self._uses(name))
        parts = ["\n".join(f"/* {line} */" for line in safe), includes + macros, f"{signature};"]
        for name, values in self._tables.items():
            kind = "double" if values.dtype.kind == "f" else "int"
            numbers = _numbers(values, {"inf": "INFINITY", "-inf": "-INFINITY", "nan": "NAN"})
            parts.append(f"static const {kind} {name}[{values.size}] = {{\n{numbers}\n}};")
        return "\n\n".join([*parts, "\n".join([signature, "{", *flattening, *self._lines, "}\n"])])


class NumPy(Code):
    _HELPERS = (
        ("erf", "erf = np.vectorize(math.erf, otypes=[float])"),
        ("whole", "def whole(x):\n    return np.asarray(x).astype(np.intp)"),
        ("single", "def single(x):\n    return x.astype(np.float32).astype(np.float64)"),
        ("pick", "def pick(vector, index):\n    return vector[index, np.arange(vector.shape[1])]"),
    )

    def vector(self, name: str, size: int) -> str:
        self._line(f"{name} = np.zeros(({size}, x.shape[1]))")
        return name

    def _loop_head(self, index: str, count: int) -> str:
        return f"for {index} in range({count}):"

    def _linear(self, name: str, source: str, rows: int, columns: int, has_bias: bool) -> None:
        bias = f" + {name}_bias[:, None]" if has_bias else ""
        self._line(f"{name} = {name}_weight.reshape({rows}, {columns}) @ {source}{bias}")

    def source(self, comments: Sequence[str]) -> str:
        imports = ["import math", ""] if self._uses("erf") else []
        imports.append("import numpy as np")
        if needed := [name for name in FUNCTIONS if name != "erf" and self._uses(name)]:
            imports.append(f"from numpy import {', '.join(needed)}")
        parts = ["\n".join([*(f"# {line}" for line in comments), "", *imports])]
        for name, values in self._tables.items():
            numbers = _numbers(values, {"inf": "np.inf", "-inf": "-np.inf", "nan": "np.nan"})
            parts.append(f"{name} = np.array([\n{numbers}\n])")
        parts += [helper for name, helper in self._HELPERS if self._uses(name)]
        batch = [
            "def _predict_columns(x):",
            f"    y = np.zeros(({self.outputs}, x.shape[1]))",
            *self._lines,
            "    return y",
        ]
        sizes = ", ".join(map(str, self.input_shape))
        predict = _NUMPY_PREDICT.format(sizes=sizes, shape=self.input_shape, inputs=self.inputs, outputs=self.outputs)
        parts += ["\n".join(batch), predict]
        return "\n\n\n".join(parts)


_NUMPY_PREDICT = '''def predict(x):
    """(rows, {sizes}) -> (rows, {outputs})"""
    x = np.asarray(x, np.float64)
    if x.shape[1:] != {shape}:
        raise ValueError(f"Expected shape (rows, {sizes}), got {{x.shape}}.")
    batches = np.array_split(x.reshape(len(x), {inputs}), len(x) // 8192 + 1)
    return np.concatenate([_predict_columns(batch.T).T for batch in batches])
'''
