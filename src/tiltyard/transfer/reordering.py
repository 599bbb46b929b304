"""Taking up a checkpoint whose sensors were renamed or reordered, with all of its state."""

from collections.abc import Mapping as Dictionary
from dataclasses import replace

import numpy as np
from torch import nn

from tiltyard.learners.adam import Adam
from tiltyard.learners.types import Stateful
from tiltyard.networks.actor import Actor
from tiltyard.runs.checkpoints import Checkpoint
from tiltyard.runs.sensors import former_order
from tiltyard.specs import BehaviorSpec
from tiltyard.transfer.layouts import size_of
from tiltyard.transfer.matching import Mapping, SensorMatch
from tiltyard.transfer.rewiring import Rewiring


def reordered(checkpoint: Checkpoint, actor: Actor, parts: Dictionary[str, Stateful]) -> Checkpoint:
    """With its sensors in the order that the networks read. Other misfits stay as they are."""
    if not (order := former_order(checkpoint, actor.spec)):
        return checkpoint
    rewiring = Rewiring(mapping := _permutation(checkpoint.spec, order))
    states, progress = dict(checkpoint.parts), dict(checkpoint.progress)
    for name, saved in checkpoint.parts.items():
        part = actor if name == "actor" else parts.get(name)
        if isinstance(part, nn.Module):
            states[name] = rewiring.reordered(part, saved)
        elif isinstance(part, Adam):
            moments = {k: x for k, x in saved.items() if isinstance(x, Dictionary)}
            states[name] = saved | {
                k: rewiring.reordered(part.networks, x) for k, x in moments.items()
            }
    if self_play := progress.get("self_play"):
        snapshots = [(rewiring.reordered(actor, x), rating) for x, rating in self_play["snapshots"]]
        progress["self_play"] = self_play | {"snapshots": snapshots}
    return replace(checkpoint, spec=mapping.new, parts=states, progress=progress)


def _permutation(old: BehaviorSpec, order: list[int]) -> Mapping:
    new = replace(old, sensors=tuple(old.sensors[index] for index in order))
    sensors = {
        before: SensorMatch(now, np.arange(size_of(old.sensors[before])), is_assumed=False)
        for now, before in enumerate(order)
    }
    counts = old.actions.continuous, len(old.actions.branches), old.actions.choices
    return Mapping(old, new, sensors, *(np.arange(count) for count in counts))
