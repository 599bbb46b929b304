"""The installed commands train Unity's own C# runtime. Only what a user would see is read."""

import json
import re
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import onnx
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import tiltyard
from tests.live.conftest import eventually, get

ROOT = Path(__file__).resolve().parents[2]
PLAYER = ROOT / "build" / "interop" / "player.x86_64"
TILTYARD = Path(sys.executable).with_name("tiltyard")

pytestmark = [
    pytest.mark.interop,
    pytest.mark.skipif(not PLAYER.is_file(), reason="`python dev.py interop` builds the player"),
]

# Both front ends are covered without doubling the runs.
one_and_two_players = pytest.mark.parametrize(
    ("command", "players"),
    [("mlagents-learn", 1), ("tiltyard train", 2)],
    ids=["one-player", "two-players"],
)


@dataclass
class Run:
    folder: Path
    output: str

    def final_reward(self, behavior):
        summary = rf"\b{behavior}\. Step: \d+\. Time Elapsed: \S+ s\. Mean Reward: (-?\d+\.\d+)"
        rewards = re.findall(summary, self.output)
        assert rewards, f"no summary line for {behavior}:\n{self.output}"
        print(f"{self.folder.name}: {behavior} ends at {rewards[-1]}")  # shown by pytest -rP
        return float(rewards[-1])

    def statistic(self, behavior, tag):
        events = EventAccumulator(str(self.folder / behavior)).Reload()
        return [event.value for event in events.Scalars(tag)]

    def model_outputs(self, behavior):
        model = onnx.load(self.folder / f"{behavior}.onnx")
        return {output.name for output in model.graph.output}


@pytest.fixture
def train(tmp_path):
    """Trains a scene to the end, and checks that trainer and players all left cleanly."""

    def train(scene, command="tiltyard train", players=1, *options, has_config=True):
        program, *verb = command.split()
        config = [ROOT / "interop" / "configs" / f"{scene}.yaml"] * has_config
        flags = [f"--env={PLAYER}", f"--run-id={scene}", f"--num-envs={players}", "--seed=1"]
        trainer = subprocess.run(
            [Path(sys.executable).with_name(program), *verb, *config, *flags, *options],
            cwd=tmp_path,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            timeout=220,
        )
        assert trainer.returncode == 0, trainer.stdout
        folder = tmp_path / "results" / scene
        for index in range(players):
            log = (folder / "run_logs" / f"Player-{index}.log").read_text(encoding="utf-8")
            assert re.search(r"quit: frames=[1-9]\d* errors=0$", log, re.MULTILINE), log
        return Run(folder, trainer.stdout)

    return train


@one_and_two_players
def test_continuous_actions_and_parameters(train, command, players):
    run = train("reach", command, players)
    assert run.final_reward("Reach") >= 1.8
    # The scene's own default is 0.15.
    assert run.statistic("Reach", "Reach/GoalRadius")[-1] == pytest.approx(0.2)
    assert "continuous_actions" in run.model_outputs("Reach")


@one_and_two_players
def test_masks_and_agents_that_decide_at_their_own_pace(train, command, players):
    run = train("masks", command, players)
    assert run.final_reward("Masks") >= 0.9
    assert set(run.statistic("Masks", "Masks/Violations")) == {0}
    assert "discrete_actions" in run.model_outputs("Masks")


@one_and_two_players
def test_a_late_behavior_with_hybrid_actions(train, command, players):
    run = train("late", command, players)
    assert run.final_reward("Late") >= 0.8
    assert {"continuous_actions", "discrete_actions"} <= run.model_outputs("Late")
    assert "continuous_actions" in run.model_outputs("Reach")


@pytest.mark.parametrize("scene", ["visual", "oddgrid"])
def test_images_grids_and_entities(train, scene):
    run = train(scene)
    assert run.final_reward("Visual") >= 0.85
    assert "discrete_actions" in run.model_outputs("Visual")


def test_auto_needs_no_config(train):
    options = "--max-steps=15000", "--env-args", "--scene", "masks", "--agents", "16"
    run = train("masks", "tiltyard train", 1, *options, has_config=False)
    assert run.final_reward("Masks") >= 0.9
    assert set(run.statistic("Masks", "Masks/Violations")) == {0}


def test_the_starter_trains_with_no_config_and_its_model_plays(train):
    options = "--max-steps=30000", "--env-args", "--scene", "starter", "--agents", "16"
    run = train("starter", "tiltyard train", 1, *options, has_config=False)
    falls = run.statistic("Coins", "Coins/Fell in lava")
    assert falls[-1] < min(falls[0], 0.01)
    assert tiltyard.diagnose(run.folder) == []
    assert "starter/Coins.onnx" in tiltyard.report(run.folder).read_text("utf-8")

    model, game = run.folder / "Coins.onnx", ("--env", PLAYER, *options[1:])
    words = "evaluate", model, "--episodes=300", "--seed=2", "--json", *game
    (score,) = json.loads(subprocess.check_output([TILTYARD, *words], timeout=120))["scores"]
    assert score["mean_reward"] > 0.9


def test_groups_that_lose_members_under_self_play(train):
    run = train("teams")
    assert run.final_reward("Teams") >= 0.7
    assert run.statistic("Teams", "Self-play/ELO")[-1] > 1200
    assert "Mean Group Reward" in run.output

    words = "match", run.folder, "random", "--episodes=60", "--json"
    games = json.loads(subprocess.check_output([TILTYARD, *words], timeout=120))
    assert games["wins"] + games["losses"] + games["draws"] == 60
    assert games["interval"][0] > 0.5
    assert games["pairings"][0]["swapped"]


def test_a_run_is_watched_in_another_player_and_then_stopped(tmp_path):
    config, log = ROOT / "interop/configs/visual.yaml", tmp_path / "watched.log"
    training = "train", config, f"--env={PLAYER}", "--run-id=a", "--max-steps=1000000"
    watching = "watch", "a", "--env-args", "--scene", "visual", "--agents", "1", "-logFile", log
    with ExitStack() as running:

        def start(words, output):
            process = subprocess.Popen([TILTYARD, *words], cwd=tmp_path, stdout=output)
            running.enter_context(process)
            running.callback(process.terminate)
            return process

        trainer = start(training, subprocess.DEVNULL)
        eventually((tmp_path / "results/a/run_logs/state.json").exists)
        watcher = start(watching, subprocess.PIPE)
        address = re.search(r"http://\S+", watcher.stdout.readline().decode())[0]
        step = eventually(lambda: re.search(r"step [\d,]+", get(address, "/status")[1]))[0]
        eventually(lambda: step not in get(address, "/status")[1])
        eventually(lambda: get(address, "/frame")[0] == 200)
        eventually(lambda: "Visual earned" in get(address, "/status")[1])
        eventually(lambda: "<svg" in get(address, "/charts")[1])
        assert subprocess.run([TILTYARD, "stop", "a"], cwd=tmp_path).returncode == 0
        assert trainer.wait(60) == 0
        assert "The model to ship" in get(address, "/status")[1]
        watcher.terminate()
        assert watcher.wait(60) == 0
    assert re.search(r"engine: time_scale=1$", log.read_text("utf-8"), re.MULTILINE)


def test_unity_makes_the_same_analytics_events_as_the_trainer(train):
    game = ["--env-args", "--scene", "visual", "--log-analytics"]
    logs = train("visual", "tiltyard train", 2, "--send-analytics", *game).folder / "run_logs"
    first, second = (
        {
            kind: json.loads(fields)
            for kind, fields in re.findall(r"analytics: (\w+)Event (.*)", log.read_text("utf-8"))
        }
        for log in (logs / "Player-0.log", logs / "Player-1.log")
    )
    lines = (logs / "analytics.jsonl").read_text("utf-8").splitlines()
    environment, policy, behavior = (json.loads(line)["data"] for line in lines)
    del environment["Platform"]  # the Editor adds its own
    del first["RemotePolicyInitialized"]["ActuatorInfos"]  # these two never reach a trainer
    for sensor in first["RemotePolicyInitialized"]["ObservationSpecs"]:
        del sensor["BuiltInSensorType"]
    for event in (environment, policy, behavior, *first.values()):
        del event["TrainingSessionGuid"]
    assert first == {
        "TrainingEnvironmentInitialized": environment,
        "RemotePolicyInitialized": policy,
        "TrainingBehaviorInitialized": behavior,
    }
    assert list(second) == ["RemotePolicyInitialized"]  # which needs no message
