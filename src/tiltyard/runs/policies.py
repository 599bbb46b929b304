"""The policy in any checkpoint, ours or ML-Agents', without its trainer."""

import torch

from tiltyard.config.sections.behavior import BehaviorSettings
from tiltyard.errors import RunError
from tiltyard.learners.learner import build_actor
from tiltyard.networks.action_filter import ActionFilter
from tiltyard.networks.actor import Actor
from tiltyard.runs.checkpoints import Checkpoint, Saved
from tiltyard.runs.mlagents.conversion import convert
from tiltyard.runs.mlagents.shapes import actions_of, package_of, sensors_of, settings_of
from tiltyard.runs.restoring import restore
from tiltyard.runs.sensors import with_scales_of
from tiltyard.specs import BehaviorSpec


def saved_spec(saved: Saved) -> BehaviorSpec:
    if isinstance(saved, Checkpoint):
        return saved.spec
    if sensors := sensors_of(saved):
        return BehaviorSpec(sensors, actions_of(saved))
    raise RunError(
        f"{saved.path} is from ML-Agents, which does not save the sensors' sizes, and its run has "
        "no .onnx model to take them from. Add --editor or --env BUILD, to ask the game."
    )


def saved_package(saved: Saved) -> str | None:
    if isinstance(saved, Checkpoint):
        return saved.progress.get("unity_package")
    return package_of(saved)


def as_checkpoint(saved: Saved, spec: BehaviorSpec, name: str | None = None) -> Checkpoint:
    """One of ML-Agents' becomes one of ours that holds only the actor."""
    if isinstance(saved, Checkpoint):
        return saved
    parts = {"actor": _unlearned(spec, settings := settings_of(saved)).state_dict()}
    return convert(saved, Checkpoint(name or saved.behavior, 0, spec, settings, parts, {}))


def saved_actor(saved: Saved, name: str, spec: BehaviorSpec) -> Actor:
    spec = with_scales_of(saved, spec)
    return actor_of(as_checkpoint(saved, spec, name), spec)


def actor_of(checkpoint: Checkpoint, spec: BehaviorSpec | None = None) -> Actor:
    if checkpoint.progress.get("is_memory_unneeded"):
        checkpoint = checkpoint.without_memory()
    actor = _unlearned(spec or checkpoint.spec, checkpoint.settings)
    restore({"actor": actor}, checkpoint, actor.spec, checkpoint.settings)
    if not all(parameter.isfinite().all() for parameter in actor.parameters()):
        raise RunError(f"{checkpoint.path} has weights that are not finite. Use an earlier one.")
    actor.filter = saved_filter(checkpoint)
    return actor


def saved_filter(checkpoint: Checkpoint) -> ActionFilter | None:
    values = checkpoint.progress.get("action_filter")
    return ActionFilter(*values) if values else None


def _unlearned(spec: BehaviorSpec, settings: BehaviorSettings) -> Actor:
    with torch.random.fork_rng(devices=[]):  # the caller's random numbers are not ours to use up
        return build_actor(spec, settings)
