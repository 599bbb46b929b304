"""Gathers one behavior's evidence as it plays. It holds steps back, and reads them in batches."""

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any, SupportsFloat

import numpy as np
from numpy.typing import NDArray

from tiltyard.config.sections.behavior import BehaviorSettings
from tiltyard.diagnosis import meters
from tiltyard.diagnosis.effects import Effects, Floats, RewardFit
from tiltyard.diagnosis.evidence import CLEAR_EFFECT, Action, Evidence
from tiltyard.diagnosis.recall import Recall
from tiltyard.envs.environment import Steps
from tiltyard.experience.store import StoredActions
from tiltyard.specs import BehaviorSpec

_ROWS_HELD, _VALUES_HELD, _LEAST_TICKS = 2_048, 500_000, 3
_RECENT_UPDATES = 9
_MOST_FEATURES = 64  # of the observations, in the test of effects
_NEAR_LIMIT = 0.99
_TESTED_STEPS = 30_000  # after which an effect that has not shown is too faint to learn from
_LONGEST_DELAY = 4  # steps by which an effect may be late, in that test
_IMAGE_GRID = 4  # pixels a side, in that test


class Recorder:
    def __init__(self, behavior: str, spec: BehaviorSpec, settings: BehaviorSettings) -> None:
        own, signals = settings.hyperparameters, settings.reward_signals.enabled().keys()
        self.evidence = evidence = Evidence(
            behavior=behavior,
            normalizes=settings.network_settings.normalize,
            scales_rewards=own.chooses_settings,
            explores=own.chooses_settings or bool(signals & {"curiosity", "rnd"}),
            imitates="gail" in signals or bool(settings.behavioral_cloning),
            plays_itself=bool(settings.self_play),
            remembers=bool(settings.network_settings.memory),
        )
        self._actions, self._head = spec.actions, own.action_head
        self._sensors = [meters.SensorMeter(sensor) for sensor in spec.sensors]
        self._images = [i for i, sensor in enumerate(spec.sensors) if sensor.kind == "image"]
        continuous, branches = spec.actions.continuous, spec.actions.branches
        self._effects = Effects(continuous + spec.actions.choices)
        # Earlier samples of an image can stand in for the part of the present one that is left out.
        self._recall = None if evidence.remembers or self._images else Recall()
        self._next_recall = 0
        self._windows = meters.WindowMeter()
        self._opening = meters.OpeningMeter(evidence.opening)
        self._fits = RewardFit(), RewardFit()  # during episodes, and at their ends
        widths = [1] * continuous + list(branches)
        self._columns = [slice(*ends) for ends in pairwise(accumulate(widths, initial=0))]
        values = sum(math.prod(sensor.shape) for sensor in spec.sensors if sensor.kind != "image")
        self._most_rows = min(_ROWS_HELD, _VALUES_HELD // max(values, 1))
        self._held: list[tuple[Any, ...]] = []
        self._acted: list[StoredActions] = []
        self._rows = 0

        evidence.sensors = [meter.sensor for meter in self._sensors]
        evidence.actions = [Action(kind="continuous", index=i) for i in range(continuous)]
        evidence.actions += [Action(kind="branch", index=i) for i in range(len(branches))]
        evidence.sees_all_effects = values <= _MOST_FEATURES and all(
            sensor.kind == "vector" for sensor in spec.sensors
        )

    def add_steps(
        self,
        steps: Steps,
        slots: NDArray[np.int64],
        has_previous: NDArray[np.bool_],
        acted: StoredActions | None,
    ) -> None:
        """`slots` tell agents apart. `has_previous` is False where an episode begins."""
        observations: Sequence[NDArray[Any]] = steps.observations
        if self._images:
            observations = self._with_images_sampled(observations)
        results = steps.total_reward, steps.terminated
        self._held.append((steps.ended, slots, has_previous, *results, *observations))
        self._opening.add_steps(steps.ended, slots, has_previous)
        if acted:
            self._acted.append(acted)
        self._rows += len(slots)
        if self._rows >= self._most_rows and len(self._held) >= _LEAST_TICKS:
            self.catch_up()

    def add_episodes(self, steps: Steps, rows: Any, score: Any, length: Any) -> None:
        """`rows` says where in `steps` they ended."""
        terminated = steps.terminated[rows]
        self._opening.add_episodes(rows, score)
        self._windows.add(score, length, terminated, steps.total_reward[rows])
        evidence = self.evidence
        evidence.episodes += len(rows)
        evidence.terminated += int(np.count_nonzero(terminated))
        if window := self._windows.close(evidence.steps + self._rows, evidence.agents):
            evidence.windows.append(window)

    def add_kl(self, kl: SupportsFloat) -> None:
        self.evidence.kl = [*self.evidence.kl[1 - _RECENT_UPDATES :], min(1e30, float(kl))]

    def set_network(self, settings: BehaviorSettings) -> None:
        """`auto` has changed it, for the steps to come."""
        self.catch_up()
        self._head = settings.hyperparameters.action_head
        self.evidence.remembers = bool(settings.network_settings.memory)
        self._recall, self.evidence.recalled_reward = None, 0.0  # a trial of memory says more

    def start_lesson(self) -> None:
        """Earlier scores say nothing about those to come."""
        self.evidence.windows, self.evidence.is_first_lesson = [], False
        self._windows = meters.WindowMeter(self.evidence.steps)

    def catch_up(self) -> None:
        """Bring the evidence up to date."""
        held, acted, self._held, self._acted, self._rows = self._held, self._acted, [], [], 0
        if not held:
            return
        ended, *columns = zip(*held, strict=True)
        slots, has_previous, rewards, terminated, *observations = map(np.concatenate, columns)
        sizes = [(count, len(each) - count) for count, each in zip(ended, columns[0], strict=True)]
        is_last = np.repeat(np.tile([True, False], len(held)), np.ravel(sizes))
        evidence = self.evidence
        evidence.agents = max(evidence.agents, *(waiting for _, waiting in sizes))
        for meter, rows in zip(self._sensors, observations, strict=True):
            if meter.sensor.kind != "image":
                meter.add(rows)
        if has_previous.any():
            paid = rewards[has_previous], is_last[has_previous]
            meters.count_rewards(evidence.rewards, *paid, first=not evidence.steps)
        if acted:
            answers = StoredActions(*map(np.concatenate, zip(*acted, strict=True)))
            noise = self._measure_actions(answers)
            if self._effects.doubtful and evidence.steps < _TESTED_STEPS:
                outcomes = np.stack([rewards, is_last, terminated], axis=1)
                self._test_effects(noise, _features(observations), outcomes, slots, has_previous)
            if self._recall:
                taken = self._taken(answers)[np.cumsum(~is_last) - 1]
                features = _features(observations)
                self._recall.add(slots, has_previous, is_last, rewards, features, taken)
        evidence.steps += int(np.count_nonzero(has_previous))

    def test_recall(self) -> None:
        """It takes about as long as a few thousand steps, so it waits for the steps to double."""
        if self._recall and self.evidence.steps >= self._next_recall:
            self.evidence.recalled_reward = self._recall.share()
            self._next_recall = 2 * self.evidence.steps

    def _taken(self, acted: StoredActions) -> Floats:
        branches = enumerate(self._actions.branches)
        choices = (acted.discrete[:, index, None] == np.arange(size) for index, size in branches)
        return _features([acted.continuous, *choices])

    def _with_images_sampled(self, observations: Sequence[NDArray[Any]]) -> list[NDArray[Any]]:
        sampled = list(observations)
        for index in self._images:
            images, meter = observations[index], self._sensors[index]
            if not meter.sensor.changes:
                meter.add_images(images)
            down, across = (max(side // _IMAGE_GRID, 1) for side in images.shape[2:])
            sampled[index] = images[:, :, down // 2 :: down, across // 2 :: across].copy()
        return sampled

    def _measure_actions(self, acted: StoredActions) -> Floats:
        """Returns their random part, with a column for each continuous action and each choice."""
        count, head = self._actions.continuous, self._head
        mean, log_std, logits = np.split(acted.distribution, [count, 2 * count], axis=1)
        limit = 1.0 if head.tanh_actions else head.action_limit
        centre = np.tanh(mean) if head.tanh_actions else mean
        reaches_game = np.abs(centre) < _NEAR_LIMIT * limit  # or else the noise is clipped away
        noise = [np.sign(acted.continuous - centre) * reaches_game]
        for action, columns in zip(self.evidence.actions, self._columns, strict=True):
            index = action.index
            if action.kind == "continuous":
                std: Floats = np.exp(np.minimum(log_std[:, index], 5))
                meters.measure_continuous(action, acted.continuous[:, index] / limit, std / limit)
                continue
            own = logits[:, columns.start - count : columns.stop - count]
            probabilities = np.exp(own - own.max(axis=1, keepdims=True))
            probabilities /= probabilities.sum(axis=1, keepdims=True)
            choices, free = acted.discrete[:, index], (own > -1e7).sum(axis=1) > 1
            meters.measure_branch(action, choices, probabilities, free)
            noise.append((choices[:, None] == np.arange(own.shape[1])) - probabilities)
        return np.hstack(noise)

    def _test_effects(
        self, noise: Floats, features: Floats, outcomes: Floats, slots: Any, has_previous: Any
    ) -> None:
        # By agent and then by time, so that each row comes right after the one that caused it.
        order = np.argsort(slots, kind="stable")
        is_pair = (slots[order[1:]] == slots[order[:-1]]) & has_previous[order[1:]]
        before, after = order[:-1][is_pair], order[1:][is_pair]
        if not len(before):
            return
        among_waiting = np.cumsum(outcomes[:, 1] == 0) - 1
        causes = noise[among_waiting[before]]
        following, later = np.arange(len(slots)), after
        following[before] = after  # an episode's last row follows itself
        for _ in range(_LONGEST_DELAY):
            later = following[later]
        results = np.hstack([outcomes[after], features[later] - features[after]])
        self._effects.add(causes, features[before], features[after], results)
        for action, columns in zip(self.evidence.actions, self._columns, strict=True):
            action.effect = float(self._effects.clearest[columns].max())
            action.variation = float(self._effects.variation[columns].sum())
        if any(action.effect < CLEAR_EFFECT for action in self.evidence.actions):
            self._explain_rewards(
                features[before], features[after], outcomes[before], outcomes[after]
            )

    def _explain_rewards(
        self, before: Floats, after: Floats, earlier: Floats, outcomes: Floats
    ) -> None:
        """A last reward is often of another kind than the rest, so those are fitted apart."""
        rewards, is_last, terminated = outcomes.T
        change = np.subtract(after, before, dtype=np.float64)  # its products can be huge
        nearer = np.abs(before) - np.abs(after)
        measures = after, np.abs(after), change, np.abs(change), nearer, change * (before + after)
        clues = np.column_stack([*measures, earlier[:, 0], terminated])
        self.evidence.unexplained_reward = max(
            fit.add(clues[is_last == kind], rewards[is_last == kind])
            for kind, fit in enumerate(self._fits)
        )


def _features(observations: Sequence[NDArray[Any]]) -> Floats:
    values = np.hstack([each.reshape(len(each), -1) for each in observations], dtype=np.float32)
    count = values.shape[1]
    return values[:, np.linspace(0, count - 1, min(count, _MOST_FEATURES)).round().astype(np.int64)]
