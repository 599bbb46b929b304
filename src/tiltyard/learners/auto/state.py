"""Saving a few plain numbers as one part of a checkpoint."""

from collections.abc import Mapping
from typing import Any, ClassVar


class PlainState:
    """Saves the attributes that `saved` names. Each must keep its type, and be immutable."""

    saved: ClassVar[tuple[str, ...]]

    def state_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.saved}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        for name in self.saved:
            setattr(self, name, state[name])
