"""Typed formulas. Python's parser reads the text; only the arithmetic listed here is ever carried out."""

import ast
import functools
import math
import re
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from uat.errors import UatError, nearest

MAX_LENGTH = 4000
MAX_NESTING = 200

type Term = Callable[[np.ndarray], Any]


def _special(name: str) -> Callable[..., Any]:
    def call(*arguments: Any) -> Any:
        import scipy.special

        return getattr(scipy.special, name)(*arguments)

    return call


_FROM_NUMPY = (
    "sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh arccosh arctanh "
    "exp expm1 log log1p log2 log10 sqrt cbrt abs sign floor ceil round sinc"
)
FUNCTIONS: dict[str, tuple[Callable[..., Any], int]] = {
    **{name: (getattr(np, name), 1) for name in _FROM_NUMPY.split()},
    **{name: (_special(name), 1) for name in ("erf", "gamma", "j0", "j1")},
    **{name: (_special(name), 2) for name in ("ellipkinc", "ellipeinc")},
    "asin": (np.arcsin, 1),
    "acos": (np.arccos, 1),
    "atan": (np.arctan, 1),
    "ln": (np.log, 1),
    "relu": (lambda x: np.maximum(x, 0.0), 1),
    "sigmoid": (_special("expit"), 1),
    "atan2": (np.arctan2, 2),
    "hypot": (np.hypot, 2),
    "min": (np.minimum, 2),
    "max": (np.maximum, 2),
    "where": (np.where, 3),
}
"""Each function and its number of arguments."""

_CONSTANTS = {"pi": math.pi, "e": math.e}
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.Mod: np.mod,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
}
AS_TYPED = str.maketrans(
    {
        "^": "**",
        "\N{GREEK SMALL LETTER PI}": "pi",
        "\N{MINUS SIGN}": "-",
        "\N{MULTIPLICATION SIGN}": "*",
        "\N{MIDDLE DOT}": "*",
        "\N{SUPERSCRIPT TWO}": "**2",
        "\N{SUPERSCRIPT THREE}": "**3",
        "\N{NO-BREAK SPACE}": " ",
        "\n": " ",
    }
)


class Formula:
    """A function of `x0, x1, ...`, or of `x` alone. `[f, g]` has two outputs."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._variables: set[str] = set()
        if len(text) > MAX_LENGTH:
            raise UatError(f"The formula has {len(text):,} characters; the limit is {MAX_LENGTH:,}.")
        try:
            with warnings.catch_warnings(action="ignore"):
                body = ast.parse(text.translate(AS_TYPED).strip(), mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            hint = " Write every product with *, as in 2*x." if re.search(r"[\d)]\s*[a-z(]", text) else ""
            raise self._error(f"does not parse: {getattr(error, 'msg', 'it is too intricate')}.{hint}") from None
        parts = body.elts if isinstance(body, ast.List) and body.elts else [body]
        self._terms = [self._compile(part, 0) for part in parts]
        self.outputs = len(parts)
        self.uses_bare_x = "x" in self._variables
        self.inputs = max((int(name[1:] or 0) + 1 for name in self._variables), default=0)
        """How many inputs it needs at least."""

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return Formula, (self.text,)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """(rows, inputs) -> (rows, outputs)"""
        with np.errstate(all="ignore"):
            return np.stack([np.broadcast_to(term(x), len(x)) for term in self._terms], axis=1)

    def _error(self, problem: str) -> UatError:
        shown = self.text if len(self.text) < 200 else self.text[:200] + "..."
        return UatError(f"The formula {shown!r} {problem}")

    def _compile(self, node: ast.expr, nesting: int) -> Term:
        if nesting > MAX_NESTING:
            raise self._error(f"nests or chains more than {MAX_NESTING} operations.")

        def applied(function: Callable[..., Any], *operands: ast.expr) -> Term:
            terms = [self._compile(operand, nesting + 1) for operand in operands]
            return lambda x: np.asarray(function(*(term(x) for term in terms)), np.float64)

        match node:
            case ast.Constant(int() | float() as value) if not isinstance(value, bool):
                number = np.float64(value if abs(value) < 1e308 else math.inf)
                return lambda _: number
            case ast.Name(name):
                return self._name(name)
            case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
                return applied(_OPERATORS[type(op)], operand)
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]) if type(op) in _OPERATORS:
                return applied(_OPERATORS[type(op)], left, right)
            case ast.Call(ast.Name(name), arguments, []):
                if name not in FUNCTIONS:
                    raise self._error(f"calls the unknown function {name!r}. {nearest(name, FUNCTIONS)}")
                function, count = FUNCTIONS[name]
                if name in ("min", "max") and len(arguments) > count:
                    return applied(lambda *values: functools.reduce(function, values), *arguments)
                if len(arguments) != count:
                    raise self._error(f"gives {name} {len(arguments)} arguments; it takes {count}.")
                return applied(function, *arguments)
        piece = ast.get_source_segment(self.text.translate(AS_TYPED).strip(), node)
        raise self._error(f"has {piece!r}, which is not arithmetic. Use + - * / ^ % < >, numbers and functions.")

    def _name(self, name: str) -> Term:
        if name in _CONSTANTS:
            return lambda _: np.float64(_CONSTANTS[name])
        if not re.fullmatch(r"x[0-9]{0,4}", name):
            raise self._error(f"has the unknown name {name!r}. Inputs are x0, x1, ... (or x); constants pi and e.")
        self._variables.add(name)
        column = int(name[1:] or 0)
        return lambda x: x[:, column]


def constant(text: str) -> float:
    """The value of a formula without inputs, such as `2*pi`."""
    formula = Formula(text)
    if formula.inputs or formula.outputs > 1:
        raise UatError(f"Expected a number, not {text!r}.")
    return float(formula(np.empty((1, 0)))[0, 0])
