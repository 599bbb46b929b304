"""Plain dense layers with their backward pass written out.

On a small minibatch autograd spends more time recording and replaying operations than computing
them. These serve gradients derived by hand for the commonest kind of network, which the tests
compare with autograd's. They overwrite each parameter's `.grad`, so its optimiser must exist first.
"""

from typing import cast

import torch
from torch import Tensor, nn

from tiltyard.networks.actor import Actor
from tiltyard.networks.body import Body

_silu_backward = torch.ops.aten.silu_backward.default


def is_plain(actor: Actor) -> bool:
    body = actor.body
    return (
        all(sensor.kind == "vector" for sensor in actor.spec.sensors)
        and (body.hyper, body.memory) == (None, None)
        and isinstance(body.layers[1], nn.SiLU)
    )


class Layer:
    """A linear layer's tensors, fetched once: attribute look-ups on modules are slow."""

    def __init__(self, layer: nn.Linear) -> None:
        self.weight, self.bias = layer.weight.detach(), layer.bias.detach()
        self.transposed = self.weight.T
        self.weight_grad, self.bias_grad = cast(Tensor, layer.weight.grad), layer.bias.grad

    def forward(self, x: Tensor) -> Tensor:
        self._input = x
        return torch.addmm(self.bias, x, self.transposed)

    def backward(self, grad: Tensor) -> None:
        torch.mm(grad.t(), self._input, out=self.weight_grad)
        torch.sum(grad, 0, out=self.bias_grad)
        del self._input


class Stack:
    """A body's layers. Each way backward belongs to the last `forward`."""

    def __init__(self, body: Body) -> None:
        self._layers = [Layer(layer) for layer in body.layers if isinstance(layer, nn.Linear)]

    def forward(self, x: Tensor) -> Tensor:
        self._sums = []
        for layer in self._layers:
            self._sums.append(layer.forward(x))
            x = nn.functional.silu(self._sums[-1])
        return x

    def backward(self, grad: Tensor) -> None:
        for layer in reversed(self._layers):
            grad = _silu_backward(grad, self._sums.pop())
            layer.backward(grad)
            if self._sums:
                grad = grad.mm(layer.weight)

    def input_gradient(self, grad: Tensor) -> Tensor:
        """The parameters' gradients stay as they are."""
        for layer in reversed(self._layers):
            grad = _silu_backward(grad, self._sums.pop()).mm(layer.weight)
        return grad


class Regressor:
    """A critic: a body, and its heads."""

    def __init__(self, body: Body, heads: nn.Linear) -> None:
        self.body, self.heads = Stack(body), Layer(heads)

    def forward(self, x: Tensor) -> Tensor:
        return self.heads.forward(self.body.forward(x))

    def fit(self, prediction: Tensor, target: Tensor) -> Tensor:
        """Differentiates half the mean squared error, and returns the whole of it."""
        error = prediction - target
        grad = error / error.numel()
        self.heads.backward(grad)
        self.body.backward(grad.mm(self.heads.weight))
        return torch.dot(grad.view(-1), error.view(-1))
