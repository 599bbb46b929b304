"""Looking for bugs in one behavior's episodes."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tiltyard.playtesting.cases import Earns, NotFinite, Outside, Reported, Still
from tiltyard.playtesting.control import Control, is_noise
from tiltyard.playtesting.episodes import Episode, Route, Target
from tiltyard.playtesting.observed import Array, Observed
from tiltyard.playtesting.precedent import Precedent
from tiltyard.playtesting.usual import Usual
from tiltyard.specs import ActionSpec
from tiltyard.wording import counted, number

_SHORTEST_WAIT, _SHORTEST_PROBE = 4, 16  # steps
_LONGER = 1.5  # than any wait that came to an end
_LATE_WAITS = 3  # that show a trap, where each may only have run out of time
_MORE, _MORE_BY_PROGRESS = 2, 20  # than the trained agent's best, in multiples of that
_FEWEST_PAYMENTS = 5  # that can show progress
_STEADY = 4.5  # standard errors, which 21 equal rewards reach
_RETRIES, _FAILURES = 10, 2  # of a reward that may have been luck, and how many may go unpaid


class Sighting(NamedTuple):
    kind: str
    key: str  # the same for like sightings
    message: str
    symptom: Reported | NotFinite | Outside | Still | Earns
    step: int | None  # of the episode, by which it shows. None is for the game as a whole.
    strength: float = 0.0  # the strongest speaks for its like, and of equals the soonest
    # What is usual becomes clearer with more play, so this is asked at the end.
    still_holds: Callable[[], bool] = lambda: True
    details: str = ""
    fewest: int = 1  # like sightings that it takes to be sure


@dataclass
class _Doubt:
    """A route that earned far more than usual, perhaps by luck."""

    route: Route
    tries_left: int = _RETRIES
    results: list[bool] = field(default_factory=list)


class Checks:
    def __init__(self, observed: Observed, actions: ActionSpec, precedent: Precedent) -> None:
        self._observed = observed
        self.usual = Usual(observed, precedent)
        self.control = Control(actions, len(observed.names))
        self._waits: dict[int, int] = {}  # the longest that came to an end, in each state
        self._longest_probe = 0  # that came to an end
        self._longest_episode = 0
        self._doubt: _Doubt | None = None
        self._last_exploit: Sighting | None = None

    def follow(self, episode: Episode) -> None:
        """Keep count of how long the state has stayed the same. Call it at each step."""
        if (tolerance := self.control.tolerance) is None or not episode.steps:
            return
        with np.errstate(invalid="ignore", over="ignore"):
            change = abs(episode.values[-1] - episode.values[-2 - episode.still])
        if (change <= tolerance).all():
            episode.still += 1
        else:
            self._end_wait(episode)

    def inspect(self, episode: Episode, table: Array) -> tuple[Sighting | None, int]:
        """The first bug in an episode, since others may follow from it, and its sound rows."""
        values = table[:, :-2]
        is_finite = np.isfinite(table).all(axis=1)
        finite = len(table) if is_finite.all() else int(is_finite.argmin())
        self.usual.add(episode, values[:finite])
        sighting = self._out_of_bounds(values[:finite])
        if sighting is None and finite < len(table):
            sighting = self._not_finite(episode, finite)
        sound = (sighting.step or 0) if sighting else len(table)
        self.control.add(episode.draws, values[:sound])
        if sighting:
            return sighting, sound
        return self._exploit(episode, table) or self._stuck(episode, values), sound - episode.still

    def retry(self) -> Target | None:
        """A route to follow with other luck."""
        if (doubt := self._doubt) is None or not doubt.tries_left:
            return None
        doubt.tries_left -= 1
        return Target(doubt.route, len(doubt.route.actions), is_retry=True)

    def _not_finite(self, episode: Episode, step: int) -> Sighting:
        columns = np.flatnonzero(~np.isfinite(episode.values[step])).tolist()
        if columns:
            key, value = self._observed.names[columns[0]], episode.values[step][columns[0]]
            if self._observed.is_pixel[columns[0]]:
                key = key.rpartition(":")[0]
            what = f"The observed value {key}"
        else:
            key, value, what = "reward", episode.rewards[step], "The reward"
        message = f"{what} became {value}. Look for a division by zero, or an overflow."
        return Sighting("not_finite", key, message, NotFinite(next(iter(columns), None)), step)

    def _out_of_bounds(self, values: Array) -> Sighting | None:
        low, high = self.usual.limits()
        if not (is_outside := (values < low) | (values > high)).any():
            return None
        step, column = np.argwhere(is_outside)[0].tolist()
        side, name = int(values[step, column] > high[column]), self._observed.names[column]
        bound = float((low, high)[side][column])
        farthest = float(values[:, column].max() if side else values[:, column].min())
        declared = self._observed.declared[:, column]
        if np.isfinite(declared[side]):
            expected = f"its declared range, {number(declared[0])} to {number(declared[1])}"
        else:
            expected = f"its usual range, which is within {number(self.usual.size[column])} of 0"

        def still_holds() -> bool:
            low, high = self.usual.limits()[:, column]
            return not low <= farthest <= high

        message = f"The observed value {name} reached {number(farthest)}, far outside {expected}."
        symptom = Outside(column, bound, bool(side))
        return Sighting("out_of_bounds", name, message, symptom, step, abs(farthest), still_holds)

    def _exploit(self, episode: Episode, table: Array) -> Sighting | None:
        usual, steps, rewards = self.usual, episode.steps, np.array(episode.rewards)
        total = earned = float(rewards[1:].sum())
        # Exploring may just play better than a weak agent: reach the goal, or get further.
        if episode.ending == "terminated" and not usual.has_won:
            earned, table = earned - max(rewards[-1], 0), table[:-1]
        margin = _MORE
        if earned > usual.most_reward(steps, margin) and self._has_got_further(table):
            margin = _MORE_BY_PROGRESS
        is_far_more = earned > (most := usual.most_reward(steps, margin))
        # A return brings back the luck of the episode that it repeats, so only new steps count.
        target, doubt = episode.target, self._doubt
        new = rewards[1 + (target.steps if target else 0) :] - usual.living_reward
        is_sure = new.sum() > 0 and new.sum() >= _STEADY * np.linalg.norm(new)
        if doubt and target and target.is_retry and target.route is doubt.route:
            doubt.results.append(is_far_more)
            is_sure = sum(doubt.results) >= _RETRIES - _FAILURES
            doubt.tries_left *= doubt.results.count(False) <= _FAILURES
        elif is_far_more and min(most, new.sum()) > 0 and not is_sure:
            is_known = self._last_exploit and self._last_exploit.still_holds()
            is_busy = is_known or (doubt and doubt.tries_left)
            self._doubt = doubt if is_busy else _Doubt(episode.route)
        if not (is_far_more and is_sure):
            return None
        message = (
            f"An agent earned {number(total)} in {counted(steps, 'step')}. Usual play "
            f"earns about {number(usual.best)} at best. Look for a reward that is too large, or "
            "that can be collected again and again."
        )
        self._last_exploit = Sighting(
            *("reward_exploit", "", message, Earns(most), steps, earned),
            still_holds=lambda: earned > usual.most_reward(steps, margin),
        )
        return self._last_exploit

    def _has_got_further(self, table: Array) -> bool:
        """Whether the reward grew along with some value that is no counter, such as a position."""
        paid = table[1:-1][np.diff(table[:-1, -2]) > 0]  # the last step may have a bonus
        if len(paid) < _FEWEST_PAYMENTS:  # too few to tell, so go by whether they are ordinary
            return bool(np.diff(table[:, -2]).max(initial=0) <= _MORE * self.usual.median.top)
        centred = paid - paid.mean(axis=0)
        unit = centred / np.linalg.norm(centred, axis=0).clip(1e-12)
        is_correlated = abs(unit[:, -2] @ unit[:, :-2]) > 0.9
        return bool((is_correlated & self.control.is_state & self.usual.has_fallen).any())

    def _stuck(self, episode: Episode, values: Array) -> Sighting | None:
        if episode.ending:
            self._longest_episode = max(self._longest_episode, episode.steps)
        # Many games say `terminated` at their time limit too.
        if episode.ending == "terminated" and episode.steps + 1 < self._longest_episode:
            self._end_wait(episode)
        still, probed, tolerance = episode.still, episode.probed, self.control.tolerance
        if tolerance is None or probed < _SHORTEST_PROBE or not episode.has_tried_all:
            return None
        tail, counts = values[-still:], np.isfinite(tolerance)
        if not is_noise(tail[:, counts]) or self._has_won_or_lost(episode):
            return None
        spread, state = np.ptp(tail, axis=0), self.control.state(episode.values[-2])

        def still_holds() -> bool:
            latest, wait = self.control.tolerance, self._waits.get(state, 0)
            is_long = probed > _LONGER * self._longest_probe and still > _LONGER * wait
            return is_long and latest is not None and bool((spread <= 2 * latest).all())

        message = (
            f"No action changed the state for {counted(still, 'step')}, though every choice was "
            "tried, and the game did not end the episode."
        )
        allowed = {column: 2 * tolerance[column] for column in np.flatnonzero(counts).tolist()}
        # A stun that began late in an episode outlasts it too.
        is_late = episode.ending is not None and 2 * still < episode.steps
        return Sighting(
            *("stuck", "", message, Still(still, allowed), episode.steps, probed, still_holds),
            fewest=_LATE_WAITS if is_late else 1,
        )

    def _has_won_or_lost(self, episode: Episode) -> bool:
        """Some games then have the agent wait until the time is up."""
        usual, began = self.usual, episode.steps - episode.still
        meanwhile = episode.rewards[began + 2 :]
        last = max(episode.rewards[max(began - 1, 0) : began + 2], key=abs)
        is_notable = abs(last) > 3 * max(usual.large_reward, float(np.median(np.abs(meanwhile))))
        is_paid = np.median(meanwhile) > max(usual.living_reward, usual.median.top / 2)
        return bool(is_paid or (is_notable and not 0 < last < usual.median.top / 2))

    def _end_wait(self, episode: Episode) -> None:
        if episode.still >= _SHORTEST_WAIT:
            state = self.control.state(episode.values[-2])
            self._waits[state] = max(self._waits.get(state, 0), episode.still)
        self._longest_probe = max(self._longest_probe, episode.probed)
        episode.still, episode.probed, episode.has_tried_all = 0, 0, False
