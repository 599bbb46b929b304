"""The recurrent layer: an LSTM, as in ML-Agents, or a MinGRU."""

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from tiltyard.config.sections.network import MemorySettings
from tiltyard.networks.min_gru import MinGRU
from tiltyard.networks.ops.onnx_ops import OnnxOps
from tiltyard.networks.ops.primitive import Block, Ops, Primitive, Value

_FORGET_GATE = 1  # torch orders the gates input, forget, cell, output
_ONNX_GATE_ORDER = (0, 3, 1, 2)  # input, output, forget, cell


def _torch(
    x: Tensor, memory: Tensor, lstm: nn.LSTM, counts: Tensor | None
) -> tuple[Tensor, Tensor]:
    state = tuple(half.contiguous() for half in memory.unsqueeze(0).chunk(2, dim=2))
    if counts is None:
        outputs, state = lstm(x.reshape(-1, len(memory), x.shape[1]), state)
    else:
        (outputs, *_), state = lstm(PackedSequence(x, counts), state)
    return outputs.flatten(0, -2), torch.cat(state, dim=2).squeeze(0)


def _onnx(graph: OnnxOps, x: str, memory: str, lstm: nn.LSTM, _: None) -> tuple[str, str]:
    """One step, on a memory of [batch, 1, size].

    Barracuda recognises an LSTM only in exactly this arrangement of transposes and slices.
    """

    def reordered(*names: str) -> Tensor:
        gates = [lstm.get_parameter(name).chunk(4) for name in names]
        return torch.cat([each[i] for each in gates for i in _ONNX_GATE_ORDER]).unsqueeze(0)

    width, steps = lstm.hidden_size, graph.reshape(x, 1, lstm.input_size)
    state = graph.transpose(memory, 1, 0, 2)
    hidden, cell = (graph.slice(state, start, start + width, axis=2) for start in (0, width))
    outputs, *halves = graph.multi_op(
        "LSTM",
        3,
        graph.transpose(steps, 1, 0, 2),
        graph.weight(lambda: reordered("weight_ih_l0")),
        graph.weight(lambda: reordered("weight_hh_l0")),
        graph.weight(lambda: reordered("bias_ih_l0", "bias_hh_l0")),
        *("", hidden, cell),
        hidden_size=width,
    )
    outputs = graph.transpose(graph.op("Squeeze", outputs, axes=[1]), 1, 0, 2)
    memory = graph.transpose(graph.concat(halves, axis=2), 1, 0, 2)
    return graph.reshape(outputs, width), memory


lstm = Primitive(torch=_torch, onnx=_onnx)


class LSTM(Block):
    """Its state is one vector of `size`: the hidden half, then the cell half."""

    def __init__(self, inputs: int, size: int) -> None:
        super().__init__()
        self.width, self.size = size // 2, size
        self.lstm = nn.LSTM(inputs, self.width)
        for name, parameter in self.lstm.named_parameters():
            for index, gate in enumerate(parameter.detach().chunk(4)):
                if name.startswith("weight"):
                    nn.init.xavier_uniform_(gate)
                else:
                    gate.fill_(float(index == _FORGET_GATE))

    def compute(
        self,
        ops: Ops,
        x: Value,  # [time * sequences, inputs] time-major
        memory: Value,  # [sequences, size] before the first step
        counts: Tensor | None = None,  # [time] on the CPU
    ) -> Value:  # [time * sequences, size / 2], and the memory after the last step
        """With `counts`, the longest sequences come first, and so many have a row at each time."""
        return ops(lstm, x, memory, self.lstm, counts)


Memory = LSTM | MinGRU  # each has a state of `size`, and gives `width` features


def build_memory(inputs: int, settings: MemorySettings) -> Memory:
    return (MinGRU if settings.cell == "min_gru" else LSTM)(inputs, settings.memory_size)
