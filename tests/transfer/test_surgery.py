"""Whole transfers. What the old policy should see and do is worked out by hand in each case."""

import shlex
from dataclasses import replace

import numpy as np
import pytest
import torch

import tiltyard
from tests.networks.shapes import observations
from tests.training.synthetic import Synthetic, plain, prepare, run, small
from tiltyard.cli.main import main
from tiltyard.errors import ConfigError, RunError
from tiltyard.runs.checkpoints import read_checkpoint
from tiltyard.runs.policies import actor_of
from tiltyard.specs import ActionSpec, BehaviorSpec, SensorSpec
from tiltyard.transfer import distillation, surgery, trial

A, B = SensorSpec("a", (3,)), SensorSpec("b", (2,))
CAMERA, THINGS = SensorSpec("camera", (1, 20, 20), "uint8"), SensorSpec("things", (3, 2))
ACTIONS = ActionSpec(2, (3, 2))
MEMORY = {"memory": {"memory_size": 8, "sequence_length": 4}}


@pytest.fixture(autouse=True)
def _short_rounds(monkeypatch):
    monkeypatch.setattr(surgery, "_ROUND", 200)
    monkeypatch.setattr(surgery, "_STEPS_PER_AGENT", {False: 1, True: 1})
    monkeypatch.setattr(surgery, "_MOST_ROUNDS", 2)
    monkeypatch.setattr(distillation, "_STEPS", 250)
    monkeypatch.setattr(trial, "_MOST_STEPS", 200)
    monkeypatch.setattr(trial, "_LONGEST_EPISODE", 5)


def game(*sensors, actions=ACTIONS):
    return Synthetic({"Test": BehaviorSpec(sensors or (A, B), actions)}, {"Test": [0] * 20})


def settings(kind="ppo", own=None, mapping=None, **network):
    given = small(kind, hyperparameters=own or {}, network_settings=network, max_steps=100)
    return given | {"init_mapping": mapping or {}}


def trained(folder, played=None, given=None):
    """Its action heads are made strong, since an untrained policy is easy to copy."""
    run(played or game(), folder, {"default_settings": given or settings()}, run_id="old")
    checkpoint = read_checkpoint(path := folder / "old" / "Test" / "checkpoint.pt")
    for key in {"mean.weight", "logits.weight"} & checkpoint.parts["actor"].keys():
        weight = checkpoint.parts["actor"][key]
        weight *= 0.3 / weight.std()
    path.write_bytes(checkpoint.to_bytes())
    return checkpoint


def started(folder, played, given=None, steps=0, source="old"):
    config = {"default_settings": (given or settings()) | {"max_steps": steps}}
    return run(played, folder, config, run_id="new", initialize_from=source).trainers["Test"]


@torch.no_grad()
def outputs(actor, seen):
    """Continuous means as the game gets them, their spreads, and logits, at the second step."""
    inputs = actor.normalizers([torch.tensor(x) for x in seen])
    mask = torch.ones(len(seen[0]), sum(actor.spec.actions.branches), dtype=torch.bool)
    memory = torch.zeros(len(mask), actor.body.memory_size)
    _, heads = actor.distribution(inputs, mask, actor.distribution(inputs, mask, memory)[1].memory)
    limit = actor.head.action_limit
    mean = heads.mean.tanh() if actor.head.tanh_actions else (heads.mean / limit).clamp(-1, 1)
    return mean, heads.log_std.exp() / (1 if actor.head.tanh_actions else limit), heads.logits


def assert_same_play(old, trainer, former=lambda *seen: seen):
    seen = observations(trainer.actor.spec, 50, seed=1)
    ours, theirs = outputs(trainer.actor, seen), outputs(actor_of(old), former(*seen))
    torch.testing.assert_close(ours, theirs, atol=2e-4, rtol=1e-4)


def stacked(sensor, frames):
    shape = (frames * sensor.shape[0], *sensor.shape[1:])
    return replace(
        sensor, name=f"StackingSensor_size{frames}_{sensor.name}", shape=shape, stack=frames
    )


SENSOR_CHANGES = {
    "values": ((A, B), (replace(A, shape=(5,)), B), lambda a, b: (a[:, :3], b)),
    "sensor": ((A, B), (SensorSpec("0", (4,)), A, B), lambda _, a, b: (a, b)),
    "renamed and moved": (
        (A, B),
        (B, SensorSpec("c", (1,)), replace(A, name="z")),
        lambda b, _, a: (a, b),
    ),
    "size in the name": (
        (SensorSpec("VectorSensor_size3", (3,)), B),
        (B, SensorSpec("VectorSensor_size4", (4,))),
        lambda b, a: (a[:, :3], b),
    ),
    "stack": (
        (stacked(A, 2),),
        (stacked(replace(A, shape=(4,)), 3),),
        lambda a: (a[:, [4, 5, 6, 8, 9, 10]],),
    ),
    "camera": ((A,), (CAMERA, A), lambda _, a: (a,)),
    "camera's stack": ((A, CAMERA), (stacked(CAMERA, 2), A), lambda x, a: (a, x[:, 1:])),
    "entities": ((A,), (THINGS, A), lambda _, a: (a,)),
    "entities' features": (
        (A, THINGS),
        (A, B, replace(THINGS, shape=(3, 4))),
        lambda a, _, x: (a, x[..., :2]),
    ),
}


@pytest.mark.parametrize(("before", "now", "former"), SENSOR_CHANGES.values(), ids=SENSOR_CHANGES)
def test_added_observations_leave_the_outputs_as_they_were(tmp_path, before, now, former):
    old = trained(tmp_path, game(*before))
    assert_same_play(old, started(tmp_path, game(*now)), former)


AUTO = small("auto", network_settings={"layer_norm": True}, max_steps=100)


@pytest.mark.parametrize("name", ["camera", "camera's stack", "entities' features"])
def test_so_do_those_that_auto_standardises(tmp_path, name):
    before, now, former = SENSOR_CHANGES[name]
    old = trained(tmp_path, game(*before), AUTO)
    trainer = started(tmp_path, game(*now), AUTO)
    assert len(trainer.actor.normalizers.active) == len(now)
    assert_same_play(old, trainer, former)


def test_entities_that_were_not_standardised_play_on_as_they_did(tmp_path):
    old = trained(tmp_path, game(A, THINGS), settings(layer_norm=True))
    trainer = started(tmp_path, game(A, SensorSpec("more", (5, 2))), AUTO)
    assert [each.normalize for each in trainer.actor.spec.sensors] == [False, False]
    key = "body.senses.entities.embeddings.0.0.weight"
    assert trainer.actor.state_dict()[key].equal(old.parts["actor"][key])


def test_a_standardised_feature_that_is_gone_is_taken_at_its_mean(tmp_path):
    old = trained(tmp_path, game(THINGS, A), AUTO)
    trainer = started(tmp_path, game(replace(THINGS, shape=(3, 1)), A), AUTO)
    mean = actor_of(old).normalizers[0].mean[1].numpy()
    assert_same_play(old, trainer, lambda x, a: (np.concatenate([x, mean * (x != 0)], axis=2), a))


NETWORK_CHANGES = {
    "wider": (settings(), settings(hidden_units=20)),
    "wider under layer_norm": (
        settings(layer_norm=True),
        settings(layer_norm=True, hidden_units=[12, 20]),
    ),
    "more memory": (
        settings(**MEMORY),
        settings(hidden_units=12, memory={"memory_size": 14, "sequence_length": 4}),
    ),
    "normalize": (settings(normalize=False), settings()),
    "no normalize": (settings(), settings(normalize=False)),
    "to auto": (settings(hidden_units=12, num_layers=3), {"trainer_type": "auto"}),
    "wider sac": (settings("sac"), settings("sac", hidden_units=12)),
    "wider poca": (settings("poca"), settings("poca", hidden_units=12)),
}


@pytest.mark.parametrize(("before", "now"), NETWORK_CHANGES.values(), ids=NETWORK_CHANGES)
def test_a_grown_network_has_the_old_outputs(tmp_path, before, now):
    assert_same_play(trained(tmp_path, given=before), started(tmp_path, game(), now))


@pytest.mark.parametrize("layer_norm", [False, True])
def test_new_inputs_and_units_learn(tmp_path, layer_norm):
    trained(tmp_path, given=settings(layer_norm=layer_norm))
    wider = settings(hidden_units=12, layer_norm=layer_norm)
    first = (
        started(tmp_path, game(A, replace(B, shape=(3,))), wider, 400).actor.body.layers[0].weight
    )
    assert first[:8, 5].abs().min() > 1e-6
    assert torch.pdist(first[8:]).min() > 1e-5


def test_a_dropped_value_is_taken_to_be_at_its_mean(tmp_path):
    old = trained(tmp_path)
    mean = float(actor_of(old).normalizers[0].mean[0])
    trainer = started(
        tmp_path,
        game(replace(A, shape=(2,)), B),
        settings(mapping={"sensors": {"a": {"values": "1-2"}}}),
    )
    assert_same_play(old, trainer, lambda a, b: (np.insert(a, 0, mean, axis=1), b))


def test_actions_keep_their_outputs_and_new_ones_start_small(tmp_path):
    old = trained(tmp_path)
    mapping = {
        "continuous": [1, "new", 0],
        "branches": ["new", 0, 1],
        "choices": [None, [0, "new", 1, 2]],
    }
    new = started(tmp_path, game(actions=ActionSpec(3, (2, 4, 2))), settings(mapping=mapping)).actor
    seen = observations(new.spec, 50, seed=1)
    (mean, std, logits), wanted = outputs(new, seen), outputs(actor_of(old), seen)
    torch.testing.assert_close(
        (mean[:, [2, 0]], std[:, [2, 0]], logits[:, [2, 4, 5, 6, 7]]), wanted
    )
    assert not mean[:, 1].any()
    assert 0 < logits[:, 2:6].softmax(1)[:, 1].max() < 0.01
    assert logits[:, :2].softmax(1)[:, 0].min() > 0.95


def test_a_critic_and_its_optimiser_are_carried_over(tmp_path):
    old = trained(tmp_path, given=settings("sac", normalize=False))
    before = prepare(
        game(),
        tmp_path,
        {"default_settings": settings("sac", normalize=False)},
        run_id="old",
        resume=True,
    )
    q_before = before.setup.build_trainer("Test", game().specs).learner.q1
    grown = game(A, SensorSpec("c", (1,)), B, actions=ActionSpec(3, (3, 2)))
    trainer = started(tmp_path, grown, settings("sac", hidden_units=12))
    a, c, b = map(torch.tensor, observations(trainer.actor.spec, 5, seed=1))
    q_now, actions = trainer.learner.q1, torch.rand(5, 3)
    ours = q_now(q_now.body.senses(trainer.actor.normalizers([a, c, b])), actions, None)[0]
    torch.testing.assert_close(
        ours, q_before(q_before.body.senses([a, b]), actions[:, :2], None)[0]
    )
    key = "q1.body.layers.0.weight"
    was, now = (x.parts["critic_optimizer"]["square"][key] for x in (old, trainer.checkpoint()))
    torch.testing.assert_close(now[:8, [0, 1, 2, 4, 5, 6, 7]], was, atol=0, rtol=0)
    assert now.min() > 0


def error_from(old, trainer, former=lambda *seen: seen):
    """Of means and of probabilities, as a share of how much the old policy's vary."""
    seen = observations(trainer.actor.spec, 200, seed=1_000)
    ours, theirs = (
        torch.cat([mean, logits[:, :3].softmax(1)], dim=1)
        for mean, _, logits in (outputs(trainer.actor, seen), outputs(actor_of(old), former(*seen)))
    )
    return float((ours - theirs).square().mean() / theirs.var(dim=0).mean())


@pytest.mark.parametrize(
    "now",
    [
        settings(hidden_units=32, num_layers=3),
        settings(hidden_units=32, **MEMORY),
        settings("sac", hidden_units=32),
    ],
    ids=["deeper", "memory", "sac"],
)
def test_what_cannot_be_rewired_is_distilled(tmp_path, now):
    assert error_from(trained(tmp_path), started(tmp_path, game(), now)) < 0.15


def test_without_distillation_that_check_fails(tmp_path, monkeypatch):
    monkeypatch.setattr(distillation, "_STEPS", 1)
    assert error_from(trained(tmp_path), started(tmp_path, game(), settings(num_layers=3))) > 0.5


def test_a_model_file_alone_is_enough(tmp_path):
    old, model = trained(tmp_path), tmp_path / "only.onnx"
    tiltyard.export(old.path, model)
    now = game(replace(B, shape=(3,)), A)
    trainer = started(tmp_path, now, settings(hidden_units=32), source=str(model))
    assert error_from(old, trainer, lambda b, a: (a, b[:, :2])) < 0.25
    assert read_checkpoint(tmp_path / "new" / "Test" / "checkpoint.pt").is_trained


@pytest.mark.parametrize("kind", ["poca", "sac", "auto"])
def test_a_new_critic_learns_before_the_policy_moves(tmp_path, kind):
    trained(tmp_path)
    own = (
        {"trainer_type": "auto", "hyperparameters": {"buffer_size": 64}}
        if kind == "auto"
        else settings(kind)
    )
    weights = []

    def look(tick):
        if trainer := loop.trainers.get("Test"):
            weights.append((trainer.updates, trainer.actor.mean.weight.detach().clone()))

    played = replace(game(), events=dict.fromkeys(range(500), look))
    config = {"default_settings": own | {"max_steps": 1_300}}
    if kind == "sac":
        own["hyperparameters"]["steps_per_update"] = 10
    (loop := prepare(played, tmp_path, config, run_id="new", initialize_from="old")).run()
    after_one = next(each for updates, each in weights if updates)
    assert torch.equal(after_one, weights[0][1])
    assert not torch.equal(weights[-1][1], weights[0][1])


@pytest.mark.parametrize(("shape", "settles"), [((1, 20, 20), False), ((1, 28, 28), True)])
def test_a_critic_settles_again_if_the_policy_had_to_be_copied(tmp_path, shape, settles):
    given = settings(own={"shared_critic": True})
    trained(tmp_path, game(CAMERA), given)
    trainer = started(tmp_path, game(replace(CAMERA, shape=shape), A), given)
    assert trainer.learner.in_critic_warmup(0) == settles


def test_the_source_is_unchanged_and_the_table_says_what_was_kept(tmp_path, caplog):
    trained(tmp_path)
    files = {path: path.read_bytes() for path in (tmp_path / "old").rglob("*") if path.is_file()}
    with caplog.at_level("INFO", "tiltyard"):
        started(tmp_path, game(replace(A, shape=(5,)), actions=ActionSpec(1, (4, 2))), steps=100)
    assert files == {
        path: path.read_bytes() for path in (tmp_path / "old").rglob("*") if path.is_file()
    }
    assert (
        "Kept Added Dropped 'a', values 3 2 0 'b', values 0 0 2 Continuous actions 1 0 1 "
        "Branches 2 0 0 Choices 5 1 0 The policy's weights are kept. The critic is kept."
    ) in " ".join(caplog.text.split())


def test_a_seeded_transfer_repeats(tmp_path):
    states = []
    for folder in tmp_path / "one", tmp_path / "two":
        trained(folder, given=settings(layer_norm=True))
        states.append(
            started(folder, game(), settings(layer_norm=True, hidden_units=12)).actor.state_dict()
        )
    assert plain(states[0]) == plain(states[1])


def test_values_that_were_put_in_the_middle_earn_a_warning_with_the_mapping(tmp_path, caplog):
    def spread(played, means):
        def shift(tick):
            tick.steps["Test"].observations[0][...] += np.float32(means)

        return replace(played, events=dict.fromkeys(range(100), shift))

    trained(tmp_path, spread(game(A), [0, 40, -40]))
    started(tmp_path, spread(game(replace(A, shape=(4,))), [0, 40, -40, 9]))
    assert "init_mapping" not in caplog.text
    (tmp_path / "new").rename(tmp_path / "appended")
    started(tmp_path, spread(game(replace(A, shape=(4,))), [0, 9, 40, -40]))
    assert "init_mapping: {sensors: {a: {values: [0, new, 1-2]}}}" in caplog.text


def test_an_unclear_match_is_refused_and_leaves_no_run(tmp_path):
    trained(tmp_path, game(A, replace(A, name="b")))
    with pytest.raises(ConfigError, match=r"'y' could be new, or the former 'a' or 'b'.*was: a"):
        started(tmp_path, game(replace(A, name="y"), replace(A, name="z")))
    assert not (tmp_path / "new").exists()


def test_a_resume_is_refused_with_a_command_that_works(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    flags = {"env": "gym:FrozenLake-v1", "run_id": "my run", "quiet": True}
    first = tiltyard.train({"default_settings": small()}, **flags)
    with pytest.raises(RunError, match="--resume needs the same") as refusal:
        tiltyard.train(env_args=["map_name=8x8"], resume=True, **flags)
    _, *arguments = shlex.split(str(refusal.value).splitlines()[-1])
    assert main(arguments) == 0
    new = read_checkpoint(first.folder.with_name("my run-2") / "FrozenLake-v1" / "checkpoint.pt")
    assert new.spec.sensors[0].shape == (64,)


def test_with_no_config_it_takes_the_settings_of_the_only_behavior(tmp_path):
    flags = {"results_dir": str(tmp_path), "quiet": True}
    tiltyard.train({"default_settings": small("sac", max_steps=30)}, env="gym:CartPole-v1", **flags)
    tiltyard.train(env="gym:Acrobot-v1", run_id="new", initialize_from="ppo", **flags)
    new = read_checkpoint(tmp_path / "new" / "Acrobot-v1" / "checkpoint.pt")
    assert (new.settings.trainer_type, new.settings.network_settings.hidden_units) == ("sac", 8)
