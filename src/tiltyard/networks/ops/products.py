"""The primitives that multiply by weights: dense layers and convolutions."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from tiltyard.networks.ops.arithmetic import Arithmetic, affine, affine_backward, operands
from tiltyard.networks.ops.onnx_ops import OnnxOps
from tiltyard.networks.ops.primitive import Primitive

Pair = tuple[int, int]
_LARGE = 200_000  # multiply-adds, for a quicker product to repay autograd's call into Python
_LEAST_PIXELS = 100_000  # values in a batch of images, for bfloat16 to repay its conversions


def _linear(x: Tensor, weight: Tensor, bias: Tensor, arithmetic: Arithmetic) -> Tensor:
    if x.dim() == 2 and not torch.is_grad_enabled():
        return affine(*operands(x, weight, arithmetic), bias)
    if x.numel() * weight.shape[0] < _LARGE or not x.is_cpu:
        return nn.functional.linear(x, weight, bias)
    rows = _large_linear(x.flatten(0, -2), weight, bias, arithmetic)
    return rows if x.dim() == 2 else rows.view(*x.shape[:-1], -1)


class _LargeLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, own: Arithmetic) -> Tensor:
        ctx.save_for_backward(*(factors := operands(x, weight, own)))
        ctx.arithmetic = own
        return affine(*factors, bias)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        if torch.is_grad_enabled():  # for a second derivative, as in GAIL's penalty
            return grad.mm(weight), grad.t().mm(x), grad.sum(0), None
        found = affine_backward(grad, x, weight, ctx.arithmetic, to_x=ctx.needs_input_grad[0])
        return *found, grad.sum(0), None


_large_linear: Callable[..., Tensor] = _LargeLinear.apply


def _linear_onnx(graph: OnnxOps, x: str, weight: Tensor, bias: Tensor, _: Arithmetic) -> str:
    if graph.ranks[x] == 2:
        return graph.dense(x, weight, bias)
    product = graph.op("MatMul", x, graph.weight(lambda: weight.T))
    return graph.op("Add", graph.weight(bias), product)


linear = Primitive(torch=_linear, onnx=_linear_onnx)


def _convolve(
    x: Tensor, weight: Tensor, bias: Tensor, stride: Pair, padding: Pair, arithmetic: Arithmetic
) -> Tensor:
    if not (arithmetic.rounds_backward and x.numel() >= _LEAST_PIXELS):
        return torch.conv2d(x, weight, bias, stride, padding)
    down, across = stride
    if across > 1 and not (padding[1] or x.shape[3] % across or weight.shape[3] % across):
        x, weight, stride = _folded(x, across), _folded(weight, across), (down, 1)
    return _rounded_convolution(x, weight, bias, stride, padding, arithmetic)


def _folded(maps: Tensor, columns: int) -> Tensor:
    """With each few columns as one, of more channels. If channels lie last, nothing is copied.

    oneDNN multiplies bfloat16 in pairs of channels, and is slow with few of them or with a stride.
    """
    rows, channels, height, _ = maps.shape
    return maps.movedim(1, 3).reshape(rows, height, -1, columns * channels).movedim(3, 1)


class _RoundedConvolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, *options: Any) -> Tensor:
        *ctx.window, arithmetic = options
        if not arithmetic.rounds_forward:
            ctx.save_for_backward(x, weight)
            return torch.conv2d(x, weight, bias, *ctx.window)
        ctx.save_for_backward(x := x.bfloat16(), weight := weight.bfloat16())
        return torch.conv2d(x, weight, bias.bfloat16(), *ctx.window).float()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = (each.bfloat16() for each in ctx.saved_tensors)
        options = [len(weight)], *ctx.window, (1, 1), False, (0, 0), 1, ctx.needs_input_grad[:3]
        found = torch.ops.aten.convolution_backward(grad.bfloat16(), x, weight, *options)
        return *(each if each is None else each.float() for each in found), None, None, None


_rounded_convolution: Callable[..., Tensor] = _RoundedConvolution.apply


def _convolve_onnx(
    graph: OnnxOps, x: str, weight: Tensor, bias: Tensor, stride: Pair, padding: Pair, _: Arithmetic
) -> str:
    graph.filters += graph.weight(weight), graph.weight(bias)
    window = {"kernel_shape": weight.shape[2:], "pads": padding * 2, "strides": stride}
    return graph.op("Conv", x, *graph.filters[-2:], dilations=[1, 1], group=1, **window)


convolve = Primitive(torch=_convolve, onnx=_convolve_onnx)
