"""Making a checkpoint of `mlagents-learn` one of ours, once sensors and settings are known."""

import logging
from dataclasses import replace
from typing import Any

from tiltyard.config.sections.behavior import BehaviorSettings
from tiltyard.config.sections.hyperparameters import ActionHead
from tiltyard.errors import RunError
from tiltyard.runs.checkpoints import Checkpoint, Misfit, Saved
from tiltyard.runs.mlagents.checkpoint import MLAgentsCheckpoint
from tiltyard.runs.mlagents.moments import adam_state
from tiltyard.runs.mlagents.names import sources
from tiltyard.runs.mlagents.weights import LayerMismatch, Layers

logger = logging.getLogger(__name__)

_OPTIMIZERS = ("optimizer", "actor_optimizer", "critic_optimizer")
_CRITICS = ("critic", "value", "target", "q1", "q2")


def convert(saved: Saved, fresh: Checkpoint, *, resuming: bool = False) -> Checkpoint:
    """`fresh`, an untrained behavior's checkpoint, with all that `saved` has to give it.

    A network that was saved must fit. `resuming` says that its training goes on, and so its
    self-play too. One of our own checkpoints is returned as it is.
    """
    if isinstance(saved, Checkpoint):
        return saved
    try:
        parts, afresh = _parts(saved, fresh)
    except LayerMismatch as misfit:
        raise Misfit(saved.path, fresh.behavior, str(misfit)) from None
    progress = fresh.progress | {"is_trained": saved.step > 0}
    if resuming:
        if fresh.settings.hyperparameters.off_policy:
            afresh.append("the replay buffer")
        if self_play := fresh.settings.self_play:
            elo = self_play.initial_elo if saved.elo is None else saved.elo
            progress["self_play"] = _self_play(parts["actor"], elo, saved.step)
            afresh += ["the opponents", *(["the ELO"] if saved.elo is None else [])]
    if afresh:
        logger.info("%s is from ML-Agents. These start afresh: %s.", saved.path, ", ".join(afresh))
    return replace(fresh, step=saved.step, parts=parts, progress=progress, path=saved.path)


def _parts(saved: MLAgentsCheckpoint, fresh: Checkpoint) -> tuple[dict[str, Any], list[str]]:
    """Every part's state, and the names of what is still as it was in `fresh`."""
    if (activation := fresh.settings.network_settings.activation) != "swish":
        raise LayerMismatch(f"its activation is swish, not {activation}")
    if fresh.settings.network_settings.layer_norm:
        raise LayerMismatch("it has no layer_norm")
    head = fresh.settings.hyperparameters.action_head
    if fresh.spec.actions.continuous and head.action_limit != ActionHead().action_limit:
        raise LayerMismatch(f"its action range is not {head.action_limit}")
    parts, where = dict(fresh.parts), sources(fresh.spec, fresh.settings)
    same_critic = _has_same_critic(saved, fresh.settings)
    restored, new_signals = set(), set()
    for name, source in where.items():
        if name in parts and (same_critic if name in _CRITICS else source.module in saved.networks):
            weights = saved.networks.get(source.module, {})
            if broken := [key for key, value in weights.items() if not value.isfinite().all()]:
                raise RunError(
                    f"{saved.path} has NaN or infinity in {broken[0]} of {source.module}. "
                    "Start from an earlier checkpoint."
                )
            layers = Layers(weights, source)
            parts[name] = layers.state_like(parts[name])
            if not (name == "critic" and saved.has_shared_critic):  # the rest is the actor's
                layers.check_all_taken()
            restored.add(name)
            new_signals |= layers.new_signals
    if same_critic and not new_signals:
        branches = len(fresh.spec.actions.branches)
        for name in parts.keys() & _OPTIMIZERS:
            if state := adam_state(saved, where, parts[name], branches):
                parts[name] = state
                restored.add(name)
    afresh = [name for name in parts if name not in restored]
    return parts, afresh + [f"the value of {signal}" for signal in sorted(new_signals)]


def _has_same_critic(saved: MLAgentsCheckpoint, settings: BehaviorSettings) -> bool:
    is_shared = settings.hyperparameters.shares_critic
    return (saved.trainer_type, saved.has_shared_critic) == (settings.trainer_type, is_shared)


def _self_play(actor: dict[str, Any], elo: float, step: int) -> dict[str, Any]:
    """As if self-play had begun at `step`, with that rating."""
    return {
        "rating": {"elo": elo},
        "snapshots": [(actor, {"elo": elo})],
        "frozen": {},
        "opponent_steps": 0,
        "last_save": step,
        "last_team_change": step,
    }
