"""Any game with a change or a mistake put into it, and training on that in this process."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from tiltyard.config.loading import load_settings
from tiltyard.config.sections.settings import Settings
from tiltyard.envs.environment import Actions, Environment, Steps, Tick
from tiltyard.envs.opening import open_environment
from tiltyard.specs import ActionSpec, BehaviorSpec, SensorSpec
from tiltyard.training.interrupts import Interrupts
from tiltyard.training.loop import Loop
from tiltyard.training.start.filling_in import fill_in_settings
from tiltyard.training.start.starting_point import StartingPoint


@dataclass(frozen=True)
class Alteration:
    """Each part that is None leaves the game as it is."""

    sensors: Sequence[SensorSpec] | None = None
    observe: Callable[..., Sequence[np.ndarray]] | None = None  # from the game's own sensors
    frames: int = 1  # of the first sensor, stacked as Unity does
    actions: ActionSpec | None = None
    act: Callable[[Actions, Steps], Actions] | None = None  # given the game's own last steps
    report: Callable[[Steps], Steps] | None = None


class Altered:
    def __init__(self, game: Environment, alteration: Alteration) -> None:
        self._game, self._change = game, alteration
        self.set_parameters, self.close = game.set_parameters, game.close
        self._stacks: dict[int, np.ndarray] = {}
        self.steps = 0  # answered, whoever asked
        self.after_send: Callable[[], None] = lambda: None

    @property
    def specs(self) -> Mapping[str, BehaviorSpec]:
        sensors, actions = self._change.sensors, self._change.actions
        return {
            name: BehaviorSpec(tuple(sensors or spec.sensors), actions or spec.actions)
            for name, spec in self._game.specs.items()
        }

    def reset(self) -> None:
        self._stacks = {}
        self._game.reset()

    def receive(self) -> Tick:
        self._tick = tick = self._game.receive()
        return replace(tick, steps={name: self._altered(x) for name, x in tick.steps.items()})

    def send(self, actions: Mapping[str, Actions]) -> None:
        act = self._change.act or (lambda chosen, _: chosen)
        self._game.send({name: act(x, self._tick.steps[name]) for name, x in actions.items()})
        self.steps += sum(len(each.discrete) for each in actions.values())
        self.after_send()

    def _altered(self, steps: Steps) -> Steps:
        change, seen = self._change, steps.observations
        if change.observe:
            seen = tuple(change.observe(*seen))
        if change.frames > 1:
            seen = (self._stacked(steps, seen[0]), *seen[1:])
        steps = replace(steps, observations=seen)
        return change.report(steps) if change.report else steps

    def _stacked(self, steps: Steps, rows: np.ndarray) -> np.ndarray:
        size, stacks = rows.shape[1], []
        empty = np.zeros(size * self._change.frames, np.float32)
        for index, (agent, row) in enumerate(zip(steps.agent_id.tolist(), rows, strict=True)):
            stacks.append(np.concatenate([self._stacks.pop(agent, empty)[size:], row]))
            if index >= steps.ended:
                self._stacks[agent] = stacks[-1]
        return np.array(stacks)


def settings_for(config: Mapping[str, Any], folder: Path, seed: int, **flags: Any) -> Settings:
    flags = {"results_dir": str(folder.parent), "run_id": folder.name, "seed": seed} | flags
    return fill_in_settings(load_settings(dict(config), torch_device="cpu", **flags))


def open_altered(settings: Settings, alteration: Alteration, logs: Path | None = None) -> Altered:
    return Altered(open_environment(settings, logs), alteration)


def train_altered(
    settings: Settings, alteration: Alteration, watch: Callable[[Loop, int], None] | None = None
) -> None:
    """`watch` gets the game's count of steps at every tick, and may raise KeyboardInterrupt."""
    start = StartingPoint(settings)
    with start.run.locked(), closing(open_altered(settings, alteration, start.run.logs)) as game:
        loop = Loop(settings, start, game, Interrupts(), lambda results: None)
        if watch:
            game.after_send = lambda: watch(loop, game.steps)
        loop.run()
