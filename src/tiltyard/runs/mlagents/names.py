"""Where each of our layers lies in a checkpoint of `mlagents-learn`."""

from collections.abc import Iterator
from typing import NamedTuple

from tiltyard.config.sections.behavior import BehaviorSettings
from tiltyard.config.sections.network import NetworkSettings
from tiltyard.runs.mlagents.checkpoint import POLICY
from tiltyard.specs import BehaviorSpec

BODY = "network_body"
SENSORS = "observation_encoder.processors"
DENSE = "_body_endoder"  # sic
CONTINUOUS = "action_model._continuous_distribution"
BRANCHES = "action_model._discrete_distribution.branches"
HEADS = "value_heads.value_heads"

# From the start of our key to the start of theirs. Where we keep several of their layers side by
# side in one, it is to each of those, with its share of the rows.
Names = dict[str, str | dict[str, int]]


class Source(NamedTuple):
    module: str  # the checkpoint's top-level key
    names: Names
    scope: str = ""  # how its keys start, where one module holds two networks

    def pieces(self, key: str) -> dict[str, int]:
        """Their keys for one of ours, each with its share of the rows."""
        start = max((each for each in self.names if f"{key}.".startswith(f"{each}.")), key=len)
        theirs = self.names[start]
        shares = {theirs: 1} if isinstance(theirs, str) else theirs
        return {self.scope + name + key.removeprefix(start): n for name, n in shares.items()}


def sources(spec: BehaviorSpec, settings: BehaviorSettings) -> dict[str, Source]:
    """By the name of our part, for every network that those settings give."""
    network, hyperparameters = settings.network_settings, settings.hyperparameters
    body = _body("body", BODY, spec, network)
    actor = body | _normalizers("normalizers", BODY, spec)
    actor |= {"mean": f"{CONTINUOUS}.mu", "log_std": f"{CONTINUOUS}.log_sigma"}
    actor["logits"] = {f"{BRANCHES}.{i}": size for i, size in enumerate(spec.actions.branches)}
    heads: Names = {"heads": {f"{HEADS}.{name}": 1 for name in settings.reward_signals.enabled()}}

    if hyperparameters.off_policy:
        critics = {
            "value": Source("Optimizer:value_network", body | heads),
            "target": Source("Optimizer:target_network", body | heads),
            "q1": Source("Optimizer:q_network", body | heads, "q1_network."),
            "q2": Source("Optimizer:q_network", body | heads, "q2_network."),
        }
    elif hyperparameters.uses_groups:
        critics = {"critic": Source("Optimizer:critic", _group(spec, network) | heads)}
    elif hyperparameters.shares_critic:
        critics = {"critic": Source(POLICY, heads)}
    else:
        critics = {"critic": Source("Optimizer:critic", body | heads)}
    return {"actor": Source(POLICY, actor), **critics, **dict(_reward_modules(spec, settings))}


def _reward_modules(spec: BehaviorSpec, settings: BehaviorSettings) -> Iterator[tuple[str, Source]]:
    def encoder(ours: str, theirs: str, network: NetworkSettings) -> Names:
        body = _body(f"{ours}body", theirs, spec, network)
        return body | _normalizers(f"{ours}normalizers", theirs, spec)

    signals = settings.reward_signals
    if signals.curiosity:
        sizes = {"continuous": spec.actions.continuous, "discrete": sum(spec.actions.branches)}
        names = encoder("encoder.", "_state_encoder", signals.curiosity.network_settings)
        names["next_state.0"] = "forward_model_next_state_prediction.0.seq_layers.0"
        names["next_state.2"] = "forward_model_next_state_prediction.1"
        names["action.0"] = "inverse_model_action_encoding.0.seq_layers.0"
        names["action.2"] = {f"{kind}_action_prediction": n for kind, n in sizes.items() if n}
        yield "curiosity_models", Source("Module:Curiosity", names)
    if signals.rnd:
        names = encoder("", "_encoder", signals.rnd.network_settings)
        yield "rnd_predictor", Source("Module:RND-pred", names)
        yield "rnd_target", Source("Module:RND-target", names)
    if signals.gail:
        names = encoder("encoder.", "encoder", signals.gail.network_settings)
        names |= {"verdict": "_estimator.0", "bottleneck.mean": "_z_mu_layer"}
        names |= {"bottleneck.std": "_z_sigma", "bottleneck.beta": "_beta"}
        yield "gail_discriminator", Source("Module:GAIL", names)


def _body(ours: str, theirs: str, spec: BehaviorSpec, network: NetworkSettings) -> Names:
    has_goals = any(each.is_goal and all(each.shape) for each in spec.sensors)
    is_hyper = has_goals and network.goal_conditioning_type == "hyper"
    layers = f"{theirs}.{DENSE}.{'layers' if is_hyper else 'seq_layers'}"
    last = f"{layers}.{2 * (len(network.layer_sizes) - 1)}"  # activations are numbered too
    return _senses(f"{ours}.senses", theirs, spec, network) | {
        f"{ours}.layers": layers,
        f"{ours}.hyper": last,
        f"{ours}.hyper.generator": f"{last}.hypernet",
        f"{ours}.memory": f"{theirs}.lstm",
    }


def _group(spec: BehaviorSpec, network: NetworkSettings) -> Names:
    return {
        **_senses("senses", BODY, spec, network),
        **_attention("attention", f"{BODY}.self_attn"),
        "observer": f"{BODY}.obs_encoder.self_ent_encoder.seq_layers",
        "doer": f"{BODY}.obs_action_encoder.self_ent_encoder.seq_layers",
        "layers": f"{BODY}.linear_encoder.seq_layers",
        "memory": f"{BODY}.lstm",
        "most_members": f"{BODY}._current_max_agents",
    }


def _senses(ours: str, theirs: str, spec: BehaviorSpec, network: NetworkSettings) -> Names:
    names = _attention(f"{ours}.entities.attention", f"{theirs}.observation_encoder.rsa")
    names[f"{ours}.entities.own"] = f"{theirs}.observation_encoder.x_self_encoder.seq_layers"
    is_resnet, sets = network.vis_encode_type == "resnet", 0
    for index, sensor in enumerate(spec.sensors):
        own = f"{theirs}.{SENSORS}.{index}"
        if sensor.kind == "image":
            convolutions, dense = (
                ("sequential", "dense") if is_resnet else ("conv_layers", "dense.0")
            )
            names[f"{ours}.images.{index}.convolutions"] = f"{own}.{convolutions}"
            names[f"{ours}.images.{index}.dense.0"] = f"{own}.{dense}"
        elif sensor.kind == "entities":
            names[f"{ours}.entities.embeddings.{sets}"] = f"{own}.self_ent_encoder.seq_layers"
            sets += 1
    return names


def _attention(ours: str, theirs: str) -> Names:
    layers = {"query": "fc_q", "key": "fc_k", "value": "fc_v", "out": "fc_out"}
    return {f"{ours}.{name}": f"{theirs}.{layer}" for name, layer in layers.items()}


def _normalizers(ours: str, theirs: str, spec: BehaviorSpec) -> Names:
    return {
        f"{ours}.{index}._extra_state": f"{theirs}.{SENSORS}.{index}.normalizer"
        for index in range(len(spec.sensors))
    }
