"""What a run can start from: a checkpoint of ours, one of ML-Agents', or a model file."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch

from tiltyard.acting.frozen import read_model
from tiltyard.acting.unity_rules import ModelView, common_objections
from tiltyard.envs.unity.records import stack_in_name
from tiltyard.errors import RunError
from tiltyard.learners.learner import build_actor
from tiltyard.runs.checkpoints import Checkpoint, Saved, read_newest
from tiltyard.runs.mlagents.conversion import convert
from tiltyard.runs.mlagents.shapes import actions_of, inputs_of, sensors_of, settings_of
from tiltyard.specs import ActionSpec, BehaviorSpec, SensorSpec


@dataclass(frozen=True)
class ModelFile:
    path: Path

    def spec(self, game: BehaviorSpec) -> BehaviorSpec:
        """A model does not state its actions' bounds, so they are taken to be the game's."""
        model = read_model(self.path)
        if objections := common_objections(model):
            raise RunError(f"{self.path} is no model of an agent: {'; '.join(objections)}.")
        view, names = ModelView(model), {each.key: each.value for each in model.metadata_props}
        if view.version == 2:  # whose inputs join several sensors, so the game must be the same
            return game
        continuous = sum(view.action_sizes("continuous"))
        bounds = (
            game.actions.bounds and (game.actions.bounds + ((-1, 1),) * continuous)[:continuous]
        )
        stacks = {each.name: each for each in game.sensors if each.stack > 1}
        sensors = []
        for index in range(sum(name.startswith("obs_") for name in view.inputs)):
            shape, name = view.inputs[f"obs_{index}"], names.get(f"obs_{index}", f"obs_{index}")
            sensors.append(SensorSpec(name, shape, stack=_stack(name, shape, stacks.get(name))))
        branches = tuple(size for size in view.action_sizes("discrete") if size)
        return BehaviorSpec(tuple(sensors), ActionSpec(continuous, branches, bounds or None))


Source = Saved | ModelFile


def read_source(paths: Sequence[Path]) -> Source:
    """`paths` are checkpoints, newest first, or one model."""
    return ModelFile(paths[0]) if paths[0].suffix == ".onnx" else read_newest(paths)


def as_checkpoint(saved: Saved, game: BehaviorSpec) -> Checkpoint:
    """One of ML-Agents' becomes one of ours that holds only the actor."""
    if isinstance(saved, Checkpoint):
        return saved
    sensors = sensors_of(saved) or game.sensors
    if sensors is game.sensors and [each.kind for each in sensors] == ["vector"]:
        sensors = (SensorSpec("obs_0", (inputs_of(saved),)),)
    spec, settings = BehaviorSpec(sensors, actions_of(saved)), settings_of(saved)
    with torch.random.fork_rng(devices=[]):
        parts = {"actor": build_actor(spec, settings).state_dict()}
    return convert(saved, Checkpoint(saved.behavior, 0, spec, settings, parts, {}))


def _stack(name: str, shape: tuple[int, ...], namesake: SensorSpec | None) -> int:
    """Unity says it in the name. A Python game's stack is taken to have kept its frames' size."""
    frames = stack_in_name(name, shape)
    if frames == 1 and namesake and shape[0] % (frame := namesake.shape[0] // namesake.stack) == 0:
        return shape[0] // frame
    return frames
