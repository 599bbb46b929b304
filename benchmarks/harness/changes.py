"""Changes that developers make to their games and settings, for benchmarks/transfer.py."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch

from tiltyard.envs.environment import Actions, Steps
from tiltyard.envs.games.ball import EDGE
from tiltyard.specs import ActionSpec, SensorSpec

from .altered import Alteration
from .variants import Changes, example

AS_IT_IS = Alteration()
NETWORK = "network_settings."


@dataclass(frozen=True)
class Version:
    example: str
    game: Alteration = AS_IT_IS
    settings: Changes = field(default_factory=dict)
    behavior: dict[str, Any] | None = None  # in place of the example's own

    @property
    def config(self) -> dict[str, Any]:
        config = example(self.example, self.settings)
        if self.behavior:
            config["behaviors"] = dict.fromkeys(config["behaviors"], self.behavior)
        return config


@dataclass(frozen=True)
class Change:
    before: Version
    after: Version
    is_additive: bool = True
    source: str = "checkpoint"  # or "model"


def _vector(name: str, size: int) -> SensorSpec:
    return SensorSpec(name, (size,))


def _speeds(state: np.ndarray) -> np.ndarray:
    return np.linalg.norm(state[:, 2:6].reshape(-1, 2, 2), axis=2)


def _rays(per_side: int) -> Alteration:
    """The ball's position is known only by rays to the plate's edge, in Unity's layout."""
    order = np.arange(2 * per_side + 1)
    angles = np.radians(135) * ((order + 1) // 2) * (-1.0) ** order / per_side
    ahead = np.stack([np.cos(angles), np.sin(angles)], axis=1) + 1e-9

    def observe(state: np.ndarray) -> list[np.ndarray]:
        distance = ((np.sign(ahead) * EDGE - state[:, None, 2:4]) / ahead).min(axis=2) / 5
        rays = np.stack([distance < 1, distance >= 1, distance.clip(0, 1)], axis=2)
        return [rays.reshape(len(state), -1).astype(np.float32), np.delete(state, [2, 3], axis=1)]

    return Alteration(
        [_vector("RayPerceptionSensor", 3 * len(order)), _vector("state", 6)], observe
    )


def _enlarged(camera: np.ndarray, goal: np.ndarray) -> list[np.ndarray]:
    return [torch.nn.functional.interpolate(torch.from_numpy(camera), (28, 28)).numpy(), goal]


def _with_new_choices(steps: Steps) -> Steps:
    return replace(
        steps, action_mask=np.pad(steps.action_mask, [(0, 0), (0, 3)], constant_values=True)
    )


def _stumbling(actions: Actions, steps: Steps) -> Actions:
    """A fifth move, and a second branch's second choice, both take the first way that is open."""
    move, extra = actions.discrete.T
    first = steps.action_mask[steps.ended :].argmax(axis=1)
    return Actions(actions.continuous, np.where((move == 4) | (extra == 1), first, move)[:, None])


def _ball(game: Alteration = AS_IT_IS, settings: Changes | None = None, **more: Any) -> Change:
    return Change(BALL, Version("ball", game, settings or {}), **more)


BALL, GRID, ENTITIES = Version("ball"), Version("grid"), Version("entities")
_AUTO = Version("ball", behavior={"trainer_type": "auto", "max_steps": 50_000})
_MORE_VALUES = Alteration([_vector("state", 10)], lambda x: [np.hstack([x, _speeds(x)])])
_GOAL = SensorSpec("goal", (2,), is_goal=True)

CHANGES = {
    "values-appended": _ball(_MORE_VALUES),
    "values-inserted": _ball(
        Alteration([_vector("state", 10)], lambda x: [np.hstack([x[:, :2], _speeds(x), x[:, 2:]])]),
        {"init_mapping": {"sensors": {"state": {"values": "0-1, new, new, 2-7"}}}},
    ),
    "values-removed": _ball(
        Alteration([_vector("state", 6)], lambda x: [x[:, :6]]), is_additive=False
    ),
    "sensor-added": _ball(
        Alteration([_vector("a", 2), _vector("renamed", 8)], lambda x: [_speeds(x), x])
    ),
    "stack": _ball(
        Alteration([SensorSpec("StackingSensor_size3_state", (24,), stack=3)], frames=3)
    ),
    "rays": Change(Version("ball", _rays(3)), Version("ball", _rays(6))),
    "continuous-action": _ball(
        Alteration(
            actions=ActionSpec(3),
            act=lambda x, _: Actions(x.continuous[:, :2] + 0.5 * x.continuous[:, 2:], x.discrete),
        )
    ),
    "wider": _ball(settings={f"{NETWORK}hidden_units": 256}),
    "deeper": _ball(settings={f"{NETWORK}num_layers": 3}),
    "normalize": Change(Version("ball", settings={f"{NETWORK}normalize": False}), BALL),
    "memory": _ball(settings={f"{NETWORK}memory": {"sequence_length": 16, "memory_size": 32}}),
    "to-poca": _ball(settings={"trainer_type": "poca"}, is_additive=False),
    "to-sac": Change(BALL, Version("ball_sac", settings={"max_steps": 120_000}), is_additive=False),
    "to-auto": Change(BALL, _AUTO, is_additive=False),
    "auto-wider": Change(
        _AUTO,
        replace(
            _AUTO,
            game=_MORE_VALUES,
            behavior=_AUTO.behavior | {"network_settings": {"hidden_units": 192}},
        ),
    ),
    "from-onnx": _ball(_MORE_VALUES, is_additive=False, source="model"),
    "choices": Change(
        GRID,
        Version(
            "grid",
            Alteration(actions=ActionSpec(0, (5, 2)), act=_stumbling, report=_with_new_choices),
        ),
    ),
    "camera": Change(
        GRID,
        Version("grid", Alteration([SensorSpec("camera", (3, 28, 28), "uint8"), _GOAL], _enlarged)),
        is_additive=False,
    ),
    "entities": Change(
        ENTITIES,
        Version(
            "entities",
            Alteration(
                [SensorSpec("keys", (7, 9)), _vector("wanted", 5)],
                lambda keys, wanted: [
                    np.pad(np.dstack([keys, keys[..., :1]]), [(0, 0), (0, 2), (0, 0)]),
                    wanted,
                ],
            ),
        ),
    ),
}
