"""The `Environment` over collectors."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from tiltyard.collecting.batches import PlayedTick, ticks_of
from tiltyard.collecting.link import Link, Starter
from tiltyard.collecting.member import Member, OpenOrder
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
    def lag(self) -> float:
        """The steps that may be played ahead of the learner."""


class CollectorPool:
    """After `reset` the trainer answers every tick. After `delegate` the collectors do.

    They then play ahead by a fixed number of steps, with the weights of the moment at which those
    were ordered, and each at its own pace. If the run `repeats`, the trainer takes one report from
    each in turn, and lets every order be played out. Then nothing depends on the clock.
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
        self.repeats = False
        self._count, self._resets, self._seconds = collectors, 0, 0.0
        self._times_set = self._played_with = 0  # of parameters: now, and before the last tick
        self._logged, self._log_lock = [Counter[str]() for _ in range(collectors)], threading.Lock()
        self._lost: list[int] = []
        self._asked: list[tuple[Member, Tick]] = []  # for the trainer's answer
        self._played: Iterator[PlayedTick] = iter(())
        self._members: list[Member] = []
        self._restarts, self._arrival = Restarts(settings.env_settings), threading.Event()
        ids = [each.channel_id for each in side_channels]
        is_local = settings.experiment_settings.ray is None
        for index in range(collectors):
            share = Share(settings, index, collectors, log_folder, ids)
            self._members.append(Member(self._link(share), players_of(share), is_local))

    def __len__(self) -> int:
        return self._count

    @property
    def is_behind(self) -> bool:
        """Whether the last tick was played before the latest parameters reached the game."""
        return bool(self.sources) and self._played_with < self._times_set

    def clock(self) -> float:
        """The seconds that the game has taken so far, without the time that messages took."""
        return self._seconds

    def set_parameters(self, parameters: Mapping[str, Sampler]) -> None:
        self._parameters |= parameters
        self._times_set += 1
        for member in self._members:
            member.changes.parameters |= parameters

    def reset(self) -> None:
        self.delegate({})

    def delegate(self, sources: Mapping[str, Source]) -> None:
        """Reset the game. Steps that were played ahead are dropped, and so never counted."""
        self.play_out()
        self.sources, self._assigned = sources, {k: v.assignment for k, v in sources.items()}
        self._resets, self._played_with = self._resets + 1, self._times_set
        self._played, self._asked, self._lost = iter(()), [], []
        for member in self._members:
            self._begin(member)

    def play_out(self) -> None:
        """Before a reset, which would find the game in a state that depends on the clock."""
        while self._is_in_step and any(x.ordered and x.is_playing for x in self._members):
            self._take_reports()

    def receive(self) -> Tick:
        """After `delegate` the tick may be empty, so that a slow game holds up no request."""
        if not (tick := next(self._played, None)):
            reports = self._take_reports()
            if not self.sources:
                self._asked = reports
                return self._with_losses(merge_ticks([each for _, each in reports]))
            for member, _ in reports:
                self._order_ahead(member)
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

    @property
    def _is_in_step(self) -> bool:
        """A tick that the trainer answers is always whole, since it counts the agents in it."""
        return self.repeats or not self.sources

    def _begin(self, member: Member) -> None:
        member.forget_orders()
        member.changes.reset, member.changes.assigned = self._resets, self._assigned
        if self.sources:
            self._order_ahead(member)
        else:
            self._post(member, 0)

    def _order_ahead(self, member: Member) -> None:
        """In proportion to its speed, so that every collector's weights are about equally old."""
        sources = self.sources.values()
        playing = [each for each in self._members if each.is_playing or each is member]
        share = len(member.players) / sum(len(each.players) for each in playing)
        agents = max(round(share * sum(each.agents for each in sources)), 1)
        if not self.repeats and all(speeds := [each.speed for each in playing]):
            share = member.speed / sum(speeds)
        in_transit = 0 if self.repeats else member.steps_in_transit
        lag = round(share * min(each.lag for each in sources) + in_transit)
        steps = agents * min(max(lag // (_LEAST_ORDERS * agents), 1), _MOST_TICKS)
        while len(member.ordered) < 2 or sum(x.steps for x in member.ordered) + 2 * steps <= lag:
            self._post(member, steps)

    def _post(self, member: Member, steps: int) -> None:
        for channel in self._channels:
            queued, channel.message_queue = channel.message_queue, []
            for each in self._members:
                each.changes.messages += [(channel.channel_id, message) for message in queued]
        for name, source in self.sources.items():
            member.update(name, source.weights, source.lineup)
        order, member.changes = member.changes, Order()
        member.ordered.append(OpenOrder(steps, self._times_set))
        member.link.post(replace(order, steps=steps))

    def _take_reports(self) -> list[tuple[Member, Any]]:
        """The oldest of each collector that has any. After `delegate` it does not wait for long."""
        deadline = time.monotonic() + _LONGEST_WAIT
        while not (ready := self._ready()):
            if self.sources and time.monotonic() > deadline:
                return []
            self._arrival.wait(POLL_SECONDS)  # which is short, since Windows cannot interrupt it
        orders, reports = zip(*(each.take() for each in ready), strict=True)
        self._played_with = min(each.parameters for each in orders)
        self._seconds += max(each.seconds for each in reports)
        return [(member, each.played) for member, each in zip(ready, reports, strict=True)]

    def _ready(self) -> list[Member]:
        self._arrival.clear()
        for member in self._members:
            self._read(member)
        # The survey sizes a run by its first ticks, so those wait for all that have a machine.
        due = (x for x in self._members if x.is_playing or (x.link.is_placed and not self.sources))
        is_awaited = any(each.ordered and not each.report for each in due)
        return [] if is_awaited and self._is_in_step else [x for x in self._members if x.report]

    def _read(self, member: Member) -> None:
        """Up to its next report of play, if that has arrived."""
        try:
            while not member.report and (report := member.link.take()):
                for channel, message in report.messages:
                    self._user_channels.deliver(channel.bytes_le, message)
                if report.announcement:
                    self._see(report.announcement, member.link.share.number)
                if member.overtaken:
                    member.overtaken -= 1
                else:
                    member.is_playing, member.report = True, report
        except WorkerLost as loss:
            self._restart(member, loss)

    def _see(self, announcement: Announcement, collector: int) -> None:
        for name, spec in announcement.specs.items():
            if self.specs.setdefault(name, spec) != spec:
                raise GameError(
                    f"{name!r} has other sensors or actions under collector {collector} than "
                    "under an earlier one. Every copy of the game must declare the same."
                )
        declarations = self._announced.declarations | announcement.declarations
        self._announced = announcement._replace(declarations=declarations)

    def _restart(self, member: Member, loss: WorkerLost) -> None:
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
        return Link(share, self._start, partial(self._log, share.number), self._arrival)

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
