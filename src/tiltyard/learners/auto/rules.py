"""Every rule of `auto`, as pure functions of what is known about the game.

`first_settings` are chosen once, and are saved with the run. A `Plan` is made before each update.
docs/auto.md describes both.
"""

import math
from typing import Any, NamedTuple

from tiltyard.config.files.source_lines import KeyPath
from tiltyard.config.files.values import ENDLESS
from tiltyard.config.sections.auto import BY_THE_CLOCK, GAMMA, AutoHyperparameters
from tiltyard.config.sections.behavior import BehaviorSettings
from tiltyard.specs import ActionSpec, BehaviorSpec

SLOW_GAME = 2_000  # steps a second, below which the game costs more than off-policy learning
MOST_CHOICES = 64  # for the off-policy critics, which predict a distribution for each
FEW_ACTIONS = 2  # at each step, as in a small game
_MANY_ACTIONS = 6  # as a body with joints has
EPISODES_PER_UPDATE = 16
_PASSES = 4  # in an on-policy update
_STEPS_KEPT = 16_384  # in the rollouts that those go over
_FEW_VALUES = 64  # that a small game observes
_REPLAY_VALUES = 250_000_000  # observed, that a replay buffer holds at most


class GameFacts(NamedTuple):
    """What a few steps of play show about one behavior."""

    agents: int = 1
    teams: int = 1  # in the whole game
    has_groups: bool = False
    steps_per_second: float = math.inf  # of the whole game, with no learning
    has_time_limit: bool = False  # the run, and not its episodes


class Measurements(NamedTuple):
    """What training has shown so far."""

    step: int
    anneal: float  # 0 while there is time to explore, and then up to 1 at the end of training
    episode_length: float
    can_end: bool  # an episode, other than by its time limit
    agents: int
    exploration: float  # the weight of the bonus for novelty


class Plan(NamedTuple):
    """What the next update does."""

    discount: float
    rate_share: float  # of `learning_rate`, at most
    exploration: float
    # On-policy
    novelty_discount: float
    lambd: float
    rollout_size: int
    kl_share: float  # of `target_kl`
    barrier: float
    entropy_weight: float | None
    most_log_std: float
    logit_scale: float
    # Off-policy
    return_steps: int
    continuous_entropy: float  # the target, for each action
    discrete_entropy: float  # likewise, as a share of the most that the branches could have


_SETTINGS: dict[str, KeyPath] = {  # that overrule parts of the plan
    "discount": GAMMA,
    "lambd": ("hyperparameters", "lambd"),
    "rollout_size": ("hyperparameters", "buffer_size"),
    "return_steps": ("hyperparameters", "return_steps"),
}


def plan_for(settings: BehaviorSettings, actions: ActionSpec, measured: Measurements) -> Plan:
    step, anneal, length, can_end, agents, exploration = measured
    exploration *= min(4 * (1 - anneal), 1)  # the last updates are for the game's own rewards
    dimensions = actions.continuous + actions.choices - len(actions.branches)
    is_noisy = can_end or actions.count > FEW_ACTIONS
    is_off_policy = settings.hyperparameters.off_policy
    plan = Plan(
        discount=discount(length, 100) if is_off_policy else discount(length, 1_000, is_noisy),
        rate_share=1 - 0.95 * anneal,
        exploration=exploration,
        novelty_discount=discount(length, 100),
        # A critic is slow to learn what to remember, so real rewards must reach further back.
        lambd=0.95 if settings.network_settings.has_min_gru else trace_decay(length, dimensions),
        rollout_size=min(rollout_size(step, length, agents), max(settings.max_steps // 8, 64)),
        kl_share=1 - 0.9 * anneal,
        barrier=0.01 * (1 - anneal),
        # Without it, self-play goes round in circles (Sokota et al. 2023). It is the same for each
        # episode, since one step of a long game has little say in who wins.
        entropy_weight=0.5 / length if settings.self_play else None,
        most_log_std=anneal * math.log(0.1),
        # Mostly at the very end, to go on exploring. An opponent would exploit a sure choice.
        logit_scale=1.0 if settings.self_play else 3 ** (anneal * anneal),
        # Several real rewards bring news of an ending or a rare reward sooner. But they follow the
        # actions of older policies, which holds back a game with neither.
        return_steps=3 if exploration or can_end else 1,
        continuous_entropy=-0.5 - anneal,
        discrete_entropy=0.4 * (1 - 0.9 * anneal),
    )
    first_signal = next(iter(settings.reward_signals.enabled().values()))
    given: dict[str, Any] = {
        name: first_signal.gamma if keys == GAMMA else settings.value_at(keys)
        for name, keys in _SETTINGS.items()
        if not settings.is_open(*keys)
    }
    return plan._replace(**given)


def discount(length: float, longest: float, is_noisy: bool = False) -> float:
    """The discount whose horizon is an episode, within limits.

    It looks less far where far-off returns are mostly noise: because an episode can be won or lost,
    or because the agent takes many random actions at each step.
    """
    horizon = max(min(length, 100), length / 5) if is_noisy else length
    return 1 - 1 / min(max(horizon, 20), longest)


def trace_decay(length: float, dimensions: int) -> float:
    """Lambda. The more an agent decides at each step, the less a later reward says about it.

    In an episode of a few steps the critic is soon right, and later rewards only add noise.
    """
    horizon = min(max(length / (25 * max(dimensions, 1)), 10), 20)
    return 1 - 1 / min(horizon, max((length / 5) ** 2, 1.25))


def rollout_size(step: int, length: float, agents: int) -> int:
    """Small at first, when any signal is large, and larger as training goes on."""
    episodes = min(EPISODES_PER_UPDATE * length, 4_096)
    return int(max(512, episodes, min(step / 64, 8_192), min(length, 16) * agents))


def rollouts_kept(size: int, spec: BehaviorSpec, given: AutoHyperparameters) -> int:
    """Up to one for each pass, since an encoder or a group's critic fits the noise of just one.

    Older rollouts hold back networks that only read vectors, and continuous actions.
    """
    if spec.actions.continuous or not (has_encoders(spec) or given.uses_groups):
        return 1
    return max(min(given.num_epoch, _PASSES, _STEPS_KEPT // size), 1)


def minibatch_size(steps: int, sequences: int, batch_size: int) -> int:
    """In sequences. It takes few values, since a gradient is recorded for each."""
    wanted = min(batch_size, steps / 4) * sequences / steps
    return batch_size if wanted == batch_size else 1 << max(round(math.log2(wanted)), 0)


def first_settings(
    given: BehaviorSettings, spec: BehaviorSpec, facts: GameFacts, method: str
) -> dict[KeyPath, Any]:
    """A value for each setting that may be open, but for those that the plan covers."""
    interval = min(10_000 if method == "on_policy" else 2_000, max(given.max_steps // 10, 1))
    is_endless = given.is_open("max_steps") or given.max_steps >= ENDLESS
    budget = 50 * interval if is_endless else given.max_steps
    has_own_bonus = given.reward_signals.enabled().keys() - {"extrinsic"}
    hyperparameters = (
        on_policy_values(spec, facts) if method == "on_policy" else _off_policy_values(spec)
    )
    hyperparameters |= {"method": method, "exploration": 0.0 if has_own_bonus else 1.0}
    values: dict[KeyPath, Any] = {
        **{("hyperparameters", key): value for key, value in hyperparameters.items()},
        ("network_settings", "normalize"): True,
        ("network_settings", "layer_norm"): True,
        ("network_settings", "hidden_units"): _width(spec, method),
        ("network_settings", "goal_conditioning_type"): "none",
        ("time_horizon",): 1024,
        ("summary_freq",): max(interval, budget // 200),
        # So that there are several models to rank.
        ("checkpoint_interval",): min(max(budget // 5, 10_000), given.checkpoint_interval),
        ("self_play",): None,
    }
    if facts.teams > 1:
        save_steps = min(max(given.max_steps // 20, 500), 20_000)
        swap_steps = max(save_steps // 16, 100)
        values["self_play",] = {
            "save_steps": save_steps,
            "swap_steps": swap_steps,
            "team_change": 4 * swap_steps,
            "play_against_latest_model_ratio": 0.75,
        }
    if facts.has_time_limit:
        values["max_steps",] = BY_THE_CLOCK
    return values


def most_steps_per_update(given: BehaviorSettings, spec: BehaviorSpec) -> int:
    """Whoever asks for off_policy wants more from each step, which a small game has no need of."""
    is_asked_for = not given.is_open("hyperparameters", "method")
    return 2 if is_asked_for and spec.actions.count > FEW_ACTIONS else 4


def starts_with_memory(spec: BehaviorSpec, facts: GameFacts) -> bool:
    """Choices made from many values, such as rays, are mostly made from a part of the world.

    Memory is learned sooner before habits have formed, and costs a network of that size little.
    Other games get it only if they stall.
    """
    is_plain = not (has_encoders(spec) or facts.has_groups)
    return is_plain and spec.observed_values > _FEW_VALUES and not spec.actions.continuous


def has_encoders(spec: BehaviorSpec) -> bool:
    return any(sensor.kind != "vector" for sensor in spec.sensors)


def on_policy_values(spec: BehaviorSpec, facts: GameFacts) -> dict[str, Any]:
    least = 256 if _width(spec, "on_policy") < 128 else 512  # to repay Muon's step
    return {
        # Rollouts grow with the agents, and this keeps their number of gradient steps from growing.
        "batch_size": min(max(least, 1 << facts.agents.bit_length()), 8_192),
        "learning_rate": 3e-3,
        "num_epoch": _PASSES,
        "target_kl": 0.04,
        "shared_critic": has_encoders(spec) and not facts.has_groups,
        "group_credit": facts.has_groups,
    }


def _off_policy_values(spec: BehaviorSpec) -> dict[str, Any]:
    def by_actions(few: float, many: float) -> float:
        return _between(spec.actions.count, (FEW_ACTIONS, few), (_MANY_ACTIONS, many))

    size = 32 * round(by_actions(128, 256) / 32)
    return {
        "batch_size": size,
        "buffer_size": min(1_000_000, max(_REPLAY_VALUES // spec.observed_values, 10_000)),
        "learning_rate": round(by_actions(2e-3, 1e-3), 4),
        "buffer_init_steps": min(250 * spec.actions.count, 2_000),
        "tau": round(by_actions(0.1, 0.02), 2),
        "critic_units": size,
        "batch_norm": spec.actions.continuous >= _MANY_ACTIONS,  # it slows a small game's learning
    }


def _width(spec: BehaviorSpec, method: str) -> int:
    """A narrow network learns a small game in as few steps, and each of them costs less."""
    is_small = spec.actions.count <= FEW_ACTIONS and spec.observed_values <= _FEW_VALUES
    if is_small and method == "on_policy" and not has_encoders(spec):
        return 64
    return 32 * round(_between(spec.actions.continuous, (8, 128), (16, 256)) / 32)


def _between(x: float, low: tuple[float, float], high: tuple[float, float]) -> float:
    """Along the straight line between two points on logarithmic axes, and level beyond them."""
    share = math.log(min(max(x, low[0]), high[0]) / low[0], high[0] / low[0])
    return float(low[1] * (high[1] / low[1]) ** share)
