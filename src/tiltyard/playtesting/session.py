"""A whole play-test: the search, then each finding's replay and clip, and then the page."""

import logging
import math
import os
import time
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, cast

from tiltyard.config.files.values import read_seconds
from tiltyard.config.flags import spelling
from tiltyard.config.redaction import redacted
from tiltyard.console import console, quoted
from tiltyard.envs.environment import Environment
from tiltyard.envs.opening import GymSource
from tiltyard.errors import ConfigError, GameError, TiltyardError
from tiltyard.playback.lookup import find_models
from tiltyard.playback.models import Model
from tiltyard.playback.setup import PlaySetup
from tiltyard.playback.video import require_writable
from tiltyard.playtesting.bugs import Bug
from tiltyard.playtesting.cases import Case, Reported
from tiltyard.playtesting.games.game import HANG, Game
from tiltyard.playtesting.games.opening import opened
from tiltyard.playtesting.page import write_page
from tiltyard.playtesting.precedent import evidence_of
from tiltyard.playtesting.replays import film, recurs
from tiltyard.playtesting.results import Playtest, PlaytestFinding
from tiltyard.playtesting.search import Search
from tiltyard.wording import duration

logger = logging.getLogger(__name__)

_HANG_SECONDS, _LATER_HANG_SECONDS, _SLOWER = 5.0, 0.5, 10
_REPLAYS_SHARE = 0.4  # of the time limit, at most
_CLOSING_SECONDS = 0.5  # for the game's end and the page
_NOT_FOR_REPLAYS = ("seed", "debug", "env_args")


def playtest(
    model: str | PathLike[str],
    *,
    env: "str | PathLike[str] | GymSource | None" = None,
    time_limit: float | str = 60,
    map: Sequence[int | str] = (),
    output: str | PathLike[str] | None = None,
    replay: str | PathLike[str] | None = None,
    best: bool = False,
    quiet: bool = False,
    **flags: Any,
) -> Playtest:
    """Look for bugs in a game by playing it, as `tiltyard playtest` does.

    `model`, `env`, `best`, `quiet` and `flags` are as for `evaluate`. `time_limit` is in seconds,
    or as in "10m". `map` names the two observed values that the page's map is drawn over. The page
    goes to `output`, or else to playtest.html in the run's folder, with a folder of replays and
    clips beside it. Ctrl-C ends the search early.

    With `replay`, a finding's `file`, only that finding is played, and it is the one returned.
    """
    try:
        seconds = read_seconds(time_limit)
    except ValueError as error:
        raise ConfigError(f"--time-limit {error}") from error
    if seconds <= 0:
        raise ConfigError(f"--time-limit must be above 0, not {time_limit}.")
    if isinstance(map, str) or len(map) not in (0, 2):
        raise ConfigError(f"--map takes two observed values, as in --map 0 2, not {map!r}.")
    with console(bool(flags.get("debug")), quiet=quiet):
        models = find_models(model, flags, best=best)
        if isinstance(models.models, Model) and models.models.script:
            raise ConfigError("A script cannot play-test. Name a run, a model or random.")
        setup = PlaySetup(models.run, env, flags, editor=False, deterministic=False)
        session = Session(setup, model, flags | {"env": env})
        if replay is not None:
            return session.replay(Path(replay))
        page = _page_path(output, models.run.path if models.run else Path())
        with opened(setup) as game:
            policies = setup.policies(models, cast(Environment, game))
            evidence, axes = evidence_of(models.run), [str(each) for each in map]
            search = Search(game, policies.policy, setup.seed, evidence, axes)
            logger.info("Play-testing for %s. Ctrl-C ends it early.", duration(seconds))
            session.search(search, seconds)
            return session.report(search, seconds, page, models.name)


class Session:
    def __init__(
        self, setup: PlaySetup, model: str | PathLike[str], flags: Mapping[str, Any]
    ) -> None:
        self._setup, self._model, self._flags = setup, model, flags
        self._began = time.monotonic()
        self._patience = float(flags.get("timeout_wait") or _HANG_SECONDS)
        self._end, self._launch_seconds = math.inf, 0.0  # of the replays, and of each one's game

    @property
    def _elapsed(self) -> float:
        return time.monotonic() - self._began

    def _is_late(self, needed: float = 0.0) -> bool:
        return self._elapsed + needed > self._end

    def search(
        self, search: Search, seconds: float, is_enough: Callable[[list[Bug]], bool] | None = None
    ) -> None:
        """It stops soon enough to leave time for the replays."""
        end, next_look, has_hung = seconds, 0.0, False
        told: set[tuple[str, str]] = set()

        def is_time_up() -> bool:
            nonlocal end, next_look, has_hung
            if (now := self._elapsed) >= next_look:
                bugs, next_look = search.bugs.found(), now + 0.5
                for each in (x.sighting for x in bugs if x.is_certain):
                    if (each.kind, each.key) not in told:
                        told.add((each.kind, each.key))
                        logger.info("Found %s: %s", each.kind, each.message)
                has_hung = ("game_error", HANG) in told
                end = seconds - min(self._replay_seconds(search, bugs), _REPLAYS_SHARE * seconds)
                end = 0 if is_enough and is_enough(bugs) else end
            if not self._flags.get("timeout_wait"):  # a hang that is known need only be counted
                least = _LATER_HANG_SECONDS if has_hung else _HANG_SECONDS
                search.game.patience = max(least, _SLOWER * search.slowest_step)
            return now >= end and search.launch_seconds > 0  # it starts once, however slowly

        search.game.patience = self._patience
        try:
            while not is_time_up():
                search.play(is_time_up)
        except KeyboardInterrupt:
            logger.info("Stopping. Press Ctrl-C again to skip the replays.")
        except GameError as error:
            if not search.ticks:
                raise
            logger.warning("The game could not be started again, so the search ends. %s", error)

    def report(self, search: Search, seconds: float, page: Path, title: str) -> Playtest:
        places = {name: x for name, each in search.testers.items() if (x := each.places())}
        findings, cases = [], []
        for bug in search.bugs.found():
            case, own = bug.case, places.get(bug.case.behavior)
            name = f"{case.kind}-{zlib.crc32(repr((case.symptom, case.seed)).encode()):08x}.json"
            case.write(file := page.with_name(f"{page.stem}-findings") / name)
            place = {}
            if own and bug.where and all(math.isfinite(bug.where[x]) for x in own.axes):
                place = dict(zip(own.names, (bug.where[x] for x in own.axes), strict=True))
            findings.append(replace(self._finding(case, file), count=bug.count, place=place))
            cases.append(case)
        self._end, self._launch_seconds = seconds - _CLOSING_SECONDS, search.launch_seconds
        try:
            with suppress(KeyboardInterrupt):
                self._reproduce(findings, cases, search.game)
                self._film(findings, cases)
        except GameError as error:
            logger.warning("Not every finding could be replayed. %s", error)
        result = Playtest(
            *(tuple(findings), page, search.steps, search.episodes, self._elapsed),
            seed=self._setup.seed,
            unchecked=tuple(_unchecked(search)),
        )
        commands = [self._command(each.file, with_secrets=False) for each in findings]
        write_page(page, title, result, places, commands)
        return result

    def replay(self, file: Path) -> Playtest:
        case = Case.read(file)
        findings = [self._finding(case, file)]
        with suppress(KeyboardInterrupt):
            with opened(self._setup) as game:
                self._reproduce(findings, [case], game)
                played = {name for moves in case.actions for name in moves}
                if played and game.specs and played.isdisjoint(game.specs):
                    raise ConfigError(
                        f"{file} has actions for {', '.join(sorted(played))}, but this game has "
                        f"{', '.join(game.specs)}. Check the run and --env."
                    )
            if findings[0].reproduced:  # or else the clip of the bug would be lost
                self._film(findings, [case])
        return Playtest(tuple(findings), None, len(case.actions), 1, self._elapsed, case.seed)

    def _reproduce(
        self, findings: list[PlaytestFinding], cases: Sequence[Case], game: Game
    ) -> None:
        """Fill in whether each finding is reproduced, as far as time allows."""
        for index, case in enumerate(cases):
            wait = self._patience * (case.symptom == Reported(HANG))  # which nothing can cut short
            if not self._is_late(self._launch_seconds + wait):
                game.close()
                game.patience = self._patience
                reproduced = recurs(case, game, partial(self._is_late, wait))
                findings[index] = replace(findings[index], reproduced=reproduced)
        game.close()

    def _film(self, findings: list[PlaytestFinding], cases: Sequence[Case]) -> None:
        """Apart from the replays, since drawing can change a game or break it."""
        try:
            with opened(self._setup, rendering=True) as game:
                game.patience = self._patience
                for index, case in enumerate(cases):
                    clip = findings[index].file.with_suffix(".gif")
                    if self._is_late(self._launch_seconds):
                        break
                    if film(case, game, clip, self._is_late):
                        findings[index] = replace(findings[index], clip=clip)
        except TiltyardError as error:
            logger.info("There are no clips. %s", error)

    def _replay_seconds(self, search: Search, bugs: Sequence[Bug]) -> float:
        """With room for one more bug, which may be a hang, so that the last step ends in time."""
        ticks = sum(len(each.case.actions) for each in bugs)
        launches = (len(bugs) + 1) * search.launch_seconds
        playing = ticks * self._elapsed / max(search.ticks, 1) + launches
        return 1.5 * playing + self._patience + _CLOSING_SECONDS

    def _finding(self, case: Case, file: Path) -> PlaytestFinding:
        return PlaytestFinding(
            *(case.kind, case.behavior, case.message, 1, case.details, {}, None),
            *(self._command(file, with_secrets=True), file, None, case.seed, case.actions),
        )

    def _command(self, file: Path, *, with_secrets: bool) -> str:
        if self._setup.source is not None:
            model = os.fspath(self._model)
            return f"tiltyard.playtest({model!r}, env=..., replay={str(file)!r})"
        words = ["tiltyard", "playtest", os.fspath(self._model), "--replay", str(file)]
        for name, value in self._flags.items():
            if name not in _NOT_FOR_REPLAYS and value is not None and value is not False:
                words += [spelling(name)] + [str(value)] * (value is not True)
        if (given := self._flags.get("env_args")) is not None:  # last, since it takes all the rest
            given = self._setup.settings.env_settings.env_args or ()
            words += ["--env-args", *(given if with_secrets else redacted(given, "env_args"))]
        return quoted(words)


def _page_path(output: str | PathLike[str] | None, folder: Path) -> Path:
    path = folder if output is None else Path(output).expanduser()
    if path.is_dir() or not path.suffix:
        path /= "playtest.html"
    if path.suffix.lower() not in (".html", ".htm"):
        raise ConfigError(
            f"The page cannot be {path}. Name a folder, or a file that ends in .html."
        )
    require_writable(path, path.parent)
    return path


def _unchecked(search: Search) -> Iterator[str]:
    for name, tester in search.testers.items():
        usual, control = tester.checks.usual, tester.checks.control
        lacks = {
            "reward exploits": not usual.knows_rewards,
            "values outside their usual range": not usual.knows_sizes,
        }
        if missing := [check for check, is_lacking in lacks.items() if is_lacking]:
            yield (
                f"{name} played too little to be checked for {' or '.join(missing)}. "
                "Raise --time-limit."
            )
        if control.tolerance is None:
            yield (
                f"{name} was not checked for being stuck, since its actions were not seen to "
                "change what it observes."
            )
