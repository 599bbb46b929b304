"""The modules and private members that scripts use, though Unity's manual does not list them."""

import socket
import sys
import sysconfig
from pathlib import Path

import pytest

from mlagents_envs import env_utils, exception, rpc_communicator, timers
from mlagents_envs.environment import UnityEnvironment
from mlagents_envs.registry import UnityEnvRegistry, default_registry
from mlagents_envs.registry.base_registry_entry import BaseRegistryEntry
from tests.envs.unity.scripted import agent, step


def test_private_members_show_the_environments_state(connect):
    env, _ = connect(step([agent(4)]), file_name="Game", worker_id=2)
    assert env._is_first_message
    env.reset()
    (name,) = env._env_specs
    assert env._env_state[name] is env.get_steps(name)
    assert (env._worker_id, env._communicator.port, env._is_first_message) == (2, 5007, False)
    env._communicator.timeout_wait = 0.01
    assert env._player.timeout == 0.01
    env._close(0)
    with pytest.raises(exception.UnityEnvironmentException, match="closed"):
        env.reset()


def test_the_builds_process_can_be_watched():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    player = Path(sysconfig.get_path("scripts"), "tiltyard-player")
    env = UnityEnvironment(player, base_port=port, additional_args=["game:ball"])
    process = env._process
    was_running = process.poll() is None
    env.close()
    assert (was_running, process.poll() is None) == (True, False)


def test_a_subclass_chooses_the_builds_arguments(connect, monkeypatch):
    usual = UnityEnvironment._executable_args
    monkeypatch.setattr(UnityEnvironment, "_executable_args", lambda env: usual(env)[1:])
    _, game = connect(file_name="Game", no_graphics=True, additional_args=["-x"])
    assert game.launch.graphics
    assert game.launch.arguments == ("-batchmode", "--mlagents-port", "5005", "-x")


def test_an_override_that_is_never_called_gets_a_warning(connect, monkeypatch, caplog):
    connect()
    assert "never calls" not in caplog.text
    monkeypatch.setattr(UnityEnvironment, "_update_state", print, raising=False)
    monkeypatch.setattr(env_utils, "launch_executable", print)
    connect()
    assert "own _update_state, env_utils.launch_executable" in caplog.text


def test_the_check_of_versions_says_what_to_use():
    with pytest.raises(exception.UnityEnvironmentException, match="as it connects"):
        UnityEnvironment._check_communication_compatibility("1.5.0", "1.5.0", "3.0.0")


def test_errors_can_be_imported_from_the_communicators_module():
    assert rpc_communicator.UnityTimeOutException is exception.UnityTimeOutException


def test_a_builds_program_is_found_and_launched(tmp_path):
    assert env_utils.validate_environment_path(tmp_path / "Game") is None
    assert env_utils.launch_executable(sys.executable, ["-c", "raise SystemExit(3)"]).wait() == 3


def test_timers_nest_and_count():
    timers.reset_timers()
    inner = timers.timed(abs)
    with timers.hierarchical_timer("outer"):
        timers.set_gauge("size", inner(-2))
        timers.set_gauge("size", inner(1))
    tree = timers.get_timer_tree()
    outer = tree["children"]["outer"]
    assert (outer["count"], outer["children"]["abs"]["count"]) == (1, 2)
    assert tree["gauges"] == {"size": {"value": 1, "min": 1, "max": 2, "count": 2}}


def test_a_registry_has_only_a_scripts_own_entries():
    class Entry(BaseRegistryEntry):
        def make(self, **kwargs):
            return kwargs

    registry = UnityEnvRegistry()
    registry.register(Entry("Own", None, None))
    assert registry["Own"].make(seed=1) == {"seed": 1}
    with pytest.raises(KeyError, match="pass its path to UnityEnvironment"):
        default_registry["3DBall"]


@pytest.mark.parametrize(
    ("statement", "advice"),
    [
        ("from mlagents_envs.envs import StrikersVsGoalie", "pass its path"),
        ("import mlagents_envs.registry.remote_registry_entry", "pass its path"),
        ("from mlagents_envs.communicator_objects.command_pb2 import STEP", "Use UnityEnvironment"),
        ("from mlagents_envs.rpc_communicator import RpcCommunicator", "with UnityEnvironment"),
        ("from mlagents_envs.base_env import _ActionTupleBase", "Subclass ActionTuple"),
        ("from mlagents_envs.envs.unity_gym_env import GymStepResult", "five values"),
        ("from mlagents_envs.envs.env_helpers import _unwrap_batch_steps", "Use UnityParallelEnv"),
        ("from mlagents_envs.timers import TimerStack", "Use hierarchical_timer"),
        ("from mlagents import torch_utils", "Import torch itself"),
        ("from mlagents.trainers.settings import TrainerSettings", "tiltyard.train"),
        ("from mlagents.trainers.learn import TrainerController", "tiltyard.train"),
        ("from mlagents.trainers.learn import logger", "tiltyard.train"),
        ("from mlagents.envs.environment import UnityEnvironment", "Import from mlagents_envs"),
    ],
)
def test_what_is_absent_says_what_to_use(statement, advice):
    with pytest.raises(ImportError, match=advice):
        exec(statement)
