"""The player talks over loopback to a scripted trainer."""

import itertools
import json
import socket
import struct
import subprocess
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import grpc
import numpy as np
import pytest

from tiltyard.config.sections.parameters import Constant, Gaussian, MultiRangeUniform, Uniform
from tiltyard.config.sections.settings import EngineSettings, EnvSettings
from tiltyard.envs.environment import Actions, Aggregation, GameClosed, Stat, Steps, Tick
from tiltyard.envs.local import open_local
from tiltyard.envs.unity.environment import UnityEnvironment
from tiltyard.envs.unity.player import serving as player
from tiltyard.envs.unity.player.serving import Timing, serve
from tiltyard.envs.unity.protocol import schema
from tiltyard.errors import GameError
from tiltyard.specs import ActionSpec, BehaviorSpec, SensorSpec

PARAMETERS = uuid.UUID("534c891e-810f-11ea-a9d0-822485860400")
STATS = uuid.UUID("a1d8f7b7-cec8-50f9-b78b-d3e165a78520")
PROGRAM = Path(sys.executable).with_name("tiltyard-player")
RESET = {"command": schema.Command.RESET}
SPEC = BehaviorSpec((SensorSpec("state", (1,)),), ActionSpec(1, (9,)))


@pytest.fixture
def trainer():
    """Starts a trainer that greets, gives these `RLInput`s in turn, and then closes."""
    servers = []

    def start(*replies):
        greeting = {"rl_initialization_input": {"seed": 11, "num_areas": 3}}
        inputs = iter([greeting, *({"rl_input": reply} for reply in replies)])
        heard = []

        def exchange(request, context):
            heard.append(request)
            answer = next(inputs, None)
            return schema.UnityMessage(
                header={"status": 200 if answer else 400}, unity_input=answer
            )

        handler = grpc.unary_unary_rpc_method_handler(
            exchange, schema.UnityMessage.FromString, schema.UnityMessage.SerializeToString
        )
        service = grpc.method_handlers_generic_handler(schema.SERVICE, {schema.METHOD: handler})
        server = grpc.server(ThreadPoolExecutor(1), [service])
        port = server.add_insecure_port("127.0.0.1:0")
        server.start()
        servers.append(server)
        return SimpleNamespace(port=port, heard=heard)

    yield start
    for server in servers:
        server.stop(None).wait()


class Script:
    """An environment that gives these ticks, or raises them, and notes what it is told."""

    def __init__(self, *ticks):
        self.specs = {"A": SPEC, "B": SPEC}
        self.ticks = iter(ticks)
        self.calls, self.actions, self.parameters = [], [], {}

    def open(self, seed, areas):
        self.calls.append(f"open {seed} {areas}")
        return self

    def set_parameters(self, parameters):
        self.calls.append("set_parameters")
        self.parameters |= parameters

    def reset(self):
        self.calls.append("reset")

    def receive(self):
        if isinstance(tick := next(self.ticks), BaseException):
            raise tick
        return tick

    def send(self, actions):
        self.calls.append("send")
        self.actions.append(actions)

    def close(self):
        self.calls.append("close")


def steps(ids, ended=0, team=None):
    ids = np.array(ids)
    observations = (ids[:, None].astype(np.float32),)
    terminated = np.arange(len(ids)) < ended
    team = team and np.array(team)
    return Steps(ended, ids, observations, np.zeros(len(ids), np.float32), terminated, team=team)


def answer(choices):
    """An `RLInput` in which a choice of n comes with the continuous value n / 8."""

    def action(n):
        return {"continuous_actions": struct.pack("<f", n / 8), "discrete_actions": [n]}

    lists = {key: {"value": [action(n) for n in chosen]} for key, chosen in choices.items()}
    return {"agent_actions": [{"key": key, "value": value} for key, value in lists.items()]}


def listed(message):
    entries = message.unity_output.rl_output.agent_infos
    return {entry.key: [record.id for record in entry.value.value] for entry in entries}


def brains(message):
    return message.unity_output.rl_initialization_output.brain_parameters


def frame(channel, name, body):
    payload = struct.pack("<i", len(name)) + name.encode() + body
    return channel.bytes_le + struct.pack("<i", len(payload)) + payload


def test_handshake_then_each_behavior_is_announced_once(trainer):
    only_a, only_b = Tick({"A": steps([0, 1])}), Tick({"B": steps([2])})
    game, remote = Script(only_a, only_a, only_b, only_a), trainer(RESET, {}, RESET, {})
    serve(game.open, port=remote.port)

    hello, second, *later = remote.heard
    greeting = hello.unity_output.rl_initialization_output
    assert (greeting.name, greeting.communication_version) == ("AcademySingleton", "1.5.0")
    assert greeting.capabilities.hybrid_actions
    assert not greeting.brain_parameters
    assert second == schema.UnityMessage(header={"status": 200})
    names = [[brain.brain_name for brain in brains(message)] for message in later]
    assert names == [["A?team=0"], [], ["B?team=0"], []]
    actions = brains(later[0])[0].action_spec
    assert (actions.num_continuous_actions, actions.discrete_branch_sizes) == (1, [9])
    assert listed(later[2]) == {"A?team=0": [], "B?team=0": [2]}
    assert game.calls == ["open 11 3", "reset", "send", "reset", "send", "close"]


def test_teams_get_their_own_lists_and_each_agent_its_own_action(trainer):
    tick = Tick({"A": steps([5, 1, 2, 3, 4, 5], ended=1, team=[1, 1, 0, 1, 0, 1])})
    game = Script(tick, tick)
    remote = trainer(RESET, answer({"A?team=1": [1, 3, 5], "A?team=0": [2, 4]}))
    serve(game.open, port=remote.port)

    assert listed(remote.heard[2]) == {"A?team=0": [2, 4], "A?team=1": [5, 1, 3, 5]}
    lists = remote.heard[2].unity_output.rl_output.agent_infos
    assert [r.done for entry in lists for r in entry.value.value] == [0, 0, 1, 0, 0, 0]
    assert game.actions[0]["A"].discrete.ravel().tolist() == [1, 2, 3, 4, 5]
    assert (game.actions[0]["A"].continuous.ravel() * 8).tolist() == [1, 2, 3, 4, 5]


def test_parameters_arrive_before_the_reset(trainer):
    frames = [
        frame(PARAMETERS, "a", struct.pack("<if", 0, 2.5)),
        frame(uuid.UUID(int=1), "for a channel that the player lacks", b""),
        frame(PARAMETERS, "b", struct.pack("<iiiff", 1, 7, 0, 1, 2)),
        frame(PARAMETERS, "c", struct.pack("<iiiff", 1, 8, 1, 3, 4)),
        frame(PARAMETERS, "d", struct.pack("<iiii4f", 1, 9, 2, 4, 0, 1, 5, 6)),
    ]
    game = Script(Tick({"A": steps([0])}))
    serve(game.open, port=trainer({**RESET, "side_channel": b"".join(frames)}).port)
    assert game.calls[1:3] == ["set_parameters", "reset"]
    assert game.parameters == {
        "a": Constant(value=2.5),
        "b": Uniform(seed=7, min_value=1, max_value=2),
        "c": Gaussian(seed=8, mean=3, st_dev=4),
        "d": MultiRangeUniform(seed=9, intervals=((0, 1), (5, 6))),
    }


def test_stats_wait_for_the_next_agent_record(trainer):
    quiet = Tick({}, [Stat("Goals", 1, Aggregation.SUM)])
    game, remote = Script(quiet, Tick({"A": steps([0])}, [Stat("Speed", 0.5)])), trainer(RESET)
    serve(game.open, port=remote.port)
    assert remote.heard[2].unity_output.rl_output.side_channel == (
        frame(STATS, "Goals", struct.pack("<fi", 1, 2))
        + frame(STATS, "Speed", struct.pack("<fi", 0.5, 0))
    )


def test_timing_runs_from_the_first_answer_to_the_last(trainer, monkeypatch):
    waits = []
    clock = SimpleNamespace(perf_counter=itertools.count(100).__next__, sleep=waits.append)
    monkeypatch.setattr(player, "time", clock)
    game = Script(*[Tick({"A": steps([0, 0, 1], ended=1)})] * 4)
    timing = serve(game.open, port=trainer(RESET, {}, {}, {}).port, step_delay=0.25)
    assert timing == Timing(agent_steps=4, seconds=2)
    assert waits == [0.25] * 4


def test_the_quit_command_gets_no_further_call(trainer):
    game, remote = Script(Tick({"A": steps([0])})), trainer(RESET, {"command": 2})
    serve(game.open, port=remote.port)
    assert len(remote.heard) == 3
    assert game.calls[-2:] == ["reset", "close"]


@pytest.mark.parametrize("ending", [GameClosed(), KeyboardInterrupt()])
def test_a_game_that_is_closed_announces_that_it_quits(trainer, ending):
    remote = trainer(RESET)
    serve(Script(ending).open, port=remote.port)
    assert remote.heard[-1] == schema.UnityMessage(header={"status": 400})


def test_a_game_that_breaks_does_not_look_like_a_clean_exit(trainer):
    game, remote = Script(GameError("broken")), trainer(RESET)
    with pytest.raises(GameError, match="broken"):
        serve(game.open, port=remote.port)
    assert [message.header.status for message in remote.heard] == [200, 200]
    assert game.calls[-1] == "close"


def test_a_step_too_large_for_the_trainer_is_an_error(trainer):
    game = Script(Tick({"A": steps(range(200_000))}))
    with pytest.raises(GameError, match="Use fewer agents"):
        serve(game.open, port=trainer(RESET).port)


def test_no_trainer():
    with socket.socket() as ours_but_not_listening:
        ours_but_not_listening.bind(("127.0.0.1", 0))
        port = ours_but_not_listening.getsockname()[1]
        with pytest.raises(GameError, match=f"No trainer answered on port {port}"):
            serve(Script().open, port=port)


def run_program(*args):
    return subprocess.run([PROGRAM, *map(str, args)], capture_output=True, text=True, timeout=60)


def test_the_program_takes_unity_s_arguments_anywhere(trainer, tmp_path):
    remote, log, timing = trainer(RESET, {}, {}, {}), tmp_path / "logs/0.log", tmp_path / "t.json"
    before = ["-nographics", "--mlagents-port", remote.port, "-logFile", log]
    process = run_program(*before, "game:ball", "-batchmode", "agents=2", "--timing", timing)
    assert process.returncode == 0, process.stderr
    assert "seed 11" in log.read_text(encoding="utf-8")
    assert json.loads(timing.read_text(encoding="utf-8"))["agent_steps"] == 2 * 6

    game = open_local("game:ball", ["agents=2"], copies=3, seed=11)
    game.reset()
    (entry,) = remote.heard[2].unity_output.rl_output.agent_infos
    sent = b"".join(record.observations[0].float_data.data for record in entry.value.value)
    assert sent == game.receive().steps["3DBall"].observations[0].tobytes()


def test_a_mistyped_game_is_logged_and_the_trainer_left_alone(trainer, tmp_path):
    remote, log = trainer(), tmp_path / "player.log"
    process = run_program("game:bal", "--mlagents-port", remote.port, "-logfile", log)
    assert (process.returncode, remote.heard) == (1, [])
    assert "'bal'" in process.stderr
    assert log.read_text(encoding="utf-8") == process.stderr


@pytest.mark.parametrize("flag", ["--mlagents-port=70000", "--step-delay=-1", "--step-delay=nan"])
def test_bad_numbers_are_refused(flag):
    process = run_program("game:ball", flag)
    assert process.returncode == 2
    assert "must be" in process.stderr


def test_the_player_loads_no_torch():
    modules = "tiltyard.cli.player, tiltyard.envs.unity.player.serving, tiltyard.envs.games.catalog"
    code = f"import sys, {modules}; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("name", ["game:ball", "game:grid", "game:entities"])
def test_a_served_game_is_the_same_game(name, tmp_path):
    settings = EnvSettings(env_path=str(PROGRAM), env_args=(name, "agents=3"))
    served = UnityEnvironment(settings, EngineSettings(), seed=5, log_folder=tmp_path)
    direct = open_local(name, ["agents=3"], seed=5)
    ((behavior, spec),) = direct.specs.items()
    rng, ended = np.random.default_rng(0), 0
    with closing(served):
        served.reset()
        direct.reset()
        for _ in range(120):
            got, expected = (game.receive().steps[behavior] for game in (served, direct))
            for column in ("ended", "agent_id", "observations", "reward", "terminated"):
                np.testing.assert_equal(getattr(got, column), getattr(expected, column))
            ended += got.ended
            continuous = rng.uniform(-1, 1, (3, spec.actions.continuous)).astype(np.float32)
            discrete = np.zeros((3, len(spec.actions.branches)), np.int64)
            if expected.action_mask is not None:
                allowed = expected.action_mask[got.ended :]
                np.testing.assert_equal(got.action_mask[got.ended :], allowed)
                discrete[:, 0] = allowed.argmax(axis=1)
            for game in (served, direct):
                game.send({behavior: Actions(continuous, discrete)})
        assert served.specs == direct.specs
    assert ended
