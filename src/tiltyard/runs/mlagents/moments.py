"""Adam's state, from the optimisers that `mlagents-learn` saved."""

from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import Tensor

from tiltyard.runs.mlagents.checkpoint import POLICY, MLAgentsCheckpoint, is_dense
from tiltyard.runs.mlagents.names import Source
from tiltyard.runs.mlagents.weights import ALIAS, NORMALIZER, LayerMismatch, Layers

_MOMENTS = {"mean": "exp_avg", "square": "exp_avg_sq"}
_TEMPERATURES = "temperatures"  # which have an optimiser in the file, but no module

# The modules whose parameters each of their optimisers counts, in its order.
_COVERED = {
    "ppo": {"Optimizer:value_optimizer": [POLICY, "Optimizer:critic"]},
    "poca": {"Optimizer:adam": [POLICY, "Optimizer:critic"]},
    "sac": {
        "Optimizer:policy_optimizer": [POLICY],
        "Optimizer:value_optimizer": ["Optimizer:q_network", "Optimizer:value_network"],
        "Optimizer:entropy_optimizer": [_TEMPERATURES],
    },
}


def adam_state(
    saved: MLAgentsCheckpoint,
    sources: Mapping[str, Source],
    fresh: Mapping[str, Any],
    branches: int,
) -> dict[str, Any] | None:
    """Like `fresh`, or None unless their optimisers covered the networks that it does."""
    try:
        tables = dict(_by_parameter(saved))
        steps = max(float(each["step"]) for table in tables.values() for each in table.values())
        state: dict[str, Any] = {"steps": torch.tensor(steps)}
        for ours, theirs in _MOMENTS.items():
            state[ours] = {}
            for name, zeros in fresh[ours].items():
                part, _, key = name.partition(".")
                if part == "temperature":
                    source = _temperature_source(branches, len(zeros) - branches)
                else:
                    source = sources[part]
                state[ours][name] = _moment(tables[source.module], theirs, source, key, zeros)
    except (LayerMismatch, AttributeError, LookupError, TypeError, ValueError):
        return None
    return state


def _by_parameter(saved: MLAgentsCheckpoint) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each module's state by key. The file only numbers parameters, in the modules' order."""
    for name, modules in _COVERED[saved.trainer_type].items():
        optimizer = saved.optimizers[name]
        covered = [POLICY] if saved.has_shared_critic else modules
        keys = [(module, key) for module in covered for key in _parameters(saved, module)]
        numbers = dict(zip(keys, optimizer["param_groups"][0]["params"], strict=True))
        for module in covered:
            entries = {k: optimizer["state"].get(n) for (m, k), n in numbers.items() if m == module}
            yield module, {key: entry for key, entry in entries.items() if entry}


def _parameters(saved: MLAgentsCheckpoint, module: str) -> list[str]:
    if module == _TEMPERATURES:
        return ["discrete", "continuous"]
    return [key for key in saved.networks[module] if not (ALIAS.search(key) or NORMALIZER in key)]


def _temperature_source(branches: int, continuous: int) -> Source:
    sizes = {"discrete": branches, "continuous": continuous}
    return Source(_TEMPERATURES, {"log_alpha": {kind: n for kind, n in sizes.items() if n}})


def _moment(
    table: Mapping[str, Any], moment: str, source: Source, key: str, zeros: Tensor
) -> Tensor:
    # A layer that never had a gradient has no entry: POCA's for mates' actions, if there were none.
    if not table.keys() & source.pieces(key).keys():
        return zeros
    tensors = {name: table[name][moment] for name in source.pieces(key)}
    if not all(is_dense(each) and each.isfinite().all() for each in tensors.values()):
        raise ValueError("not usable")
    result: Tensor = Layers(tensors, source).state_like({key: zeros})[key]
    return result
