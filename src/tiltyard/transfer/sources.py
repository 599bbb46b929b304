"""What a run can start from: a checkpoint of ours, one of ML-Agents', or a model file."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tiltyard.acting.frozen import read_model
from tiltyard.acting.unity_rules import ModelView, common_objections
from tiltyard.envs.unity.records import stack_in_name
from tiltyard.errors import RunError
from tiltyard.runs.checkpoints import Checkpoint, Saved, read_newest
from tiltyard.runs.mlagents.shapes import actions_of, inputs_of, sensors_of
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


def former_spec(source: Source, game: BehaviorSpec) -> BehaviorSpec:
    """What `source` was trained on. The game fills in what it does not say."""
    if isinstance(source, ModelFile):
        return source.spec(game)
    if isinstance(source, Checkpoint):
        return source.spec
    sensors = sensors_of(source) or game.sensors
    if sensors is game.sensors and [each.kind for each in sensors] == ["vector"]:
        sensors = (SensorSpec("obs_0", (inputs_of(source),)),)
    return BehaviorSpec(sensors, actions_of(source))


def _stack(name: str, shape: tuple[int, ...], namesake: SensorSpec | None) -> int:
    """Unity says it in the name. A Python game's stack is taken to have kept its frames' size."""
    frames = stack_in_name(name, shape)
    if frames == 1 and namesake and shape[0] % (frame := namesake.shape[0] // namesake.stack) == 0:
        return shape[0] // frame
    return frames
