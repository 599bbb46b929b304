"""Writes down, as an ONNX graph, the torch operations that a function makes."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from tiltyard.devices.compiling.operations import OPERATIONS, Graph, Symbol, Untranslatable
from tiltyard.devices.trees import leaves, mapped, tensors

# These do not look at a tensor's values.
_QUERIES = {"shape", "dtype", "device", "is_cpu", "grad", "len", "dim", "numel"}
_FILLS = {"full_like", "ones_like", "zeros_like", "new_empty"}


class Tracer(TorchFunctionMode):
    """Within it, operations run as usual, except that nothing is rounded to bfloat16.

    A tensor from outside is one of the graph's `inputs` if it is read, and one of its `outputs` if
    it is overwritten. It must not be both.
    """

    def __init__(self) -> None:
        super().__init__()
        self.graph = Graph()
        self.inputs: dict[str, Tensor] = {}
        self.outputs: dict[str, Tensor] = {}
        # Tensors hash by identity. None is for one that was changed through another view of it.
        self._symbols: dict[Tensor, Symbol | None] = {}
        self._constants: set[Tensor] = set()

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: object,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        (name, is_in_place), options = _identified(func), dict(kwargs or {})
        if name == "bfloat16":
            return args[0]
        if name in _QUERIES:
            return func(*args, **options)
        if name in _FILLS or self._constants.issuperset(tensors([args, options])):
            self._constants.update(tensors([result := func(*args, **options)]))
            return result
        if name not in OPERATIONS:
            raise Untranslatable(name)

        changed = options.pop("out", args[0] if is_in_place else None)
        symbols, named = mapped(self.symbol, [args[1:] if name == "copy" else args, options])
        result = func(*args, **kwargs or {})
        values = OPERATIONS[name](self.graph, result, *symbols, **named)
        if changed is not None:
            self._overwrite(changed, values)
        for tensor, value in zip(tensors([result]), leaves([values]), strict=True):
            self._symbols[tensor] = Symbol.of(value, tensor)
        return result

    def symbol(self, leaf: Any) -> Any:
        if not isinstance(leaf, Tensor):
            return leaf
        if leaf in self._constants:
            return Symbol.of(self.graph.constant(leaf.numpy()), leaf)
        if leaf not in self._symbols:
            self.inputs[name := f"input_{len(self.inputs)}"] = leaf
            self._symbols[leaf] = Symbol.of(self.graph.input(name, *_described(leaf)), leaf)
        if (symbol := self._symbols[leaf]) is None:
            raise Untranslatable("a view of a tensor that has since changed")
        return symbol

    def output(self, value: str, place: Tensor) -> None:
        self.outputs[name := f"output_{len(self.outputs)}"] = place
        self.graph.output(name, self.graph.op("Identity", value), *_described(place))

    def _overwrite(self, tensor: Tensor, value: str) -> None:
        if tensor not in self._symbols and tensor not in self._constants:
            self.output(value, tensor)
            return
        memory = _memory(tensor)
        if memory in map(_memory, (*self.inputs.values(), *self.outputs.values())):
            raise Untranslatable("a change to a tensor from outside that is already in use")
        for other in (*self._symbols, *self._constants):
            if _memory(other) == memory:
                self._constants.discard(other)
                self._symbols[other] = None


def _identified(func: Any) -> tuple[str, bool]:
    """Its name without underscores or overload, and whether it changes its first argument."""
    name = (func.__self__ if func.__name__ == "__get__" else func).__name__.partition(".")[0]
    return name.strip("_"), name.endswith("_") and not name.endswith("__")


def _memory(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


def _described(tensor: Tensor) -> tuple[torch.Size, str]:
    if not tensor.is_contiguous():
        raise Untranslatable("a tensor from outside that is not contiguous")
    return tensor.shape, str(tensor.dtype).removeprefix("torch.")
