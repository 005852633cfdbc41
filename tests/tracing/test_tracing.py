"""Traced formulas against autograd, before any kernel compiles them."""

import own_activations
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from uat.models.activation_modules import _Function
from uat.models.architecture import Architecture
from uat.models.module_info import with_module_info
from uat.tracing.operations import formula_of
from uat.tracing.trace import Tracer

FUNCTIONS = {
    name: getattr(torch, name)
    for name in [
        "neg",
        "reciprocal",
        "rsqrt",
        "sqrt",
        "square",
        "exp",
        "exp2",
        "expm1",
        "log",
        "log1p",
        "log2",
        "log10",
        "sin",
        "cos",
        "tan",
        "atan",
        "sinh",
        "cosh",
        "asinh",
        "asin",
        "acos",
        "acosh",
        "logit",
        "atanh",
        "erf",
        "erfc",
        "sinc",
        "abs",
        "sign",
        "ceil",
        "floor",
        "trunc",
        "round",
        "frac",
    ]
} | {
    "powers": lambda z: z**3 - z**-2 + z**0 + z.abs() ** 1.7 + 2**z + z**20.0,
    "clamps": lambda z: z.clamp(-0.5, 2) + z.clamp_min(0) + z.clamp_max(1) + z.clamp(max=z * z),
    "ties": lambda z: torch.maximum(z, z * z) + torch.minimum(z, 0 * z),
    "three arguments": lambda z: torch.addcmul(z, z, z, value=2) + torch.addcdiv(z, z, z.exp()) + z.lerp(z * z, 0.3),
    "divisions": lambda z: 1 - z % 1.5 + z.div(0.7, rounding_mode="floor") + torch.hypot(z, z + 1) + z.long(),
    "constants": lambda z: z.masked_fill(z < 0, 0.5) * torch.full_like(z, 2) + z.new_tensor([0.1]) * z,
    "reductions": lambda z: (s := torch.stack([z, z.sin()])).mean(0) + s.prod(0) + s.amin(0),
    **{
        name: getattr(own_activations, name)
        for name in ("gaussian", "root_of_relu", "straight_through", "in_place", "masks", "lean_swish")
    },
}
Z = torch.cat([torch.linspace(-4, 4, 41).double() + 0.013, torch.tensor([0, 0.5, 1, -1, 2.5])])


def assert_formula_is_autograds(function):
    formula = formula_of(Tracer().trace(_Function(function, {}), width=3).source)
    z = Z.clone().requires_grad_()
    expected = function(z[:, None])[:, 0]
    (expected_slope,) = torch.autograd.grad(expected.sum(), z)
    value, slope = formula(Z)
    torch.testing.assert_close(value, expected.double(), rtol=1e-11, atol=1e-11, equal_nan=True)
    is_defined = expected.isfinite() & expected_slope.isfinite()
    torch.testing.assert_close(slope[is_defined].double(), expected_slope[is_defined], rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_values_and_slopes_are_autograds_at_kinks_too(name):
    assert_formula_is_autograds(FUNCTIONS[name])


@pytest.mark.parametrize("name", ["SReLU", "TinyNetwork"])
def test_modules_that_compare_with_a_parameter_or_hold_layers(name):
    net, why_not = Tracer()(with_module_info(Architecture(1, 1, (70,), f"own_activations.{name}")))
    assert not why_not and len(net.traced.layers[0].trained) == {"SReLU": 1, "TinyNetwork": 9}[name]


def applied(operation, *parts):
    return lambda z: operation(*(part(z) for part in parts))


UNARY = st.sampled_from([torch.sin, torch.tanh, torch.relu, torch.abs, torch.atan, nn.ELU(), lambda z: 0.3 - z])
BINARY = st.sampled_from([torch.add, torch.mul, torch.maximum, lambda a, b: a / (1 + b * b)])


@given(
    st.recursive(
        st.just(lambda z: z),
        lambda parts: st.builds(applied, UNARY, parts) | st.builds(applied, BINARY, parts, parts),
        max_leaves=6,
    )
)
def test_any_composition(function):
    assert_formula_is_autograds(function)


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("softmax", "depends on other units or rows"),
        ("centred", "depends on other units or rows"),
        ("halves", "do not all have the same formula"),
        ("branching", "branches on them"),
        ("through_numpy", "into Python or NumPy"),
        ("by_rows", "with the number of rows"),
        ("Annealed", "changes from call to call"),
        ("Rebinding", "changes from call to call"),
        ("SharedBuffer", "share a parameter or a buffer"),
        ("Projected", "through .data or .detach() (own_activations.py, line"),
        ("Replaced", "changes its parameters"),
        ("Counting", "changes its parameters or buffers"),
        ("ThroughALambda", "reaches a parameter through a lambda"),
        ("noisy", "random"),
        ("bessel", "no formula for torch's special_i0e"),
        ("surrogate", "its backward pass is not"),
        ("clipping", "its backward pass is not"),
        ("Shared", "share a parameter"),
    ],
)
def test_what_is_no_fixed_function_of_one_unit_is_refused_with_the_reason(name, reason):
    net, why_not = Tracer()(with_module_info(Architecture(1, 1, (4, 4), f"own_activations.{name}")))
    assert net.traced is None and reason in why_not
