"""One network's state, from the layers that `mlagents-learn` saved."""

import re
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from tiltyard.runs.mlagents.checkpoint import POLICY
from tiltyard.runs.mlagents.names import HEADS, Source

# Every sensor's layers are listed a second time, outside the encoder that owns them.
ALIAS = re.compile(r"(?<!observation_encoder)\.processors\.")
NORMALIZER = ".normalizer."


class LayerMismatch(Exception):
    """Says which layer, by their name for it."""


class Layers:
    """Hands out a module's tensors in our arrangement, and remembers which were asked for."""

    def __init__(self, saved: Mapping[str, Tensor], source: Source) -> None:
        self._saved, self._source = saved, source
        self._taken: set[str] = set()
        self.new_signals: set[str] = set()  # those that it has no value head for

    def state_like(self, fresh: Mapping[str, Any]) -> dict[str, Any]:
        """The saved counterpart of everything in `fresh`, a state dictionary of ours."""
        state: dict[str, Any] = {}
        for key, value in fresh.items():
            if key == "has_learned":  # which they do not save
                state[key] = torch.ones_like(value)
            elif isinstance(value, Tensor):
                state[key] = self._joined(key, value)
            else:
                state[key] = self._normalizer(key, value["mean"].shape)
        return state

    def check_all_taken(self) -> None:
        """A layer that is left over took part in what the others learned."""
        is_policy, scope = self._source.module == POLICY, self._source.scope
        has_normalizers = any("normalizers." in name for name in self._source.names)
        for key in self._saved:
            is_constant = is_policy and "." not in key
            is_copy = ALIAS.search(key) or (NORMALIZER in key and not has_normalizers)
            is_spare = is_constant or is_copy or HEADS in key or not key.startswith(scope)
            if key not in self._taken and not is_spare:
                raise LayerMismatch(f"it has an extra {self._label(key)}")

    def _joined(self, key: str, fresh: Tensor) -> Tensor:
        pieces = self._source.pieces(key)
        if not fresh.ndim:
            (name,) = pieces
            return self._take(name, fresh.shape).float()
        unit = len(fresh) // sum(pieces.values())
        parts = list(fresh.cpu().split_with_sizes([unit * share for share in pieces.values()]))
        for index, name in enumerate(pieces):
            if HEADS in name and name not in self._saved:
                self.new_signals.add(name.split(".")[-2])
            else:
                parts[index] = self._take(name, parts[index].shape).float()
        return torch.cat(parts)

    def _normalizer(self, key: str, shape: torch.Size) -> dict[str, Any]:
        (name,) = self._source.pieces(key)
        return {
            "mean": self._take(f"{name}.running_mean", shape).double(),
            # Despite its name, this is the sum of squared deviations, as ours is.
            "squares": self._take(f"{name}.running_variance", shape).double(),
            "count": int(self._take(f"{name}.normalization_steps", torch.Size())),
        }

    def _take(self, key: str, shape: torch.Size) -> Tensor:
        if key not in self._saved:
            raise LayerMismatch(f"it has no {self._label(key)}")
        tensor = self._saved[key].detach()
        if tensor.shape != shape:
            raise LayerMismatch(
                f"its {self._label(key)} is {list(tensor.shape)}, not {list(shape)}"
            )
        self._taken.add(key)
        return tensor

    def _label(self, key: str) -> str:
        return f"{key} in {self._source.module}"
