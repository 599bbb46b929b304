"""Running a tape in onnxruntime, whose operations cost far less to start than torch's."""

import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, fx

from tiltyard.devices.recording.onnx_forms import FORMS, Graph, Symbol
from tiltyard.devices.recording.tape import Tape, Unrecordable
from tiltyard.devices.runtime import open_session


class OnnxProgram:
    """It works directly on the memory of torch's weights and gradients."""

    def __init__(self, tape: Tape) -> None:
        self._graph, self._tape = Graph(), tape
        self._inputs: dict[str, Tensor] = {}
        self._outputs: dict[str, Tensor] = {}
        self._values: dict[fx.Node, Any] = {}
        for node in tape.needed_for([*tape.outputs, *(x.all_input_nodes[1] for x in tape.writes)]):
            value = self._translated(node)
            example = node.meta.get("example")
            self._values[node] = value if example is None else Symbol.of(value, example)
        for node, place in tape.writes.items():
            self._output(node.all_input_nodes[1], place)
        self._results = [self._output(node, _like(node)).numpy() for node in tape.outputs]
        arguments = ((index, self._values.get(node)) for index, node in tape.arguments.items())
        self._places = [(index, self._inputs[name].numpy()) for index, name in arguments if name]

        self._session = open_session(self._graph.model(), repeats=True)
        self._binding = binding = self._session.io_binding()
        for bind, named in [
            (binding.bind_input, self._inputs),
            (binding.bind_output, self._outputs),
        ]:
            for name, tensor in named.items():
                bind(name, "cpu", 0, tensor.detach().numpy().dtype, tensor.shape, tensor.data_ptr())

    def __call__(self, arguments: Sequence[Any]) -> list[Tensor]:
        for index, place in self._places:
            value = arguments[index]
            place[...] = value if isinstance(value, float) else value.numpy()
        self._session.run_with_iobinding(self._binding)
        return [torch.from_numpy(each.copy()) for each in self._results]

    def _translated(self, node: fx.Node) -> Any:
        if node in self._tape.constants:
            return self._graph.constant(self._tape.constants[node].numpy(force=True))
        if node.op == "placeholder":
            self._inputs[node.name] = tensor = self._tape.state.get(node, _like(node))
            return self._graph.input(node.name, *_described(tensor))
        arguments: Any = fx.map_arg((node.args, node.kwargs), self._values.__getitem__)
        if node.target is operator.getitem:
            return operator.getitem(*arguments[0])
        name = str(node.target).split(".")[1].strip("_")
        if name not in FORMS or node.meta["after"]:
            raise Unrecordable(f"{node.target} has no ONNX form here")
        return FORMS[name](self._graph, node.meta.get("example"), *arguments[0], **arguments[1])

    def _output(self, node: fx.Node, place: Tensor) -> Tensor:
        self._outputs[name := f"output_{len(self._outputs)}"] = place
        self._graph.output(name, self._graph.op("Identity", self._values[node]), *_described(place))
        return place


def _like(node: fx.Node) -> Tensor:
    return torch.empty(node.meta["example"].shape, dtype=node.meta["example"].dtype)


def _described(tensor: Tensor) -> tuple[torch.Size, str]:
    if not tensor.is_contiguous():
        raise Unrecordable("its state is not contiguous")
    return tensor.shape, str(tensor.dtype).removeprefix("torch.")
