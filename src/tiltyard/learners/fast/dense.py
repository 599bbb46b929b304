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
from tiltyard.networks.memory import Memory

_silu_backward = torch.ops.aten.silu_backward.default


def is_plain(actor: Actor) -> bool:
    """Whether all that comes before its memory, if it has one, is dense layers."""
    body = actor.body
    return (
        all(sensor.kind == "vector" for sensor in actor.spec.sensors)
        and body.hyper is None
        and isinstance(body.layers[1], nn.SiLU)
    )


def shares(rows: int, valid: Tensor | None) -> Tensor | float:  # [rows, 1], or one for all
    """Each row's weight in a mean that leaves padding out."""
    return 1 / rows if valid is None else (valid / valid.sum())[:, None]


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


class Recall:
    """A memory among such layers. It is left to autograd, which takes it as one operation."""

    def __init__(self, memory: Memory) -> None:
        self._memory, self._parameters = memory, list(memory.parameters())

    def forward(self, x: Tensor, state: Tensor) -> Tensor:
        with torch.enable_grad():
            self._input = x.requires_grad_()
            self._output, _ = self._memory.forward(x, state)
        return self._output.detach()

    def backward(self, grad: Tensor) -> Tensor:
        with torch.enable_grad():  # given `grad` itself, autograd would import sympy: 30 MB
            total = torch.dot(self._output.flatten(), grad.flatten())
        grad, *grads = torch.autograd.grad(total, [self._input, *self._parameters])
        for parameter, each in zip(self._parameters, grads, strict=True):
            cast(Tensor, parameter.grad).copy_(each)
        del self._input, self._output
        return grad


class Stack:
    """A body's layers. Each way backward belongs to the last `forward`."""

    def __init__(self, body: Body) -> None:
        self._layers = [Layer(layer) for layer in body.layers if isinstance(layer, nn.Linear)]
        self._recall = Recall(body.memory) if body.memory else None

    def forward(self, x: Tensor, memory: Tensor | None = None) -> Tensor:
        self._sums = []
        for layer in self._layers:
            self._sums.append(layer.forward(x))
            x = nn.functional.silu(self._sums[-1])
        return self._recall.forward(x, cast(Tensor, memory)) if self._recall else x

    def backward(self, grad: Tensor) -> None:
        if self._recall:
            grad = self._recall.backward(grad)
        for layer in reversed(self._layers):
            grad = _silu_backward(grad, self._sums.pop())
            layer.backward(grad)
            if self._sums:
                grad = grad.mm(layer.weight)

    def input_gradient(self, grad: Tensor) -> Tensor:
        """For a body without memory. The parameters' gradients stay as they are."""
        for layer in reversed(self._layers):
            grad = _silu_backward(grad, self._sums.pop()).mm(layer.weight)
        return grad


class Regressor:
    """A critic: a body, and its heads."""

    def __init__(self, body: Body, heads: nn.Linear) -> None:
        self.body, self.heads = Stack(body), Layer(heads)

    def forward(self, x: Tensor, memory: Tensor | None = None) -> Tensor:
        return self.heads.forward(self.body.forward(x, memory))

    def fit(self, prediction: Tensor, target: Tensor, valid: Tensor | None = None) -> Tensor:
        """Differentiates half the mean squared error, and returns the whole of it."""
        error = prediction - target
        grad = error * (shares(len(error), valid) / error.shape[1])
        self.heads.backward(grad)
        self.body.backward(grad.mm(self.heads.weight))
        return torch.dot(grad.view(-1), error.view(-1))
