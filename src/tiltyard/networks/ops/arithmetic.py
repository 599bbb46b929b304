"""The quickest way for this processor to multiply matrices of a given shape.

The choice follows from the processor and the shape, and never from a timing, so a seeded run
repeats. benchmarks/arithmetic.py measures it.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

# Multiply-adds in one product. Below these, the call costs more than its arithmetic saves.
LARGE, _LARGE_FOR_BFLOAT16 = 4_000_000, 6_000_000
_LEAST_SIDE = 64  # for bfloat16. It also leaves policies' and values' last layers exact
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


def affine(x: Tensor, weight: Tensor, bias: Tensor, rounds: bool) -> Tensor:
    """`x @ weight.T + bias`, for [rows, inputs] and outside autograd."""
    if x.shape[0] * weight.numel() >= LARGE and x.is_cpu:
        if rounds and _suits_bfloat16(x, weight):
            return x.bfloat16().mm(weight.bfloat16().t()).float().add_(bias)
        if onednn := _onednn():
            return onednn(x, weight, bias)
    return nn.functional.linear(x, weight, bias)


def affine_backward(
    grad: Tensor, x: Tensor, weight: Tensor, rounds: bool, *, to_x: bool, out: Tensor | None
) -> Tensor | None:
    """Writes the weight's gradient to `out` if that is given, and returns x's if `to_x`."""
    is_large = x.shape[0] * weight.numel() >= LARGE and x.is_cpu
    if is_large and rounds and _suits_bfloat16(x, weight):
        grad = grad.bfloat16()
        if out is not None:
            out.copy_(grad.t().mm(x.bfloat16()))
        return grad.mm(weight.bfloat16()).float() if to_x else None
    is_thin = x.shape[1] < _THIN <= grad.shape[1]
    if out is not None and is_thin:
        out.copy_(x.t().mm(grad).t())
    elif out is not None:
        torch.mm(grad.t(), x, out=out)
    if not to_x:
        return None
    if is_large and (onednn := _onednn()):
        return onednn(grad, weight.t(), None)
    return weight.t().mm(grad.t()).t() if is_thin else grad.mm(weight)


def _suits_bfloat16(x: Tensor, weight: Tensor) -> bool:
    is_wide = min(x.shape[0], *weight.shape) >= _LEAST_SIDE
    return is_wide and x.shape[0] * weight.numel() >= _LARGE_FOR_BFLOAT16


@cache
def _processor() -> Mapping[str, Any]:
    """Empty for a torch that is too old to say."""
    return dict(getattr(torch.cpu, "get_capabilities", dict)())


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
