import subprocess
import sys
from dataclasses import astuple

import numpy as np
import pytest

from tests.envs.playing import discrete, play
from tiltyard.config.game_names import is_local
from tiltyard.envs.local import open_local
from tiltyard.errors import TiltyardError

NAMES = [
    "game:ball",
    "game:grid",
    "game:corridor",
    "game:entities",
    "gym:CartPole-v1",
    "gym:Pendulum-v1",
    "gym:Blackjack-v1",
    "gym:tests.envs.robot:Robot-v0",
]


@pytest.mark.parametrize("name", NAMES)
def test_steps_keep_to_the_protocol(name):
    env = open_local(name, copies=2)
    (spec,) = env.specs.values()
    everyone = list(range(24 if name.startswith("game") else 2))
    history = [(steps, astuple(steps)) for steps in play(env, 205)]
    assert any(steps.ended for steps, _ in history)
    for steps, as_received in history:
        np.testing.assert_equal(astuple(steps), as_received)
        for sensor, column in zip(spec.sensors, steps.observations, strict=True):
            assert (column.shape, column.dtype) == ((len(steps), *sensor.shape), sensor.dtype)
        assert (steps.agent_id.dtype, steps.reward.dtype) == (np.int64, np.float32)
        assert steps.agent_id[steps.ended :].tolist() == everyone
        assert not steps.terminated[steps.ended :].any()
        assert not steps.reward[steps.ended + steps.agent_id[: steps.ended]].any()
    env.close()
    env.close()


@pytest.mark.parametrize("name", NAMES)
def test_the_seed_decides_everything(name):
    def trace(seed):
        history = play(open_local(name, copies=2, seed=seed), 60)
        return b"".join(column.tobytes() for steps in history for column in steps.observations)

    assert trace(1) == trace(1)
    assert trace(1) != trace(2)


def test_only_prefixed_names_are_local():
    assert all(map(is_local, NAMES))
    assert not any(map(is_local, ["game", "builds/game:1", r"C:\gym.exe"]))


def test_games_load_without_gymnasium():
    script = (
        "import sys; from tiltyard.envs.local import open_local; open_local('game:ball');"
        "sys.exit('gymnasium' in sys.modules or 'torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


@pytest.mark.parametrize("no", ["false", "False"])
def test_options_are_json_or_text(no):
    env = open_local("gym:FrozenLake-v1", ["map_name=8x8", f"is_slippery={no}"], copies=20)
    _, moved = play(env, 2, lambda *_: discrete([2] * 20))
    assert moved.observations[0].shape == (20, 64)
    assert moved.observations[0].argmax(1).tolist() == [1] * 20


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("ball", [], "game:NAME or gym:ID"),
        ("game:bal", [], "Did you mean .?ball"),
        ("game:corridor", ["lenght=3"], "Did you mean .?length"),
        ("game:corridor", ["length=1"], "length=2 or more"),
        ("game:ball", ["agents=0"], "whole number above 0"),
        ("game:ball", ["agents=many"], "whole number above 0"),
        ("game:ball", ["agents=100000000"], "at most 100,000 for agents"),
        ("game:corridor", ["length=1000000000000"], "at most 100,000 for length"),
        ("game:ball", ["--agents"], "key=value"),
        ("gym:Cartpole-v1", [], "Did you mean .?CartPole-v1"),
        ("gym:CartPole-v9", [], "Did you mean .?CartPole-v"),
        ("gym:", [], "cannot make"),
        ("gym:no_such_module:Thing-v0", [], "Cannot import no_such_module"),
        ("gym:./thing.py:Thing-v0", [], "not a module name"),
        ("gym:FrozenLake-v1", ["is_slipery=true"], "Did you mean .?is_slippery"),
        ("gym:FrozenLake-v1", ["map_name=9x9"], "KeyError.*Check --env-args"),
    ],
)
def test_mistakes_are_explained(name, options, message):
    with pytest.raises(TiltyardError, match=message):
        open_local(name, options)


def test_the_agents_of_all_copies_count_towards_the_limit():
    with pytest.raises(TiltyardError, match=r"120,000,000 agents .* --num-envs"):
        open_local("game:ball", copies=10**7)
