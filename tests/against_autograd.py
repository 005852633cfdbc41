"""The check that every engine must pass: its losses, gradients and predictions against autograd's."""

import numpy as np
import pytest
import torch
from helpers import torch_loss

from uat.losses import LOSSES
from uat.models.activation_modules import built_in
from uat.models.activations import ACTIVATIONS
from uat.models.architecture import Architecture
from uat.models.init import initial_weights
from uat.models.module_info import with_module_info
from uat.models.modules import load_module
from uat.tracing.trace import Tracer

TOLERANCE = {"float32": 3e-5, "float64": 1e-12}
ON_KERNELS = [name for name, activation in ACTIVATIONS.items() if activation.formula]
LOSSES_ON_KERNELS = [name for name, loss in LOSSES.items() if loss.formula]


def largest_spread(activation):
    """The sine never saturates, so the rounding of a huge sum moves it, in autograd as much as in a kernel."""
    return 100.0 if activation == "sin" else 1e6


def autograd(net, weights, x, y, loss):
    """The network written out by hand, in float64."""
    flat = torch.tensor(weights, dtype=torch.float64, requires_grad=True)
    h, start = torch.tensor(x), 0
    for index, (rows, fan_in) in enumerate(net.layers):
        matrix, bias = flat[start : start + rows * (fan_in + 1)].split([rows * fan_in, rows])
        h, start = h @ matrix.view(rows, fan_in).T + bias, start + rows * (fan_in + 1)
        if index < len(net.widths):
            unit = built_in(net.unit)
            h = unit(h[:, : rows // 2]) * h[:, rows // 2 :] if net.unit.gated else unit(h)
    value = torch_loss(loss)(h, torch.tensor(y))
    value.backward()
    return value.item(), flat.grad.numpy(), h.detach().numpy()


def check(trainer, loss="mse"):
    pack = trainer.pack
    for index, net in enumerate(pack.nets):
        noise = 0.05 * np.random.default_rng(index).standard_normal(net.params)
        trainer.set_weights(index, initial_weights(net, "auto", index) + noise)
    (batch,) = trainer.batches(0, 1)
    losses, tolerance = trainer.losses(batch, np.arange(len(pack)), backward=True), TOLERANCE[pack.dtype.name]
    for index, net in enumerate(pack.nets):
        weights = trainer.get_weights(index)
        x = pack.x.astype(pack.dtype).astype(np.float64)
        value, gradient, predicted = autograd(net, weights, x, pack.y, loss)
        assert float(losses[index]) == pytest.approx(value, rel=tolerance)
        ours = trainer.to_host(trainer.gradients[pack.span(index)])
        np.testing.assert_allclose(ours, gradient, rtol=0, atol=tolerance * np.abs(gradient).max())
        ours = trainer.predict(index, weights, batch)
        np.testing.assert_allclose(ours, predicted, rtol=0, atol=tolerance * np.abs(predicted).max())


def traced_net(name, widths, inputs=3, outputs=2, **options):
    """With an activation of `own_activations`, or any import path."""
    path = name if "." in name else f"own_activations.{name}"
    net, why_not = Tracer()(with_module_info(Architecture(inputs, outputs, widths, path, **options)))
    assert not why_not, why_not
    return net


def check_with_module(trainer):
    """Against the torch module that defines the network, with a row of its Jacobian too."""
    pack, tolerance = trainer.pack, 10 * TOLERANCE[trainer.pack.dtype.name]

    def assert_close(ours, expected):
        np.testing.assert_allclose(ours, expected, rtol=0, atol=tolerance * np.abs(expected).max())

    for index in range(len(pack)):
        weights = trainer.get_weights(index)
        trainer.set_weights(index, weights + 0.1 * np.random.default_rng(index).random(len(weights)))
    (batch,) = trainer.batches(0, 1)
    losses = trainer.losses(batch, np.arange(len(pack)), backward=True)
    for index, net in enumerate(pack.nets):
        weights = trainer.get_weights(index)
        module = load_module(net, net.unpack(weights.astype(np.float64)) | pack.initial_buffers(index))
        parameters = [module.get_parameter(name) for name in net.shapes]

        def gradient_of(value, parameters=parameters):
            parts = torch.autograd.grad(value, parameters, retain_graph=True, materialize_grads=True)
            return np.concatenate([part.numpy().ravel() for part in parts])

        predicted = module(torch.tensor(pack.x.astype(pack.dtype)).double())
        loss = torch.nn.functional.mse_loss(predicted, torch.tensor(pack.y))
        assert float(losses[index]) == pytest.approx(loss.item(), rel=tolerance)
        assert_close(trainer.to_host(trainer.gradients[pack.span(index)]), gradient_of(loss))
        assert_close(trainer.predict(index, weights, batch), predicted.detach().numpy())
        jacobian = trainer.to_host(trainer.jacobian(index, weights, batch, net.outputs - 1))
        assert_close(jacobian[:, -1], gradient_of(predicted[-1, -1]))
