"""Whole runs on a small game, healthy or with one mistake. The benchmark has the slower kinds."""

import json

import gymnasium
import numpy as np
import pytest

import tiltyard
from tests.training import test_coach
from tests.training.experts import aim
from tests.training.synthetic import run
from tiltyard.cli.main import main
from tiltyard.diagnosis.evidence import read_evidence
from tiltyard.errors import RunError
from tiltyard.runs.folder import RunFolder


class Drift(gymnasium.Env):
    """Two actions push a point. It also observes a one-hot code, and a flag that stays down."""

    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (6,))
    action_space = gymnasium.spaces.Box(-1, 1, (2,))

    def __init__(self, see=lambda x: x, pay=lambda x: x, force=(1, 1), length=20):
        self._see, self._pay, self._force, self._length = see, pay, np.array(force), length

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self._time, self._place = 0, self.np_random.uniform(-1, 1, 2)
        return self._observe(), {}

    def step(self, action):
        self._time += 1
        push = self._force * action + self.np_random.normal(0, 0.1, 2)
        self._place = 0.9 * self._place + 0.2 * push
        reward = self._pay(1 - np.abs(self._place).sum() / 2)
        return self._observe(), reward, False, self._time == self._length, {}

    def _observe(self):
        return np.float32(self._see(np.array([*self._place, *np.eye(4)[self._time % 3]])))


class Recall(Drift):
    """The second action moves nothing, and is paid by a cue that only the first step shows."""

    def __init__(self, only_at_end):
        super().__init__(force=(1, 0))
        self._only_at_end = only_at_end

    def reset(self, seed=None, options=None):
        seen, info = super().reset(seed=seed)
        seen[5] = self._cue = self.np_random.choice([-1, 1])
        return seen, info

    def step(self, action):
        seen, reward, terminated, truncated, info = super().step(action)
        is_asked = truncated if self._only_at_end else self._time > 1
        return seen, reward + is_asked * self._cue * action[1], terminated, truncated, info


class Lag(Drift):
    """Each action is applied some steps after it is given."""

    def __init__(self, delay):
        super().__init__()
        self._waiting = [np.zeros(2)] * delay

    def step(self, action):
        self._waiting.append(action.copy())
        return super().step(self._waiting.pop(0))


def train(tmp_path, steps=4_500, game=Drift, **mistake):
    own = {"batch_size": 256, "buffer_size": 1024, "num_epoch": 1}
    behavior = {
        "trainer_type": "ppo",
        "hyperparameters": own,
        "max_steps": steps,
        "summary_freq": 1_000,
    }
    flags = {"results_dir": str(tmp_path), "seed": 1, "num_envs": 4, "quiet": True}
    return tiltyard.train({"behaviors": {"Drift": behavior}}, env=lambda: game(**mistake), **flags)


def test_a_healthy_game_has_no_finding_and_its_evidence_is_right(tmp_path):
    folder = train(tmp_path).folder
    assert tiltyard.diagnose(folder) == []
    (evidence,) = read_evidence(RunFolder(folder))
    assert evidence.sensors[0].low[2:] == [0, 0, 0, 0]
    assert evidence.sensors[0].high[2:] == [1, 1, 1, 0]
    assert (evidence.steps, evidence.episodes, evidence.terminated) == (4_504, 224, 0)
    assert {window.length for window in evidence.windows} == {20}
    assert len(evidence.opening) == 64


@pytest.mark.parametrize(
    ("kind", "mistake", "words"),
    [
        ("observation_scale", {"see": lambda x: x * [1, 5e3, 1, 1, 1, 1]}, "value 1 ranged from -"),
        ("constant_observation", {"see": lambda x: [*x[:5], 0.25]}, "value 5 stayed at 0.25"),
        ("no_reward", {"pay": lambda x: 0}, "no reward in 4,504 steps and 224 episodes"),
        (
            "reward_outliers",
            {"pay": lambda x: 1e5 if int(1e6 * x) % 500 == 0 else x},
            "up to 100,000",
        ),
        ("reward_scale", {"pay": lambda x: 1e4 * x}, "often 100 or more"),
        ("endless_episodes", {"length": None}, "about 1,126 steps"),
        ("actions_without_effect", {"force": (1, 0)}, "depended on continuous action 1,"),
    ],
)
def test_a_mistake_is_named_first_and_warned_of_once(tmp_path, caplog, kind, mistake, words):
    finding, *symptoms = tiltyard.diagnose(train(tmp_path, **mistake).folder)
    expected = ["saturated_actions"] if kind == "observation_scale" else []
    assert [each.kind for each in symptoms] == expected
    assert (finding.kind, finding.behavior) == (kind, "Drift")
    assert words in finding.message
    assert caplog.text.count(f"[{kind}]") == 1


@pytest.mark.parametrize("only_at_end", [False, True])
def test_an_action_that_is_paid_for_a_remembered_cue_has_an_effect(tmp_path, only_at_end):
    assert tiltyard.diagnose(train(tmp_path, game=Recall, only_at_end=only_at_end).folder) == []


@pytest.mark.parametrize("trainer_type", ["ppo", "sac"])
def test_a_stalled_run_that_needs_memory_is_told_so(tmp_path, trainer_type):
    pace = {"buffer_size": 256} if trainer_type == "ppo" else {"steps_per_update": 200}
    own = {"trainer_type": trainer_type, "hyperparameters": {"batch_size": 256} | pace}
    config = {"behaviors": {"Aim": own | {"network_settings": {"hidden_units": 8}}}}
    run(aim(0, test_coach.Recall), tmp_path, config, max_steps=30_000)
    assert tiltyard.diagnose(tmp_path / "ppo")[0].kind == "missing_memory"


@pytest.mark.parametrize("delay", [1, 3])
def test_an_action_that_is_applied_late_has_an_effect(tmp_path, delay):
    assert tiltyard.diagnose(train(tmp_path, game=Lag, delay=delay).folder) == []


def test_an_endless_game_reports_its_reward_by_the_step(tmp_path, log):
    train(tmp_path, steps=2_000, length=None, pay=lambda x: 0.25)
    assert "1,000 steps: 250.000" in log.text


def test_the_command_and_the_report_give_the_findings(tmp_path, capsys):
    folder = train(tmp_path, steps=1_200, pay=lambda x: 0).folder
    assert main(["diagnose", str(folder), "--json"]) == 0
    (finding,) = json.loads(capsys.readouterr().out)["findings"]
    assert finding.keys() == {"kind", "behavior", "message"}
    page = tiltyard.report(folder, output=tmp_path / "page.html").read_text(encoding="utf-8")
    assert page.index(finding["message"]) < page.index("<svg")
    RunFolder(folder).diagnosis.write_text("{")
    with pytest.raises(RunError, match="damaged"):
        tiltyard.diagnose(folder)


def test_a_constant_reward_is_no_mistake_before_any_episode_could_end(tmp_path, caplog):
    """The ball pays the same for each step until it falls, and 256 agents need only 20 each."""
    config = {"default_settings": {"trainer_type": "ppo", "max_steps": 20_000}}
    flags = {"results_dir": str(tmp_path), "seed": 1, "quiet": True}
    tiltyard.train(config, env="game:ball", env_args=["agents=256"], **flags)
    assert "[no_reward]" not in caplog.text
    train(tmp_path / "constant", pay=lambda x: 0.5)
    assert "only the time limit ever ended an episode" in caplog.text


def test_a_run_that_ends_before_its_first_update_is_not_blamed_for_no_progress(tmp_path):
    own = {"trainer_type": "ppo", "max_steps": 10_000, "hyperparameters": {"buffer_size": 12_000}}
    flags = {"results_dir": str(tmp_path), "seed": 1, "quiet": True}
    run = tiltyard.train({"default_settings": own}, env="game:ball", **flags)
    assert tiltyard.diagnose(run.folder) == []
