"""What each kind of network starts from."""

import numpy as np

from uat.data.sample import Sample
from uat.models.architecture import Architecture, Fourier, Siren
from uat.models.constructed import plain_weights
from uat.models.init import fourier_frequencies, initial_weights, layer_arrays, siren_weights
from uat.models.kan import grids
from uat.models.kan.design import Kan
from uat.models.network import Network
from uat.settings import Settings


def initial_arrays(net: Network, sample: Sample, settings: Settings) -> dict[str, np.ndarray]:
    """A network's parameters and buffers before training, by name."""
    frequency, seed = float(settings.model.frequency), settings.seed
    if isinstance(net, Kan):
        return grids.initial_arrays(net, sample, seed)
    if isinstance(net, Siren):
        return net.unpack(siren_weights(net, frequency, seed))
    if isinstance(net, Fourier):
        frequencies = fourier_frequencies(net.inputs, net.widths[0], frequency, seed)
        return net.unpack(initial_weights(net.mlp, "auto", seed)) | {"frequencies": frequencies}
    if isinstance(net, Architecture) and not net.code:
        return net.unpack(plain_weights(net, sample, settings))
    if isinstance(net, Architecture) and net.traced and net.traced.initial is not None:
        arrays = layer_arrays(net, settings.model.init, seed, net.traced.gain)
        as_in_the_module = {name: array.astype(np.float32) for name, array in arrays.items()}
        return as_in_the_module | dict(net.traced.initial)
    from uat.models.module_info import initial_state  # it loads torch

    return initial_state(net, settings.model.init, seed)
