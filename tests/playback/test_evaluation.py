import json
import os
import shutil
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gymnasium
import numpy as np
import onnx
import pytest

import tiltyard
from tests.networks.shapes import ENTITIES, make_actor
from tests.playback import timed_build
from tests.training import synthetic
from tests.training.synthetic import SPEC, Synthetic, fail_with
from tiltyard.acting.export import export
from tiltyard.cli.main import main
from tiltyard.envs.environment import PLAYER_SHIFT, GameClosed, Steps
from tiltyard.envs.unity.connection.pool import PlayerPool
from tiltyard.envs.unity.environment import UnityEnvironment
from tiltyard.playback.samples import Sample
from tiltyard.specs import ActionSpec, BehaviorSpec, SensorSpec

TINY = {"max_steps": 50, "checkpoint_interval": 20, "network_settings": {"hidden_units": 8}}
BOTH = {"Test": SPEC, "Late": SPEC}


def train(folder, env, *options, **config):
    flags = {"env": env, "env_args": options, "results_dir": folder, "run_id": "first", "seed": 0}
    return tiltyard.train({"default_settings": TINY} | config, quiet=True, **flags).folder


@pytest.fixture(scope="module")
def ball(tmp_path_factory):
    return train(tmp_path_factory.mktemp("results"), "game:ball", "agents=5")


@pytest.fixture
def run(ball, tmp_path):
    """A copy that a test may change."""
    return shutil.copytree(ball, tmp_path / "results" / "first")


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    """A run of two behaviors, in the Editor."""
    folder = tmp_path_factory.mktemp("results")
    synthetic.run(Synthetic(BOTH), folder, {"default_settings": TINY})
    return folder / "ppo"


def use_game(game, monkeypatch):
    game.close = lambda: None
    monkeypatch.setattr("tiltyard.playback.setup.open_environment", lambda *_: game)


@pytest.fixture
def evaluate_in(monkeypatch):
    def evaluate_in(game, model, **options):
        use_game(game, monkeypatch)
        return tiltyard.evaluate(model, quiet=True, **options)

    return evaluate_in


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize("made_for", ["2.0.1", "4.0.0"])
@pytest.mark.parametrize("package", ["2.0.1", "4.0.0", None])
def test_a_model_that_does_not_suit_the_games_package_plays_with_a_warning(
    evaluate_in, tmp_path, caplog, made_for, package
):
    actor = make_actor([ENTITIES])
    onnx.save(export(actor, package=made_for), tmp_path / "model.onnx")
    game = synthetic.in_unity(Synthetic({"Test": actor.spec}), package)
    assert evaluate_in(game, tmp_path / "model.onnx", episodes=4).episodes == 4
    is_warned = f"tiltyard export --unity-package {package}" in caplog.text
    assert is_warned == (package not in (made_for, None))


def test_a_run_plays_in_its_own_game_and_is_left_unchanged(ball, capfd):
    before = contents(ball.parent)
    command = ["evaluate", "first", "--results-dir", str(ball.parent), "--episodes", "30", "--json"]
    assert main(command) == 0
    output, log = capfd.readouterr()
    result = json.loads(output)
    (score,) = result["scores"]
    assert (result["episodes"], result["partial"], score["time_scale"]) == (30, False, None)
    # The ball game pays 0.1 a decision, and -1 for the last.
    assert result["mean_reward"] == pytest.approx(0.1 * (score["mean_length"] - 1) - 1)
    assert score["interval"][0] < result["mean_reward"] < score["interval"][1]
    assert "game:ball agents=5" in log
    assert contents(ball.parent) == before

    again = tiltyard.evaluate(ball, episodes=30, seed=result["seed"], quiet=True)
    assert again.mean_reward == result["mean_reward"]
    assert capfd.readouterr().out == ""


def test_the_likeliest_actions_score_differently(ball):
    sampled, likeliest = (
        tiltyard.evaluate(ball, episodes=5, seed=1, deterministic=each) for each in (False, True)
    )
    assert sampled.mean_reward != likeliest.mean_reward


def test_another_game_does_not_get_the_runs_arguments(tmp_path):
    run = train(tmp_path, "game:corridor", "length=3")
    for env in (None, "game:corridor"):
        assert tiltyard.evaluate(run, env=env).scores[0].mean_length == 3
    assert tiltyard.evaluate(run, env_args=["length=5"]).scores[0].mean_length == 5
    # CartPole has the corridor's shape, but neither its option nor its behavior's name.
    (score,) = tiltyard.evaluate(run, env="gym:CartPole-v1", episodes=2).scores
    assert (score.behavior, score.model.name) == ("CartPole-v1", "Corridor.onnx")


def test_a_run_is_played_in_its_last_lesson(run, evaluate_in):
    criteria = {"measure": "progress", "behavior": "3DBall", "threshold": 0.5}
    lessons = [
        {"name": "a", "value": 1, "completion_criteria": criteria},
        {"name": "b", "value": 2},
    ]
    config = {"environment_parameters": {"mass": {"curriculum": lessons}}}
    (run / "configuration.yaml").write_text(json.dumps(config))
    (run / "run_logs/training_status.json").write_text('{"mass": {"lesson_num": 1}}')
    game = Synthetic({"3DBall": BehaviorSpec((SensorSpec("state", (8,)),), ActionSpec(2))})
    evaluate_in(game, run, episodes=1)
    assert game.resets == [{"mass": 2}]


def played(run, **options):
    return tiltyard.evaluate(run, episodes=1, **options).scores[0].model


def test_the_best_model(run):
    (run / "3DBall-best.onnx").unlink(missing_ok=True)
    with pytest.raises(tiltyard.RunError, match="no best model"):
        played(run, best=True)
    best = shutil.copy(run / "3DBall.onnx", run / "3DBall-best.onnx")
    assert (played(run, best=True), played(run)) == (best, run / "3DBall.onnx")
    for file in {*run.rglob("*.onnx")} - {best}:
        file.unlink()
    assert played(run, best=True) == best
    with pytest.raises(tiltyard.RunError, match="Add --best"):
        played(run)


def test_a_killed_run_plays_its_newest_model(run, capsys):
    (run / "3DBall.onnx").rename(run / "3DBall/3DBall-100.onnx")  # which the run did not save
    assert played(run) == run / "3DBall/3DBall-55.onnx"
    assert "was killed" in capsys.readouterr().out


def test_a_run_killed_after_resuming_does_not_play_its_old_final_model(run):
    newest = shutil.copy(run / "3DBall.onnx", run / "3DBall/3DBall-100.onnx")
    status = json.loads((file := run / "run_logs/training_status.json").read_text())
    status["3DBall"]["checkpoints"].append({"steps": 100})
    file.write_text(json.dumps(status))
    assert played(run) == newest


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"model": "frist"}, "Did you mean 'first'"),
        ({"model": "results/frist"}, r"Did you mean 'results.+first'"),
        ({"model": "results"}, "holds several runs"),
        ({"model": "first/3DBall.onnx", "best": True}, "is a file"),
        ({"model": "first/configuration.yaml", "env": "game:ball"}, "not an ONNX model"),
        ({"env": "game:corridor"}, r"sensor 'view' is \(4,\), but the model's obs_0 is \(8,\)"),
        ({"env": "game:ball", "editor": True}, "two games"),
        ({"episodes": 0}, "1 or more"),
        ({"time_scale": [1, float("nan")]}, "above 0"),
        ({"behavior": "Ball"}, "--behavior: 3DBall"),
        ({"episode": 3}, "no flag called 'episode'"),
    ],
)
def test_mistakes_are_explained(run, monkeypatch, change, cause):
    monkeypatch.chdir(run.parents[1])
    monkeypatch.setattr("tiltyard.playback.playing.PATIENCE", 5)
    with pytest.raises(tiltyard.TiltyardError, match=cause):
        tiltyard.evaluate(**{"model": "first"} | change)


def test_a_run_without_a_model_is_no_random_policy(run):
    for file in list(run.rglob("*.onnx")):
        file.unlink()
    with pytest.raises(tiltyard.RunError, match="no model yet"):
        tiltyard.evaluate(run)


def test_a_model_that_cannot_run_is_blamed(run):
    model = onnx.load(file := run / "3DBall.onnx")
    model.graph.node[0].input[0] = "nothing"
    onnx.save(model, file)
    with pytest.raises(tiltyard.RunError, match=r"3DBall\.onnx cannot be run"):
        tiltyard.evaluate(run)


def test_a_python_environment_must_be_given_again(tmp_path):
    def make():
        return gymnasium.make("CartPole-v1")

    (score,) = tiltyard.evaluate(run := train(tmp_path, make), env=make, episodes=3).scores
    assert score.mean_reward == score.mean_length > 5
    with pytest.raises(tiltyard.ConfigError, match="Python object"):
        tiltyard.evaluate(run)


@pytest.mark.parametrize(
    ("file", "shapes", "actions"),
    [
        ("models/3DBall.onnx", [(8,)], ActionSpec(2)),
        ("models/Hallway.onnx", [(105,), (3,)], ActionSpec(0, (5,))),  # recurrent
        ("models/hybrid0vis8vec_2c_2_3d_v2_0.onnx", [(8,)], ActionSpec(2, (2, 3))),  # recurrent
        ("models/3DBallHard.onnx", [(27,), (18,)], ActionSpec(2)),  # version 2
        ("models/GridFoodCollector.onnx", [(5, 40, 40)], ActionSpec(3, (2,))),  # version 2
        ("results/ppo", [(1,)], ActionSpec(0, (5,))),
    ],
)
def test_ml_agents_models_play(shared, evaluate_in, file, shapes, actions):
    def game(*shapes):
        sensors = tuple(SensorSpec(f"sensor{place}", each) for place, each in enumerate(shapes))
        return Synthetic({"Jayden": BehaviorSpec(sensors, actions)})

    model, fitting = shared / "real-files" / file, game(*shapes)
    assert evaluate_in(fitting, model, episodes=8).episodes == 8
    answers = [each["Jayden"] for each in fitting.actions]
    assert len({each.continuous.tobytes() + each.discrete.tobytes() for each in answers}) > 1
    for each in answers:
        assert (each.continuous.shape, each.discrete.shape[1]) == (
            (4, actions.continuous),
            len(actions.branches),
        )
        assert (each.discrete < np.array(actions.branches)).all()
    with pytest.raises(tiltyard.RunError, match="sensor 'sensor0'"):
        evaluate_in(game((7, *shapes[0][1:]), *shapes[1:]), model)


def test_a_late_behavior_is_waited_for(pair, evaluate_in):
    game = Synthetic({"Test": SPEC})
    game.events[19] = lambda tick: game.specs.update(Late=SPEC)
    result = evaluate_in(game, pair, episodes=4)
    assert [(each.behavior, each.model.stem, each.episodes) for each in result.scores] == [
        ("Test", "Test", 4),
        ("Late", "Late", 4),
    ]
    # 1 of its own, and 0.5 from its group.
    assert (result.mean_reward, result.episodes, result.partial) == (1.5, 8, False)


def test_a_behavior_that_never_comes_is_given_up(pair, evaluate_in, monkeypatch, log):
    monkeypatch.setattr("tiltyard.playback.playing.PATIENCE", 20)
    result = evaluate_in(Synthetic(), pair, episodes=4)
    assert (result.episodes, result.partial) == (4, True)
    assert "Gave up waiting for Late" in log.text
    assert not evaluate_in(Synthetic(), pair, episodes=4, behavior="Test").partial


def test_a_behavior_that_the_run_lacks_is_an_error(pair, evaluate_in):
    with pytest.raises(tiltyard.RunError, match="'Other', only for: Late, Test"):
        evaluate_in(Synthetic({"Other": SPEC}), pair)


def test_teams_are_sampled_in_proportion(pair, evaluate_in):
    game = Synthetic(teams={"Test": [0] * 12 + [1] * 4})
    (score,) = evaluate_in(game, pair / "Test.onnx", episodes=8).scores
    assert (score.team_rewards, score.mean_reward) == ({0: 1.5, 1: -1.5}, 0.75)


def test_groupmates_are_not_taken_for_independent_episodes(pair, evaluate_in):
    def interval(episodes):
        game = Synthetic(teams={"Test": [0, 0, 1, 1]})
        return evaluate_in(game, pair / "Test.onnx", episodes=episodes).scores[0].interval

    assert interval(16) is None  # eight groups' episodes
    # Five wins of 1.5 and five losses: Clopper and Pearson give a win rate of 0.187 to 0.813.
    assert interval(20) == pytest.approx((-0.94, 0.94), abs=0.04)


def test_only_a_lost_players_episodes_are_played_again():
    def steps(ended, *agents):
        rows = len(agents)
        return Steps(ended, np.array(agents), (), np.ones(rows, "f4"), np.zeros(rows, bool))

    sample, other = Sample("Test", 2), 1 << PLAYER_SHIFT
    for _ in range(3):
        sample.add(steps(0, 0, other))
    sample.drop_player(1)
    sample.add(steps(0, 0, other))
    sample.add(steps(2, 0, other))
    assert [(each.reward, each.length) for each in sample.finished] == [(4, 4), (1, 1)]


def test_a_restart_leaves_no_episode_that_spans_it(pair, evaluate_in):
    game = Synthetic(events={3: lambda tick: setattr(tick, "lost_players", [0])})
    assert evaluate_in(game, pair / "Test.onnx", episodes=4).scores[0].mean_length == 2


@pytest.mark.parametrize("stop", [KeyboardInterrupt, GameClosed])
def test_a_stop_reports_what_there_is(pair, evaluate_in, stop):
    game = Synthetic(teams={"Test": range(4)}, events={18: fail_with(stop)})
    result = evaluate_in(game, pair / "Test.onnx")
    (score,) = result.scores
    assert (result.partial, score.episodes, score.unfinished, score.interval) == (True, 12, 4, None)


def test_endless_episodes_show_progress_and_their_reward_so_far(
    pair, evaluate_in, capfd, monkeypatch
):
    def endless():
        events = {tick: lambda tick: tick.steps["Test"].reward.fill(2) for tick in range(4)}
        return Synthetic(length=10**9, events=events | {4: fail_with(KeyboardInterrupt)})

    result = evaluate_in(endless(), model := pair / "Test.onnx")
    assert (result.mean_reward, result.episodes, result.partial) == (None, 0, True)

    use_game(endless(), monkeypatch)
    for name, value in {"FORCE_COLOR": "1", "TERM": "xterm", "COLUMNS": "100"}.items():
        monkeypatch.setenv(name, value)
    assert main(["evaluate", str(model)]) == 0
    output, progress = capfd.readouterr()
    assert "4, with 6.000 each so far" in output
    assert "Partial" in output
    assert "4 under way, for up to 3 decisions" in progress


def test_a_reward_that_is_no_number_is_an_error(pair, evaluate_in):
    game = Synthetic(events={2: lambda tick: tick.steps["Test"].reward.fill(np.nan)})
    with pytest.raises(tiltyard.GameError, match="reward of nan"):
        evaluate_in(game, pair / "Test.onnx")


def test_a_game_without_a_time_scale_is_played_once(ball, capsys):
    result = tiltyard.evaluate(ball, episodes=3, time_scale=[1, 20])
    assert (result.episodes, result.time_scale_p_value) == (3, None)
    assert "Only Unity games have a time scale" in capsys.readouterr().out


def test_a_build_that_suffers_from_speed_is_found_out(ball, tmp_path, monkeypatch, capfd):
    root = str(Path(__file__).resolve().parents[2])
    monkeypatch.setenv("PYTHONPATH", root, prepend=os.pathsep)
    command, windows = f'"{sys.executable}" -m {timed_build.__name__}', sys.platform == "win32"
    build = tmp_path / ("game.bat" if windows else "game")
    build.write_text(f"@{command} %*\n" if windows else f'#!/bin/sh\nexec {command} "$@"\n')
    build.chmod(0o755)
    arguments = ["evaluate", str(ball), "--env", str(build), "--seed", "1", "--debug"]
    assert main([*arguments, "--time-scale", "1", "20"]) == 0
    output, log = capfd.readouterr()
    assert "time scales differ beyond noise" in output
    assert ("from the game" in output, "from the game" in log) == (False, True)


def test_the_editor_plays_once_for_each_time_scale(ball, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    monkeypatch.setitem(UnityEnvironment.__init__.__kwdefaults__, "editor_port", port)
    start = PlayerPool.start

    def press_play(self, launch):
        start(self, launch)
        editor.submit(timed_build.play, port)

    monkeypatch.setattr(PlayerPool, "start", press_play)
    with ThreadPoolExecutor(1) as editor:
        result = tiltyard.evaluate(ball, editor=True, time_scale=[1, 2, 5], seed=1)
    assert [(each.time_scale, each.episodes) for each in result.scores] == [
        (1, 100),
        (2, 100),
        (5, 100),
    ]
    assert result.time_scale_p_value > 0.05
