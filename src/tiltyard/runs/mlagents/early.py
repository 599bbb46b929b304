"""The networks of ML-Agents 0.24 and 0.25, rearranged as its later releases save them."""

import re
from collections.abc import Mapping

import torch
from torch import Tensor

Network = dict[str, Tensor]

_POLICY, _CRITIC, _VALUE = "Policy", "Optimizer:critic", "Optimizer:value_network"
_GROUP_SIZE = "network_body._current_max_agents"


def modernized(networks: Mapping[str, Network]) -> dict[str, Network]:
    """They compute what they did. Those of other releases pass unchanged."""
    keys = " ".join(networks[_POLICY])
    is_too_early = "action_model." not in keys or "_processors." in keys
    if is_too_early or "network_body.linear_encoder." not in keys:
        return dict(networks)
    return {
        name: _with_group_size(each) if _is_group_critic(each) else _renamed(each)
        for name, each in _critic_apart(networks).items()
    }


def _critic_apart(networks: Mapping[str, Network]) -> dict[str, Network]:
    """0.24 kept it within the policy, and SAC's Q networks under its later name."""
    apart, policy = dict(networks), networks[_POLICY]
    critic = {k.removeprefix("critic."): v for k, v in policy.items() if k.startswith("critic.")}
    if critic:
        apart[_POLICY] = {k: v for k, v in policy.items() if not k.startswith("critic.")}
        if _VALUE in networks:
            apart["Optimizer:q_network"] = networks[_VALUE]
        apart[_VALUE if _VALUE in networks else _CRITIC] = critic
    return apart


def _renamed(network: Network) -> Network:
    has_encoder = any(".observation_encoder." in key for key in network)  # from 0.25

    def renamed(key: str) -> str:
        key = key.replace(".linear_encoder.", "._body_endoder.")
        moved = re.sub(r"\.(?=(processors|rsa|x_self_encoder)\.)", ".observation_encoder.", key)
        return key if has_encoder else moved

    return {renamed(key): value for key, value in network.items()}


def _is_group_critic(network: Network) -> bool:
    return any(key.startswith("network_body.obs_action_encoder.") for key in network)


def _with_group_size(critic: Network) -> Network:
    """POCA's value heads have since gained the group's size as an input. Its weight is 0 here."""
    widened = {
        key: torch.nn.functional.pad(value, (0, 1))
        for key, value in critic.items()
        if key.startswith("value_heads.") and value.ndim == 2
    }
    return critic | widened | {_GROUP_SIZE: torch.tensor(1)}
