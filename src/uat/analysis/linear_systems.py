"""Systems of linear equations, in exact arithmetic."""

import ast
import operator
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import sympy
from sympy import Matrix

from uat.data.formula import AS_TYPED
from uat.errors import UatError

MAX_SIZE = 50
_OPERATORS = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv}
_TOKEN = re.compile(r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,2}(?![\w.]))?|[^\W\d]\w*|\*\*|\S")


def expression(text: str) -> Any:
    """Read sums, products and powers, with `2x` for `2*x`. The text is parsed, never executed."""
    tokens, atoms, code = _TOKEN.findall(text.translate(AS_TYPED)), {}, ""
    for index, token in enumerate(tokens):
        number = bool(re.match(r"\.?\d", token))
        if number or token.isidentifier():
            if index and number and re.match(r"\.?\d", tokens[index - 1]):
                raise UatError(f"Cannot read {text.strip()!r}: {tokens[index - 1]} and {token} have no sign between.")
            atoms[f"a{index}"], token = sympy.Rational(token) if number else sympy.Symbol(token), f"a{index}"
        if token == "(" and index and re.fullmatch(r"[^\W\d]{2,}\d*", tokens[index - 1]):
            raise UatError(f"{text.strip()!r} is not linear: it calls {tokens[index - 1]}. Write a product with *.")
        code += f"*{token}" if re.search(r"[\w)]$", code) and re.match(r"[\w(]", token) else token

    def value(node: ast.expr) -> Any:
        match node:
            case ast.Name(name):
                return atoms[name]
            case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, operand):
                return -value(operand) if isinstance(sign, ast.USub) else value(operand)
            case ast.BinOp(left, ast.Pow(), right):
                base, power = value(left), value(right)
                if power.is_Integer and abs(power) <= 100 and len(str(base)) < 40:
                    return base**power
                raise UatError(f"{text.strip()!r} is not linear, or has a power that is not a small whole number.")
            case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                return _OPERATORS[type(op)](value(left), value(right))
        raise SyntaxError

    try:
        result = value(ast.parse(code, mode="eval").body)
    except SyntaxError, RecursionError, MemoryError, ValueError:
        raise UatError(f"Cannot read {text.strip()!r}. Use numbers, names, + - * / and brackets.") from None
    if result.has(sympy.zoo, sympy.nan):
        raise UatError(f"{text.strip()!r} divides by zero.")
    return result


@dataclass(frozen=True)
class LinearSystem:
    """a @ unknowns = b"""

    a: Any
    b: Any
    unknowns: tuple[Any, ...]

    def __post_init__(self) -> None:
        if not self.unknowns or max(self.a.shape) > MAX_SIZE:
            raise UatError(
                f"A system needs 1 to {MAX_SIZE} equations and unknowns; this one has {self.a.rows} and {self.a.cols}."
            )

    @classmethod
    def from_equations(cls, equations: Sequence[str]) -> LinearSystem:
        differences = []
        for text in equations:
            if len(sides := re.split("==?", text)) != 2:
                raise UatError(f'{text!r} needs exactly one "=". Quote each equation, as in "2x + y = 3".')
            differences.append(expression(sides[0]) - expression(sides[1]))
        symbols = set().union(*(each.free_symbols for each in differences))
        unknowns = sorted(symbols, key=lambda symbol: (len(symbol.name), symbol.name))
        for symbol in unknowns:
            if len(symbol.name) > 1 and set(symbol.name) <= {*"xyz", *(each.name for each in unknowns)}:
                raise UatError(f"{symbol} is not linear: it reads as a product of unknowns. If it is one, rename it.")
        for text, difference in zip(equations, differences, strict=True):
            if any(difference.diff(symbol).free_symbols for symbol in difference.free_symbols):
                raise UatError(f"{text!r} is not linear: it multiplies, raises or divides by unknowns.")
        a = Matrix(len(equations), len(unknowns), lambda i, j: differences[i].diff(unknowns[j]))
        return cls(a, Matrix([-each.subs(dict.fromkeys(unknowns, 0)) for each in differences]), tuple(unknowns))

    @classmethod
    def from_augmented(cls, rows: Sequence[Sequence[Any]], names: Sequence[str] = ()) -> LinearSystem:
        matrix, count = Matrix(rows), len(rows[0]) - 1
        names = names or ("xyz"[:count] if count <= 3 else [f"x{index + 1}" for index in range(count)])
        return cls(matrix[:, :-1], matrix[:, -1], tuple(map(sympy.Symbol, names)))

    @property
    def kind(self) -> str:
        """`independent` has one solution, `dependent` infinitely many, and `inconsistent` none."""
        pivots = self.a.row_join(self.b).rref()[1]
        return "inconsistent" if self.a.cols in pivots else "independent" if len(pivots) == self.a.cols else "dependent"

    def solution(self) -> dict[Any, Any]:
        """Each unknown, in terms of those that are free. If there is no solution, the least-squares one."""
        (values,) = sympy.linsolve((self.a.T * self.a, self.a.T * self.b), *self.unknowns)
        return dict(zip(self.unknowns, values, strict=True))

    def equations(self) -> list[str]:
        return [f"{left} = {right}" for left, right in zip(self.a * Matrix(self.unknowns), self.b, strict=True)]


def _shown(matrix: Any) -> str:
    widths = [max(len(str(cell)) for cell in matrix.col(j)) for j in range(matrix.cols)]
    rows = ([str(cell).rjust(width) for cell, width in zip(row, widths, strict=True)] for row in matrix.tolist())
    return "\n".join(f"  [ {'  '.join(row[:-1])} | {row[-1]} ]" for row in rows)


def elimination(system: LinearSystem) -> Iterator[str]:
    """Gauss-Jordan, with the augmented matrix after each column."""
    matrix, row = system.a.row_join(system.b), 0
    yield _shown(matrix)
    for column in range(system.a.cols):
        if (pivot := next((i for i in range(row, matrix.rows) if matrix[i, column]), None)) is None:
            continue
        steps = [f"swap R{row + 1} and R{pivot + 1}"] if pivot != row else []
        matrix.row_swap(row, pivot)
        if (lead := matrix[row, column]) != 1:
            steps.append(f"R{row + 1} -> ({1 / lead}) R{row + 1}")
            matrix[row, :] /= lead
        for other in range(matrix.rows):
            if other != row and (factor := matrix[other, column]):
                steps.append(f"R{other + 1} -> R{other + 1} {'+-'[bool(factor > 0)]} ({abs(factor)}) R{row + 1}")
                matrix[other, :] -= factor * matrix[row, :]
        if steps:
            yield f"{'; '.join(steps)}\n{_shown(matrix)}"
        row += 1


def substitution(system: LinearSystem) -> Iterator[str]:
    solved: dict[Any, Any] = {}
    for number, (left, right) in enumerate(zip(system.a * Matrix(system.unknowns), system.b, strict=True), 1):
        reduced = left
        for unknown, value in solved.items():
            reduced = sympy.expand(reduced.subs(unknown, value))
        heading = f"{'Substitute into equation' if reduced != left else 'Equation'} {number}: {reduced} = {right}"
        if unknown := next((each for each in system.unknowns if reduced.has(each)), None):
            solved[unknown] = sympy.expand(unknown - (reduced - right) / reduced.coeff(unknown))
            yield f"{heading}, so {unknown} = {solved[unknown]}"
        else:
            yield f"{heading}, which {'always holds' if reduced == right else 'is a contradiction'}"
            if reduced != right:
                return
    known: dict[Any, Any] = {}
    for unknown, value in reversed(solved.items()):
        known[unknown] = sympy.expand(value.subs(known))
        if known[unknown] != value:
            yield f"Substitute back: {unknown} = {value} = {known[unknown]}"


def cramer(system: LinearSystem) -> Iterator[str]:
    if not system.a.is_square:
        yield "Cramer's rule does not apply: it needs as many equations as unknowns."
        return
    determinant = system.a.det()
    yield f"D = det {system.a.tolist()} = {determinant}"
    if not determinant:
        yield "As D = 0, Cramer's rule does not apply: there is no single solution."
        return
    for column, unknown in enumerate(system.unknowns):
        replaced = system.a.copy()
        replaced[:, column] = system.b
        numerator = replaced.det()
        value = numerator / determinant
        yield f"D_{unknown} = det {replaced.tolist()} = {numerator}, so {unknown} = D_{unknown} / D = {value}"


METHODS = {"elimination": elimination, "substitution": substitution, "cramer": cramer}
