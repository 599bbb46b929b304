"""Every player against every other. A match is a tournament of two."""

import logging
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import combinations
from os import PathLike
from pathlib import Path
from typing import Any

from tiltyard.acting.outcomes import Referee
from tiltyard.console import console
from tiltyard.envs.environment import GameClosed
from tiltyard.envs.importing import restoring_import_path
from tiltyard.envs.opening import GymSource
from tiltyard.errors import ConfigError, RunError
from tiltyard.playback.lookup import Player, find, find_all, saved_models
from tiltyard.playback.matches.pairing import Contest, find_teams, share_of_points
from tiltyard.playback.matches.ratings import find_cycles, rate, score_interval
from tiltyard.playback.matches.results import MatchResult, Tournament, write_tournament
from tiltyard.playback.models import RANDOM, Model, Models
from tiltyard.playback.playing import MAX_DECISIONS, require_episodes
from tiltyard.playback.setup import PlaySetup
from tiltyard.runs.folder import RunFolder

logger = logging.getLogger(__name__)

_MOST_OF_A_RUN, _MOST_PLAYERS = 8, 32


def match(
    *players: Player,
    env: "str | PathLike[str] | GymSource | None" = None,
    editor: bool = False,
    episodes: int = 100,
    best: bool = False,
    deterministic: bool = False,
    max_decisions: int = MAX_DECISIONS,
    quiet: bool = False,
    **flags: Any,
) -> MatchResult:
    """Play models against each other, swapping sides, as `tiltyard match` does.

    Each player is what `evaluate` takes, and each pair plays `episodes` games. One run alone stands
    for its saved models and "random". The game is `env`, or else that of the first run among the
    players. A tournament is kept in its players' runs, for their reports.
    """
    require_episodes(episodes, max_decisions)
    with console(bool(flags.get("debug")), quiet=quiet), restoring_import_path():
        started, entrants = time.time(), _entrants(players, flags, best)
        runs = list(dict.fromkeys(each.run for each in entrants if each.run))
        home = runs[0] if runs else None
        setup = PlaySetup(
            home, env, flags, editor=editor, deterministic=deterministic, episodes=episodes
        )
        contests, referee, is_whole = [], Referee(), False
        with suppress(GameClosed, KeyboardInterrupt), setup.opened() as game:
            teams = find_teams(game, setup.policies(RANDOM, game))
            policies = {each.name: setup.policies(each, game) for each in entrants}
            pairs = list(combinations(policies, 2))
            for number, (first, second) in enumerate(pairs, 1):
                logger.info("Playing %s against %s (%d of %d).", first, second, number, len(pairs))
                names = first, second
                contests.append(Contest(policies[first], policies[second], names, referee))
                contests[-1].play(game, teams, episodes, max_decisions)
            is_whole = True
        result = _summarize([each.name for each in entrants], contests, is_whole, setup.seed)
        tournament = Tournament(
            **vars(result),
            played=started,
            runs=tuple(run.path for run in runs),
            models={each.name: _files(each) for each in entrants},
        )
        for run in runs if is_whole and len(players) != 2 else ():
            try:
                write_tournament(run, tournament)
            except RunError as error:
                logger.warning("The report will not show this tournament. %s", error)
    return result


def _entrants(players: Sequence[Player], flags: Mapping[str, Any], best: bool) -> list[Models]:
    if len(players) == 1 and not best and isinstance(run := find(players[0], flags), RunFolder):
        return [*reversed(saved_models(run, _MOST_OF_A_RUN)), RANDOM]
    if not 2 <= len(players) <= _MOST_PLAYERS:
        raise ConfigError(
            f"A match takes from 2 to {_MOST_PLAYERS} players, or one run without --best. For an "
            "opponent, add: random"
        )
    return find_all(players, flags, best=best)


def _files(player: Models) -> tuple[Path, ...]:
    """Chance and scripts have none, and nor have the weights of a run that is training."""
    models = [player.models] if isinstance(player.models, Model) else player.models.values()
    return tuple(each.path for each in models if each.content and each.path.is_file())


def _summarize(
    players: list[str], contests: Sequence[Contest], is_whole: bool, seed: int
) -> MatchResult:
    pairings = tuple(each.result() for each in contests)
    own = [(x.wins, x.losses, x.draws) for x in pairings if x.player == players[0]]
    wins, losses, draws = map(sum, zip((0, 0, 0), *own, strict=True))
    return MatchResult(
        wins=wins,
        losses=losses,
        draws=draws,
        score=share_of_points(wins, losses, draws),
        interval=score_interval(wins, losses, draws),
        pairings=pairings,
        ratings=rate(players, pairings),
        cycles=find_cycles(players, pairings),
        capped=sum(each.capped for each in contests),
        partial=not is_whole,
        seed=seed,
    )
