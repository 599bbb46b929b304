"""A collector's policies, which answer its game's ticks and write down what happened."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from tiltyard.acting.collector import Collector
from tiltyard.acting.frozen import FrozenPolicy
from tiltyard.acting.policy import Policy
from tiltyard.acting.seats import Seats
from tiltyard.collecting.batches import Played, Record
from tiltyard.collecting.orders import Assignment, Order, Share
from tiltyard.devices.choice import select
from tiltyard.envs.environment import Actions, Environment, Steps, Tick
from tiltyard.experience.messages import Departure, PlayedSteps
from tiltyard.experience.store import StoredActions
from tiltyard.learners.learner import build_actor
from tiltyard.networks.distribution import packed_size
from tiltyard.specs import ActionSpec


class Policies:
    def __init__(self, assigned: Mapping[str, Assignment], share: Share, game: Environment) -> None:
        self._game, self._collectors, self._seats = game, dict[str, Collector](), dict[str, Seats]()
        for name, (spec, settings, seed, device, cuda_graphs, explores) in assigned.items():
            key = [seed, zlib.crc32(name.encode()), share.number, share.restarts]
            random, on_nan = np.random.default_rng(key), share.settings.env_settings.on_nan
            select(torch.device(device))
            actor = build_actor(spec, settings).to(device)
            self._collectors[name] = collector = Collector(
                name,
                actor,
                settings,
                random,
                explores=explores,
                cuda_graphs=cuda_graphs,
                stops_on_nan=on_nan == "stop",
            )
            if settings.self_play:
                deterministic = settings.network_settings.deterministic
                policy_of = partial(Policy, random=random, deterministic=deterministic)
                paths = settings.self_play.opponents
                frozen = {path: FrozenPolicy(Path(path), spec, random) for path in paths}
                self._seats[name] = collector.opponents = Seats(actor, policy_of, frozen)

    def load(self, order: Order) -> None:
        for name, weights in order.weights.items():
            self._collectors[name].load(weights)
        for name, lineup in order.lineups.items():
            self._seats[name].load(lineup)

    def act(self, tick: Tick) -> dict[str, Actions]:
        """A behavior that has no policy as yet stands idle."""
        for player in tick.lost_players:
            for collector in self._collectors.values():
                collector.interrupt(player)
        answers = {
            name: self._collectors[name].act(steps)
            if name in self._collectors
            else steps.idle_actions(self._game.specs[name].actions)
            for name, steps in tick.steps.items()
        }
        return {name: actions for name, actions in answers.items() if actions}

    def take(self, tick: Tick) -> dict[str, Played]:
        """What the last `act` came to."""
        played = {}
        for name, collector in self._collectors.items():
            messages = [message for message, _ in collector.take()]
            departed = [each.who for each in messages if isinstance(each, Departure)]
            decided = [each for each in messages if isinstance(each, PlayedSteps)]
            if departed or name in tick.steps:
                record = _decisions(decided[0], self._game.specs[name].actions) if decided else None
                played[name] = Played(record, self._matches(name), departed)
        return played

    def _matches(self, name: str) -> Record | None:
        if name in self._seats and (seen := self._seats[name].take()):
            steps: Steps = replace(seen[0], observations=(), action_mask=None)
            return Record(steps, [seen[1]])
        return None


def _decisions(played: PlayedSteps, spec: ActionSpec) -> Record:
    """Ended rows get actions of zero, so that every column has the same rows."""
    steps = played.steps
    actions: Sequence[NDArray[Any]] = played.actions or ()
    if steps.ended:
        widths = spec.continuous, len(spec.branches), packed_size(spec)
        kinds = zip(widths, ("float32", "int64", "float32"), strict=True)
        zeros = [np.zeros((len(steps), width), dtype) for width, dtype in kinds]
        for column, waiting in zip(zeros, actions, strict=False):
            column[steps.ended :] = waiting
        actions = zeros
    return Record(steps, [np.full(len(steps), played.version), played.memory, *actions])


def adopt(collector: Collector, played: Played) -> None:
    """The trainer's side of `Policies.take`."""
    for who in played.departed:
        collector.remove(who)
    if played.decided:
        steps, (versions, memory, *actions) = played.decided
        waiting = StoredActions(*(each[steps.ended :] for each in actions))
        is_waiting = len(steps) > steps.ended
        collector.adopt(steps, memory, waiting if is_waiting else None, int(versions.min()))
