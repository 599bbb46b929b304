"""A MinGRU (Feng et al. 2024). Its gates ignore its state, so a whole sequence trains at once."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from tiltyard.networks.layer_norm import LayerNorm
from tiltyard.networks.layers import dense, stack
from tiltyard.networks.ops.basic import add, concat
from tiltyard.networks.ops.onnx_ops import OnnxOps
from tiltyard.networks.ops.primitive import Block, Ops, Primitive, Value

_GATE_BIASES = -1.5, 4.6  # to begin with, for time scales from about 1 step to 100


def linear_scan(factors: Tensor, terms: Tensor) -> Tensor:
    """Along the first axis, each term plus its factor times the result before. Outside autograd."""
    factors, results, reach = factors.clone(), terms.clone(), 1
    while reach < len(results):  # each pass doubles how far the sums reach
        results[reach:] += factors[reach:] * results[:-reach]
        factors[reach:] = factors[reach:] * factors[:-reach]
        reach *= 2
    return results


class _Scan(torch.autograd.Function):
    """The gradient of a scan is a scan backward. Autograd would take five times the operations."""

    @staticmethod
    def forward(ctx: Any, factors: Tensor, terms: Tensor) -> Tensor:
        ctx.save_for_backward(factors, results := linear_scan(factors, terms))
        return results

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor]:
        factors, results = ctx.saved_tensors
        to_terms = linear_scan(factors.roll(-1, 0).flip(0), grad.flip(0)).flip(0)
        return to_terms * torch.cat([torch.zeros_like(results[:1]), results[:-1]]), to_terms


_scan: Callable[[Tensor, Tensor], Tensor] = _Scan.apply


def _torch(
    gate: Tensor, new: Tensor, memory: Tensor, signs: Tensor, counts: Tensor | None
) -> tuple[Tensor, Tensor]:
    keep = gate.sigmoid()
    keep, terms = keep * signs, (1 - keep) * new
    if counts is None:
        keep, terms = keep.view(-1, *memory.shape), terms.view(-1, *memory.shape)
    else:  # a sequence that has ended keeps its state
        is_real = (torch.arange(len(memory)) < counts[:, None]).to(gate.device)
        keep = memory.new_ones(len(counts), *memory.shape).index_put_((is_real,), keep)
        terms = torch.zeros_like(keep).index_put_((is_real,), terms)
    states = _scan(torch.cat([keep[:1], keep]), torch.cat([memory[None], terms]))[1:]
    return states.flatten(0, 1) if counts is None else states[is_real], states[-1]


def _onnx(
    graph: OnnxOps, gate: str, new: str, memory: str, signs: Tensor, _: None
) -> tuple[str, str]:
    """One step, on a memory of [batch, 1, size]."""
    op, size = graph.op, len(signs)
    before = op("Mul", graph.reshape(memory, size), graph.weight(signs))
    state = op("Add", new, op("Mul", op("Sigmoid", gate), op("Sub", before, new)))
    return state, graph.reshape(state, 1, size)


min_gru = Primitive(torch=_torch, onnx=_onnx)


class MinGRU(Block):
    """Adds to its input what it makes of that and of its state.

    It starts by adding nothing, so it can join a trained network. Every second unit changes its
    sign at each step (Grazzi et al. 2025), without which it cannot tell just when it saw a thing.
    """

    signs: Tensor

    def __init__(self, inputs: int, size: int) -> None:
        super().__init__()
        self.width, self.size = inputs, size
        self.gate, self.new = dense(inputs, size, gain=0.1), dense(inputs, size)
        self.gate.bias.detach().copy_(torch.linspace(*_GATE_BIASES, size))
        self.register_buffer("signs", 1 - 2 * (torch.arange(size) % 2).float(), persistent=False)
        self.norm = LayerNorm()
        self.mix = stack([inputs + size, inputs], layer_norm=True)
        self.out = dense(inputs, inputs)
        nn.init.zeros_(self.out.weight)

    def compute(self, ops: Ops, x: Value, memory: Value, counts: Tensor | None = None) -> Value:
        """As `LSTM.compute`."""
        gate, new = self.gate.compute(ops, x), self.new.compute(ops, x)
        states, memory = ops(min_gru, gate, new, memory, self.signs, counts)
        mixed = self.mix.compute(ops, ops(concat, x, self.norm.compute(ops, states)))
        return ops(add, x, self.out.compute(ops, mixed)), memory
