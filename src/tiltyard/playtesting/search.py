"""Playing trial after trial, in search of bugs."""

import time
from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from random import Random

from tiltyard.acting.policy import AnyPolicy
from tiltyard.diagnosis.evidence import Evidence
from tiltyard.envs.environment import Steps
from tiltyard.errors import ConfigError
from tiltyard.playtesting.bugs import Bugs
from tiltyard.playtesting.cases import Reported
from tiltyard.playtesting.checks import Sighting
from tiltyard.playtesting.episodes import Episode, Role, Route, Target, Trial
from tiltyard.playtesting.games.game import CRASH, HANG, Fault, Game, Moves
from tiltyard.playtesting.observed import Observed
from tiltyard.playtesting.tester import Tester
from tiltyard.specs import BehaviorSpec, Floats

# The trained agent's share of the steps, until it has shown what is usual and from then on.
_FIRST_SHARE, _LATER_SHARE = 0.5, 0.12
_FRESH = 0.25  # the share of exploring episodes that return nowhere
_SHORTEST_CAP = 1000  # steps, at which an episode that does not end is cut
_LAUNCHES = 10  # a trial of a game that is slow to start lasts this many times as long as that
_CRASH_COST = 100  # visits


class Search:
    def __init__(
        self,
        game: Game,
        policy_for: Callable[[str, BehaviorSpec], AnyPolicy],
        seed: int,
        evidence: Sequence[Evidence] = (),
        axes: Sequence[str] = (),
    ) -> None:
        self.game, self._policy_for, self._axes = game, policy_for, axes
        self._evidence, self.random = evidence, Random(seed)
        self.testers: dict[str, Tester] = {}
        self.bugs = Bugs()
        self.sides: list[tuple[str, int]] = []  # behaviors and teams
        self.steps = self.episodes = self.ticks = self._trained_steps = 0
        self.launch_seconds = self.slowest_step = 0.0

    def play(self, is_time_up: Callable[[], bool]) -> None:
        """One trial."""
        trial, began = _Playing(self), time.monotonic()
        outcome = self.game.start(trial.record.seed)
        self.launch_seconds = self.launch_seconds or time.monotonic() - began
        earliest_end = began + (not self.game.restarts_quickly) * _LAUNCHES * self.launch_seconds
        while True:
            if outcome.faults:
                trial.report(outcome.faults)
            if outcome.steps is None:
                break
            moves = trial.answer(outcome.steps)
            if is_time_up() or (trial.is_over and time.monotonic() >= earliest_end):
                break
            trial.record.actions.append(moves)
            self.ticks += 1
            began = time.monotonic()
            outcome = self.game.step(moves)
            if outcome.steps is not None:
                self.slowest_step = max(self.slowest_step, time.monotonic() - began)
        is_slow = any(each.key.startswith((HANG, CRASH)) for each in outcome.faults)
        trial.close(_CRASH_COST * is_slow)

    @property
    def wants_trained_play(self) -> bool:
        is_early = any(each.checks.usual.wants_trained_play for each in self.testers.values())
        return self._trained_steps <= (_FIRST_SHARE if is_early else _LATER_SHARE) * self.steps

    def longest(self, tester: Tester, role: Role) -> int:
        """The steps after which an episode is cut."""
        own = self.steps // 20 if role == "trained" else 3 * tester.checks.usual.longest // 2
        return max(own, _SHORTEST_CAP)

    def target(self, tester: Tester) -> Target | None:
        return tester.target() if self.random.random() > _FRESH else None

    def finish(self, tester: Tester, episode: Episode, cost: float = 0.0) -> None:
        self.steps += episode.steps
        self.episodes += episode.steps > 0
        self._trained_steps += episode.steps * (episode.role == "trained")
        tester.finish(episode, self.bugs, cost)

    def tester(self, name: str) -> Tester:
        if name not in self.testers:
            for each, spec in self.game.specs.items():
                if each not in self.testers:
                    observed = Observed(spec, self.game.declared(each))
                    own = spec.actions, observed, self._policy_for(each, spec)
                    self.testers[each] = Tester(each, *own, self._evidence, self._axes, self.random)
            if self._axes and not any(each.axes for each in self.testers.values()):
                names = self.testers[name].observed.names
                raise ConfigError(
                    f"--map: {name} does not observe both of {' and '.join(self._axes)}. Give "
                    f"numbers from 0 to {len(names) - 1}, names from {names[0]} to {names[-1]}, "
                    "reward or step."
                )
        return self.testers[name]


class _Playing:
    """One trial, while it lasts."""

    def __init__(self, search: Search) -> None:
        self._search, random = search, search.random
        self._is_trained = search.wants_trained_play
        for tester in search.testers.values():
            tester.runner.forget(None)
        # With a seed for each trial, all of the game's agents can return to one moment together.
        self._target = None
        if search.game.restarts_quickly and search.testers and not self._is_trained:
            self._target = search.target(random.choice(list(search.testers.values())))
        repeats = self._target and not self._target.is_retry
        seed = self._target.route.seed if self._target and repeats else random.randrange(2**31)
        self.record = Trial(seed)
        # One side may play as trained, which shows what that earns against poor opponents.
        has_sides = len(search.sides) > 1 and random.random() < 0.5
        self._trained_side = random.choice(search.sides) if has_sides else None
        self._routes: dict[tuple[str, int, int], Route] = {}
        self._episodes: dict[tuple[str, int], Episode] = {}
        self._awaited: set[Episode] = set()
        self._has_had_an_end = False
        self._waiting: list[tuple[str, Episode]] = []

    @property
    def is_over(self) -> bool:
        is_endless = len(self.record.actions) > max(self._search.ticks // 2, 20 * _SHORTEST_CAP)
        return is_endless or all(each.is_spent for each in self._awaited)

    def answer(self, steps_by_behavior: Mapping[str, Steps]) -> Moves:
        moves, self._waiting = {}, []
        for name, steps in steps_by_behavior.items():
            tester = self._search.tester(name)
            episodes = self._observe(tester, steps)
            if actions := tester.act(steps, episodes):
                moves[name] = actions
                self._waiting += [(name, each) for each in episodes]
        return moves

    def report(self, faults: Sequence[Fault]) -> None:
        """They are put down to an agent only if that one alone has just acted."""
        name = self._waiting[0][0] if self._waiting else next(iter(self._search.game.specs), "")
        episode = self._waiting[0][1] if len(self._waiting) == 1 else None
        where = episode.table()[-1] if episode else None
        for key, message, details, kind, seconds in faults:
            sighting = Sighting(kind, key, message, Reported(key), None, seconds, details=details)
            self._search.bugs.add(sighting, name, self.record, episode, where)
        # In Unity, one agent's exception keeps the agents after it from acting in that step.
        for _, each in self._waiting:
            each.probed = max(each.probed - 1, 0)

    def close(self, cost: float) -> None:
        for (name, _), episode in self._episodes.items():
            self._search.finish(self._search.testers[name], episode, cost)

    def _observe(self, tester: Tester, steps: Steps) -> list[Episode]:
        """Record the rows, and return the episodes of those that wait for an action."""
        rows, rewards, waiting = tester.observed.rows(steps), steps.total_reward.tolist(), []
        for row, agent in enumerate(steps.agent_id.tolist()):
            has_ended = row < steps.ended
            if episode := self._episodes.get((tester.name, agent)):
                self._record(tester, episode, rows[row], rewards[row])
                if has_ended:
                    episode.ending = "terminated" if steps.terminated[row] else "truncated"
                if has_ended or episode.steps >= self._search.longest(tester, episode.role):
                    episode.is_spent = self._has_had_an_end = True
                    self._search.finish(tester, self._episodes.pop((tester.name, agent)))
            if has_ended:
                continue
            if (tester.name, agent) not in self._episodes:
                team = 0 if steps.team is None else int(steps.team[row])
                episode = self._begin(tester, agent, team)
                self._record(tester, episode, rows[row], 0.0)
            assert episode
            episode.mask = None if steps.action_mask is None else steps.action_mask[row]
            waiting.append(episode)
        return waiting

    def _record(self, tester: Tester, episode: Episode, values: Floats, reward: float) -> None:
        episode.values.append(values)
        episode.rewards.append(reward)
        episode.route.ticks.append(len(self.record.actions))
        episode.route.digests.append(hash(values.tobytes()))
        tester.checks.follow(episode)

    def _begin(self, tester: Tester, agent: int, team: int) -> Episode:
        search, tick, side = self._search, len(self.record.actions), (tester.name, team)
        if side not in search.sides:
            search.sides.append(side)
        target, is_trained = None, self._is_trained
        if not search.game.restarts_quickly:
            is_trained = search.wants_trained_play
            target = None if is_trained or side == self._trained_side else search.target(tester)
        elif self._target:
            target = self._share_of(self._target, (tester.name, agent, tick))
        explores = not is_trained and side != self._trained_side
        has_explored = target and any(target.route.wishes[: target.steps])
        role: Role = ("returned" if target else "fresh") if explores or has_explored else "trained"
        route = Route(self.record.seed, self._routes)
        episode = Episode(agent, self.record, route, role, target)
        episode.plan = tester.planner.plan(episode, explores=explores)
        self._episodes[tester.name, agent] = episode
        if search.game.restarts_quickly:
            self._routes[tester.name, agent, tick] = route
        if not self._has_had_an_end or (target and self._target):
            self._awaited.add(episode)
        return episode

    @staticmethod
    def _share_of(target: Target, key: tuple[str, int, int]) -> Target | None:
        """An agent's own part in a return."""
        tick = target.route.ticks[target.steps - target.is_retry] + target.is_retry
        if (route := target.route.others.get(key)) is None or route.ticks[0] > tick:
            return None
        steps = min(bisect_left(route.ticks, tick), len(route.actions))
        return target._replace(route=route, steps=steps)
