"""Finding out about a network by building it."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from uat.errors import UatError
from uat.models.network import Network, Shapes
from uat.usercode import blamed_on_user

_PROBE_ROWS = 7


@contextmanager
def seeded(*seed: int) -> Iterator[None]:
    """Seed torch's random stream on the CPU for a while."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(int(np.random.SeedSequence(seed).generate_state(1)[0]))
        yield


def probe(module: torch.nn.Module, inputs: int) -> torch.Tensor:
    """The module's outputs on a few fixed rows."""
    x = torch.tensor(np.sin(np.arange(1.0, 1 + _PROBE_ROWS * inputs) ** 2).reshape(-1, inputs))
    with torch.no_grad():
        return module(x.to(next(module.parameters())))


def saved_probe(net: Network, arrays: dict[str, np.ndarray]) -> np.ndarray:
    """What `probe` gives for a trained network. Loading checks it, to notice a change in the user's code."""
    return probe(net.load({name: torch.tensor(array) for name, array in arrays.items()}).eval(), net.inputs).numpy()


def survey(net: Network) -> tuple[Shapes, int, bool]:
    """The trained parameters' shapes, the count of all, and whether it acts differently in training."""
    module = net.build()
    shapes = {name: tuple(part.shape) for name, part in module.named_parameters() if part.requires_grad}
    if not shapes:
        raise UatError(f"{net.label} has no parameters to train.")
    with blamed_on_user(net.code or net.label), seeded(0):
        calm, training = probe(module.eval(), net.inputs), probe(module.train(), net.inputs)
    received = tuple(calm.shape) if isinstance(calm, torch.Tensor) else type(calm).__name__
    if received != (expected := (_PROBE_ROWS, net.outputs)):
        raise UatError(
            f"{net.code} was given shape {(_PROBE_ROWS, net.inputs)}. "
            f"Expected shape {expected} back, received {received}."
        )
    moody = not torch.allclose(calm, training, rtol=1e-6, atol=0, equal_nan=True)
    moody |= any(isinstance(part, torch.nn.modules.dropout._DropoutNd) and part.p > 0 for part in module.modules())
    return shapes, sum(part.numel() for part in module.parameters()), moody


def initial_state(net: Network, init: str, seed: int) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The flat trained weights, and by name the buffers and frozen parameters."""
    module = net.build(init, seed)
    state = {name: part.detach().numpy() for name, part in (*module.named_parameters(), *module.named_buffers())}
    return np.concatenate([state.pop(name).ravel() for name in net.shapes], dtype=np.float64), state
