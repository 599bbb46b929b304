import pytest
import torch
from torch import nn

from tests.learners.harness import make_trainer
from tiltyard.networks.ops import arithmetic
from tiltyard.networks.ops.arithmetic import Arithmetic
from tiltyard.networks.ops.products import convolve, linear

EXACT, BACKWARD, BOTH = Arithmetic(), Arithmetic(False, True), Arithmetic(True, True)


def errors(function, reference, *shapes):
    """Of the result, and of the gradients for the input and the weight, against float64's."""
    torch.manual_seed(0)
    given, results = [torch.randn(each) for each in shapes], []
    for compute, kind in ((function, torch.float32), (reference, torch.float64)):
        x, weight, bias = (each.to(kind, copy=True).requires_grad_() for each in given)
        result = compute(x, weight, bias)
        slope = torch.linspace(-1, 1, result.numel(), dtype=torch.float64).mul(999).sin()
        result.backward(slope.to(kind).view(result.shape))
        results.append([result.detach(), x.grad, weight.grad, bias.grad])
    *found, to_bias = (float((a - b).norm() / b.norm()) for a, b in zip(*results, strict=True))
    assert max(*found, to_bias) < 0.03
    return ["rounded" if each > 1e-4 else "exact" for each in found]


@pytest.mark.parametrize(
    ("shape", "outputs", "own", "expected"),
    [
        ((256, 256), 256, EXACT, "exact exact exact"),
        ((256, 256), 256, BACKWARD, "exact rounded rounded"),
        ((16, 16, 256), 256, BOTH, "rounded rounded rounded"),
        ((256, 128), 128, BOTH, "exact rounded rounded"),  # which share a conversion
        ((128, 128), 128, BOTH, "exact exact exact"),  # too small
        ((2048, 512), 8, BOTH, "exact exact exact"),  # a last layer
        ((2048, 8), 512, BOTH, "exact exact exact"),
    ],
)
def test_a_dense_layer_rounds_only_where_it_may(shape, outputs, own, expected):
    shapes = shape, (outputs, shape[-1]), (outputs,)
    found = errors(lambda *x: linear.torch(*x, own), nn.functional.linear, *shapes)
    assert found == expected.split()


@pytest.mark.parametrize(
    ("own", "expected"),
    [(EXACT, "exact exact exact"), (BACKWARD, "exact rounded rounded"), (BOTH, "rounded " * 3)],
)
@pytest.mark.parametrize(
    ("width", "kernel", "padding"), [(20, 4, 0), (20, 4, 1), (21, 4, 0), (20, 5, 0)]
)
def test_a_convolution_rounds_only_where_it_may(own, expected, width, kernel, padding):
    window = (2, 2), (padding, padding)  # only the first has its columns folded
    shapes = (16, 16, 23, width), (8, 16, kernel, kernel), (8,)
    found = errors(
        lambda *x: convolve.torch(*x, *window, own), lambda *x: torch.conv2d(*x, *window), *shapes
    )
    assert found == expected.split()


def test_a_large_layer_has_a_second_derivative():
    layer, x = nn.Linear(256, 256), torch.randn(256, 256, requires_grad=True)
    result = linear.torch(x, layer.weight, layer.bias, EXACT)
    torch.autograd.grad(result.sum(), x, create_graph=True)[0].sum().backward()
    assert layer.weight.grad.unique().tolist() == [256]


def test_a_private_call_that_is_missing_or_wrong_is_not_used(monkeypatch):
    monkeypatch.setattr(arithmetic, "_processor", lambda: {"avx512_f": 1, "cpu_name": "AMD"})
    wrong = type("Call", (), {"default": staticmethod(lambda x, *_: x)})
    for call in (wrong, None):
        monkeypatch.setattr(torch.ops.mkldnn, "_linear_pointwise", call, raising=False)
        assert arithmetic._onednn.__wrapped__() is None


@pytest.mark.parametrize("kind", ["ppo", "poca", "sac", "auto"])
@pytest.mark.parametrize("is_on", [False, True])
def test_the_policys_outputs_are_never_rounded(kind, is_on):
    learner = make_trainer(kind, machine={"bfloat16": is_on}).learner

    def of(*networks):
        layers = (x for each in networks if isinstance(each, nn.Module) for x in each.modules())
        return [x.arithmetic for x in layers if hasattr(x, "arithmetic")]

    assert of(learner.actor)
    assert all(each == Arithmetic(False, is_on) for each in of(learner.actor))
    assert Arithmetic(is_on, is_on) in of(*learner.own_parts().values())
