"""Running a tape as plain torch calls, with no autograd."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from typing import Any, cast

import torch
from torch import Tensor, fx, nn

from tiltyard.devices.recording.tape import Tape

# Values computed in one call, for a thread to repay its start. With fewer, it mostly holds the GIL.
_LEAST_WORK_APART = 200_000

_Part = Callable[[Sequence[Any]], dict[int, Tensor]]


class TorchCalls:
    """With a spare core, networks that do not depend on each other run side by side.

    For middling layers that gains more than torch's own threads, which meet after every operation.
    """

    def __init__(self, tape: Tape, has_spare_core: bool) -> None:
        ends = [*tape.outputs, *tape.writes]
        halves = _halves(tape, ends) if has_spare_core else [ends]
        self._first, *self._others = (_compiled(tape, half) for half in halves)

    def __call__(self, arguments: Sequence[Any]) -> list[Tensor]:
        later = [_second_core().submit(part, arguments) for part in self._others]
        try:
            results = self._first(arguments)
            for each in later:
                results |= each.result()
        finally:
            if later:
                wait(later)  # so that nothing is still being written after Ctrl-C
        return [results[index] for index in range(len(results))]


def _compiled(tape: Tape, ends: Sequence[fx.Node]) -> _Part:
    """A function from the arguments' leaves, to the outputs among `ends` by their places."""
    graph, nodes = fx.Graph(), tape.needed_for(ends)
    kept = {x: tape.constants[x] for x in nodes if tape.is_fixed(x)} | tape.state
    for node in nodes:  # a view of the weights, such as their transpose, stays one
        if (
            getattr(node.target, "is_view", False)
            and node.meta.get("base") in tape.state
            and node.args[0] in kept
        ):
            kept[node] = cast(Any, node.target)(
                kept[node.all_input_nodes[0]].detach(), *node.args[1:]
            )
    places = {node: index for index, node in tape.arguments.items()}
    copies = {x: graph.placeholder(f"input_{i}") for i, x in enumerate([*kept, *places])}
    for node in nodes:
        if node not in copies:
            copies[node] = graph.node_copy(node, copies.__getitem__)
            copies[node].target = _binding(node.target)
    for write in map(copies.get, tape.writes):  # a copy converts by itself, in one pass
        if write and _is_widening(source := write.all_input_nodes[1]):
            write.replace_input_with(source, source.all_input_nodes[0])
            graph.erase_node(source)
    results: Any = {index: copies[x] for index, x in enumerate(tape.outputs) if x in ends}
    graph.output(results)
    forward = fx.GraphModule(nn.Module(), graph).forward
    values, indices = [each.detach() for each in kept.values()], list(places.values())

    def run(arguments: Sequence[Any]) -> dict[int, Tensor]:
        # The LSTM keeps what its backward pass needs only while gradients are enabled.
        with torch.inference_mode(), torch.enable_grad():
            given = (torch.as_tensor(arguments[index]) for index in indices)
            outputs: dict[int, Tensor] = forward(*values, *given)
            return outputs

    return run


def _binding(operator: Any) -> Any:
    """torch's own Python function for it, if there is one: a call holds the GIL a third as long."""
    name = getattr(operator, "_opname", "")
    homes = torch._C._VariableFunctions, torch._C._nn, torch._C.TensorBase
    return next((getattr(home, name) for home in homes if hasattr(home, name)), operator)


def _is_widening(node: fx.Node) -> bool:
    is_cast = node.target is torch.ops.aten._to_copy.default and len(node.users) == 1
    return is_cast and node.meta["example"].dtype == torch.float32


def _halves(tape: Tape, ends: Sequence[fx.Node]) -> list[list[fx.Node]]:
    """Share `ends` out so that nothing which depends on weights is computed twice."""
    learned = set(tape.state)
    for node in tape.graph.nodes:
        if not learned.isdisjoint(node.all_input_nodes) and node not in tape.constants:
            learned.add(node)
    groups: list[set[fx.Node]] = []
    for end in ends:
        group = {end} | learned.intersection(tape.needed_for([end])) - tape.state.keys()
        joined = group.union(*(other for other in groups if other & group))
        groups = [other for other in groups if not other & group] + [joined]

    def work(nodes: set[fx.Node]) -> int:
        return sum(x.meta["example"].numel() for x in nodes if x.meta.get("base") is x)

    halves: list[set[fx.Node]] = [set(), set()]
    for group in sorted(groups, key=work, reverse=True):
        min(halves, key=work).update(group)
    if min(map(work, halves)) < _LEAST_WORK_APART:
        return [list(ends)]
    return [[end for end in ends if end in half] for half in halves]


@cache
def _second_core() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(1, "second-core", torch.set_num_threads, (1,))
