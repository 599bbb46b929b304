"""The rounds of one evaluation, and the open game in which they are played."""

from collections import defaultdict
from collections.abc import Collection
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Literal

from tiltyard.acting.outcomes import Referee
from tiltyard.console import Terminal
from tiltyard.envs.environment import Environment, PythonGame
from tiltyard.playback.matches.balance import Balance
from tiltyard.playback.models import Models
from tiltyard.playback.rounds import Round, Watcher
from tiltyard.playback.samples import Samples
from tiltyard.playback.setup import PlaySetup

Purpose = Literal["scores", "baseline", "ranking", "sweep", "comparisons", "sensors"]


@dataclass
class Session:
    setup: PlaySetup
    terminal: Terminal | None
    episodes: int
    behavior: str | None
    max_decisions: int
    time_scale: float | None = None
    # Each is listed before it is played, so that a stop leaves what there is.
    rounds: dict[Purpose, list[Round]] = field(default_factory=lambda: defaultdict(list))
    _referee: Referee = field(default_factory=Referee)
    _game: Environment | None = None
    _opened: ExitStack = field(default_factory=ExitStack)

    @property
    def game(self) -> Environment:
        assert self._game is not None
        return self._game

    def restart(self, *, rendering: bool = False, other_episodes: bool = False) -> None:
        """From the evaluation's seed, unless that means pressing Play in the Editor again."""
        setup = self.setup
        seed = setup.seed + other_episodes
        if self._game is not None and setup.is_vector_env:
            setup.reseed(self._game, seed)
        elif self._game is None or not setup.is_in_editor:
            self.close()
            opened = setup.opened(time_scale=self.time_scale, rendering=rendering, seed=seed)
            self._game = self._opened.enter_context(opened)
            if isinstance(self._game, PythonGame):
                self._game.seed_episodes(seed % 2**31)

    def close(self) -> None:
        self._game = None
        self._opened.close()

    def play(self, purpose: Purpose, models: Models, *watchers: Watcher) -> Round:
        self.rounds[purpose].append(played := self.new_round(models))
        played.play(self.game, self.terminal, *watchers)
        return played

    def count_wins(self, played: Round, teams: Collection[int]) -> None:
        """In as many games again, if there are sides."""
        if len(teams) > 1:
            played.balance = Balance(teams, self.episodes, self.max_decisions, self._referee)
            played.balance.play(self.game, played.policies)

    def new_round(self, models: Models, behavior: str | None = None) -> Round:
        samples = Samples(self.episodes, behavior or self.behavior, self.max_decisions)
        return Round(self.setup.policies(models, self.game), samples, self.time_scale)
