"""Choosing a behavior's open settings from what is known of its game, as docs/auto.md says."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from tiltyard.config.files.source_lines import KeyPath
from tiltyard.config.game_names import has_copies
from tiltyard.config.sections.auto import (
    BY_THE_CLOCK,
    CHOOSABLE,
    FEW_ACTIONS,
    GAMMA,
    MOST_STEPS,
    ONLY_FOR,
    put,
)
from tiltyard.config.sections.behavior import BehaviorSettings
from tiltyard.config.sections.settings import Settings
from tiltyard.specs import BehaviorSpec

SLOW_GAME = 2_000  # steps a second, below which the game costs more than off-policy learning
_FEW_VALUES = 64  # that a small game observes
_MOST_CHOICES = 64  # for the off-policy critics, which predict a distribution for each
_REPLAY_VALUES = 250_000_000  # observed, that a replay buffer holds at most
_COPIES = {"on_policy": 16, "off_policy": 4}
_METHOD = ("hyperparameters", "method")
_SHAPING = (
    *("hidden_units", "num_layers", "layer_norm", "activation"),
    *("vis_encode_type", "goal_conditioning_type"),
)


@dataclass(frozen=True)
class GameFacts:
    """What a few steps of play show about one behavior."""

    agents: int = 1
    teams: int = 1  # in the whole game
    has_groups: bool = False
    steps_per_second: float = math.inf  # of the whole game, with no learning
    has_time_limit: bool = False  # the run, and not its episodes


class Choices(NamedTuple):
    settings: BehaviorSettings
    reasons: list[str]  # sentences, for those choices that matter most


def choose_settings(
    given: BehaviorSettings,
    spec: BehaviorSpec,
    facts: GameFacts,
    time_update: Callable[[BehaviorSettings], float],
) -> Choices:
    """`time_update` gives the seconds that one off-policy update takes with those settings.

    The settings that follow the episodes stay open, for the learner.
    """
    method, why = _method(given, spec, facts)
    settings = _filled(given, {_METHOD: method} | _for_either_method(given, spec, facts, method))
    reasons = [f"It learns {method.replace('_', '-')}, {why}."]
    if method == "on_policy":
        settings = _filled(settings, _for_on_policy(spec, facts))
    else:
        settings = _filled(settings, _for_off_policy(spec))
        if settings.is_open(*(key := ("hyperparameters", "steps_per_update"))):
            fitting = math.ceil(time_update(settings) * min(facts.steps_per_second, 1e9))
            most = _most_steps_per_update(given, spec)
            settings = _filled(settings, {key: min(fitting, most)})
            reasons.append(_pace(fitting, most))
    return Choices(settings, reasons + _other_reasons(given, settings, facts))


def keep_choices(
    given: BehaviorSettings, earlier: BehaviorSettings, *, resumes: bool
) -> BehaviorSettings:
    """Fill open settings from those of the run whose weights this one starts with.

    A resumed run keeps every choice but its budget. A new one keeps what the weights depend on.
    """
    if not resumes:
        network, former = given.network_settings, earlier.network_settings
        can_remember = given.is_open(*_METHOD) or not given.hyperparameters.off_policy
        keys = {*_SHAPING, *["memory"] * can_remember} - network.model_fields_set
        if network.model_fields_set & {"hidden_units", "num_layers"}:  # a list of widths sets both
            keys -= {"num_layers", *["hidden_units"] * isinstance(former.hidden_units, tuple)}
        network = network.model_copy(update={key: getattr(former, key) for key in keys})
        given = given.model_copy(update={"network_settings": network})
    if not earlier.hyperparameters.chooses_settings:
        return given
    resumes &= given.is_open(*_METHOD) or given.value_at(_METHOD) == earlier.value_at(_METHOD)
    kept = [
        keys
        for keys in CHOOSABLE
        if resumes
        or keys[-1] == "normalize"
        or (keys == _METHOD and not given.network_settings.memory)
        if keys not in (GAMMA, ("max_steps",)) and not earlier.is_open(*keys)
    ]
    return _filled(given, {keys: earlier.value_at(keys) for keys in kept})


def with_copies_chosen(settings: Settings) -> Settings:
    """Acting for many agents costs hardly more than for one, so `auto` copies a Python game."""
    env, behaviors = settings.env_settings, settings.every_behavior
    if not has_copies(env.env_path) or env.model_fields_set & {"num_envs", "num_areas"}:
        return settings
    if not (behaviors and all(each.hyperparameters.chooses_settings for each in behaviors)):
        return settings
    copies = min(_COPIES[each.value_at(_METHOD)] for each in behaviors)
    return settings.replacing("env_settings", num_envs=copies)


def _method(given: BehaviorSettings, spec: BehaviorSpec, facts: GameFacts) -> tuple[str, str]:
    if not given.is_open(*_METHOD):
        return given.value_at(_METHOD), "as its settings or its earlier run say"
    on_policy_only = {
        "it has memory": given.network_settings.memory,
        "its agents play in groups": facts.has_groups,
        "its opponents keep changing": _plays_itself(given, facts),
        "it observes images or entities": _has_encoders(spec),
        "it has many discrete choices": sum(spec.actions.branches) > _MOST_CHOICES,
    }
    for method, keys in ONLY_FOR.items():
        for key in keys:
            is_possible = method == "on_policy" or not given.network_settings.memory
            if is_possible and not given.is_open("hyperparameters", key):
                return method, f"since {key} is set"
    for reason, holds in on_policy_only.items():
        if holds:
            return "on_policy", f"since {reason}"
    speed = facts.steps_per_second
    if speed < SLOW_GAME:
        return "off_policy", f"since the game is slow: {speed:,.0f} steps a second"
    measured = f": {speed:,.0f} steps a second" if math.isfinite(speed) else ""
    return "on_policy", f"since the game is fast{measured}"


def _for_either_method(
    given: BehaviorSettings, spec: BehaviorSpec, facts: GameFacts, method: str
) -> dict[KeyPath, Any]:
    has_own_bonus = given.reward_signals.enabled().keys() - {"extrinsic"}
    interval = min(10_000 if method == "on_policy" else 2_000, max(given.max_steps // 10, 1))
    budget = 50 * interval if given.is_open("max_steps") else given.max_steps
    save_steps = min(max(given.max_steps // 20, 500), 20_000)
    values: dict[KeyPath, Any] = {
        ("hyperparameters", "exploration"): 0.0 if has_own_bonus else 1.0,
        ("network_settings", "normalize"): True,
        ("network_settings", "layer_norm"): True,
        ("network_settings", "hidden_units"): _width(spec, method),
        ("network_settings", "goal_conditioning_type"): "none",
        ("time_horizon",): 1024,
        ("summary_freq",): max(interval, given.max_steps // 200 * (not given.is_open("max_steps"))),
        # So that there are several models to rank.
        ("checkpoint_interval",): min(max(budget // 5, 10_000), given.checkpoint_interval),
        ("self_play",): None,
    }
    if _plays_itself(given, facts):
        values["self_play",] = {"save_steps": save_steps, "swap_steps": max(save_steps // 4, 500)}
    if facts.has_time_limit:
        values["max_steps",] = BY_THE_CLOCK
    return values


def _for_on_policy(spec: BehaviorSpec, facts: GameFacts) -> dict[KeyPath, Any]:
    values = {
        "batch_size": 256,
        "learning_rate": 1e-3,
        "num_epoch": 4 if _has_encoders(spec) or facts.has_groups else 8,
        "target_kl": 0.04,
        "shared_critic": _has_encoders(spec) and not facts.has_groups,
        "group_credit": facts.has_groups,
    }
    return {("hyperparameters", key): value for key, value in values.items()}


def _for_off_policy(spec: BehaviorSpec) -> dict[KeyPath, Any]:
    actions, observed = spec.actions.count, _observed(spec)
    is_small = actions <= FEW_ACTIONS
    values = {
        "batch_size": 128 if is_small else 256,
        "buffer_size": min(1_000_000, max(_REPLAY_VALUES // observed, 10_000)),
        "learning_rate": 2e-3 if is_small else 1e-3,
        "buffer_init_steps": min(250 * actions, 2_000),
        "tau": 0.1 if is_small else 0.02,
        "critic_units": 128 if is_small else 256,
    }
    return {("hyperparameters", key): value for key, value in values.items()}


def _width(spec: BehaviorSpec, method: str) -> int:
    """A narrow network learns a small game in as few steps, and each of them costs less."""
    is_small = spec.actions.count <= FEW_ACTIONS and _observed(spec) <= _FEW_VALUES
    if is_small and method == "on_policy" and not _has_encoders(spec):
        return 64
    return 256 if spec.actions.continuous > 12 else 128


def _observed(spec: BehaviorSpec) -> int:
    return sum(math.prod(sensor.shape) for sensor in spec.sensors)


def _most_steps_per_update(given: BehaviorSettings, spec: BehaviorSpec) -> int:
    """Whoever asks for off_policy wants more from each step, which a small game has no need of."""
    return 4 if given.is_open(*_METHOD) or spec.actions.count <= FEW_ACTIONS else 2


def _pace(fitting: int, most: int) -> str:
    if fitting > most:
        return f"It makes one update in {most} steps, and the game waits for it."
    pace = "at every step" if fitting == 1 else f"every {fitting} steps"
    return f"It makes an update {pace}, which takes no longer than the game does."


def _other_reasons(
    given: BehaviorSettings, chosen: BehaviorSettings, facts: GameFacts
) -> list[str]:
    reasons = []
    if chosen.hyperparameters.uses_groups and given.is_open("hyperparameters", "group_credit"):
        reasons.append("Each agent is credited for what it adds to its group, as under poca.")
    if chosen.self_play and given.is_open("self_play"):
        reasons.append(f"It plays against its earlier selves, since there are {facts.teams} teams.")
    if chosen.is_open(*GAMMA):
        reasons.append("Its discount follows the length of its episodes.")
    if chosen.is_open("max_steps"):
        reasons.append(
            f"It trains until it stops improving, for at most {MOST_STEPS:,} steps, since there is "
            "no --max-steps or --time-limit."
        )
    else:
        budget = f"{chosen.max_steps:,} steps"
        if chosen.max_steps == BY_THE_CLOCK:
            budget = "the time limit"
        elif facts.has_time_limit:
            budget += " or the time limit, whichever comes first"
        reasons.append(f"It plans for {budget}, and refines its play in the second half.")
    return reasons


def _plays_itself(given: BehaviorSettings, facts: GameFacts) -> bool:
    return facts.teams > 1 if given.is_open("self_play") else given.self_play is not None


def _has_encoders(spec: BehaviorSpec) -> bool:
    return any(sensor.kind != "vector" for sensor in spec.sensors)


def _filled(settings: BehaviorSettings, values: dict[KeyPath, Any]) -> BehaviorSettings:
    """With these values for those of the settings that are open."""
    data = settings.model_dump()
    for keys, value in values.items():
        if settings.is_open(*keys):
            put(data, keys, value)
    return BehaviorSettings.model_validate(data)
