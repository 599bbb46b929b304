"""Trying an accelerator against the CPU before training: small networks gain nothing by it."""

from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from tiltyard.acting.inference import inference_for
from tiltyard.config.sections.behavior import BehaviorSettings
from tiltyard.devices.recording.cuda_graph import captured_if
from tiltyard.devices.recording.recorded import recorded
from tiltyard.devices.timing import seconds_for
from tiltyard.experience.columns import CPU
from tiltyard.learners.adam import Adam
from tiltyard.learners.learner import build_actor
from tiltyard.learners.synthetic import SyntheticBatch
from tiltyard.learners.types import Report
from tiltyard.specs import BehaviorSpec

_TOLERANCE = 0.05  # of the gradient's norm. A card may round its products to ten bits
_MOST_VALUES = 20_000_000  # in the minibatch that is timed
# A trial leaves out the storing and gathering of steps, each of which costs an accelerator a
# transfer. That eats up a smaller gain than this.
_LEAST_GAIN = 2.0


class Trial(NamedTuple):
    gradient: Tensor  # of one update, on the CPU
    seconds: float  # of acting and learning, for each step of an agent


def better_device(
    candidate: torch.device,
    spec: BehaviorSpec,
    settings: BehaviorSettings,
    agents: int,
    cuda_graphs: bool = False,
) -> tuple[torch.device, str]:
    """The faster of those that are right, and why."""
    try:
        theirs = run_trial(candidate, spec, settings, agents, cuda_graphs)
    except (RuntimeError, AssertionError) as error:  # as torch does for a missing driver or kernel
        return CPU, f"since {candidate} failed to make an update: {str(error).splitlines()[0]}"
    ours = run_trial(CPU, spec, settings, agents)
    if not (theirs.gradient - ours.gradient).norm() <= _TOLERANCE * ours.gradient.norm():
        return CPU, f"since an update on {candidate} gives another result than on the CPU"
    if (gain := ours.seconds / theirs.seconds) >= _LEAST_GAIN:
        return candidate, f"which was {gain:.1f} times as fast as the CPU in a trial"
    return CPU, f"since {candidate} gains too little on networks of this size"


def run_trial(
    device: torch.device,
    spec: BehaviorSpec,
    settings: BehaviorSettings,
    agents: int,
    cuda_graphs: bool = False,
) -> Trial:
    """The policy's update stands in for the critics', whose networks are like it."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        actor = build_actor(spec, settings).to(device)
    optimizer, own = Adam({"actor": actor}), settings.hyperparameters
    length = settings.network_settings.sequence_length
    sequences = max(min(own.batch_size, _MOST_VALUES // spec.observed_values) // length, 1)
    made = SyntheticBatch(spec, sequences * length, device)
    blank = torch.zeros(sequences, actor.body.memory_size, device=device)

    def imitate() -> Report:
        actions, _ = actor.distribution(made.inputs, made.mask, blank)
        optimizer.differentiate(actions.log_prob(made.continuous, made.discrete).mean())
        return {}

    def update() -> None:
        differentiate()
        optimizer.step(1e-9)

    differentiate = recorded(imitate, device, at_once=True)
    per_update = seconds_for(captured_if(cuda_graphs, update, device), device)
    gradient = optimizer.gradient.to(CPU, copy=True)
    rows, infer = max(agents, 1), inference_for(actor, cuda_graphs=cuda_graphs)
    seen = [np.ones((rows, *each.shape), each.dtype) for each in spec.sensors]
    mask = np.ones((rows, spec.actions.choices), np.bool_)
    memory = np.zeros((rows, actor.body.memory_size), np.float32)
    acting = seconds_for(partial(infer, seen, mask, memory), device) / rows
    # An update's cost, in passes through the policy. A group's critic attends to every member.
    passes = 5 if own.off_policy else 10 if own.uses_groups else 2
    per_row = per_update * passes / len(made.mask)
    uses = getattr(own, "num_epoch", 3)  # of each step
    if own.off_policy:
        uses = own.batch_size / getattr(own, "steps_per_update", 1)
    return Trial(gradient, acting + per_row * uses)
