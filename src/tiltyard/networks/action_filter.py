"""The last stage of a smooth model, which keeps its actions near those of its last decision."""

from typing import NamedTuple

import torch
from onnx import TensorProto

from tiltyard.networks.ops.onnx_ops import BATCH, OnnxOps, Value
from tiltyard.specs import ActionSpec

_SHARPNESS = 3.0  # some chance stays, since it is how many policies get out of a loop
_HALF_LAG = 4.0  # the strength at which the lag is a half


class ActionFilter(NamedTuple):
    """Any filter also takes the noise out of continuous actions, and makes choices less random."""

    hysteresis: float = 0.0  # added to the logit of each branch's last choice
    lag: float = 0.0  # the share of a continuous action that is its last value

    @classmethod
    def of_strength(cls, choices: float, continuous: float) -> "ActionFilter":
        """On one scale for both kinds of action, from 0 upwards."""
        return cls(choices, continuous / (continuous + _HALF_LAG))


class FilterGraph:
    """Writes a model's memory, in which a filter's state follows that of the network.

    The state is all zeros as an episode begins, and the first actions then pass unchanged.
    """

    def __init__(
        self,
        graph: OnnxOps,
        given: ActionFilter | None,
        actions: ActionSpec,
        network_size: int,
        low_passes: int,
    ) -> None:
        self._graph, self._actions, self._filter = graph, actions, given or ActionFilter()
        self._sharpens = given is not None
        # A model cannot tell whether the game takes its sampled choices or its likeliest ones.
        choices = 2 * len(actions.branches) if self._filter.hysteresis else 0
        lagging = 2 * actions.continuous * low_passes if self._filter.lag else 0
        self.size = network_size + choices + lagging
        self._read, self._states = 0, list[Value]()
        self._before = graph.input("recurrent_in", [BATCH, 1, self.size]) if self.size else ""
        self.network_memory, self._network_size = self._before, network_size
        if self.size > network_size:
            self._before = graph.reshape(self._before, self.size)
            if network_size:
                self.network_memory = graph.reshape(self._last(network_size), 1, network_size)

    def low_pass(self, action: Value) -> Value:
        if not self._filter.lag:
            return action
        op, size = self._graph.op, self._actions.continuous
        last, lag = self._last(size), self._last(size)
        action = op("Add", action, op("Mul", op("Sub", last, action), lag))
        self._states += action, op("Add", op("Mul", action, 0.0), self._filter.lag)
        return action

    def favour_last(self, branches: list[Value]) -> list[Value]:
        """The logits of each branch. What is then chosen must go to `remember`."""
        if self._filter.hysteresis:
            branches = [
                self._graph.op("Add", logits, self._bonus(size))
                for logits, size in zip(branches, self._actions.branches, strict=True)
            ]
        return [self._graph.op("Mul", x, _SHARPNESS) if self._sharpens else x for x in branches]

    def remember(self, *choices: Value) -> None:
        """They are counted from 1, so that 0 is no choice."""
        if self._filter.hysteresis:
            op = self._graph.op
            self._states += [op("Add", op("Cast", x, to=TensorProto.FLOAT), 1.0) for x in choices]

    def memory_after(self, network: Value) -> Value:
        if not self._states:
            return network
        own = [self._graph.reshape(network, self._network_size)] if self._network_size else []
        return self._graph.reshape(self._graph.concat([*own, *self._states]), 1, self.size)

    def _bonus(self, size: int) -> Value:
        """One-hot, from operators that both engines are known to run."""
        op, numbers = self._graph.op, torch.arange(1.0, size + 1)
        distance = self._graph.dense(self._last(1), torch.ones(size, 1), -numbers)
        is_last = op("Relu", op("Add", op("Mul", op("Mul", distance, distance), -1.0), 1.0))
        return op("Mul", is_last, self._filter.hysteresis)

    def _last(self, size: int) -> Value:
        """The next columns of the memory. They are read in the order in which they are written."""
        self._read += size
        return self._graph.slice(self._before, self._read - size, self._read)
