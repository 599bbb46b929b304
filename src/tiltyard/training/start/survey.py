"""Playing a few steps before training, to see who plays and how fast the game runs."""

import logging
import math
import time
from collections import defaultdict
from collections.abc import Mapping
from itertools import islice

from tiltyard.collecting.pool import CollectorPool
from tiltyard.config.sections.behavior import BehaviorSettings
from tiltyard.config.sections.settings import Settings
from tiltyard.envs.environment import Environment, Steps
from tiltyard.envs.random_play import RandomPlay
from tiltyard.learners.auto.rules import GameFacts
from tiltyard.training.start.groups import SharedRewards, are_guessed

logger = logging.getLogger(__name__)

# The fastest round counts, since a game's first steps are slow and a machine may be busy.
_ROUNDS, _TICKS = 4, 4
_RANDOM_TICKS = 100  # at most, to see whose rewards are shared


class Survey:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._speed = settings, math.inf
        self._teams: defaultdict[str, set[int]] = defaultdict(set)  # by behavior
        self.chosen: dict[str, BehaviorSettings] = {}  # for the behaviors that have been set up
        self._has_groups: dict[str, bool] = {}

    def play(self, game: Environment, players: int) -> None:
        """Reset the game before and after. The steps are always the same, so seeds repeat."""
        speeds, clock = [], time.perf_counter
        if isinstance(game, CollectorPool):
            # In training, collectors do not wait for each answer. Each tick has a part from all.
            clock, players = game.clock, math.ceil(players / len(game))
        for _ in range(_ROUNDS):
            rows, seconds = 0, 0.0
            for _ in range(_TICKS * players):
                seconds -= clock()
                tick = game.receive()
                seconds += clock()
                self.see(tick.steps)
                waiting = {k: each for k, each in tick.steps.items() if len(each) > each.ended}
                rows += sum(len(each) - each.ended for each in waiting.values())
                actions = {k: x.idle_actions(game.specs[k].actions) for k, x in waiting.items()}
                seconds -= clock()
                game.send(actions)
                seconds += clock()
            speeds.append(rows / max(seconds, 1e-9))
        self._speed = max(speeds) or math.inf
        if self._has_groups and are_guessed(self._settings.env_settings):
            self._try_groups(game)

    def see(self, steps: Mapping[str, Steps]) -> None:
        for name, each in steps.items():
            self._teams[name].update(each.teams.tolist())
            if each.group_id is not None and each.group_id.any():
                self._has_groups.setdefault(name, True)

    def facts(self, behavior: str, agents: int) -> GameFacts:
        sides = (x for name, x in self._teams.items() if name == behavior or self._may_join(name))
        teams, has_groups = max(len(set().union(*sides)), 1), self._has_groups.get(behavior, False)
        has_time_limit = self._settings.checkpoint_settings.time_limit is not None
        return GameFacts(agents, teams, has_groups, self._speed, has_time_limit)

    def _may_join(self, behavior: str) -> bool:
        """In self-play. The teams of a behavior that trains without it are nobody's opponents."""
        given = self._settings.behaviors.get(behavior, self._settings.default_settings)
        if behavior in self.chosen:
            return bool(self.chosen[behavior].self_play)
        return bool(given and (given.self_play or given.is_open("self_play")))

    def _try_groups(self, game: Environment) -> None:
        """At random, since agents that all stand idle earn alike."""
        rewards: defaultdict[str, SharedRewards] = defaultdict(SharedRewards)
        for count, tick in enumerate(islice(RandomPlay(game), _RANDOM_TICKS)):
            for name, steps in tick.steps.items():
                rewards[name].see(steps)
            # Partners who take turns need a few ticks to show up.
            if count >= _ROUNDS * _TICKS and all(each.is_settled for each in rewards.values()):
                break
        for name, each in rewards.items():
            self._has_groups[name] = each.are_shared
            is_news = each.members > 1 and not self._settings.checkpoint_settings.resume
            if is_news and not each.are_shared:
                logger.info(
                    "The %d agents of %r were not seen to share rewards, so they are not taken "
                    "for a group. 'group_credit: true' overrules that.",
                    *(each.members, name),
                )
