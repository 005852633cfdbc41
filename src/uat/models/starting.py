"""What each kind of network starts from."""

import numpy as np

from uat.data.sample import Sample
from uat.models.architecture import Architecture, Fourier, Siren
from uat.models.constructed import plain_weights
from uat.models.init import fourier_frequencies, initial_weights, siren_weights
from uat.models.kan import grids
from uat.models.kan.design import Kan
from uat.models.network import Network
from uat.settings import Settings


def initial_arrays(net: Network, sample: Sample, settings: Settings) -> dict[str, np.ndarray]:
    """A network's parameters and buffers before training, by name."""
    frequency, seed = settings.model.frequency, settings.seed
    if isinstance(net, Kan):
        return grids.initial_arrays(net, sample, seed)
    if isinstance(net, Siren):
        return net.unpack(siren_weights(net, frequency, seed))
    if isinstance(net, Fourier):
        frequencies = fourier_frequencies(net.inputs, net.widths[0], frequency, seed)
        return net.unpack(initial_weights(net.mlp, "auto", seed)) | {"frequencies": frequencies}
    if isinstance(net, Architecture) and net.plain:
        return net.unpack(plain_weights(net, sample, settings))
    from uat.models.survey import initial_state  # it loads torch

    return initial_state(net, settings.model.init, seed)
