"""How much a trainer learned with, and how often, read from its optimisers' own state.

Upstream's Python 3.10 imports this too.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

# Steps in segments that are open when a run ends have not been learned from, and each trainer's
# agents leave different ones. The workloads keep that below this share of their gradient steps.
EDGE = 0.05


@dataclass(frozen=True)
class Work:
    gradient_steps: int
    parameters: int  # those being trained, so not a target network's
    value_parameters: int = 0  # how many of them are in the value network of Tiltyard's SAC


def disagreement(ours: Work, peer: Work, *, peer_has_value_network: bool = True) -> str | None:
    """Why the two did not do the same work, if they did not."""
    if not (ours.gradient_steps and peer.gradient_steps):
        return "no updates"
    if abs(ours.gradient_steps - peer.gradient_steps) > EDGE * peer.gradient_steps:
        return "unequal gradient steps"
    extra = 0 if peer_has_value_network else ours.value_parameters
    return "unequal parameters" if ours.parameters - extra != peer.parameters else None


@contextmanager
def counting_adam(path: Path) -> Iterator[None]:
    """In a peer's process: write the `Work` of every Adam made meanwhile. Steps cost no more."""
    from torch.optim import Adam

    optimizers, create = [], Adam.__init__

    def create_and_note(self: Adam, *args, **kwargs) -> None:
        create(self, *args, **kwargs)
        optimizers.append(self)

    Adam.__init__ = create_and_note
    try:
        yield
    finally:
        Adam.__init__ = create
    # Adam has a state only for parameters that have had a gradient.
    states = [state for each in optimizers for state in each.state.values()]
    work = Work(
        max((int(state["step"]) for state in states), default=0),
        sum(state["exp_avg"].numel() for state in states),
    )
    path.write_text(json.dumps(asdict(work)), encoding="utf-8")


def read_counted(path: Path) -> Work:
    return Work(**json.loads(path.read_bytes()))


def read_checkpoint(path: Path) -> Work:
    """From one of Tiltyard's."""
    import torch

    parts = torch.load(path, weights_only=True)["parts"]
    optimizers = [state for name, state in parts.items() if name.endswith("optimizer")]
    sizes = {name: mean.numel() for each in optimizers for name, mean in each["mean"].items()}
    return Work(
        max(int(each["steps"]) for each in optimizers),
        sum(sizes.values()),
        sum(size for name, size in sizes.items() if name.startswith("value.")),
    )
