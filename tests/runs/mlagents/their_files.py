"""Tiny checkpoints and results folders in the layout of mlagents-learn 1.1.0.

Every tensor is random. Adam's moments are multiples of their weights, so a test can tell whether
each has followed its own weight.
"""

import json

import torch

from tests.training.synthetic import Synthetic, prepare, small
from tiltyard.specs import ActionSpec, BehaviorSpec, SensorSpec

WIDTH, STEP, ADAM_STEPS = 8, 150, 27
SPEC = BehaviorSpec((SensorSpec("vector", (3,)),), ActionSpec(1, (3, 2)))
SENSORS = "observation_encoder.processors"
BRANCHES = "action_model._discrete_distribution.branches"
CONSTANTS = [
    "version_number",
    "is_continuous_int_deprecated",
    "continuous_act_size_vector",
    "discrete_act_size_vector",
    "act_size_vector_deprecated",
    "memory_size_vector",
]


def under(prefix, layers):
    return {f"{prefix}.{key}": value for key, value in layers.items()}


def layer(name, outputs, *inputs):
    return under(name, {"weight": torch.randn(outputs, *inputs) / 4, "bias": torch.randn(outputs)})


def normalizer(size):
    statistics = {
        "normalization_steps": torch.tensor(40),
        "running_mean": torch.randn(size),
        "running_variance": 40 + 100 * torch.rand(size),
    }
    return under("normalizer", statistics)


def senses(sensors, attention=()):
    """`sensors` holds each sensor's own layers."""
    own = {f"{i}.{key}": value for i, each in enumerate(sensors) for key, value in each.items()}
    return (
        under(SENSORS, own)
        | under("observation_encoder", dict(attention))
        | under("processors", own)
    )


def attention(name, width):
    return {
        k: v
        for x in ("q", "k", "v", "out")
        for k, v in layer(f"{name}.fc_{x}", width, width).items()
    }


def dense(name, inputs):
    return layer(f"{name}.seq_layers.0", WIDTH, inputs) | layer(
        f"{name}.seq_layers.2", WIDTH, WIDTH
    )


def body(name="network_body", extra_inputs=0):
    return under(name, senses([normalizer(3)]) | dense("_body_endoder", 3 + extra_inputs))


def heads(signals, outputs=1, inputs=WIDTH):
    layers = [layer(f"value_heads.value_heads.{name}", outputs, inputs) for name in signals]
    return {key: value for each in layers for key, value in each.items()}


def policy(own_body=None, squashed=False, features=WIDTH):
    spread = layer("log_sigma", 1, features) if squashed else {"log_sigma": torch.randn(1, 1)}
    mean = layer("mu", 1, features)
    return {
        **{name: torch.ones(1) for name in CONSTANTS},
        **(own_body or body()),
        **under(
            "action_model._continuous_distribution", mean | spread if squashed else spread | mean
        ),
        **layer(f"{BRANCHES}.0", 3, features),
        **layer(f"{BRANCHES}.1", 2, features),
    }


def adam(*modules):
    """It numbers the constants too, but has no state for them, nor for layers never used."""
    parameters = [
        (key, value)
        for module in modules
        for key, value in module.items()
        if "normalizer" not in key and "network_body.processors" not in key
    ]
    state = {
        index: {"step": torch.tensor(float(ADAM_STEPS)), "exp_avg": 2 * x, "exp_avg_sq": x * x}
        for index, (key, x) in enumerate(parameters)
        if key not in CONSTANTS and "_current_max" not in key and "obs_action" not in key
    }
    return {"state": state, "param_groups": [{"params": list(range(len(parameters)))}]}


def checkpoint(kind="ppo", signals=("extrinsic",), step=STEP):
    """For `SPEC`, and the settings of `small`."""
    torch.manual_seed(step)
    actor, critic = policy(squashed=kind == "sac"), body() | heads(signals)
    if kind == "shared":
        actor |= heads(signals)
        rest = {"value_optimizer": adam(actor), "critic": actor}
    elif kind == "sac":
        q = under("q1_network", body(extra_inputs=1) | heads(signals, 5))
        q |= under("q2_network", body(extra_inputs=1) | heads(signals, 5))
        temperatures = {"discrete": torch.tensor([1.0, 2.0]), "continuous": torch.tensor([3.0])}
        rest = {"q_network": q, "value_network": critic, "target_network": body() | heads(signals)}
        rest |= {"policy_optimizer": adam(actor), "value_optimizer": adam(q, critic)}
        rest["entropy_optimizer"] = adam(temperatures)
    elif kind == "poca":
        group = {"_current_max_agents": torch.tensor(4), **senses([normalizer(3)])}
        group |= layer("obs_encoder.self_ent_encoder.seq_layers.0", WIDTH, 3)
        group |= layer("obs_action_encoder.self_ent_encoder.seq_layers.0", WIDTH, 3 + 6)
        group |= attention("self_attn", WIDTH) | dense("linear_encoder", WIDTH)
        critic = under("network_body", group) | heads(signals, inputs=WIDTH + 1)
        rest = {"adam": adam(actor, critic), "critic": critic}
    else:
        rest = {"value_optimizer": adam(actor, critic), "critic": critic}
    return of_policy(actor, step) | {f"Optimizer:{name}": each for name, each in rest.items()}


def of_policy(actor, step=STEP):
    return {"Policy": actor, "global_step": {"_GlobalSteps__global_step": torch.tensor([step])}}


def write_run(folder, content=None, status=None, behavior="Test"):
    """Returns the latest checkpoint's path."""
    run, own = folder / "ppo", folder / "ppo" / behavior
    own.mkdir(parents=True, exist_ok=True)
    (run / "run_logs").mkdir(exist_ok=True)
    for name in ("checkpoint.pt", f"{behavior}-{STEP}.pt"):
        torch.save(content or checkpoint(), own / name)
    torch.save(checkpoint(step=50), own / f"{behavior}-50.pt")
    for model in (run / f"{behavior}.onnx", own / f"{behavior}-50.onnx"):
        model.write_text(f"the place of {model.name}")
    (run / "configuration.yaml").write_text("env_settings: {seed: -1}\n")
    (run / "run_logs" / "timers.json").write_text('{"name": "root"}')
    (run / "run_logs" / "training_status.json").write_text(json.dumps(status or {}))
    return own / "checkpoint.pt"


def config(kind="ppo", **settings):
    if kind == "shared":
        return config(hyperparameters={"shared_critic": True}, **settings)
    return {"default_settings": small(kind, **settings)}


def started(folder, settings=None, spec=SPEC, **flags):
    """The behavior as it is set up, before any step. It resumes, unless `flags` say otherwise."""
    loop = prepare(Synthetic(), folder, settings or config(), **(flags or {"resume": True}))
    return loop.setup.build_trainer("Test", {"Test": spec})
