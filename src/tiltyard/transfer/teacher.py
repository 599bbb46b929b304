"""An earlier policy, made to answer in the terms of the game as it is now."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from numpy.typing import NDArray

from tiltyard.acting.frozen import FrozenPolicy
from tiltyard.devices.runtime import Floats
from tiltyard.networks.actor import Actor
from tiltyard.specs import BehaviorSpec, Mask, SensorSpec
from tiltyard.transfer.layouts import GONE, Places
from tiltyard.transfer.matching import Mapping

# Of a model file's actions, to estimate their distribution. By whether it reads more than vectors.
_DRAWS = {False: 128, True: 16}


class Advice(NamedTuple):
    """What a policy would do, whichever way its trainer squashes actions."""

    # [rows, continuous, 3]: one deviation below the middle, the middle, and one above. The limits
    # of an action are -1 and 1 here, and it is not yet clipped to them.
    quantiles: Floats
    probabilities: Floats  # [rows, choices]


class Advisor(Protocol):
    memory_size: int

    def advise(
        self, observations: Sequence[NDArray[Any]], mask: Mask, memory: Floats
    ) -> tuple[Advice, Floats]:
        """Also returns the next memory."""


class ActorAdvisor:
    def __init__(self, actor: Actor) -> None:
        self._actor, self.memory_size = actor, actor.body.memory_size

    @torch.no_grad()
    def advise(
        self, observations: Sequence[NDArray[Any]], mask: Mask, memory: Floats
    ) -> tuple[Advice, Floats]:
        head, device = self._actor.head, self._actor.device
        *inputs, allowed, state = (
            torch.tensor(x, device=device) for x in (*observations, mask, memory)
        )
        actions, state = self._actor(inputs, allowed, state)
        std = actions.log_std.exp()
        raw = torch.stack([actions.mean - std, actions.mean, actions.mean + std], dim=2)
        quantiles = raw.tanh() if head.tanh_actions else raw / head.action_limit
        probabilities = torch.cat([state[:, :0], *actions.branches], dim=1).exp()
        advice = Advice(quantiles.numpy(force=True), probabilities.numpy(force=True))
        return advice, state.numpy(force=True)


class ModelAdvisor:
    """An `.onnx` file gives only actions, so it is asked several times."""

    def __init__(self, path: Path, spec: BehaviorSpec, random: np.random.Generator) -> None:
        self._policy, self._actions = FrozenPolicy(path, spec, random), spec.actions
        self.memory_size = self._policy.memory_size
        self._draws = _DRAWS[any(sensor.kind != "vector" for sensor in spec.sensors)]

    def advise(
        self, observations: Sequence[NDArray[Any]], mask: Mask, memory: Floats
    ) -> tuple[Advice, Floats]:
        *inputs, allowed, state = (
            x.repeat(self._draws, axis=0) for x in (*observations, mask, memory)
        )
        decision, spec = self._policy.act(inputs, allowed, state), self._actions
        continuous = decision.actions.continuous.reshape(len(mask), self._draws, spec.continuous)
        continuous = spec.from_bounds(continuous)
        mean, std = continuous.mean(axis=1), continuous.std(axis=1, ddof=1)
        discrete = decision.actions.discrete.reshape(len(mask), self._draws, len(spec.branches))
        shares = [
            (discrete[..., i, None] == np.arange(n)).mean(1) for i, n in enumerate(spec.branches)
        ]
        probabilities = np.hstack([mean[:, :0], *shares], dtype=np.float32)
        quantiles = np.stack([mean - std, mean, mean + std], axis=2)
        return Advice(quantiles, probabilities), decision.memory[:: self._draws]


class Teacher:
    """Its advice for a new continuous action is 0, and it gives a new choice no probability.

    `usual` has, by old sensor, what to show it in place of values that are gone.
    """

    def __init__(self, advisor: Advisor, mapping: Mapping, usual: dict[int, Floats]) -> None:
        self._advisor, self._mapping, self._usual = advisor, mapping, usual
        self.memory_size, actions = advisor.memory_size, mapping.new.actions
        self.knows_continuous = np.isin(np.arange(actions.continuous), mapping.continuous)
        self.knows_choice = np.isin(np.arange(actions.choices), mapping.choices)

    def advise(
        self,
        observations: Sequence[NDArray[Any]],
        mask: Mask,
        memory: Floats,
        tried: dict[int, Places] | None = None,
    ) -> tuple[Advice, Floats]:
        """`tried` overrules the mapping of some old vectors, with places for each row."""
        mapping, actions = self._mapping, self._mapping.new.actions
        former = [
            self._former(i, each, observations, tried or {})
            for i, each in enumerate(mapping.old.sensors)
        ]
        allowed = _gathered(mask, mapping.choices, False)
        for span in mapping.old.actions.spans:
            allowed[~allowed[:, span].any(axis=1), span] = True
        advice, memory = self._advisor.advise(former, allowed, memory)
        quantiles = _scattered(advice.quantiles, mapping.continuous, actions.continuous)
        probabilities = _scattered(advice.probabilities, mapping.choices, actions.choices) * mask
        return Advice(quantiles, probabilities), memory

    def _former(
        self,
        index: int,
        sensor: SensorSpec,
        observations: Sequence[NDArray[Any]],
        tried: dict[int, Places],
    ) -> NDArray[Any]:
        usual = self._usual.get(index, np.float32(0))
        if sensor.kind == "image":
            usual = np.reshape(usual, (-1, 1, 1))
        if not (found := self._mapping.sensors.get(index)):
            zeros = np.zeros((len(observations[0]), *sensor.shape), np.float32)
            return zeros if sensor.kind == "entities" else zeros + usual
        rows = observations[found.index]
        if index in tried:
            return np.where(tried[index] == GONE, usual, np.take_along_axis(rows, tried[index], 1))
        if sensor.kind == "vector":
            return _gathered(rows, found.places, usual)
        if sensor.kind == "entities":
            rows = rows.swapaxes(1, 2)
            usual = np.reshape(usual, (-1, 1)) * rows.any(axis=1, keepdims=True)  # padding stays 0
            rows = _gathered(rows, found.places, usual).swapaxes(1, 2)
            missing = max(sensor.shape[0] - rows.shape[1], 0)
            return np.pad(rows, [(0, 0), (0, missing), (0, 0)])[:, : sensor.shape[0]]
        rows = _gathered(
            rows / np.float32(255 if rows.dtype == np.uint8 else 1), found.places, usual
        )
        if rows.shape[1:] == sensor.shape:
            return rows
        return torch.nn.functional.interpolate(
            torch.from_numpy(rows), sensor.shape[1:], mode="area"
        ).numpy()


def with_new_entity_counts(mapping: Mapping) -> Mapping:
    """A network reads any number of entities, where a model file is fixed to one."""
    sensors = list(mapping.old.sensors)
    for before, found in mapping.sensors.items():
        if sensors[before].kind == "entities":
            shape = mapping.new.sensors[found.index].shape[0], sensors[before].shape[1]
            sensors[before] = replace(sensors[before], shape=shape)
    return replace(mapping, old=replace(mapping.old, sensors=tuple(sensors)))


def _gathered(new: NDArray[Any], places: Places, missing: Any) -> NDArray[Any]:
    if not new.shape[1]:
        return np.full((len(new), len(places)), missing)
    is_gone = (places == GONE).reshape(-1, *[1] * (new.ndim - 2))
    return np.where(is_gone, missing, new[:, places])


def _scattered(old: Floats, places: Places, count: int) -> Floats:
    new = np.zeros((len(old), count, *old.shape[2:]), np.float32)
    new[:, places[places != GONE]] = old[:, places != GONE]
    return new
