"""Choosing among a behavior's models by play, once its training has ended.

Training's scores lag behind the weights, since episodes span updates and windows span episodes.
"""

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from tiltyard.acting.changes import ChangeMeter
from tiltyard.acting.collector import Collector
from tiltyard.acting.frozen import FrozenPolicy
from tiltyard.acting.policy import Policy
from tiltyard.acting.seats import Lineup, Seats
from tiltyard.collecting.batches import PlayedTick
from tiltyard.collecting.policies import adopt
from tiltyard.collecting.pool import CollectorPool
from tiltyard.envs.environment import Environment, Tick
from tiltyard.experience.messages import Departure, PlayedSteps
from tiltyard.training.delegation import Entrant, Model
from tiltyard.training.judging.estimate import Estimate
from tiltyard.training.judging.rounds import BLOCKS, Round
from tiltyard.training.smoothing import TOLERANCE
from tiltyard.training.trainer import Trainer

_LEAST_EPISODES = 10  # in a round, which otherwise has one for each agent


class Outcome(NamedTuple):
    scores: dict[int, Estimate]  # by place, for the models that were not clearly beaten
    episodes: int  # that each of them played, at most
    cut_at: int | None  # the ticks that count, if there was no time for whole episodes


def allowance(trainer: Trainer, score: float) -> float:
    """How far the final weights may fall short of a score, since they are smoother."""
    return TOLERANCE * abs(score) if trainer.smoothing else 0.0


class PlayOff:
    """Each model plays rounds of episodes, until it is clearly beaten or the time is up.

    The winner plays on for the objective's number of episodes, since runs are ranked by its score.

    Other behaviors, and under self-play the other teams, play their final weights throughout.
    """

    def __init__(self, game: Environment, trainers: Mapping[str, Trainer]) -> None:
        self._game, self._trainers = game, trainers
        self._random = np.random.default_rng(0)

    def settle(self, trainer: Trainer, models: Sequence[Model], seconds: float) -> Outcome | None:
        """None if no model could be scored in that time."""
        deadline, outcome = time.monotonic() + seconds, None
        scores: dict[int, list[float]] = {place: [] for place in range(len(models))}
        while time.monotonic() < deadline:
            rounds = {}
            for index, place in enumerate(scores):
                share = (deadline - time.monotonic()) / (len(scores) - index)
                rounds[place] = self.play(trainer, models[place], time.monotonic() + share)
            if any(each.is_spoiled for each in rounds.values()):
                continue
            cut_at = min((x.ticks for x in rounds.values() if not x.is_whole), default=None)
            if cut_at is not None and (outcome or cut_at < BLOCKS):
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
            margins = {0: allowance(trainer, leader.mean)}
            left = {k: x for k, x in estimates.items() if not leader.beats(x, by=margins.get(k, 0))}
            outcome, scores = Outcome(left, count, cut_at), {place: scores[place] for place in left}
            if cut_at is not None or count >= trainer.settings.objective.episodes:
                break
        return outcome

    def play(
        self,
        trainer: Trainer,
        model: Model,
        deadline: float,
        *,
        most_ticks: float = math.inf,
        exported: FrozenPolicy | None = None,
        episodes: int = 0,
    ) -> Round:
        """Only the episodes that begin first count, or short ones would be favoured.

        If the model's `exported` form is given, that plays, and its action changes are measured.
        """
        models = {k: Model(x.actor, x.settings) for k, x in self._trainers.items()}
        models[trainer.name] = model
        collectors = {name: Collector(name, *each, self._random) for name, each in models.items()}
        if exported:
            collectors[trainer.name].play_with(exported)
        agents, played, wanted = (
            collectors[trainer.name].agents,
            Round(),
            max(episodes, _LEAST_EPISODES),
        )
        meter = ChangeMeter(model.actor.spec.actions)
        lineups = (
            {trainer.name: Lineup(opponent=trainer.actor.snapshot())} if trainer.self_play else {}
        )
        if isinstance(self._game, CollectorPool) and not exported:
            ticks = self._adopted_ticks(self._game, collectors, models, lineups)
        else:
            ticks = self._answered_ticks(collectors, lineups)
        while not played.is_whole and time.monotonic() < deadline and (tick := next(ticks, None)):
            taken = {name: [x for x, _ in each.take()] for name, each in collectors.items()}
            messages = [message for each in taken.values() for message in each]
            if tick.lost_players or any(
                isinstance(x, Departure) and isinstance(x.who, int) for x in messages
            ):
                played.is_spoiled = True
                break
            played.add_stats(list(filter(math.isfinite, trainer.scores.of_stats(tick.stats))))
            for message in taken[trainer.name]:
                if isinstance(message, PlayedSteps):
                    if agents.episodes_begun == len(agents):  # not all join in the first tick
                        wanted = max(wanted, len(agents))
                    numbers = agents.episode.array[message.slots]
                    if exported and message.actions:
                        meter.add(numbers[message.steps.ended :], *message.actions[:2])
                    if (paid := trainer.scores.of_steps(message.steps)) is not None:
                        counts = message.acted & (numbers < wanted)
                        played.add(message.steps.agent_id[counts], numbers[counts], paid[counts])
            played.advance(x.steps.agent_id for x in messages if isinstance(x, PlayedSteps))
            played.is_whole = wanted <= agents.oldest_episode
            if played.ticks >= most_ticks:
                break
        played.changes = meter.totals(range(wanted))
        return played

    def _answered_ticks(
        self, collectors: Mapping[str, Collector], lineups: Mapping[str, Lineup]
    ) -> Iterator[Tick]:
        """They end when a new behavior appears, since nothing can play it."""
        for name, lineup in lineups.items():
            seats = Seats(collectors[name].actor, partial(Policy, random=self._random), {})
            seats.load(lineup)
            collectors[name].opponents = seats
        self._game.reset()
        while collectors.keys() >= (tick := self._game.receive()).steps.keys():
            answers = {name: collectors[name].act(steps) for name, steps in tick.steps.items()}
            self._game.send({name: actions for name, actions in answers.items() if actions})
            yield tick

    def _adopted_ticks(
        self,
        pool: CollectorPool,
        collectors: Mapping[str, Collector],
        models: Mapping[str, Model],
        lineups: Mapping[str, Lineup],
    ) -> Iterator[Tick]:
        """Likewise, but the collectors' processes answer them."""
        entrants = {
            name: Entrant(each, models[name], lineups.get(name), len(pool), self._random)
            for name, each in self._trainers.items()
        }
        pool.delegate(entrants)
        while isinstance(tick := pool.receive(), PlayedTick) and not tick.steps:
            for name, played in tick.played.items():
                adopt(collectors[name], played)
                for each in entrants.values():
                    each.steps += len(played.decided.steps) if played.decided else 0
            yield tick
