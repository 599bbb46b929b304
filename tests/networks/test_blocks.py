import pytest
import torch

from tests.networks.forms import assert_forms_agree
from tiltyard.networks.hypernetwork import HyperLayer
from tiltyard.networks.layer_norm import LayerNorm
from tiltyard.networks.layers import stack
from tiltyard.networks.ops.basic import ACTIVATIONS, add, clamp, concat
from tiltyard.networks.ops.primitive import Block

X, Y = torch.randn(2, 6, 4, generator=torch.Generator().manual_seed(1))


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("layer_norm", [False, True])
def test_dense_layers(activation, layer_norm):
    assert_forms_agree(stack([4, 5, 3], activation, layer_norm=layer_norm), X)


def test_layer_normalisation_worked_by_hand():
    norm = LayerNorm(2)
    norm.weight.data, norm.bias.data = torch.tensor([2.0, 3.0]), torch.tensor([0.0, 1.0])
    # The mean is 20, and each value lies one standard deviation from it.
    torch.testing.assert_close(norm(torch.tensor([[10.0, 30.0]])), torch.tensor([[-2.0, 4.0]]))
    assert_forms_agree(LayerNorm(), X)


def test_a_value_that_is_used_twice():
    class Residual(Block):
        def __init__(self):
            super().__init__()
            self.first, self.second = stack([8, 3]), stack([3, 3])

        def compute(self, ops, x, y):
            hidden = self.first.compute(ops, ops(concat, x, ops(clamp, y, -0.5, 0.5)))
            return ops(add, hidden, self.second.compute(ops, hidden))

    assert_forms_agree(Residual(), X, Y)


def test_a_layer_whose_weights_follow_a_goal():
    assert_forms_agree(HyperLayer(4, 3, 4, "swish"), X, Y)
