"""Choosing among a behavior's models by play, once its training has ended.

Training's scores lag behind the weights, since episodes span updates and windows span episodes.
"""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tiltyard.acting.collector import Collector
from tiltyard.acting.policy import Policy, PolicyRunner
from tiltyard.acting.teams import by_team
from tiltyard.envs.environment import Actions, Environment, Steps, Who
from tiltyard.experience.messages import PlayedSteps
from tiltyard.networks.actor import Actor
from tiltyard.training.judging.estimate import Estimate
from tiltyard.training.trainer import Trainer

_LEAST_EPISODES = 10  # in a round, which otherwise has one for each agent
_BLOCKS = 10  # into which a lone episode is divided, for a standard error


class Outcome(NamedTuple):
    scores: dict[int, Estimate]  # by place, for the models that were not clearly beaten
    episodes: int  # that each of them played, at most
    cut_at: int | None  # the ticks that count, if there was no time for whole episodes


@dataclass
class _Round:
    """At each tick, what a model was paid, and in which episodes. A statistic is one by itself."""

    episodes: list[list[float]] = field(default_factory=list)
    values: list[list[float]] = field(default_factory=list)
    is_whole: bool = False
    is_spoiled: bool = False  # by a player that was lost, through no fault of the model

    def scores(self, ticks: int | None = None) -> list[float]:
        episodes, values = (np.concatenate([[], *x[:ticks]]) for x in (self.episodes, self.values))
        scores: list[float] = np.bincount(
            np.unique(episodes, return_inverse=True)[1], values
        ).tolist()
        return scores

    def blocks(self, ticks: int) -> list[float]:
        """Scores whose mean is the total that was paid in so many ticks."""
        paid = np.pad([sum(each) for each in self.values[:ticks]], (0, ticks))[:ticks]
        return [_BLOCKS * float(block.sum()) for block in np.array_split(paid, _BLOCKS)]


class PlayOff:
    """Each model plays rounds of episodes, until it is clearly beaten or the time is up.

    The winner plays on for the objective's number of episodes, since runs are ranked by its score.

    Other behaviors, and under self-play the other teams, play their final weights throughout.
    """

    def __init__(self, game: Environment, trainers: Mapping[str, Trainer]) -> None:
        self._game, self._trainers = game, trainers
        self._random = np.random.default_rng(0)

    def settle(self, trainer: Trainer, actors: Sequence[Actor], seconds: float) -> Outcome | None:
        """None if no model could be scored in that time."""
        deadline, outcome = time.monotonic() + seconds, None
        scores: dict[int, list[float]] = {place: [] for place in range(len(actors))}
        while time.monotonic() < deadline:
            rounds = {}
            for index, place in enumerate(scores):
                share = (deadline - time.monotonic()) / (len(scores) - index)
                rounds[place] = self._play(trainer, actors[place], time.monotonic() + share)
            if any(each.is_spoiled for each in rounds.values()):
                continue
            cut_at = min((len(x.values) for x in rounds.values() if not x.is_whole), default=None)
            if cut_at is not None and (outcome or cut_at < _BLOCKS):
                return outcome
            scores = {place: scores[place] + rounds[place].scores(cut_at) for place in scores}
            count = max(map(len, scores.values()))
            if (
                cut_at
                and count
                and not trainer.settings.objective.stat
                and min(map(len, scores.values())) < 2
            ):
                scores = {place: rounds[place].blocks(cut_at) for place in scores}
            # One that never reports its objective's statistic, such as a lap time, has lost.
            estimates = {place: Estimate.of(x) for place, x in scores.items() if len(x) > 1}
            if not estimates:
                return None
            leader = max(estimates.values())
            left = {place: each for place, each in estimates.items() if not leader.beats(each)}
            outcome, scores = Outcome(left, count, cut_at), {place: scores[place] for place in left}
            is_exact = not any(each.error for each in left.values())
            if is_exact or cut_at is not None or count >= trainer.settings.objective.episodes:
                break
        return outcome

    def _play(self, trainer: Trainer, actor: Actor, deadline: float) -> _Round:
        """Only the episodes that begin first count, or short ones would be favoured."""
        collectors = {
            name: Collector(
                name, actor if each is trainer else each.actor, each.settings, self._random
            )
            for name, each in self._trainers.items()
        }
        own, played, wanted = collectors[trainer.name], _Round(), 0
        if trainer.self_play:
            own.opponents = _FixedOpponents(trainer.actor, self._random)
        self._game.reset()
        while not played.is_whole and time.monotonic() < deadline:
            tick = self._game.receive()
            if not collectors.keys() >= tick.steps.keys():  # nothing can play a new behavior
                break
            if tick.lost_players:
                played.is_spoiled = True
                break
            answers = {name: collectors[name].act(steps) for name, steps in tick.steps.items()}
            self._game.send({name: actions for name, actions in answers.items() if actions})

            taken = {name: list(collector.take()) for name, collector in collectors.items()}
            values = list(filter(math.isfinite, trainer.scores.of_stats(tick.stats)))
            episodes = [len(played.values) + index / len(values) for index in range(len(values))]
            for message, _ in taken[trainer.name]:
                if isinstance(message, PlayedSteps):
                    wanted = wanted or max(len(own.agents), _LEAST_EPISODES)
                    if (paid := trainer.scores.of_steps(message.steps)) is not None:
                        numbers = own.agents.episode.array[message.slots]
                        counts = message.acted & (numbers < wanted)
                        episodes, values = numbers[counts].tolist(), paid[counts].tolist()
            played.episodes.append(episodes)
            played.values.append(values)
            played.is_whole = 0 < wanted <= own.agents.oldest_episode
        return played


class _FixedOpponents:
    """One actor plays every team but the first that reports."""

    def __init__(self, actor: Actor, random: np.random.Generator) -> None:
        self._spec, self._runner = actor.spec.actions, PolicyRunner(Policy(actor, random))
        self._first: int | None = None

    def act(self, steps: Steps, learner: Callable[[Steps], Actions | None]) -> Actions:
        def answer(team: int, part: Steps) -> Actions | None:
            self._first = team if self._first is None else self._first
            return learner(part) if team == self._first else self._runner.answer(part)[0]

        return by_team(steps, self._spec, answer)

    def remove(self, who: Who) -> None:
        self._runner.agents.remove(who)
