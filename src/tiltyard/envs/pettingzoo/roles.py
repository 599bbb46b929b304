"""Which behavior, team and group each of a game's agents belongs to."""

import re
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from gymnasium import Space

from tiltyard.config.files.source_lines import did_you_mean
from tiltyard.errors import ConfigError

Spaces = tuple[Space[Any], Space[Any]]  # observations, actions

_EXPECTED = {
    "behavior": "a name of letters, digits, _ and -",
    "team": "a whole number, 0 or more",
    "group": "a whole number, or 0 for no group",
    "reward": "'own' or 'group'",
}


@dataclass(frozen=True)
class Role:
    behavior: str
    team: int
    group: int  # within one copy of the game; 0 for none
    reward: str = "own"  # or "group", to report the agent's reward as its group's


def sets_a_role(option: str) -> bool:
    field, dot, _ = option.partition(".")
    return bool(dot) and field in _EXPECTED


def assign_roles(
    spaces: Mapping[Hashable, Spaces],
    overrides: Mapping[str, Any],
    *,
    turn_based: bool,
    behavior: str | None = None,
) -> dict[Hashable, Role]:
    """Each agent's role. `overrides` has keys such as `team.player_1` or `behavior.player`.

    `behavior` names the default behavior, if there is only one.
    """
    changes = _read_overrides(overrides, [str(agent) for agent in spaces])
    behaviors = _default_behaviors(spaces, turn_based)
    if behavior and len(set(behaviors.values())) == 1:
        behaviors = dict.fromkeys(spaces, behavior)
    kinds = list(dict.fromkeys(map(_kind, spaces)))
    are_rivals = len(kinds) == 1 and (turn_based or kinds == ["player"])

    roles = {}
    for index, agent in enumerate(spaces):
        change = {**changes.get(_kind(agent), {}), **changes.get(str(agent), {})}
        team = change.get("team", index if are_rivals else kinds.index(_kind(agent)))
        roles[agent] = replace(Role(behaviors[agent], team, group=team + 1), **change)
    _check(roles, spaces)
    return roles


def _kind(agent: Hashable) -> str:
    """The name without its number: `adversary_2` is an `adversary`."""
    return re.sub(r"_?\d+$", "", str(agent)) or "agent"


def _default_behaviors(spaces: Mapping[Hashable, Spaces], turn_based: bool) -> dict[Hashable, str]:
    def are_alike(agents: list[Hashable]) -> bool:
        return all(spaces[agent] == spaces[agents[0]] for agent in agents)

    kinds: dict[str, list[Hashable]] = {}
    for agent in spaces:
        kinds.setdefault(_kind(agent), []).append(agent)
    if turn_based and len(kinds) > 1 and are_alike(list(spaces)):
        return dict.fromkeys(spaces, "player")
    behaviors = {}
    for kind, agents in kinds.items():
        share = are_alike(agents)
        for agent in agents:  # A behavior's name becomes a folder's.
            behaviors[agent] = re.sub(r"[^\w-]", "_", kind if share else str(agent))
    return behaviors


def _read_overrides(overrides: Mapping[str, Any], names: list[str]) -> dict[str, dict[str, Any]]:
    """Fields of `Role`, by agent or kind."""
    known = list(dict.fromkeys([*map(_kind, names), *names]))
    changes: dict[str, dict[str, Any]] = {}
    for key, value in overrides.items():
        field, _, who = key.partition(".")
        if field not in _EXPECTED:
            raise ConfigError(
                f"{key} is not an option.{did_you_mean(field, _EXPECTED)} "
                "Write behavior.AGENT, team.AGENT, group.AGENT or reward.AGENT."
            )
        if who not in known:
            raise ConfigError(f"{key} names no agent. Choose from {', '.join(known)}.")
        if not _is_valid(field, value):
            raise ConfigError(f"{key} must be {_EXPECTED[field]}, not {value!r}.")
        changes.setdefault(who, {})[field] = value
    return changes


def _is_valid(field: str, value: Any) -> bool:
    if field == "behavior":
        return isinstance(value, str) and bool(re.fullmatch(r"[\w-]+", value))
    if field == "reward":
        return value in ("own", "group")
    return type(value) is int and 0 <= value < 2**31


def _check(roles: Mapping[Hashable, Role], spaces: Mapping[Hashable, Spaces]) -> None:
    first: dict[str, Hashable] = {}
    for agent, role in roles.items():
        other = first.setdefault(role.behavior, agent)
        if spaces[agent] != spaces[other]:
            raise ConfigError(
                f"{other} and {agent} have different spaces, so they cannot share the behavior "
                f"{role.behavior}. Give one its own, with behavior.{agent}=NAME."
            )
        if role.reward == "group" and not role.group:
            raise ConfigError(f"{agent} has no group to pay. Give it one, or reward.{agent}=own.")
