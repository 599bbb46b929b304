"""The quickest way for this processor to multiply matrices of a given shape.

The choice follows from the processor and the shape, and never from a timing, so a seeded run
repeats.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

# Multiply-adds in one product, from which each way saves more than its call and conversions cost.
_FOR_ONEDNN, _FOR_ONEDNN_TRANSPOSED = 1_500_000, 3_000_000
_FOR_BFLOAT16, _FOR_BFLOAT16_BACKWARD = 6_000_000, 3_000_000
_LEAST_SIDE = 64  # for rounded results. It leaves policies' and values' last layers exact
_THIN = 32  # columns, below which torch's product is up to five times quicker transposed


@dataclass
class Arithmetic:
    """Where one layer may round its operands to bfloat16. Weights and results stay float32."""

    rounds_forward: bool = False
    rounds_backward: bool = False


def allow_bfloat16(network: nn.Module, *, forward: bool) -> None:
    for layer in network.modules():
        if isinstance(own := getattr(layer, "arithmetic", None), Arithmetic):
            own.rounds_forward, own.rounds_backward = forward, True


def has_bfloat16() -> bool:
    return bool(_processor().get("avx512_bf16"))


def operands(x: Tensor, weight: Tensor, own: Arithmetic) -> tuple[Tensor, Tensor]:
    """For `affine`, and then for `affine_backward`, so that each is rounded only once."""
    if own.rounds_forward and _is_large(x, weight, _FOR_BFLOAT16, _LEAST_SIDE):
        return x.bfloat16(), weight.bfloat16()
    return x, weight


def affine(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """`x @ weight.T + bias`, for [rows, inputs] and outside autograd."""
    if x.dtype != bias.dtype:  # `operands` has rounded them
        return x.mm(weight.t()).float().add_(bias)
    if _is_large(x, weight, _FOR_ONEDNN) and (onednn := _onednn()):
        return onednn(x, weight, bias)
    return nn.functional.linear(x, weight, bias)


def affine_backward(
    grad: Tensor, x: Tensor, weight: Tensor, own: Arithmetic, *, to_x: bool
) -> tuple[Tensor | None, Tensor]:
    """The gradients for `x`, if that is wanted, and for `weight`."""
    if own.rounds_backward and _is_large(x, weight, _FOR_BFLOAT16_BACKWARD, _THIN):
        grad = grad.bfloat16()
        to_weight = grad.t().mm(x.bfloat16()).float()
        return grad.mm(weight.bfloat16()).float() if to_x else None, to_weight
    is_thin = x.shape[1] < _THIN <= grad.shape[1]
    onednn = _onednn() if _is_large(x, weight, _FOR_ONEDNN) else None
    if is_thin:
        to_weight = x.t().mm(grad).t()
    elif onednn and _is_large(x, weight, _FOR_ONEDNN_TRANSPOSED):
        to_weight = onednn(grad.t(), x.t(), None)
    else:
        to_weight = grad.t().mm(x)
    if not to_x:
        return None, to_weight
    if onednn:
        return onednn(grad, weight.t(), None), to_weight
    return weight.t().mm(grad.t()).t() if is_thin else grad.mm(weight), to_weight


def _is_large(x: Tensor, weight: Tensor, multiply_adds: int, side: int = 0) -> bool:
    rows = x.shape[0]
    return rows * weight.numel() >= multiply_adds and min(rows, *weight.shape) >= side and x.is_cpu


@cache
def _processor() -> Mapping[str, Any]:
    return torch.cpu.get_capabilities()


@cache
def _onednn() -> Callable[[Tensor, Tensor, Tensor | None], Tensor] | None:
    """For AMD's AVX-512, which torch's usual library leaves unused. The call is private."""
    if not (_processor().get("avx512_f") and "AMD" in _processor().get("cpu_name", "")):
        return None

    def linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        result: Tensor = torch.ops.mkldnn._linear_pointwise.default(x, weight, bias, "none", [], "")
        return result

    x, weight = torch.arange(6.0).view(2, 3), torch.arange(12.0).view(3, 4).t()
    example = x, weight, torch.arange(4.0)
    try:
        return linear if linear(*example).equal(nn.functional.linear(*example)) else None
    except (AttributeError, RuntimeError):
        return None
