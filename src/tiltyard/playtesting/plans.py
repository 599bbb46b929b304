"""How an agent explores: by mixing its skill with actions that it was not trained to take."""

import math
from collections.abc import Iterator, Sequence
from itertools import chain, cycle, islice, repeat
from random import Random

from tiltyard.playtesting.control import Control
from tiltyard.playtesting.episodes import Draw, Episode, Mask, Target, Wish
from tiltyard.playtesting.games.game import Action, fits
from tiltyard.playtesting.usual import Usual
from tiltyard.specs import ActionSpec, Floats

Plan = Iterator[Wish]

_LONGEST_HOLD, _LONGEST_CYCLE, _EXPLORED = 48, 40, (10, 120)  # steps
_STILL, _LONGEST_PROBE, _PROBE_HOLD = 3, 300, 12
_TRIES, _CANDIDATES = 2**18, 8
_AGAIN = 0.05  # the chance of repeating an action that ended an episode
_IDLE_HOLD = 60  # after which holding an action that does nothing is given up


class Planner:
    def __init__(self, spec: ActionSpec, usual: Usual, control: Control, random: Random) -> None:
        self._spec, self._usual, self._control, self._random = spec, usual, control, random
        self._tries = [0] * _TRIES  # of each action in each state, by a hash of the two
        self._fatal: set[int] = set()
        self._ranges: list[list[float]] = spec.limits.T.tolist()
        self._idle = [*((low + high) / 2 for low, high in self._ranges), *[0] * len(spec.branches)]

    def plan(self, episode: Episode, *, explores: bool) -> Plan:
        """It never ends. It looks at the episode as that goes on."""
        random = self._random
        if episode.target:
            yield from _follow(episode, episode.target)
        if not explores:
            yield from repeat(None)
        if episode.role == "fresh":
            for _ in range(random.randint(0, self._usual.longest) * (random.random() < 0.8)):
                if episode.still > _IDLE_HOLD:
                    break
                yield None
            if random.random() < 0.25:  # to the edge of the world
                action = self.draw(episode)
                while episode.still <= _IDLE_HOLD:
                    yield action
        yield from self._explore(episode, round(self._log_uniform(*_EXPLORED)))
        if random.random() < 0.2:  # a detour may break something later in the level
            while (
                episode.still <= _STILL and episode.steps < 2 * self._usual.longest + _EXPLORED[1]
            ):
                yield None
            yield from self._probe(episode)
        while True:
            episode.is_spent = True
            # Where the game cannot start again, it is the agent's skill that ends the episode.
            yield from repeat(None, round(self._log_uniform(1, self._usual.longest + 1)))
            yield from self._explore(episode, round(self._log_uniform(*_EXPLORED)))

    def avoid_last_action(self, episode: Episode) -> None:
        """It ended the episode, and so would cut later exploring short."""
        if actions := episode.route.actions:
            self._fatal.add(self._pair(episode.values[len(actions) - 1], actions[-1]))

    def allowed(self, action: Action, mask: Mask) -> Action:
        """The action, with a random choice in the place of each that is masked."""
        first = self._spec.continuous
        if not fits(action, self._spec):  # from a policy that was given NaN
            return self._sample(mask)
        if mask is None:
            return action
        choices = [
            choice if mask[span][int(choice)] else self._choose(mask, span)
            for choice, span in zip(action[first:], self._spec.spans, strict=True)
        ]
        return [*action[:first], *choices]

    def _explore(self, episode: Episode, steps: int) -> Plan:
        end, is_greedy = episode.steps + steps, self._random.random() < 0.4
        while episode.steps < end:
            for wish in self._stretch(episode):
                if self._should_avoid(episode, wish):
                    break
                yield wish
                if period := self._paying_cycle(episode, or_guess=is_greedy):
                    yield from self._repeat_while_paid(episode, period)
                    break
            yield from self._probe(episode)

    def _should_avoid(self, episode: Episode, wish: Wish) -> bool:
        if not wish or self._pair(episode.values[-1], wish) not in self._fatal:
            return False
        if self._random.random() < _AGAIN:  # what is observed may not be the whole state
            return False
        if episode.draws and episode.draws[-1].step == episode.steps:
            episode.draws.pop()
        return True

    def _pair(self, values: Floats, action: Sequence[float | None]) -> int:
        return hash((self._control.state(values), *action))

    def _stretch(self, episode: Episode) -> Plan:
        random = self._random
        steps, kind = int(self._log_uniform(1, _LONGEST_HOLD)), random.random()
        if kind < 0.35:
            return repeat(self.draw(episode), steps)
        if kind < 0.5:
            return (self.draw(episode) for _ in range(steps))
        if kind < 0.7:
            return (self._least_tried(episode) for _ in range(steps))
        if kind < 0.8:
            return repeat(None, steps)
        if kind < 0.85:
            return repeat(self._idle, steps)
        action = self._sample(episode.mask)
        if kind < 0.9:
            return islice(cycle([action, self._sample(episode.mask)]), steps)
        # The agent plays on, with one control held or with an action slipped in now and then.
        if len(action) > 1:
            held = random.randrange(len(action))
            return repeat([x if index == held else None for index, x in enumerate(action)], steps)
        return islice(cycle([action, None, None]), steps)

    def _least_tried(self, episode: Episode) -> Action:
        state = self._control.state(episode.values[-1])
        actions = [self._sample(episode.mask) for _ in range(_CANDIDATES)]
        slots = {hash((state, *action)) % _TRIES: action for action in actions}
        slot = min(slots, key=self._tries.__getitem__)
        self._tries[slot] += 1
        return slots[slot]

    def _paying_cycle(self, episode: Episode, *, or_guess: bool) -> int:
        """If the last step paid, how long ago the same state paid about as much. Otherwise 0."""
        rewards, values, state = episode.rewards, episode.values, self._control.state
        if (paid := rewards[-1]) <= self._usual.living_reward:
            return 0
        gaps = range(1, min(episode.steps, _LONGEST_CYCLE) + 1)
        alike = list(islice((x for x in gaps if abs(rewards[-1 - x] - paid) < paid / 3), 3))
        if same := [gap for gap in alike if state(values[-1 - gap]) == state(values[-1])]:
            return same[0] * (self._random.random() < 0.5)  # a goal may pay for staying there
        return self._random.choice(alike or gaps[:4]) if or_guess else 0

    def _repeat_while_paid(self, episode: Episode, period: int) -> Plan:
        while True:
            yield from episode.route.actions[-period:]
            if sum(episode.rewards[-period:]) <= self._usual.living_reward * period:
                return

    def _probe(self, episode: Episode) -> Plan:
        """If the state has stopped changing, try everything until it changes."""
        if episode.still < _STILL:
            return
        for wish in self._everything(episode):
            is_waiting = episode.mask is not None and episode.mask.sum() <= len(self._spec.branches)
            if is_waiting and not self._spec.continuous:  # the game leaves no choice on purpose
                return
            episode.probed += 1
            yield wish
            if not episode.still or (episode.has_tried_all and episode.probed >= _LONGEST_PROBE):
                return

    def _everything(self, episode: Episode) -> Plan:
        yield from self._each_choice(episode.mask)
        episode.has_tried_all = True
        while True:
            yield from repeat(None, _PROBE_HOLD // 2)
            yield from (self._sample(episode.mask) for _ in range(_PROBE_HOLD))
            held = islice(self._each_choice(episode.mask), _PROBE_HOLD)
            yield from chain.from_iterable(repeat(action, _PROBE_HOLD) for action in held)

    def _each_choice(self, mask: Mask) -> Iterator[Action]:
        """A few actions, among which is each end of each range and each choice of each branch."""
        choices = [self._open(mask, span) for span in self._spec.spans]
        options: list[Sequence[float]] = [*self._ranges, *choices]
        shuffled = [self._random.sample(each, len(each)) for each in options]
        for index in range(max(map(len, options))):
            yield [each[index % len(each)] for each in shuffled]

    def draw(self, episode: Episode) -> Action:
        episode.draws.append(
            Draw(episode.steps, action := self._sample(episode.mask), episode.mask)
        )
        return action

    def _sample(self, mask: Mask) -> Action:
        random = self._random
        at_edges = random.random() < 0.5  # bugs favour the ends of a range, and exactly 0
        continuous = [
            random.choice((low, (low + high) / 2, high)) if at_edges else random.uniform(low, high)
            for low, high in self._ranges
        ]
        return [*continuous, *(self._choose(mask, span) for span in self._spec.spans)]

    def _choose(self, mask: Mask, span: slice) -> int:
        return self._random.choice(self._open(mask, span))

    def _open(self, mask: Mask, span: slice) -> list[int]:
        if mask is None:
            return list(range(span.stop - span.start))
        return mask[span].nonzero()[0].tolist() or [0]

    def _log_uniform(self, low: float, high: float) -> float:
        return math.exp(self._random.uniform(math.log(low), math.log(high)))


def _follow(episode: Episode, target: Target) -> Plan:
    """Where the game goes as before, so do the actions. Elsewhere the policy does its part."""
    route = target.route
    for step in range(target.steps):
        is_same = episode.route.digests[step] == route.digests[step]
        yield route.actions[step] if is_same else route.wishes[step]
        episode.route.wishes[step] = route.wishes[step]
