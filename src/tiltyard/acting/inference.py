"""Runs an actor for the agents that wait: NumPy in, NumPy out."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from torch import Tensor

from tiltyard.devices.recording.cuda_graph import captured_if
from tiltyard.devices.runtime import Floats, open_session
from tiltyard.networks.actor import Actor
from tiltyard.networks.distribution import packed_size
from tiltyard.networks.ops.onnx_ops import BATCH, OnnxOps


class Inference(Protocol):
    def __call__(
        self, observations: Sequence[NDArray[Any]], mask: NDArray[np.bool_], memory: Floats
    ) -> tuple[Floats, Floats]:
        """Returns the packed action distribution and the next memory."""

    def refresh(self) -> None:
        """Take up the actor's weights after an update. Its normalisers are always current."""


def inference_for(
    actor: Actor, updates_often: bool = False, cuda_graphs: bool = False
) -> Inference:
    on_cpu = actor.device.type == "cpu"
    return OnnxInference(actor, updates_often) if on_cpu else TorchInference(actor, cuda_graphs)


class OnnxInference:
    """For the CPU, where onnxruntime answers a small batch several times sooner than torch."""

    def __init__(self, actor: Actor, updates_often: bool = False) -> None:
        self._graph = graph = OnnxOps()
        spec, memory_size = actor.spec, actor.body.memory_size
        self._sensor_names = [f"obs_{index}" for index in range(len(spec.sensors))]
        self._masked, self._recurrent = bool(spec.actions.branches), bool(memory_size)

        observations = []
        for name, sensor in zip(self._sensor_names, spec.sensors, strict=True):
            x = graph.input(name, [BATCH, *sensor.shape], sensor.dtype)
            if sensor.dtype == "uint8":
                x = graph.op("Div", graph.op("Cast", x, to=onnx.TensorProto.FLOAT), 255.0)
            observations.append(x)
        mask = memory = ""
        if self._masked:
            mask = graph.input("mask", [BATCH, spec.actions.choices], "bool")
            mask = graph.op("Cast", mask, to=onnx.TensorProto.FLOAT)
        if self._recurrent:
            memory = graph.input("memory", [BATCH, 1, memory_size])

        emitted = actor.compute(graph, actor.normalizers.compute(graph, observations), mask, memory)
        parts = [part for part in (emitted.mean, emitted.log_std, *(emitted.logits or ())) if part]
        graph.output("packed", graph.concat(parts), [BATCH, packed_size(spec.actions)])
        self._outputs = ["packed"]
        if self._recurrent:
            graph.output("next_memory", emitted.memory, [BATCH, 1, memory_size])
            self._outputs.append("next_memory")
        # Filters that are part of the session are applied twice as fast, but each update then costs
        # a new session. That pays, unless there is an update every few steps.
        self._built_in = [] if updates_often else graph.filters
        self._session: Any = None
        self.refresh()

    def __call__(
        self, observations: Sequence[NDArray[Any]], mask: NDArray[np.bool_], memory: Floats
    ) -> tuple[Floats, Floats]:
        feed = self._feed
        if self._session is None:  # only now, since not all weights that are loaded get to act
            self._session = open_session(self._graph.model(as_inputs=feed))
        feed.update(zip(self._sensor_names, observations, strict=True))
        if self._masked:
            feed["mask"] = mask
        if self._recurrent:
            feed["memory"] = memory[:, None]
        results = self._session.run(self._outputs, feed)
        return results[0], results[1][:, 0] if self._recurrent else memory

    def refresh(self) -> None:
        self._feed = {k: v for k, v in self._graph.weights().items() if k not in self._built_in}
        if self._built_in:
            self._session = None


class TorchInference:
    """For actors on an accelerator."""

    def __init__(self, actor: Actor, cuda_graphs: bool = False) -> None:
        self._actor, self._device = actor, actor.device
        self._size = packed_size(actor.spec.actions)
        self._run = captured_if(cuda_graphs, self._outputs, actor.device)

    def __call__(
        self, observations: Sequence[NDArray[Any]], mask: NDArray[np.bool_], memory: Floats
    ) -> tuple[Floats, Floats]:
        outputs = self._run(*map(torch.tensor, (mask, memory, *observations))).numpy(force=True)
        return outputs[:, : self._size], outputs[:, self._size :]

    def refresh(self) -> None:
        """Nothing to do: the actor itself runs."""

    @torch.no_grad()
    def _outputs(self, *inputs: Tensor) -> Tensor:
        """Side by side, since each transfer waits for the device."""
        mask, memory, *observations = (each.to(self._device) for each in inputs)
        actions, memory = self._actor(observations, mask, memory)
        return torch.cat([actions.mean, actions.log_std, *actions.branches, memory], dim=1)
