"""The polynomial from which both kernels get the normal distribution's tail, and so GELU."""

import functools

TAIL_SCALE = 3.5


@functools.cache
def tail_coefficients(bits: int) -> list[float]:
    """Phi(-a) / (t phi(a)) as a polynomial in t - 1/2, where t = 1 / (1 + a / TAIL_SCALE).

    The least-squares fit is weighted, so that the absolute errors of Phi and of a Phi are below rounding. As in
    torch's GELU, the tiny values far out have fewer correct digits.
    """
    import mpmath

    terms, reach = (6, 5.0) if bits == 32 else (15, 8.0)
    with mpmath.workdps(40):
        smallest = TAIL_SCALE / (TAIL_SCALE + reach)
        rows, targets = [], []
        for angle in mpmath.linspace(0, mpmath.pi, 3 * terms):
            t = smallest + (1 - smallest) * (1 + mpmath.cos(angle)) / 2
            a = TAIL_SCALE * (1 / t - 1)
            rows.append([(1 + a) * mpmath.npdf(a) * t * (t - 0.5) ** power for power in reversed(range(terms))])
            targets.append((1 + a) * mpmath.ncdf(-a))
        return [float(c) for c in mpmath.qr_solve(rows, targets)[0]]
