"""What helps to decide which model ships: rankings, baselines, sweeps, costs and shrinking."""

import json
import shutil

import gymnasium
import numpy as np
import pytest

import tiltyard
from tests.networks.shapes import make_actor
from tests.playback.rival_games import always
from tiltyard.acting.export import export
from tiltyard.cli.main import main
from tiltyard.specs import ActionSpec, SensorSpec


class Pay(gymnasium.Env):
    """Pays the choice itself, less the parameter `toll`."""

    observation_space, action_space = gymnasium.spaces.Box(0, 1, (1,)), gymnasium.spaces.Discrete(3)

    def __init__(self, ends=True):
        self._ends, self._toll = ends, 0

    def reset(self, *, seed=None, options=None):
        self._toll = (options or {}).get("toll", 0)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return np.zeros(1, np.float32), action - self._toll, self._ends, False, {"choice": action}


class Dash(Pay):
    """A success takes one step and a failure thirty, so many successes end while one waits."""

    def reset(self, *, seed=None, options=None):
        gymnasium.Env.reset(self, seed=seed)
        self._wins = self.np_random.random() < 0.5
        self._left = 1 if self._wins else 30
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self._left -= 1
        info = {"is_success": self._wins}
        return np.zeros(1, np.float32), float(self._wins), not self._left, False, info


gymnasium.register("Pay-v0", Pay)
PAY = "gym:Pay-v0"


@pytest.fixture
def run(tmp_path):
    """Its middle model is the best."""
    (folder := tmp_path / "run" / "Pay-v0").mkdir(parents=True)
    for step, choice in ((10, 0), (20, 2), (30, 1)):
        shutil.copy(always(choice, tmp_path), folder / f"Pay-v0-{step}.onnx")
    shutil.copy(folder / "Pay-v0-30.onnx", folder.with_name("Pay-v0.onnx"))
    return folder.parent


def untrained(folder, env):
    config = {"default_settings": {"max_steps": 20}}
    return tiltyard.train(config, env=env, results_dir=folder, seed=1).folder


def test_ranking_finds_the_best_and_scores_it_again(run):
    result = tiltyard.evaluate(run, env=PAY, episodes=10, rank=True)
    ranked = [(each.model.stem, each.mean_reward) for each in result.ranking]
    assert ranked == [("Pay-v0-20", 2), ("Pay-v0-30", 1), ("Pay-v0-10", 0)]
    assert (result.scores[0].model.stem, result.episodes) == ("Pay-v0-20", 10)
    with pytest.raises(tiltyard.ConfigError, match="Name a run"):
        tiltyard.evaluate(run / "Pay-v0.onnx", env=PAY, rank=True)


def test_a_tie_in_the_ranking_goes_to_the_newest_model(run):
    for name in ("Pay-v0/Pay-v0-10", "Pay-v0/Pay-v0-20", "Pay-v0-best"):
        shutil.copy(run / "Pay-v0.onnx", run / f"{name}.onnx")
    result = tiltyard.evaluate(run, env=PAY, episodes=3, rank=True)
    assert [each.model.stem[7:] for each in result.ranking] == ["30", "best", "20", "10"]
    assert result.scores[0].model.stem == "Pay-v0-30"


@pytest.mark.parametrize(("copies", "episodes"), [(1, 9), (8, 20), (16, 5)])
def test_statistics_are_those_of_the_episodes_that_count(copies, episodes):
    result = tiltyard.evaluate("random", env=Dash, num_envs=copies, episodes=episodes, seed=1)
    assert 0 < result.mean_reward < 1
    assert result.scores[0].stats["is_success"] == pytest.approx(result.mean_reward)


def test_a_sweep_shows_each_team(capsys):
    game = "--env=pettingzoo:tests.playback.rival_games:Hands", "--seed=1"
    assert main(["evaluate", "random", *game, "--sweep=first_wins=0", "--sweep=first_wins=1"]) == 0
    printed = capsys.readouterr()
    worse = [line.split()[:5] for line in printed.out.splitlines() if "the weaker side" in line]
    assert [(value, team) for value, _, _, team, _ in worse] == [("1", "1")]
    assert float(worse[0][-1]) == -1
    assert "100%  96% to 100%" in printed.out
    assert "swept parameter" not in printed.err


@pytest.mark.parametrize("names", ["player_0+player_1", "cat+mouse"])
def test_a_sweep_gives_each_sides_win_rate(names):
    game = {"env": "pettingzoo:tests.playback.rival_games:Hands", "env_args": [f"names={names}"]}
    sweep = tiltyard.evaluate("random", **game, sweep={"first_wins": [0, 1]}, seed=1).sweep
    even, rival, first, second = (rate for score in sweep for rate in score.win_rates.values())
    assert even.interval[0] < 1 / 3 < even.interval[1]
    assert (even.wins, even.losses, even.draws) == (rival.losses, rival.wins, rival.draws)
    assert (first.rate, first.wins, second.rate) == (1, 100, 0)


def test_a_parameter_that_the_game_ignores_is_refused(tmp_path):
    config = {"default_settings": {"max_steps": 20}, "environment_parameters": {"toll": 1}}
    run = tiltyard.train(config, env=PAY, results_dir=tmp_path).folder
    with pytest.raises(tiltyard.ConfigError, match=r"tol has no effect.*Did you mean.*toll"):
        tiltyard.evaluate(run, episodes=10, sweep={"tol": [0, 3]})
    with pytest.raises(tiltyard.ConfigError, match=r"mas has no effect.*spelling"):
        tiltyard.evaluate("random", env="game:ball", episodes=10, sweep={"mas": [1, 2]})


def test_in_a_game_that_never_repeats_an_ignored_parameter_is_warned_of(capsys):
    random = np.random.default_rng(0)

    def game():
        return gymnasium.wrappers.TransformReward(Pay(), lambda x: x + random.random())

    tiltyard.evaluate("random", env=game, sweep={"tol": [0, 3], "toll": [0, 3]}, seed=1)
    printed = capsys.readouterr().out
    assert printed.count("swept parameter") == printed.count("swept parameter 'tol'.") == 1


def test_a_parameter_that_changes_play_but_not_the_score_is_accepted(capsys):
    result = tiltyard.evaluate("random", env="game:ball", sweep={"scale": [1, 1.01]}, seed=1)
    assert len(result.sweep) == 2
    assert "WARNING" not in capsys.readouterr().out


def test_the_winner_is_confirmed_on_other_episodes(tmp_path):
    result = tiltyard.evaluate(untrained(tmp_path, "game:ball"), episodes=20, rank=True, seed=1)
    assert result.ranking[0].model == result.scores[0].model
    assert result.ranking[0].mean_reward != result.scores[0].mean_reward


def test_baseline_statistics_and_sweep(run, capsys):
    words = ["evaluate", str(run), "--env", PAY, "--baseline", "--sweep", "toll=0,3", "--seed=1"]
    assert main([*words, "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["mean_reward"], list(result["scores"][0]["stats"].values())) == (1, [1])
    low, high = result["baseline"][0]["interval"]
    assert 0.6 < low < 1 < high < 1.4
    swept = [(each["parameters"], each["mean_reward"]) for each in result["sweep"]]
    assert swept == [({"toll": 0}, 1), ({"toll": 3}, -2)]
    assert main(words) == 0
    lines = capsys.readouterr().out.splitlines()
    assert [line.split()[0] for line in lines if "clearly worse" in line] == ["3"]
    assert any("At random" in line for line in lines)
    for values in ([], ["a"], [np.nan], 3):
        with pytest.raises(tiltyard.ConfigError, match="--sweep takes"):
            tiltyard.evaluate(run, env=PAY, sweep={"toll": values})


@pytest.mark.parametrize(("copies", "played"), [(1, 5), (3, 6), (8, 8)])
def test_episodes_that_never_end_are_cut_and_counted(run, copies, played):
    game = {"env": PAY, "env_args": ["ends=false"], "num_envs": copies}
    result = tiltyard.evaluate(run, max_decisions=7, **game)
    (score,) = result.scores
    assert (score.mean_reward, score.mean_length, result.partial) == (7, 7, False)
    assert score.capped == score.episodes == played


@pytest.mark.parametrize(
    ("game", "episodes", "flags", "copies"),
    [
        (PAY, 5, {}, 5),
        (PAY, 100, {"seed": 1}, 16),
        (PAY, 5, {"num_envs": 30}, 30),
        ("Build/Game", 100, {}, 1),
        ("Build/Game", 250, {}, 3),
        ("Build/Game", 2000, {}, 4),
        ("Build/Game", 2000, {"seed": 1}, 1),
    ],
)
def test_play_opens_only_the_runs_copies_that_it_can_use(
    run, monkeypatch, game, episodes, flags, copies
):
    def refuse(settings, *_):
        raise tiltyard.GameError(f"{settings.env_settings.num_envs} copies")

    monkeypatch.setenv("OMP_NUM_THREADS", "4")
    monkeypatch.setattr("tiltyard.playback.setup.open_environment", refuse)
    (run / "configuration.yaml").write_text(f"env_settings: {{env_path: '{game}', num_envs: 112}}")
    calls = (tiltyard.evaluate, run), (tiltyard.match, run, "random")
    for function, *arguments in (*calls, (tiltyard.record, run, run / "a.demo")):
        with pytest.raises(tiltyard.GameError, match=f"^{copies} copies"):
            function(*arguments, episodes=episodes, **flags)


@pytest.mark.parametrize(
    ("line", "said"),
    [
        (
            "evaluate run --env Game --env-args -fast --require mean_reward>1",
            "Put --require before",
        ),
        (f"evaluate run --env {PAY} --env-args ends=true --json", "so put flags before it."),
        (f"evaluate run --env {PAY} --require action_jump<1", "team_rewards.0.\n"),
        ("evaluate bots.py", "as in bots.py:FUNCTION"),
        ("export runn --skill 0.4 -o a.onnx --results-dir .", "Did you mean 'run'?"),
    ],
)
def test_a_slip_on_the_command_line_is_named(run, monkeypatch, capfd, line, said):
    monkeypatch.chdir(run.parent)
    (run / "configuration.yaml").write_text("env_settings: {}")
    (run.parent / "bots.py").touch()
    assert main(line.split()) == 1
    assert said in capfd.readouterr().err


def test_a_stop_before_play_begins_meets_no_requirement(monkeypatch):
    def stop(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr("tiltyard.playback.evaluation.find_models", stop)
    assert main(["evaluate", "run"]) == 0
    assert main(["evaluate", "run", "--require", "mean_reward>1"]) == 3


def test_cliff_walking_ends_and_states_its_cap(tmp_path, capsys):
    run = untrained(tmp_path, "gym:CliffWalking-v1")
    assert main(["evaluate", str(run), "--deterministic", "--max-decisions=200"]) == 0
    assert "5 were cut at 200 decisions" in capsys.readouterr().out


def test_a_checkpoint_plays_as_its_model_does_in_its_runs_game(tmp_path):
    given = (run := untrained(tmp_path, "game:ball")), run / "3DBall/checkpoint.pt"
    first, second = (tiltyard.evaluate(each, episodes=20, seed=1).mean_reward for each in given)
    assert first == second


@pytest.mark.parametrize(
    ("shape", "network", "expected"),
    [
        ((7,), {}, 7 * 16 + 16 * 16 + 16 * 3),
        # An LSTM of 4 has four gates, which read the input and the state.
        ((7,), {"memory": {"memory_size": 8}}, 7 * 16 + 16 * 16 + 4 * 4 * (16 + 4) + 4 * 3),
        # The convolutions give 4 by 4 by 16 values, and then 32.
        ((3, 20, 20), {}, 256 * 3 * 64 + 32 * 16 * 16 + 32 * 16 + 2 * 16 * 16 + 16 * 3),
    ],
)
def test_inspect_counts_bytes_and_multiply_adds(tmp_path, shape, network, expected):
    actor = make_actor([SensorSpec("x", shape)], ActionSpec(branches=(3,)), **network)
    (path := tmp_path / "a.onnx").write_bytes(export(actor).SerializeToString())
    facts = tiltyard.inspect(path)
    assert (facts["bytes"], facts["multiply_adds"]) == (path.stat().st_size, expected)
    assert facts["microseconds_per_decision"] > 0


def test_a_shrunk_model_is_cheaper_and_plays_as_well(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("tiltyard.models.shrinking._ROUNDS", 2)
    monkeypatch.setattr("tiltyard.models.in_game._ROWS", 2_000)
    game = {"env": "game:ball", "env_args": ["agents=32"], "seed": 1}
    run = tiltyard.train(max_steps=30_000, results_dir=tmp_path, **game).folder
    found = tiltyard.shrink(run, small := tmp_path / "small.onnx", episodes=32, seed=2)
    assert 3 * found["shrunk"]["multiply_adds"] < found["original"]["multiply_adds"]
    assert found["shrunk"]["bytes"] == small.stat().st_size
    assert found["original"]["mean_reward"] > 70, "acting at random scores under 10"
    assert tiltyard.evaluate(small, episodes=32, **game).mean_reward > 70

    monkeypatch.setattr("tiltyard.transfer.distillation._STEPS", 1)
    words = ["export", str(run), "-o", str(small), "--force", "--hidden-units=4", "--episodes=32"]
    assert main(words) == 1
    assert main([*words, "--shrink", "--seed=2"]) == 0
    assert float(capsys.readouterr().out.splitlines()[-1].split()[4]) < 30, "untaught, it fails"
