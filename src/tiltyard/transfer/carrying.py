"""Deciding which saved weights still mean something to the new networks, and taking those over."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from tiltyard.config.sections.behavior import BehaviorSettings
from tiltyard.config.sections.network import NetworkSettings
from tiltyard.learners.adam import Adam
from tiltyard.learners.types import Stateful
from tiltyard.networks.actor import Actor
from tiltyard.runs.checkpoints import Checkpoint
from tiltyard.runs.restoring import misfits
from tiltyard.transfer.rewiring import Rewiring, Statistics
from tiltyard.transfer.teacher import Teacher

_RARE = 4.0  # by which a new choice's logit starts below the mean of the others


def statistics_of(actor: Actor) -> Statistics:
    return {index: (x.mean, x.std / x.spread) for index, x in actor.normalizers.active}


def carry_actor(
    new: Actor, saved: Checkpoint, settings: BehaviorSettings, rewiring: Rewiring
) -> None:
    """Each stage is taken only if those before it were. Encoders stand on their own."""
    old, now = saved.settings.network_settings, settings.network_settings
    head = saved.settings.hyperparameters.action_head
    left_out = []
    if old.vis_encode_type != now.vis_encode_type:
        left_out += ["body.senses.images"]
    if (old.layer_norm, old.activation) != (now.layer_norm, now.activation):
        left_out += ["body.layers", "body.hyper", "body.memory"]
    if not _same_trunk(old, now):
        left_out += ["mean", "log_std", "logits"]
    if head.tanh_actions != new.head.tanh_actions:
        left_out += ["mean", "log_std"]
    fresh = new.state_dict()
    state = rewiring.weights(new, saved.parts["actor"], fresh)
    ratio = new.head.action_limit / head.action_limit
    if "log_std" in state:  # and not a layer, as under tanh, which has no limit to scale by
        state |= {key: state[key] * ratio for key in ("mean.weight", "mean.bias")}
        state["log_std"] = state["log_std"] + math.log(ratio)
    taken = {k: x for k, x in state.items() if not k.startswith(tuple(left_out))}
    new.load_state_dict(fresh | taken)


@torch.no_grad()
def start_new_actions(actor: Actor, teacher: Teacher) -> None:
    """They start rare or small, so that they are tried without spoiling the old play."""
    if actor.mean is not None and not (known := torch.from_numpy(teacher.knows_continuous)).all():
        actor.mean.weight[~known] = actor.mean.bias[~known] = 0
        if isinstance(actor.log_std, nn.Parameter):
            usual = _mean_of(actor.log_std.T, known, actor.head.first_log_std(len(known)))
            actor.log_std[:, ~known] = usual + math.log(0.5)
        elif actor.log_std is not None:
            actor.log_std.weight[~known], actor.log_std.bias[~known] = 0, math.log(0.2)
    for span in actor.spec.actions.spans:
        assert actor.logits is not None
        weight, bias = actor.logits.weight[span], actor.logits.bias[span]
        known = torch.from_numpy(teacher.knows_choice[span])
        weight[~known], bias[~known] = _mean_of(weight, known, 0), _mean_of(bias, known, 0) - _RARE
        if not known.any():  # by Unity's custom, a branch's first choice does nothing
            bias[0] = 0


def carry_critics(
    saved: Checkpoint, fresh: Checkpoint, own_parts: Mapping[str, Stateful], rewiring: Rewiring
) -> dict[str, Any]:
    """The learner's own parts, or none: critics, their optimisers and their meters."""
    old, new, mapping = saved.settings, fresh.settings, rewiring.mapping
    own, networks = new.hyperparameters, (old.network_settings, new.network_settings)
    growth = np.sign([b - a for a, b in zip(*(x.layer_sizes for x in networks), strict=False)])
    are_compatible = (
        _learner(old) == _learner(new)
        and _same_trunk(*networks)
        and networks[0].vis_encode_type == networks[1].vis_encode_type
        and (mapping.keeps_choices or not (own.off_policy or own.uses_groups))
        and not (growth.any() if own.uses_groups else (growth < 0).any())
    )
    if not (are_compatible and saved.parts.keys() >= own_parts.keys()):
        return {}
    parts = {}
    for name, part in own_parts.items():
        before, now = saved.parts[name], fresh.parts[name]
        if isinstance(part, Adam):
            parts[name] = rewiring.moments(part.networks, before, now)
            continue
        # What is not a layer is taken as it is, if it still fits.
        fitting = (k for k in now.keys() & before.keys() if not any(misfits(k, before[k], now[k])))
        parts[name] = now | {key: before[key] for key in fitting if "." not in key}
        if isinstance(part, nn.Module):
            parts[name] = rewiring.weights(part, before, parts[name])
    return parts


def _same_trunk(old: NetworkSettings, new: NetworkSettings) -> bool:
    """Whether they differ only in width."""
    before, now = (
        (each.layer_norm, each.activation, len(each.layer_sizes), each.memory and each.memory.cell)
        for each in (old, new)
    )
    # A MinGRU's output is added to its input, which no change of width would keep.
    is_resized = (old.layer_sizes, old.memory) != (new.layer_sizes, new.memory)
    return before == now and not (old.has_min_gru and is_resized)


def _learner(settings: BehaviorSettings) -> tuple[Any, ...]:
    own, signals = settings.hyperparameters, list(settings.reward_signals.enabled())
    return settings.trainer_type, own.off_policy, own.uses_groups, own.shares_critic, signals


def _mean_of(rows: Tensor, known: Tensor, default: float) -> Any:
    return rows[known].mean(dim=0) if known.any() else default
