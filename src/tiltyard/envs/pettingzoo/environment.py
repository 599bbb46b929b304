"""The `Environment` over PettingZoo."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from itertools import repeat
from typing import Any

from tiltyard.config.sections.parameters import Sampler
from tiltyard.envs.environment import Actions, Stat, Tick
from tiltyard.envs.gymnasium.info_stats import InfoStats
from tiltyard.envs.gymnasium.layers import warn_if_mask_is_hidden
from tiltyard.envs.gymnasium.normalizers import switch_off_normalizers
from tiltyard.envs.gymnasium.returns import call, open_copy
from tiltyard.envs.gymnasium.scaling import with_scales
from tiltyard.envs.pettingzoo.codec import AgentCodec, AgentSlot, Row
from tiltyard.envs.pettingzoo.from_gymnasium import ParallelView
from tiltyard.envs.pettingzoo.matches import AgentStep, Match, ParallelMatch, TurnBasedMatch
from tiltyard.envs.pettingzoo.roles import Role, Spaces, assign_roles
from tiltyard.envs.random_play import RandomPlay
from tiltyard.envs.rendering import VideoFrames, render_rgb
from tiltyard.envs.sampling import Among, ParameterDraws, episode_seeds, first_seed
from tiltyard.errors import GameError
from tiltyard.specs import BehaviorSpec

_MAX_RESETS = 100  # A card game can be over as soon as it is dealt, but not this often in a row.


class PettingZooEnvironment:
    """`copies` games from a factory, stepped in turn.

    `overrides` and `behavior` are those of `assign_roles`.
    """

    def __init__(
        self,
        make: Callable[[], Any],
        overrides: Mapping[str, Any] | None = None,
        *,
        behavior: str | None = None,
        copies: int = 1,
        seed: int = 0,
        among: Among = None,
    ) -> None:
        self._matches: list[Match] = []
        self._games: list[Any] = []
        with ExitStack() as opened:
            for _ in range(copies):
                game = open_copy(make, len(self._matches))
                self._matches.append(_as_match(game))
                self._games.append(game)
                opened.callback(game.close)
            spaces = _spaces(game)
            turn_based = isinstance(self._matches[0], TurnBasedMatch)
            self._roles = assign_roles(
                spaces, overrides or {}, turn_based=turn_based, behavior=behavior
            )
            shapes = {role.behavior: spaces[agent] for agent, role in self._roles.items()}
            self._codecs = {name: AgentCodec(*shape) for name, shape in shapes.items()}
            switch_off_normalizers(game)  # it refuses any, as only Gymnasium's can be switched off
            self._opened = opened.pop_all()
        self.specs: Mapping[str, BehaviorSpec] = {
            name: codec.spec for name, codec in self._codecs.items()
        }
        self._slots = [_slots(self._roles, copy) for copy in range(copies)]
        self.sensor_spaces = {name: codec.sensor_spaces for name, codec in self._codecs.items()}
        self._among = among
        self.reseed(seed)
        self._later_seeds: Iterator[int | None] = repeat(None)
        self._after_step: Callable[[], object] = tuple
        self._info_stats = InfoStats(copies * len(self._roles))
        self._tick = Tick({})

    def reseed(self, seed: int) -> None:
        """Have the next reset start as a new game with this seed would, with no parameters set."""
        self._draws = ParameterDraws(seed, self._among)
        first = first_seed(seed, copies := len(self._matches), self._among)
        self._first_seeds = {copy: first + copy for copy in range(copies)}
        self._seeds = dict(self._first_seeds)

    def set_parameters(self, parameters: Mapping[str, Sampler]) -> None:
        self._draws.update(parameters)

    def reset(self) -> None:
        is_first = not self._tick.steps
        self._restart()
        if not is_first:
            return
        if all(steps.action_mask is None for steps in self._tick.steps.values()):
            warn_if_mask_is_hidden(self._games[-1], next(iter(self._roles)))
        if any((unscaled := {name: each.unscaled for name, each in self._codecs.items()}).values()):
            play = RandomPlay(self)
            self.specs = with_scales(self.specs, unscaled, play)
            if play.has_moved:
                self._seeds = dict(self._first_seeds)
                self._restart()

    def receive(self) -> Tick:
        return self._tick

    def send(self, actions: Mapping[str, Actions]) -> None:
        moves: list[dict[Hashable, Any]] = [{} for _ in self._matches]
        for name, steps in self._tick.steps.items():
            if len(steps) > steps.ended:
                for copy, agent, move in self._codecs[name].write(actions[name]):
                    moves[copy][agent] = move
        played = [match.play(each) for match, each in zip(self._matches, moves, strict=True)]
        self._after_step()
        self._publish(
            steps + self._start(copy) if all(each.ended for each in steps) else steps
            for copy, steps in enumerate(played)
        )

    def render(self) -> VideoFrames:
        return render_rgb(self._games[-1])

    def render_agent(self, agent: int) -> VideoFrames:
        return render_rgb(self._games[agent // len(self._roles)])

    def after_each_step(self, call: Callable[[], None]) -> None:
        self._after_step = call

    def action_space(self, behavior: str) -> Any:
        return self._codecs[behavior].action_space

    def observations(self, behavior: str, agents: Sequence[int]) -> Sequence[Any]:
        waiting = self._codecs[behavior].observations()
        return [waiting[agent] for agent in agents]

    def seed_episodes(self, seed: int) -> None:
        self._later_seeds = episode_seeds(seed)

    def close(self) -> None:
        self._opened.close()

    def _restart(self) -> None:
        self._info_stats.clear()
        self._publish(map(self._start, range(len(self._matches))))

    def _start(self, copy: int) -> list[AgentStep]:
        for _ in range(_MAX_RESETS):
            seed = self._seeds.pop(copy) if copy in self._seeds else next(self._later_seeds)
            steps = self._matches[copy].start(seed, self._draws.reset_options(copy))
            if waiting := [step for step in steps if not step.ended]:
                return waiting
        raise GameError("The game has no live agent after a reset. Have reset() fill `agents`.")

    def _publish(self, steps_by_copy: Iterable[list[AgentStep]]) -> None:
        rows: dict[str, list[Row]] = {}
        stats: list[Stat] = []
        for slots, steps in zip(self._slots, steps_by_copy, strict=True):
            for step in steps:
                if (role := self._roles.get(step.agent)) is None:
                    raise GameError(
                        f"The agent {step.agent!r} is not in the game's possible_agents. Add it."
                    )
                rows.setdefault(role.behavior, []).append((slots[step.agent], step))
                stats += self._tally(slots[step.agent].agent_id, step, role.behavior)
        by_behavior = {name: self._codecs[name].read(each) for name, each in rows.items()}
        self._tick = Tick(by_behavior, stats)

    def _tally(self, agent_id: int, step: AgentStep, behavior: str) -> list[Stat]:
        """Every behavior sees every statistic, so each of several has its own copy too."""
        self._info_stats.add(agent_id, step.info)
        stats = list(self._info_stats.end_episode(agent_id)) if step.ended else []
        if len(self._codecs) > 1:
            stats += [Stat(f"{behavior}/{each.name}", each.value) for each in stats]
        return stats


def _as_match(game: Any) -> Match:
    if isinstance(game, ParallelView):
        return ParallelMatch(game)
    from pettingzoo import AECEnv, ParallelEnv  # an optional extra

    if not isinstance(game, ParallelEnv | AECEnv):
        raise GameError(
            f"The game is a {type(game).__name__}. It must be a PettingZoo ParallelEnv or AECEnv."
        )
    if not getattr(game, "possible_agents", None):
        raise GameError("The game has no possible_agents. List there every agent that may appear.")
    return ParallelMatch(game) if isinstance(game, ParallelEnv) else TurnBasedMatch(game)


def _spaces(game: Any) -> dict[Hashable, Spaces]:
    def space(name: str, agent: Hashable) -> Any:
        """Games also put one space for all, or a dict of them, in the method's place."""
        member = getattr(game, name)
        if callable(member):
            return call(f"{name}()", member, agent)
        return member[agent] if isinstance(member, Mapping) and agent in member.keys() else member  # noqa: SIM118

    return {
        agent: (space("observation_space", agent), space("action_space", agent))
        for agent in game.possible_agents
    }


def _slots(roles: Mapping[Hashable, Role], copy: int) -> dict[Hashable, AgentSlot]:
    groups = sorted({role.group for role in roles.values()} - {0})
    group_ids = {group: copy * len(groups) + number for number, group in enumerate(groups, 1)}
    return {
        agent: AgentSlot(
            copy, agent_id, role.team, group_ids.get(role.group, 0), role.reward == "group"
        )
        for agent_id, (agent, role) in enumerate(roles.items(), copy * len(roles))
    }
