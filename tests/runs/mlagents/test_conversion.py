import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn.functional import linear, silu

from tests.runs.mlagents import their_files as theirs
from tests.runs.mlagents.their_files import SPEC, STEP, WIDTH, config, layer, started, write_run
from tests.training.synthetic import Synthetic, prepare, run
from tiltyard.envs.environment import Actions
from tiltyard.envs.unity.demos.writer import DemoWriter
from tiltyard.errors import RunError
from tiltyard.runs.checkpoints import Checkpoint, read_checkpoint
from tiltyard.specs import ActionSpec, BehaviorSpec, SensorSpec

OWN_NETWORK = {"network_settings": {"hidden_units": WIDTH, "normalize": True}}


def through(module, name, x):
    return linear(x, module[f"{name}.weight"], module[f"{name}.bias"])


def features(module, x, *extra, body="network_body", normalizer=None):
    """Their body's output, worked out from the saved tensors alone."""
    key = f"{body}.{theirs.SENSORS}.0.normalizer"
    mean, squares = ((normalizer or module)[f"{key}.running_{k}"] for k in ("mean", "variance"))
    x = torch.cat([((x - mean) / (squares / 40).sqrt()).clamp(-5, 5), *extra], dim=1)
    for index in (0, 2):
        x = silu(through(module, f"{body}._body_endoder.seq_layers.{index}", x))
    return x


def afresh(log):
    return [message.split("afresh: ")[1] for message in log.messages if "afresh: " in message]


@pytest.fixture
def x():
    return torch.randn(5, 3, generator=torch.Generator().manual_seed(0))


def test_actor_and_critic_compute_what_theirs_did(tmp_path, x, log):
    saved = theirs.checkpoint(signals=["extrinsic"])
    write_run(tmp_path, saved)
    trainer = started(tmp_path)
    policy, critic, no_memory = saved["Policy"], saved["Optimizer:critic"], torch.zeros(5, 0)
    actor, expected = trainer.actor, features(policy, x)
    inputs = actor.normalizers([x])
    found = actor.body(inputs, no_memory)[0]

    mean = through(policy, "action_model._continuous_distribution.mu", expected)
    logits = [through(policy, f"{theirs.BRANCHES}.{index}", expected) for index in (0, 1)]
    value = through(
        critic, "value_heads.value_heads.extrinsic", features(critic, x, normalizer=policy)
    )
    torch.testing.assert_close(actor.mean(found), mean)
    torch.testing.assert_close(actor.logits(found), torch.cat(logits, dim=1))
    torch.testing.assert_close(trainer.learner.parts()["critic"](inputs, no_memory)[0], value)
    assert (trainer.step, afresh(log)) == (STEP, [])


@pytest.mark.parametrize("kind", ["ppo", "shared", "poca", "sac"])
def test_every_weight_and_moment_is_carried_over(tmp_path, kind):
    write_run(tmp_path, saved := theirs.checkpoint(kind))
    parts = started(tmp_path, config(kind)).checkpoint().parts

    def numbers(modules):
        tensors = (t for each in modules for k, t in each.items() if k.endswith(("weight", "bias")))
        return set(torch.cat([tensor.flatten() for tensor in tensors]).tolist())

    assert numbers(parts.values()) == numbers(saved.values())
    optimizers = [state for name, state in parts.items() if name.endswith("optimizer")]
    for optimizer in optimizers:
        assert optimizer["steps"] == theirs.ADAM_STEPS
        for name, moment in optimizer["mean"].items():
            part, key = name.split(".", 1)
            weight = torch.tensor([1.0, 2, 3]) if part == "temperature" else parts[part][key]
            weight = weight * (not key.startswith("doer"))  # no agent had a mate
            assert moment.equal(2 * weight), name
            assert optimizer["square"][name].equal(weight * weight), name
    assert len(optimizers) == 1 + (kind == "sac")


def test_sac_keeps_its_four_critics_apart_and_says_what_starts_afresh(tmp_path, log):
    write_run(tmp_path, saved := theirs.checkpoint("sac"))
    parts = started(tmp_path, config("sac")).checkpoint().parts
    head = "value_heads.value_heads.extrinsic.bias"
    for name in ("q1", "q2"):
        assert parts[name]["heads.bias"].equal(
            saved["Optimizer:q_network"][f"{name}_network.{head}"]
        )
    for name in ("value", "target"):
        assert parts[name]["heads.bias"].equal(saved[f"Optimizer:{name}_network"][head])
    assert afresh(log) == ["temperature, the replay buffer."]


def test_reward_modules_and_their_heads_are_matched_by_name(tmp_path, x, log):
    saved = theirs.checkpoint(signals=["gail", "rnd", "extrinsic", "curiosity"])
    saved["Module:RND-pred"] = predictor = theirs.body("_encoder")
    statistics = {key: value for key, value in predictor.items() if "normalizer" in key}
    saved["Module:RND-target"] = target = theirs.body("_encoder") | statistics
    saved["Module:Curiosity"] = curiosity = {
        **theirs.body("_state_encoder"),
        **layer("inverse_model_action_encoding.0.seq_layers.0", 256, 2 * WIDTH),
        **layer("continuous_action_prediction", 1, 256),
        **layer("discrete_action_prediction", 5, 256),
        **layer("forward_model_next_state_prediction.0.seq_layers.0", 256, WIDTH + 6),
        **layer("forward_model_next_state_prediction.1", WIDTH, 256),
    }
    saved["Module:GAIL"] = gail = {"_z_sigma": torch.rand(128), "_beta": torch.tensor(0.25)}
    gail |= (
        theirs.body("encoder") | layer("_z_mu_layer", 128, WIDTH) | layer("_estimator.0", 1, 128)
    )
    write_run(tmp_path, saved)
    signals = {"extrinsic": {}, "curiosity": OWN_NETWORK, "rnd": OWN_NETWORK}
    signals["gail"] = OWN_NETWORK | {"use_vail": True, "demo_path": str(demonstration(tmp_path))}
    parts = started(tmp_path, config(reward_signals=signals)).learner.parts()

    close = torch.testing.assert_close
    close(parts["rnd_predictor"]([x]), features(predictor, x, body="_encoder"))
    close(parts["rnd_target"]([x]), features(target, x, body="_encoder"))
    models, discriminator = parts["curiosity_models"], parts["gail_discriminator"]
    close(models.encoder([x]), features(curiosity, x, body="_state_encoder"))
    guesses = [curiosity[f"{kind}_action_prediction.bias"] for kind in ("continuous", "discrete")]
    close(models.action[2].bias, torch.cat(guesses))
    code = through(gail, "_z_mu_layer", features(gail, x, body="encoder"))
    close(discriminator.logit(discriminator.encode([x])), through(gail, "_estimator.0", code)[:, 0])
    assert (discriminator.bottleneck.beta, models.has_learned) == (0.25, 1)
    biases = [saved["Optimizer:critic"][f"value_heads.value_heads.{name}.bias"] for name in signals]
    close(parts["critic"].heads.bias, torch.cat(biases))
    assert afresh(log) == ["curiosity_optimizer, rnd_optimizer, gail_optimizer."]


def demonstration(folder):
    with (folder / "expert.demo").open("wb") as file:
        writer, game = DemoWriter(file, "Test", SPEC, episodes=4), Synthetic({"Test": SPEC})
        game.reset()
        while not writer.is_complete:
            steps = game.receive().steps["Test"]
            writer.add(steps, Actions(np.zeros((4, 1), "f4"), np.zeros((4, 2), int)))
            game.send({})
        writer.finish()
    return folder / "expert.demo"


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        (config("poca"), "critic, optimizer."),
        (config("shared"), "critic, optimizer."),
        (
            config(reward_signals={"extrinsic": {}, "rnd": {}}),
            "optimizer, rnd_predictor, rnd_target, rnd_optimizer, the value of rnd.",
        ),
    ],
)
def test_what_was_never_saved_is_named(tmp_path, log, settings, expected):
    write_run(tmp_path, saved := theirs.checkpoint())
    actor = started(tmp_path, settings).actor
    assert actor.logits.bias[3:].equal(saved["Policy"][f"{theirs.BRANCHES}.1.bias"])
    assert afresh(log) == [expected]


@pytest.mark.parametrize(
    ("network", "spec", "cause"),
    [
        ({"hidden_units": 12}, SPEC, "seq_layers.0.weight in Policy is [8, 3], not [12, 3]"),
        ({"num_layers": 3}, SPEC, "no network_body._body_endoder.seq_layers.4.weight in Policy"),
        ({"num_layers": 1}, SPEC, "extra network_body._body_endoder.seq_layers.2.weight in Policy"),
        ({"normalize": False}, SPEC, f"extra network_body.{theirs.SENSORS}.0.normalizer."),
        ({"activation": "relu"}, SPEC, "its activation is swish, not relu"),
        ({}, replace(SPEC, actions=ActionSpec(1, (2, 3))), "branches.0.weight in Policy is [3, 8]"),
        ({}, replace(SPEC, actions=ActionSpec(1, (3,))), "extra action_model._discrete_distrib"),
        ({}, replace(SPEC, sensors=(SensorSpec("", (4,)),)), "running_mean in Policy is [3], not"),
    ],
)
def test_weights_that_do_not_fit_are_an_error_naming_the_layer(tmp_path, network, spec, cause):
    write_run(tmp_path)
    with pytest.raises(RunError, match=re.escape(cause)):
        started(tmp_path, config(network_settings=network), spec)


@pytest.mark.parametrize(
    ("bias", "cause"),
    [(torch.zeros(2), r"is \[2\], not \[1\]"), (torch.tensor([torch.nan]), "NaN or infinity")],
)
def test_a_bad_critic_is_an_error_too(tmp_path, bias, cause):
    saved = theirs.checkpoint()
    saved["Optimizer:critic"]["value_heads.value_heads.extrinsic.bias"] = bias
    write_run(tmp_path, saved)
    for earlier in tmp_path.rglob("Test-*.pt"):  # which a resume would fall back on
        earlier.unlink()
    with pytest.raises(RunError, match=cause) as caught:
        started(tmp_path)
    assert "value_heads.value_heads.extrinsic.bias" in str(caught.value)


@pytest.mark.parametrize(
    "change",
    [{"state": {}}, {"state": 3}, {"state": {7: {"step": 1}}}, {"param_groups": [{"params": [0]}]}],
)
def test_an_optimizer_that_does_not_map_starts_afresh(tmp_path, log, change):
    saved = theirs.checkpoint()
    saved["Optimizer:value_optimizer"] |= change
    write_run(tmp_path, saved)
    assert started(tmp_path).checkpoint().parts["optimizer"]["steps"] == 0
    assert afresh(log) == ["optimizer."]


def test_lessons_and_elo_come_from_the_status_file(tmp_path, log):
    criteria = {"behavior": "Test", "threshold": 99}
    lessons = [{"name": f"L{n}", "value": n, "completion_criteria": criteria} for n in range(3)]
    settings = config(self_play={}) | {"environment_parameters": {"size": {"curriculum": lessons}}}
    write_run(tmp_path, status={"size": {"lesson_num": 1}, "Test": {"elo": 1432.5}})
    loop = prepare(Synthetic(), tmp_path, settings, resume=True)
    self_play = loop.setup.build_trainer("Test", {"Test": SPEC}).self_play
    assert (loop.curriculum.lessons, self_play.rating.elo) == ({"size": 1}, 1432.5)
    assert [each.rating.elo for each in self_play.snapshots] == [1432.5]
    assert not self_play.wants_team_change
    assert afresh(log) == ["the opponents."]

    for damaged in ("{", "[1]", '{"size": {"lesson_num": "one"}, "Test": 3}'):
        (tmp_path / "ppo" / "run_logs" / "training_status.json").write_text(damaged)
        loop = prepare(Synthetic(), tmp_path, settings, resume=True)
        self_play = loop.setup.build_trainer("Test", {"Test": SPEC}).self_play
        assert (loop.curriculum.lessons, self_play.rating.elo) == ({"size": 0}, 1200)
        assert afresh(log)[-1] == "the opponents, the ELO."


def test_the_other_ways_to_start_leave_their_run_untouched(tmp_path):
    latest = write_run(tmp_path, saved := theirs.checkpoint())
    before = sorted((tmp_path / "ppo").rglob("*"))
    trainers = [
        started(tmp_path, run_id="new", initialize_from="ppo"),
        started(tmp_path, config(init_path=str(latest)), run_id="new"),
        started(tmp_path, resume=True, inference=True),
    ]
    assert [trainer.step for trainer in trainers] == [0, 0, STEP]
    expected = saved["Policy"]["action_model._continuous_distribution.log_sigma"]
    assert all(trainer.actor.log_std.equal(expected) for trainer in trainers)
    assert sorted((tmp_path / "ppo").rglob("*")) == before


def test_a_damaged_checkpoint_falls_back_to_a_numbered_one(tmp_path):
    latest = write_run(tmp_path)
    for path in (latest, latest.with_name(f"Test-{STEP}.pt")):
        path.write_bytes(path.read_bytes()[:-100])
    assert started(tmp_path).step == 50


def test_a_run_that_diverged_resumes_from_its_last_finite_checkpoint(tmp_path, log):
    latest, diverged = write_run(tmp_path), theirs.checkpoint()
    diverged["Policy"]["action_model._continuous_distribution.mu.weight"][0, 0] = torch.nan
    for path in (latest, latest.with_name(f"Test-{STEP}.pt")):
        torch.save(diverged, path)
    assert started(tmp_path).step == 50
    assert "checkpoint.pt holds NaN or infinity" in log.text


def test_a_real_run_resumes_and_trains_on(tmp_path, shared, log):
    shutil.copytree(
        shared / "real-files" / "results",
        tmp_path,
        dirs_exist_ok=True,
        copy_function=shutil.copyfile,
    )
    game = Synthetic({"Jayden": BehaviorSpec((SensorSpec("vector", (1,)),), ActionSpec(0, (5,)))})
    settings = config(network_settings={"hidden_units": 128, "normalize": False}, max_steps=108_600)
    run(game, tmp_path, settings, resume=True)
    assert "Resuming training from step 108416." in log.messages
    assert afresh(log) == []
    ours = read_checkpoint(tmp_path / "ppo" / "Jayden" / "checkpoint.pt")
    assert isinstance(ours, Checkpoint)
    assert ours.step > 108_600
    assert ours.parts["optimizer"]["steps"] > 300  # theirs had taken about that many
