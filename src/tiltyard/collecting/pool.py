"""The `Environment` over collectors."""

import logging
import threading
import time
from collections import Counter, deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from tiltyard.collecting.batches import PlayedTick, ticks_of
from tiltyard.collecting.link import Link, Starter
from tiltyard.collecting.orders import Announcement, Assignment, Order, Share
from tiltyard.collecting.server import POLL_SECONDS
from tiltyard.collecting.shares import players_of
from tiltyard.config.sections.parameters import Sampler
from tiltyard.config.sections.settings import Settings
from tiltyard.envs.environment import Actions, Tick, merge_ticks, split_actions
from tiltyard.envs.restarts import Restarts
from tiltyard.envs.unity.channel_router import UserChannels
from tiltyard.envs.unity.side_channels import SideChannel
from tiltyard.envs.workers.process import WorkerLost
from tiltyard.errors import GameError
from tiltyard.specs import BehaviorSpec

if TYPE_CHECKING:
    from tiltyard.acting.seats import Lineup
    from tiltyard.acting.weights import Weights

logger = logging.getLogger(__name__)

_LEAST_ORDERS = 5  # within the lag, of which the trainer is reading one
_MOST_TICKS = 32  # in an order, since the trainer sees none of them until the last is played
_LONGEST_WAIT = 0.2  # seconds, after which the trainer looks at its clock and its requests


class Source(Protocol):
    """One behavior's trainer, as its collectors need it."""

    @property
    def assignment(self) -> Assignment: ...

    @property
    def weights(self) -> "Weights": ...

    @property
    def lineup(self) -> "Lineup | None": ...

    @property
    def agents(self) -> int: ...

    @property
    def lag(self) -> int:
        """The steps that may be played ahead of the learner."""


@dataclass
class _Member:
    link: Link
    players: list[int]
    is_playing: bool  # or else it is starting, and the others go on without it
    changes: Order = field(default_factory=Order)  # for its next order
    sent: dict[tuple[str, str], Any] = field(default_factory=dict)  # what it has, by behavior
    ordered: deque[int] = field(default_factory=deque)  # the steps of its open orders
    overtaken: int = 0  # orders from before the last reset, whose reports are still to come
    played: Any = None  # for its oldest open order, until the others have reported too


class CollectorPool:
    """After `reset` the trainer answers every tick. After `delegate` the collectors do.

    They then play ahead by a fixed number of steps, with the weights of the moment at which those
    were ordered. So nothing depends on the clock, and a seeded run of a game in Python repeats.
    """

    def __init__(
        self,
        settings: Settings,
        collectors: int,
        start: Starter,
        log_folder: Path | None,
        side_channels: Sequence[SideChannel] = (),
    ) -> None:
        self.specs: dict[str, BehaviorSpec] = {}
        self.sources: Mapping[str, Source] = {}
        self._start, self._announced = start, Announcement({}, None, {})
        self._channels, self._user_channels = side_channels, UserChannels(side_channels)
        self._parameters: dict[str, Sampler] = {}
        self._assigned: dict[str, Assignment] = {}
        self._count, self._resets, self._rounds_behind = collectors, 0, 0
        self._logged, self._log_lock = [Counter[str]() for _ in range(collectors)], threading.Lock()
        self._lost: list[int] = []
        self._asked: list[tuple[_Member, Tick]] = []  # for the trainer's answer
        self._played: Iterator[PlayedTick] = iter(())
        self._members: list[_Member] = []
        env, ids = settings.env_settings, [each.channel_id for each in side_channels]
        self._restarts = Restarts(env)
        is_local = settings.experiment_settings.ray is None
        for index in range(collectors):
            share = Share(settings, index, collectors, log_folder, ids)
            member = _Member(self._link(share), players_of(share), is_local)
            self._members.append(member)

    def __len__(self) -> int:
        return self._count

    @property
    def is_behind(self) -> bool:
        """Whether the last tick was played before the latest parameters reached the game."""
        return self._rounds_behind > 0

    def set_parameters(self, parameters: Mapping[str, Sampler]) -> None:
        self._parameters |= parameters
        if self.sources:
            self._rounds_behind = 1 + max(len(each.ordered) for each in self._members)
        for member in self._members:
            member.changes.parameters |= parameters

    def reset(self) -> None:
        self.delegate({})

    def delegate(self, sources: Mapping[str, Source]) -> None:
        """Reset the game. Steps that were played ahead are dropped, and so never counted."""
        self.sources, self._assigned = sources, {k: v.assignment for k, v in sources.items()}
        self._resets += 1
        self._played, self._asked, self._lost, self._rounds_behind = iter(()), [], [], 0
        for member in self._members:
            self._begin(member)

    def receive(self) -> Tick:
        """After `delegate` the tick may be empty, so that a slow game holds up no request."""
        if not (tick := next(self._played, None)):
            reports = self._one_report_each()
            if not self.sources:
                self._asked = reports
                return self._with_losses(merge_ticks([each for _, each in reports]))
            for member, _ in reports:
                self._order_ahead(member)
            self._rounds_behind -= bool(reports)
            self._played = ticks_of([batch for _, batch in reports])
            tick = next(self._played)
        return self._with_losses(tick)

    def send(self, actions: Mapping[str, Actions]) -> None:
        asked, self._asked = self._asked, []
        answers = split_actions(actions, [tick for _, tick in asked])
        for (member, _), answer in zip(asked, answers, strict=True):
            member.changes.actions = answer
            self._post(member, 0)

    def close(self) -> None:
        members, self._members = self._members, []
        with ExitStack() as cleanup:  # runs every step, even after a second Ctrl-C
            for member in members:
                cleanup.callback(member.link.close)
                member.link.ask_to_quit()

    def _begin(self, member: _Member) -> None:
        member.overtaken += len(member.ordered) - bool(member.played)
        member.played = None
        member.ordered.clear()
        member.sent.clear()
        member.changes.reset, member.changes.assigned = self._resets, self._assigned
        if self.sources:
            self._order_ahead(member)
        else:
            self._post(member, 0)

    def _order_ahead(self, member: _Member) -> None:
        """In proportion to its players, or those with the most would have to play more slowly."""
        sources = self.sources.values()
        playing = sum(len(x.players) for x in self._members if x.is_playing or x is member)
        agents = max(sum(each.agents for each in sources) * len(member.players) // playing, 1)
        lag = min(each.lag for each in sources) * len(member.players) // playing
        steps = agents * min(max(lag // (_LEAST_ORDERS * agents), 1), _MOST_TICKS)
        while len(member.ordered) < 2 or sum(member.ordered) + 2 * steps <= lag:
            self._post(member, steps)

    def _post(self, member: _Member, steps: int) -> None:
        for channel in self._channels:
            queued, channel.message_queue = channel.message_queue, []
            for each in self._members:
                each.changes.messages += [(channel.channel_id, message) for message in queued]
        order, member.changes = member.changes, Order()
        for name, source in self.sources.items():
            for kind, latest in (("weights", source.weights), ("lineups", source.lineup)):
                if latest is not member.sent.get((name, kind)):
                    getattr(order, kind)[name] = member.sent[name, kind] = latest
        member.ordered.append(steps)
        member.link.post(replace(order, steps=steps))

    def _one_report_each(self) -> list[tuple[_Member, Any]]:
        """A round: one from each collector that plays, or else none."""
        members, reports = self._members, list[tuple[_Member, Any]]()
        deadline = time.monotonic() + _LONGEST_WAIT
        while not (all(map(self._is_ready, members)) and any(x.played for x in members)):
            if self.sources and time.monotonic() > deadline:
                return []
            if not any(each.is_playing for each in members):
                time.sleep(POLL_SECONDS)
        for member in members:
            if member.played:
                reports.append((member, member.played))
                member.played = None
                member.ordered.popleft()
        return reports

    def _is_ready(self, member: _Member) -> bool:
        """Whether it has reported after a short wait, or is not to be waited for."""
        while not member.played and (member.is_playing or member.link.has_report):
            try:
                if not (report := member.link.take()):
                    return False
            except WorkerLost as loss:
                self._restart(member, loss)
                continue
            for channel, message in report.messages:
                self._user_channels.deliver(channel.bytes_le, message)
            if report.announcement:
                self._see(report.announcement, member.link.share.number)
            if member.overtaken:
                member.overtaken -= 1
            else:
                member.is_playing, member.played = True, report.played
        return True

    def _see(self, announcement: Announcement, collector: int) -> None:
        for name, spec in announcement.specs.items():
            if self.specs.setdefault(name, spec) != spec:
                raise GameError(
                    f"{name!r} has other sensors or actions under collector {collector} than "
                    "under an earlier one. Every copy of the game must declare the same."
                )
        declarations = self._announced.declarations | announcement.declarations
        self._announced = announcement._replace(declarations=declarations)

    def _restart(self, member: _Member, loss: WorkerLost) -> None:
        share = member.link.share
        failure = f"Collector {share.number} failed: it {loss}."
        self._restarts.require(share.number, failure, "--collectors", has_worked=bool(self.specs))
        member.link.close()
        self._lost += member.players
        member.link = self._link(share._replace(restarts=share.restarts + 1))
        member.is_playing, member.changes = False, Order(dict(self._parameters))
        member.ordered.clear()
        member.overtaken = 0
        self._begin(member)

    def _with_losses(self, tick: Tick) -> Tick:
        if self._lost:
            tick.lost_players, self._lost = [*tick.lost_players, *self._lost], []
        return tick

    def _link(self, share: Share) -> Link:
        return Link(share, self._start, partial(self._log, share.number))

    def _log(self, collector: int, level: int, text: str) -> None:
        """As often as any one collector has said it, since they mostly have the same to say."""
        with self._log_lock:
            shown = max(each[text] for each in self._logged)
            self._logged[collector][text] += 1
            if self._logged[collector][text] > shown:
                logger.log(level, "%s", text)


class UnityCollectorPool(CollectorPool):
    """Also a `UnityGame`."""

    @property
    def package_version(self) -> str | None:
        return self._announced.package_version

    def declarations(self, behavior: str) -> Any:
        return self._announced.declarations[behavior]

    def send_analytics(self, packed: bytes) -> None:
        self._members[0].changes.analytics.append(packed)
