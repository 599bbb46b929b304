"""The list of operations that one call of a function makes, forward and backward."""

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, fx
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.weak import WeakIdKeyDictionary

from tiltyard.devices.recording.trees import leaves, mapped, tensors

aten = torch.ops.aten
# Their results follow from shapes alone.
_FILLS = {aten.zeros_like, aten.ones_like, aten.full_like, aten.new_zeros, aten.new_empty}
_NOT_REPEATABLE = {
    torch.Tag.data_dependent_output,
    torch.Tag.dynamic_output_shape,
    torch.Tag.nondeterministic_seeded,
}


class Unrecordable(Exception):
    """The function does something that a recording, or one executor, cannot repeat."""


class Tape(TorchDispatchMode):
    """Calls `function`, and keeps its operations as the nodes of a graph.

    A node's `meta` has an `example` of its result, the `base` node whose memory that shares, and
    the nodes that it must come `after`, since they changed an operand through another view.
    """

    def __init__(self, function: Callable[..., Any], arguments: Sequence[Any]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.graph = fx.Graph()
        self.state: dict[fx.Node, Tensor] = {}  # what it reads from outside: mostly weights
        self.writes: dict[fx.Node, Tensor] = {}  # the copies into state: mostly gradients
        self.constants: dict[fx.Node, Tensor] = {}
        self.last_change: dict[fx.Node, fx.Node] = {}  # by base
        self.refusal: str | None = None
        self._nodes = WeakIdKeyDictionary()
        self.arguments = {
            i: self._input(x) for i, x in enumerate(leaves(arguments)) if torch.is_tensor(x)
        }
        with self:
            self.result = function(*arguments)
        self.outputs = [self._node(each) for each in tensors([self.result])]
        read = [x for node, x in self.state.items() if node.users.keys() - self.writes.keys()]
        if {*map(_memory, read)} & {*map(_memory, self.writes.values())}:
            self.refusal = "it reads state that it also writes"

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or the first operation would import torch's compiler, which takes seconds

    def __torch_dispatch__(
        self, op: Any, types: object, args: Any = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        result = op(*args, **(options := dict(kwargs or {})))
        operands = mapped(lambda x: self._node(x) if torch.is_tensor(x) else x, (args, options))
        first: Any = operands[0][0] if args else None
        if op in (aten.detach.default, aten.alias.default):
            self._nodes[result] = first
            return result
        if op is aten.t.default and first.target is op and not self._changes([first]):
            self._nodes[result] = first.args[0]
            return result

        node = self.graph.call_function(op, *operands)
        node.meta["after"] = self._changes(node.all_input_nodes)
        is_constant = op.overloadpacket in _FILLS or (
            self.constants.keys() >= {*node.all_input_nodes, *node.meta["after"]}
        )
        if _NOT_REPEATABLE & {*op.tags}:
            self.refusal = f"it calls {op}"
        if op._schema.is_mutable:
            self._change(node, args[0], result)
        for index, each in enumerate(result if isinstance(result, tuple | list) else [result]):
            if torch.is_tensor(each):
                own = node if each is result else self._item(node, index)
                is_view = isinstance(first, fx.Node) and _memory(each) == _memory(args[0]) != 0
                self._register(each, own, first.meta["base"] if is_view else own)
                if is_constant:
                    self.constants[own] = each.clone()
        return result

    def needed_for(self, ends: Iterable[fx.Node]) -> list[fx.Node]:
        """Those nodes and all that they depend on, in order."""
        needed = set(ends)
        for node in reversed(self.graph.nodes):
            if node in needed and not self.is_fixed(node):
                needed.update(node.all_input_nodes, node.meta.get("after", ()))
        return [node for node in self.graph.nodes if node in needed]

    def is_fixed(self, node: fx.Node) -> bool:
        """Whether its result can be kept from this call."""
        return node in self.constants and node.meta["base"] not in self.last_change

    def _change(self, node: fx.Node, changed: Tensor, result: Any) -> None:
        base = node.all_input_nodes[0].meta["base"]
        if node.target is aten.copy_.default and node.args[0] in self.state:
            self.writes[node] = changed
        elif result is not changed or base.op == "placeholder":
            self.refusal = f"{node.target} changes an argument or state"
        else:
            self.last_change[base] = node

    def _changes(self, operands: Iterable[fx.Node]) -> list[fx.Node]:
        latest = ((each, self.last_change.get(each.meta["base"])) for each in operands)
        return [change for each, change in latest if change and change > each]

    def _node(self, tensor: Tensor) -> fx.Node:
        if tensor not in self._nodes:
            self.state[self._input(tensor)] = tensor
        node: fx.Node = self._nodes[tensor]
        return node

    def _input(self, tensor: Tensor) -> fx.Node:
        node = self.graph.placeholder("input")
        self._register(tensor, node, node)
        return node

    def _item(self, node: fx.Node, index: int) -> fx.Node:
        return self.graph.call_function(operator.getitem, (node, index))

    def _register(self, tensor: Tensor, node: fx.Node, base: fx.Node) -> None:
        example = torch.empty(tensor.shape, dtype=tensor.dtype, device="meta")
        node.meta |= {"example": example, "base": base}
        self._nodes[tensor] = node


def _memory(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()
