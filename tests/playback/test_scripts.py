import json
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import tiltyard
from tests.playback.rival_games import always
from tests.training.synthetic import small
from tiltyard.cli.main import main

HANDS, FOLD = (f"pettingzoo:tests.playback.rival_games:{name}" for name in ("Hands", "Fold"))


def paper(observation):
    assert (observation.shape, observation.dtype) == ((1,), np.float32)
    return 1


class Echo(gymnasium.Env):
    """Pays 1 for each action that repeats the observation."""

    observation_space = spaces.Dict(
        exact=spaces.Box(-5, 5, (2, 1), np.float64),
        picture=spaces.Box(0, 255, (6, 8, 3), np.uint8),
        choice=spaces.Discrete(3, start=-1),
    )
    action_space = spaces.Tuple([spaces.Discrete(3, start=-1), spaces.Box(-5, 5, (2, 1))])

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self._left = self.np_random.integers(1, 4)
        return self._show(), {}

    def step(self, action):
        is_echo = action[0] == self._shown["choice"] and np.allclose(
            action[1], self._shown["exact"]
        )
        self._left -= 1
        return self._show(), float(is_echo), not self._left, False, {}

    def _show(self):
        exact, choice = self.np_random.uniform(-5, 5, (2, 1)), self.np_random.integers(-1, 2)
        self._shown = {"exact": exact, "picture": np.zeros((6, 8, 3), "u1"), "choice": choice}
        return self._shown


def echo(observation):
    assert observation in Echo.observation_space
    assert (observation["exact"] != observation["exact"].astype(np.float32)).all()
    return observation.pop("choice"), observation["exact"].tolist()


@pytest.mark.parametrize("mode", [None, *AutoresetMode])
def test_a_script_speaks_the_games_own_spaces(mode):
    game = {"env": SyncVectorEnv([Echo] * 3, autoreset_mode=mode)} if mode else {"env": Echo}
    (score,) = tiltyard.evaluate(echo, **game, num_envs=1 if mode else 3, episodes=20).scores
    assert score.mean_reward == score.mean_length > 1


def test_a_built_in_game_gives_its_sensors_and_its_mask():
    def first_allowed(observation, action_mask, behavior):
        seen.add((behavior, *observation, action_mask.all()))
        return action_mask.argmax()

    seen = set()
    tiltyard.evaluate(first_allowed, env="game:grid", episodes=5, seed=0)
    assert seen == {("Grid", "camera", "goal", is_free) for is_free in (False, True)}


@pytest.mark.parametrize("name", ["bots:paper", "bots.py:paper"])
def test_a_script_in_the_working_folder_plays_a_match(tmp_path, monkeypatch, capfd, name):
    (tmp_path / "bots.py").write_text("def paper(seen):\n    print('noise')\n    return 1\n")
    monkeypatch.chdir(tmp_path)
    path = list(sys.path)
    command = ["match", name, always(0, tmp_path), "--env", HANDS, "--episodes", "6", "--json"]
    assert main(command) == 0
    del sys.modules["bots"]
    assert json.loads(capfd.readouterr().out)["wins"] == 6
    assert sys.path == path


def test_functions_take_turns():
    result = tiltyard.match(lambda _: 2, paper, env=FOLD, episodes=6, num_envs=2)
    assert (result.wins, result.pairings[0].opponent) == (6, "paper")


def test_a_script_sees_into_workers():
    flags = {"env": "gym:CartPole-v1", "num_envs": 3, "episodes": 3, "seed": 0}
    here, there = (
        tiltyard.evaluate(lambda seen: int(seen[2] > 0), env_workers=each, **flags)
        for each in (0, 2)
    )
    assert here.mean_reward == there.mean_reward > 25


def test_self_play_meets_a_script(tmp_path):
    name = f"{__name__}:paper"
    self_play = {"opponents": [name], "play_against_latest_model_ratio": 0, "swap_steps": 4}
    config = {"default_settings": small("ppo", self_play=self_play | {"window": 1})}
    flags = {"results_dir": tmp_path, "num_envs": 3, "seed": 0}
    run = tiltyard.train(config, env=HANDS, quiet=True, **flags).folder
    status = json.loads((run / "run_logs/training_status.json").read_text())
    assert min(status["player"]["opponents"][name]["losses_draws_wins"]) > 5
    # Now only the checkpoint names the script, as a stranger's might.
    (run / "configuration.yaml").unlink()
    with pytest.raises(tiltyard.RunError, match="Cannot read the model"):
        tiltyard.train(env=HANDS, resume=True, **flags)


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        (f"{__name__}:papr", "no function 'papr'. Did you mean 'paper'"),
        ("no_such_bots:paper", "Cannot import no_such_bots"),
        (lambda: 0, "cannot be called with an observation"),
        *((lambda _, x=x: x, r"Discrete\(3\)") for x in (None, 3, -1, 0.5, "1", [0, 1], np.nan)),
    ],
)
def test_mistakes_are_explained(script, cause):
    with pytest.raises(tiltyard.TiltyardError, match=cause):
        tiltyard.evaluate(script, env=HANDS)


def test_a_missing_opponent_is_found_before_the_game_starts(tmp_path):
    config = {"default_settings": {"self_play": {"opponents": [f"{__name__}:papr"]}}}
    with pytest.raises(tiltyard.ConfigError, match=r"opponents.*Did you mean 'paper'"):
        tiltyard.train(config, env="NoSuchBuild", results_dir=tmp_path)
