import itertools
import json
import sys
from types import SimpleNamespace
from uuid import UUID

import pytest
import torch
from google.protobuf import any_pb2, empty_pb2
from google.protobuf.unknown_fields import UnknownFieldSet

from tests.envs.unity.fake_players import fake_unity, play_a_step
from tests.envs.unity.scripted import READY, agent, floats, hello, step
from tests.envs.unity.test_records import PICTURE, png
from tests.training.synthetic import SPEC, Synthetic, fail_with, run, small
from tiltyard import __version__
from tiltyard.config.loading import load_settings
from tiltyard.envs.unity.protocol import channel_messages as frames
from tiltyard.envs.unity.protocol import schema
from tiltyard.runs.folder import RunFolder
from tiltyard.training.monitors.analytics import Analytics
from tiltyard.training.monitors.anonymity import digest

ENVIRONMENT = "ml_agents_training_environment_initialized"
POLICY = "ml_agents_remote_policy_initialized"
BEHAVIOR = "ml_agents_training_behavior_initialized"
CHANNEL = UUID("b664a4a9-d86f-5a5f-95cb-e8353a7e8356").bytes_le
URL = "type.googleapis.com/communicator_objects.Training{}Initialized"
STEP = step([agent(0)])


def curriculum(behavior):
    first = {"name": "easy", "value": 0, "completion_criteria": {"behavior": behavior}}
    return {"level": {"curriculum": [first, {"name": "hard", "value": 1}]}}


def events(folder):
    lines = RunFolder(folder).analytics.read_text("utf-8").splitlines()
    return [(entry["event"], entry["data"]) for entry in map(json.loads, lines)]


def start_session(environment, folder, behavior=None, parameters=None, **flags):
    config = {"behaviors": {"B": behavior or {}}, "environment_parameters": parameters}
    settings = load_settings(config, **flags)
    trainer = SimpleNamespace(name="B", settings=settings.behavior("B"), actor=torch.ones(0))
    Analytics(settings, RunFolder(folder), environment).add_behavior(trainer)


def received(link):
    """Each analytics message's URL and its fields by number, read without Tiltyard's schema."""
    replies = map(schema.UnityMessage.FromString, link.replies)
    data = b"".join(reply.unity_input.rl_input.side_channel for reply in replies)
    packed = [any_pb2.Any.FromString(x) for id, x in frames.split_frames(data) if id == CHANNEL]
    return [
        (
            each.type_url,
            {
                field.field_number: field.data.decode() if field.wire_type else field.data
                for field in UnknownFieldSet(empty_pb2.Empty.FromString(each.value))
            },
        )
        for each in packed
    ]


def test_a_run_writes_one_session(tmp_path):
    config = {"default_settings": small(threaded=True), "environment_parameters": curriculum("A")}
    run(Synthetic({"A": SPEC, "Late": SPEC}, appears={"Late": 3}), tmp_path, config)
    names, (environment, policy, first, _, late) = zip(*events(tmp_path / "ppo"), strict=True)
    assert names == (ENVIRONMENT, POLICY, BEHAVIOR, POLICY, BEHAVIOR)
    session = {"TrainingSessionGuid": str(UUID(late["TrainingSessionGuid"]))}
    assert json.loads(environment.pop("RunOptions"))["env_settings"]["seed"] == 1
    assert environment.pop("Platform")
    assert environment == session | {
        "TrainerPythonVersion": sys.version.split()[0],
        "MLAgentsVersion": __version__,
        "MLAgentsEnvsVersion": __version__,
        "TorchVersion": torch.__version__,
        "TorchDeviceType": "cpu",
        "NumEnvironments": 1,
        "NumEnvironmentParameters": 1,
    }
    sensor = {"SensorName": "vector", "CompressionType": "None", "ObservationType": 0}
    assert policy == session | {
        "BehaviorName": digest("A"),
        "ObservationSpecs": [sensor | {"DimensionInfos": [{"Size": 3, "Flags": 1}]}],
        "ActionSpec": {"NumContinuousActions": 1, "NumDiscreteActions": 1, "BranchSizes": [2]},
        "MLAgentsEnvsVersion": __version__,
        "TrainerCommunicationVersion": "1.5.0",
    }
    assert json.loads(first.pop("Config"))["hyperparameters"]["batch_size"] == 16
    assert first == session | {
        "BehaviorName": digest("A"),
        "TrainerType": "ppo",
        "RewardSignalFlags": 1,
        "TrainingFeatureFlags": 20,
        "VisualEncoder": "simple",
        "NumNetworkLayers": 2,
        "NumNetworkHiddenUnits": 8,
    }
    assert late["TrainingFeatureFlags"] == 4  # no lesson names it


def test_resuming_adds_a_session_inference_none_and_force_starts_again(tmp_path):
    def sessions_after(environment=None, **flags):
        run(environment or Synthetic(), tmp_path, **flags)
        return [data["TrainingSessionGuid"] for _, data in events(tmp_path / "ppo")]

    first = sessions_after()
    both = sessions_after(resume=True)
    assert both == first + [both[3]] * 3 != first * 2
    stopped = Synthetic(events={2: fail_with(KeyboardInterrupt())})
    assert sessions_after(stopped, resume=True, inference=True) == both
    (forced,) = set(sessions_after(force=True))
    assert forced not in both


def test_a_file_that_cannot_be_written_does_not_stop_training(tmp_path, caplog):
    RunFolder(tmp_path).analytics.mkdir(parents=True)
    start_session(Synthetic({"B": SPEC}), tmp_path)
    assert "analytics.jsonl" in caplog.text


def test_sensors_are_described_as_the_game_declares_them(tmp_path):
    camera = png(PICTURE[:3], (4, 5, 3), dimension_properties=[2, 2, 1], name="Camera")
    goal = floats([1, 2], observation_type=1, name="Goal")
    with fake_unity([hello("2.3.0"), READY, step([agent(0, camera, goal)])]) as (env, _):
        env.receive()
        start_session(env, tmp_path)
    assert [
        (*list(each.values())[:3], [tuple(size.values()) for size in each["DimensionInfos"]])
        for each in dict(events(tmp_path))[POLICY]["ObservationSpecs"]
    ] == [("Camera", "PNG", 0, [(4, 2), (5, 2), (3, 1)]), ("Goal", "None", 1, [(2, 0)])]


@pytest.mark.parametrize(
    ("behavior", "parameters", "flags", "fields"),
    [
        ({}, None, (1, 0), {3}),
        ({"reward_signals": {"gail": {"demo_path": "a"}}}, None, (2, 0), {4}),
        ({"reward_signals": {"curiosity": {}}}, None, (4, 0), {5}),
        ({"reward_signals": {"rnd": {}}}, None, (8, 0), {6}),
        ({"behavioral_cloning": {"demo_path": "a"}}, None, (1, 1), {3, 7}),
        ({"network_settings": {"memory": {}}}, None, (1, 2), {3, 8}),
        ({"threaded": True}, None, (1, 4), {3, 12}),
        ({"self_play": {}}, None, (1, 8), {3, 13}),
        ({}, curriculum("B"), (1, 16), {3, 14}),
    ],
)
def test_flag_bits_and_field_numbers(tmp_path, behavior, parameters, flags, fields):
    with fake_unity([hello(training_analytics=True), READY, STEP]) as (env, (link,)):
        env.receive()
        start_session(
            env, tmp_path, behavior, parameters, env="game", num_envs=3, send_analytics=True
        )
        env.reset()
    written = dict(events(tmp_path))
    environment, behavior = written[ENVIRONMENT], written[BEHAVIOR]
    assert (behavior["RewardSignalFlags"], behavior["TrainingFeatureFlags"]) == flags
    versions = {1: __version__, 2: __version__, 3: sys.version.split()[0], 4: torch.__version__}
    counts = {6: 3, 7: 1} if parameters else {6: 3}
    network = {9: "simple", 10: 2, 11: 128, 15: behavior["Config"]}
    assert received(link) == [
        (URL.format("Environment"), versions | counts | {5: "cpu", 8: environment["RunOptions"]}),
        (URL.format("Behavior"), {1: digest("B"), 2: "ppo"} | network | dict.fromkeys(fields, 1)),
    ]


@pytest.mark.parametrize(("asked", "able"), list(itertools.product([False, True], repeat=2)))
def test_only_the_first_player_is_told_and_only_if_asked_and_able(tmp_path, asked, able):
    script = [hello(training_analytics=able), READY, STEP, STEP, None]
    with fake_unity(script, script, num_envs=2) as (env, links):
        play_a_step(env)
        start_session(env, tmp_path, send_analytics=asked)
        play_a_step(env)
    assert [len(received(link)) for link in links] == [2 * (asked and able), 0]


def test_a_first_player_that_is_late_or_restarted_is_told_as_well(tmp_path):
    script = [hello(training_analytics=True), READY, STEP]
    scripts = [None, *script, b"\xff"], [*script, None], [*script, None]
    with fake_unity(*scripts, num_envs=2, max_lifetime_restarts=1) as (env, links):
        play_a_step(env)
        start_session(env, tmp_path, send_analytics=True)
        links[0].call()
        play_a_step(env)
        assert list(play_a_step(env).lost_players) == [0]
    assert [len(received(link)) for link in links] == [2, 0, 2]
