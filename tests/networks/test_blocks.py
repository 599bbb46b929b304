import pytest
import torch

from tests.networks.forms import assert_forms_agree
from tiltyard.networks.hypernetwork import HyperLayer
from tiltyard.networks.layer_norm import LayerNorm
from tiltyard.networks.layers import stack
from tiltyard.networks.min_gru import MinGRU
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


def disturbed_min_gru():
    torch.manual_seed(0)
    layer = MinGRU(4, 6).double()
    torch.nn.init.normal_(layer.out.weight)
    return layer


def test_a_new_min_gru_passes_its_input_on():
    assert MinGRU(4, 6)(X, torch.randn(2, 6))[0].equal(X)


def test_a_min_gru_gives_a_sequence_the_states_and_gradients_of_its_steps_in_turn():
    layer, x = disturbed_min_gru(), torch.randn(7, 3, 4).double().requires_grad_()
    first = state = torch.randn(3, 6).double().requires_grad_()
    for step in x:
        keep = layer.gate(step).sigmoid()
        state = keep * torch.tensor([1, -1] * 3) * state + (1 - keep) * layer.new(step)
    found = layer(x.flatten(0, 1), first)[1]
    torch.testing.assert_close(found, state)
    gradients = (torch.autograd.grad(each.square().sum(), [x, first]) for each in (found, state))
    torch.testing.assert_close(*gradients)


def test_a_min_gru_ends_each_sequence_at_its_own_length():
    layer, x, memory = disturbed_min_gru(), torch.randn(4, 4).double(), torch.randn(2, 6).double()
    outputs, after = layer(x, memory, torch.tensor([2, 1, 1]))
    longer, shorter = layer(x[[0, 2, 3]], memory[:1]), layer(x[[1]], memory[1:])
    torch.testing.assert_close(outputs[[0, 2, 3, 1]], torch.cat([longer[0], shorter[0]]))
    torch.testing.assert_close(after, torch.cat([longer[1], shorter[1]]))
