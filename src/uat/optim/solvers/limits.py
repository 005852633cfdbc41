"""How a solver works at each size, and roughly what a step costs. Known without importing SciPy."""

from typing import NamedTuple

from uat.errors import InfeasibleError

MEMORY = 4e9
"""Bytes that L-BFGS may hold."""
MOST_TERMS = 8192
"""Rows times outputs in one solve over the rows, and in a sample of the rows."""
BROYDEN_PARAMS = 2048
"""Up to this size `precise` keeps a dense inverse Hessian."""
FLOP_A_STEP = 6.5e9
"""Under `precise`, a costlier iteration counts as several steps."""
_MOST_VALUES = 2**26
"""Of a Jacobian that is held whole."""
_FEWEST_ROWS = 16
_QR_SLOWDOWN = 4
_WORTH_ALL_ROWS = 8
"""A step on all rows may cost so many steps on a sample."""


class Method(NamedTuple):
    over_rows: bool
    rows: int
    """How many a step uses."""
    flop: float


def method_for(params: int, rows: int, outputs: int, units: int | None, orthogonal: bool = False) -> Method:
    """The cheapest way to a Gauss-Newton step.

    `units` counts the inputs and hidden units of an MLP whose layers give the Jacobian in factors, and is else None.
    """
    values_a_term = params if orthogonal or units is None else 2 * units
    fitting = max(_MOST_VALUES // (values_a_term * outputs), _FEWEST_ROWS)
    some_rows = min(rows, fitting, max(MOST_TERMS // outputs, _FEWEST_ROWS))
    slowdown = _QR_SLOWDOWN if orthogonal else 1

    def over_weights(count: int) -> Method:
        return Method(False, count, slowdown * params**2 * (count * outputs + params / 3))

    terms = some_rows * outputs
    over_rows = Method(True, some_rows, slowdown * terms**2 * (values_a_term + terms / 3))
    cheaper = min(over_weights(some_rows), over_rows, key=lambda method: method.flop)
    if some_rows == rows or orthogonal or params > MOST_TERMS:
        return cheaper
    is_affordable = params <= BROYDEN_PARAMS or over_weights(rows).flop <= _WORTH_ALL_ROWS * cheaper.flop
    return over_weights(rows) if is_affordable else cheaper


def lbfgs_bytes(params: int, terms: int = 0) -> float:
    return 80 * 8.0 * params


def check_lbfgs(params: int) -> None:
    if (size := lbfgs_bytes(params)) > MEMORY:
        raise InfeasibleError(
            f"L-BFGS would need {size / 1e9:,.1f} GB for {params:,} parameters; "
            f"the limit is {MEMORY / 1e9:g} GB. Use optim=lm or optim=adam."
        )


def lm_bytes(params: int, terms: int) -> float:
    side = min(params, terms, MOST_TERMS)
    held = max(min(terms * params, _MOST_VALUES), _FEWEST_ROWS * params)
    return 8.0 * (3 * side**2 + 3 * held)


def precise_bytes(params: int, terms: int) -> float:
    return lm_bytes(params, terms) + (3 * 8.0 * params**2 if params <= BROYDEN_PARAMS else lbfgs_bytes(params))


def lm_step_flop(params: int, rows: int, outputs: int) -> float:
    usual_units = 4 * round(params**0.5)
    return method_for(params, rows, outputs, usual_units).flop + 30.0 * params * rows


def lm_step_seconds(params: int, terms: int, gradient_seconds: float) -> float:
    return 5e-4 + 4 * gradient_seconds + lm_step_flop(params, terms, 1) / 5e10


def lbfgs_step_seconds(params: int, terms: int, gradient_seconds: float) -> float:
    return 6e-5 + gradient_seconds + 5e-8 * params


def precise_step_flop(params: int, rows: int, outputs: int) -> float:
    return min(lm_step_flop(params, rows, outputs), FLOP_A_STEP)


def precise_step_seconds(params: int, terms: int, gradient_seconds: float) -> float:
    return 1.5e-3 + 4 * gradient_seconds + precise_step_flop(params, terms, 1) / 5e10
