"""Layer and RMS normalisation of a tile's pre-activations, over the units of each point.

`saved` has a row for each unit and each of the norm's parameters, which ends up with the derivatives by that parameter.
Until then the first set holds the normalised values. `scale` is one row, for 1 / sqrt(variance + eps).
"""

from uat.engines.numba.compiling import Pointer, internal
from uat.engines.numba.products import STRIDE
from uat.engines.numba.simd import fill, lanes, load, sqrt, store
from uat.models.architecture import NORM_EPS


@internal
def norm_forward(
    z: Pointer, saved: Pointer, scale: Pointer, weights: Pointer, centres: bool, units: int, points: int
) -> None:
    """In place. A norm that `centres` has biases after its weights."""
    end = units * STRIDE
    for p in range(0, points, lanes(z)):
        mean = variance = fill(z, 0.0)
        if centres:
            for at in range(p, end, STRIDE):
                mean += load(z + at)
            mean = mean / units
        for at in range(p, end, STRIDE):
            deviation = load(z + at) - mean
            variance += deviation * deviation
        factor = 1.0 / sqrt(variance / units + NORM_EPS)
        store(scale + p, factor)
        for j in range(units):
            at = j * STRIDE + p
            normalised = (load(z + at) - mean) * factor
            store(saved + at, normalised)
            store(z + at, normalised * weights[j] + fill(z, weights[units + j] if centres else 0.0))


@internal
def norm_backward(
    delta: Pointer, saved: Pointer, scale: Pointer, weights: Pointer, centres: bool, units: int, points: int
) -> None:
    """Replace the derivatives by the norm's outputs by those by its inputs.

    With n the normalised values and g = weight * delta, they are scale * (g - mean(g) - n mean(g n)).
    """
    for p in range(0, points, lanes(delta)):
        mean = along = fill(delta, 0.0)
        for j in range(units):
            g = load(delta + (j * STRIDE + p)) * weights[j]
            mean += g
            along += g * load(saved + (j * STRIDE + p))
        mean = mean / units if centres else fill(delta, 0.0)
        along, factor = along / units, load(scale + p)
        for j in range(units):
            at = j * STRIDE + p
            by_output, normalised = load(delta + at), load(saved + at)
            store(delta + at, (by_output * weights[j] - mean - normalised * along) * factor)
            store(saved + at, by_output * normalised)
            if centres:
                store(saved + (units * STRIDE + at), by_output)
