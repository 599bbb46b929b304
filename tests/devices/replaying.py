"""A stand-in for CUDA graphs on the CPU, which keeps their rules.

It repeats the recorded operations on the very same tensors. Python code does not run again, numbers
stay as they were recorded, and reading a value from a tensor is an error.
"""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

aten = torch.ops.aten
_FORBIDDEN = aten._local_scalar_dense, aten.nonzero, aten.is_nonzero, aten.item, aten.equal


class Recorder:
    def __init__(self, device):
        pass

    def record(self, work):
        with _Recording() as recording:
            result = work()
        return recording.replay, result


class _Recording(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self._calls, self._has_just_run = [], True

    def __torch_dispatch__(self, operation, types, arguments=(), named=None):
        if operation.overloadpacket in _FORBIDDEN:
            raise RuntimeError(f"{operation} is not permitted while capturing")
        result = operation(*arguments, **(named or {}))
        if torch.Tag.inplace_view not in operation.tags:  # which would change the shapes below
            kept = tree_map_only(torch.Tensor, torch.detach, (arguments, named or {}, result))
            self._calls.append((operation, *kept, torch.is_grad_enabled()))
        return result

    def replay(self):
        """A real capture runs nothing, so the first replay has already been made here."""
        calls, self._has_just_run = [] if self._has_just_run else self._calls, False
        for operation, arguments, named, result, has_grad in calls:
            # The LSTM keeps what its backward pass needs only if gradients are enabled.
            with torch.inference_mode(), torch.set_grad_enabled(has_grad):
                fresh = operation(*arguments, **named)
                for old, new in zip(tree_leaves(result), tree_leaves(fresh), strict=True):
                    if isinstance(old, torch.Tensor) and old.data_ptr() != new.data_ptr():
                        old.copy_(new)
