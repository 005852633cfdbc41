"""How large a network each solver takes, and roughly what a step costs. Known without importing SciPy."""

from uat.errors import InfeasibleError

DENSE_PARAMS = 4096
"""Up to this size `precise` keeps params x params matrices."""
MEMORY = 4e9
"""Bytes that one trial's solver may hold."""


def dense_bytes(params: int) -> float:
    return 3 * 8.0 * params**2


def lbfgs_bytes(params: int) -> float:
    return 80 * 8.0 * params


def check_lm(params: int) -> None:
    _check("lm", params, dense_bytes(params), "optim=precise or optim=lbfgs")


def check_lbfgs(params: int) -> None:
    _check("lbfgs", params, lbfgs_bytes(params), "optim=adam")


def _check(name: str, params: int, size: float, instead: str) -> None:
    if size > MEMORY:
        raise InfeasibleError(
            f"optim={name} would need {size / 1e9:,.1f} GB for {params:,} parameters; "
            f"the limit is {MEMORY / 1e9:g} GB. Use {instead}."
        )


def precise_bytes(params: int) -> float:
    return 2 * dense_bytes(params) if params <= DENSE_PARAMS else lbfgs_bytes(params)


def dense_step_seconds(params: int, terms: int, gradient_seconds: float) -> float:
    return 2e-4 + (terms + params / 2) * params * (params + 100) / 5e10


def lbfgs_step_seconds(params: int, terms: int, gradient_seconds: float) -> float:
    return 6e-5 + gradient_seconds + 5e-8 * params


def precise_step_seconds(params: int, terms: int, gradient_seconds: float) -> float:
    if params <= DENSE_PARAMS:
        return 1e-3 + dense_step_seconds(params, terms, gradient_seconds)
    return 12 * lbfgs_step_seconds(params, terms, gradient_seconds)


def dense_step_flop(params: int, rows: int, outputs: int) -> float:
    return (rows * outputs + params / 3) * params**2


def precise_step_flop(params: int, rows: int, outputs: int) -> float:
    return dense_step_flop(params, rows, outputs) if params <= DENSE_PARAMS else 60.0 * params * rows
