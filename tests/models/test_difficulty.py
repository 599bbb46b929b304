"""Weaker models: their skill on fresh episodes, how they move, and what Unity is given."""

import gymnasium
import numpy as np
import onnx
import pytest

import tiltyard
from tests.acting.test_export import NETWORKS, run
from tests.networks.shapes import make_actor, masks, observations
from tiltyard.acting.changes import ChangeMeter
from tiltyard.acting.export import export
from tiltyard.acting.unity_rules import PACKAGES, ModelView, unity_objections
from tiltyard.cli.main import main
from tiltyard.models.mistakes import Features, Mistakes
from tiltyard.models.movement import Movement, MovementLimits
from tiltyard.networks.action_filter import ActionFilter
from tiltyard.specs import ActionSpec
from tiltyard.transfer.teacher_steps import TeacherSteps

AUTO = {"trainer_type": "auto", "hyperparameters": {"method": "on_policy"}}


class Follow(gymnasium.Env):
    """Pays for pointing at a target that circles slowly."""

    observation_space = action_space = gymnasium.spaces.Box(-1, 1, (2,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._angle, self._left = self.np_random.uniform(0, 7), 5
        return self._target(), {}

    def step(self, action):
        reward = -float(np.abs(action - self._target()).sum())
        self._angle, self._left = self._angle + 0.1, self._left - 1
        return self._target(), reward, False, not self._left, {}

    def _target(self):
        return np.float32([np.cos(self._angle), np.sin(self._angle)]) / 2


class Ring(gymnasium.Env):
    """Pays for walking round to place 0. A lasting mistake leaves the agent pacing."""

    observation_space = gymnasium.spaces.Discrete(13)
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._place, self._left = self.np_random.integers(1, 13), 6
        return self._place, {}

    def step(self, action):
        self._place, self._left = (self._place + 2 * action - 1) % 13, self._left - 1
        return self._place, float(not self._place), not self._place, not self._left, {}


@pytest.fixture(autouse=True)
def _few_examples(monkeypatch):
    monkeypatch.setattr("tiltyard.models.in_game._ROWS", 1_000)
    monkeypatch.setattr("tiltyard.playback.matches.pairing._TICKS_FOR_RIVAL", 5)


def trained(folder, steps, settings=AUTO, **game):
    config = {"default_settings": settings}
    return tiltyard.train(config, max_steps=steps, results_dir=folder, seed=1, **game).folder


def test_both_outputs_have_the_skill_and_neither_twitches(tmp_path):
    game = {"env": Follow, "num_envs": 16, "env_workers": 0}
    run = trained(tmp_path, 4_000, **game)
    path = tiltyard.export(run, tmp_path / "Easy.onnx", skill=0.4, seed=2, **game)

    def score(model, **options):
        return tiltyard.evaluate(model, episodes=300, seed=3, **game, **options).scores[0]

    low, high = score("random"), score(run)
    for deterministic in (False, True):
        easy = score(path, deterministic=deterministic)
        share = (easy.mean_reward - low.mean_reward) / (high.mean_reward - low.mean_reward)
        assert share == pytest.approx(0.4, abs=0.1)
        assert easy.action_jump < 1.2 * high.action_jump < low.action_jump / 2
    ours, original = (ModelView(onnx.load(x)) for x in (path, run / "Agent.onnx"))
    assert (ours.inputs, ours.outputs) == (original.inputs, original.outputs)


def test_with_too_few_situations_even_the_deterministic_outputs_are_sampled(tmp_path, capsys):
    memory = {"network_settings": {"memory": {"memory_size": 16, "sequence_length": 4}}}
    game = {"env": "game:corridor", "env_args": ["agents=64", "length=3"]}
    run = trained(tmp_path, 4_000, AUTO | memory, **game)
    path = tiltyard.export(run, tmp_path / "Easy.onnx", skill=0.75, episodes=500, seed=2)
    assert "samples its actions even under Deterministic Inference" in capsys.readouterr().out
    low, high, easy = (
        tiltyard.evaluate(
            each, episodes=1000, deterministic=each is path, seed=3, **game
        ).mean_reward
        for each in ("random", run, path)
    )
    assert (easy - low) / (high - low) == pytest.approx(0.75, abs=0.1)
    with pytest.raises(tiltyard.RunError, match="leave out --deterministic"):
        tiltyard.export(run, tmp_path / "Steady.onnx", skill=0.75, deterministic=True, seed=2)


def test_with_sides_the_skill_is_the_share_of_points_against_the_run(tmp_path, capsys):
    run = trained(tmp_path, 12_000, env="game:duel", env_args=["agents=32"])
    words = ["export", str(run), "--seed=2", "-o", str(tmp_path / "Bot.onnx")]
    assert main([*words, "--levels=2", "--episodes=500", "--deterministic"]) == 0
    easy, full = (line.split() for line in capsys.readouterr().out.splitlines()[-2:])
    assert (full[0], full[1]) == (str(tmp_path / "Bot-2.onnx"), "0.50")
    assert float(easy[1]) < 0.36
    played = tiltyard.match(easy[0], run, episodes=500, deterministic=True, seed=3)
    assert played.score == pytest.approx(float(easy[1]), abs=0.1)
    assert main([*words, "--skill=0.8", "--episodes=50"]) == 1
    assert "itself wins 0.50" in capsys.readouterr().err


def test_the_skill_holds_against_a_deterministic_opponent_too(tmp_path, monkeypatch):
    monkeypatch.setattr("tiltyard.models.difficulty._KINDS", [(0.5, 1.0)])
    game = {"env": "pettingzoo:tests.playback.rival_games:Fold", "num_envs": 16, "env_workers": 0}
    run = trained(tmp_path, 600, **game)
    path = tiltyard.export(run, tmp_path / "Bot.onnx", skill=0.4, episodes=400, seed=2)
    for deterministic in (False, True):
        played = tiltyard.match(path, run, episodes=400, deterministic=deterministic, seed=3)
        assert played.score == pytest.approx(0.4, abs=0.07)


def test_an_agent_whose_mistakes_make_it_dither_also_reacts_late(tmp_path, monkeypatch):
    monkeypatch.setattr("tiltyard.models.difficulty._KINDS", [(0.0, 1.0)])  # with no habit
    game = {"env": Ring, "num_envs": 32, "env_workers": 0}
    run = trained(tmp_path, 4_000, **game)
    path = tiltyard.export(run, tmp_path / "Easy.onnx", skill=0.3, episodes=300, seed=2, **game)
    low, high, easy = (
        tiltyard.evaluate(each, episodes=500, seed=3, **game).scores[0]
        for each in ("random", run, path)
    )
    share = (easy.mean_reward - low.mean_reward) / (high.mean_reward - low.mean_reward)
    assert share == pytest.approx(0.3, abs=0.1)
    assert easy.action_change_rate < 1.25 * high.action_change_rate + 0.07


def test_an_agent_that_freezes_does_not_pass_for_a_calm_one():
    def movement(choices):
        meter = ChangeMeter(ActionSpec(0, (4,)))
        for choice in choices:
            meter.add(np.array([1]), np.zeros((1, 0)), np.array([[choice]]))
        return Movement(meter.means([1])[0], meter.mean_repeats([1]))

    skilled, random = movement([0, 0, 0, 1, 1, 2]), movement([0, 1, 3, 2, 2, 0])
    assert skilled == pytest.approx((2 / 5, (1 + 2 + 1) / 6))
    limits = MovementLimits(skilled, random)
    late, frozen = movement([0] * 6 + [1] * 6), movement([0, 0, 1] + [2] * 40)
    assert limits.excess(late) == 0 < limits.excess(random) < limits.excess(frozen)
    (fault,) = limits.faults(frozen)
    assert "freeze" in fault


def test_a_model_that_has_not_learned_has_no_levels(tmp_path):
    run = trained(tmp_path, 10, {"trainer_type": "ppo"}, env="game:entities")
    with pytest.raises(tiltyard.RunError, match="not clearly better than random"):
        tiltyard.export_levels(run, tmp_path / "levels", episodes=50, seed=2)
    assert not (tmp_path / "levels").exists()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--skill=40"], "from 0 to 1"),
        (["--skill=nan"], "from 0 to 1"),
        (["--levels=0"], "from 2 to"),
        (["--levels=3", "--skill=0.5"], "only one of"),
        (["--levels=3"], "Bot-2.onnx already exists"),
    ],
)
def test_bad_arguments_are_refused_before_any_play(tmp_path, capsys, flags, message):
    (tmp_path / "Bot-2.onnx").touch()
    assert main(["export", "absent", "-o", str(tmp_path / "Bot.onnx"), *flags]) == 1
    assert message in " ".join(capsys.readouterr().err.split())


@pytest.mark.parametrize("given", [None, ActionFilter(1.0, 0.5)])
@pytest.mark.parametrize("name", ["bounded", "discrete", "everything", "entities alone"])
def test_any_network_can_be_weakened_for_any_package(name, given):
    actor = make_actor(**NETWORKS[name])
    actor.filter = given
    seen, mask = observations(actor.spec, 12), masks(actor.spec, 12)
    features = Features(actor, TeacherSteps(seen, mask, None, np.array([5, 7])))
    mistakes = Mistakes(actor, features, np.random.default_rng(0), habit=0.5, size=1)
    sampled, steady = mistakes.actor(0.2), mistakes.actor(0.4)
    for package in PACKAGES[:2]:
        for heads, draws in ((steady, False), (None, True), (steady, True)):
            model = export(sampled, package=package, steady=heads, always_draws=draws)
            assert not unity_objections(model, actor.spec, package)

    def second_decision(model):
        memory = np.zeros((12, ModelView(model).memory_size), np.float32)
        first = run(model, [each[::-1].copy() for each in seen], mask, memory)
        return run(model, seen, mask, first["recurrent_out"][:, 0] if memory.size else memory)

    models = export(sampled, steady=steady), export(steady), export(actor)
    both, alone, original = map(second_decision, models)
    outputs = [each for each in both if each.startswith("deterministic")]
    assert all(np.array_equal(both[each], alone[each]) for each in outputs)
    assert not all(np.allclose(both[each], original[each]) for each in outputs)
