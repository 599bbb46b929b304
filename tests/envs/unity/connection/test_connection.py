"""What the environment asks of a connection, wherever its player is."""

import pickle

import pytest

from tests.envs.unity.fake_players import fake_unity, play_a_step
from tests.envs.unity.scripted import READY, agent, hello, step
from tiltyard.envs.unity.connection.connection import Launch, PlayerExit
from tiltyard.errors import GameError

START = (hello(), READY)
STEP = step([agent(0)])


def test_a_launch_is_plain_data_and_its_build_need_not_be_on_this_machine():
    with fake_unity([None], [None], num_envs=2, base_port=7000, env_args=["-a"]) as (
        _,
        connections,
    ):
        launch = pickle.loads(pickle.dumps(connections[1].launch))
    assert launch == Launch(1, "elsewhere/Game", ("-a",), 7001, None, True, None, False)


@pytest.mark.parametrize("fault", ["ending", "garbage", "silence"])
def test_a_lost_player_is_restarted_alone_and_its_late_calls_are_ignored(fault, caplog):
    def steady():
        yield from START
        while True:
            yield STEP

    faulty = [*START, STEP, b"\xff" if fault == "garbage" else None]
    fresh = [*START, step([agent(5)]), None]
    patience = 1 if fault == "silence" else 60
    settings = {"num_envs": 2, "max_lifetime_restarts": 1, "timeout_wait": patience}
    with fake_unity(steady(), faulty, fresh, **settings) as (env, connections):
        play_a_step(env)
        if fault == "ending":
            connections[1].end = PlayerExit("was lost with its machine", cleanly=False)
        while not (tick := play_a_step(env)).lost_players:
            pass
        assert list(tick.lost_players) == [1]
        connections[1].deliver(step([agent(9)]))
        seen = {each for _ in range(5) for each in play_a_step(env).steps["B"].agent_id.tolist()}
        assert seen == {0, (1 << 32) + 5}
        assert [(connection.launch.index, connection.grace) for connection in connections] == [
            (0, None),
            (1, 0),
            (1, None),
        ]
    assert "Player 1 failed at a step" in caplog.text
    assert connections[0].grace is not None


@pytest.mark.parametrize(
    ("calls", "phase", "fix"),
    [
        (0, "launch", "--no-graphics"),
        (1, "connection", "com.unity.ml-agents"),
        (2, "the first decision", "Decision Requester"),
        (3, "a step", "--timeout-wait"),
    ],
)
def test_a_time_out_gives_the_phase_the_fix_and_the_log(calls, phase, fix):
    script = [*(*START, STEP)[:calls], None]
    message = f"(?s)failed at {phase}: it timed out.*{fix}.*the log"
    with fake_unity(script, timeout_wait=0) as (env, _), pytest.raises(GameError, match=message):
        list(iter(lambda: play_a_step(env), None))
