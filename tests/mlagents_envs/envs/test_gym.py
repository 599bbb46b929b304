import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env

from mlagents_envs.envs.unity_gym_env import UnityGymException, UnityToGymWrapper
from tests.envs.unity.scripted import actions_in, agent, floats, hello, step

BRANCHES = {"action_spec": {"discrete_branch_sizes": [2, 3]}}
ONE = step([agent(0)])


@pytest.mark.filterwarnings("ignore:.*(infinity|spec)")
def test_it_passes_gymnasiums_checks(connect):
    env, game = connect(*[ONE] * 40)
    wrapped = UnityToGymWrapper(env)
    check_env(wrapped, skip_render_check=True, skip_close_check=True)
    wrapped.close()
    wrapped.close()
    assert game.grace is not None


@pytest.mark.parametrize("interrupted", [False, True])
def test_an_end_is_reported_although_the_next_episode_has_begun(connect, interrupted):
    end = agent(0, floats([5]), reward=2, done=True, max_step_reached=interrupted)
    env, _ = connect(ONE, ONE, step({}), step([end, agent(0)]), step({}), ONE)
    wrapped = UnityToGymWrapper(env)
    observation, *results, info = wrapped.step([0, 0])
    assert (observation.tolist(), results) == ([5], [2, not interrupted, interrupted])
    assert info["step"].interrupted.tolist() == [interrupted]
    with pytest.raises(UnityGymException, match="Call reset"):
        wrapped.step([0, 0])
    assert wrapped.reset()[0].tolist() == [0]


def test_images_come_first_and_branches_can_be_flattened(connect, caplog):
    image = floats(np.arange(6).reshape(3, 1, 2) / 5, dimension_properties=[1, 2, 2])
    sensors = floats([1]), image, floats([[9, 9]], name="crowd"), floats([2, 3])
    call = step([agent(0, *sensors)], brain=BRANCHES)
    env, game = connect(*[call] * 5, greeting=hello("4.0.1"))
    wrapped = UnityToGymWrapper(env, True, flatten_branched=True, allow_multiple_obs=True)
    (picture, vector) = observation = wrapped.step(np.array(5))[0]
    assert actions_in(game.reply(-1)) == {"B?team=0": [([], [1, 2])]}
    assert (wrapped.action_space, vector.tolist()) == (spaces.Discrete(6), [1, 2, 3])
    assert observation in wrapped.observation_space
    assert picture.ravel().tolist() == [0, 51, 102, 153, 204, 255]
    assert wrapped.render().tolist() == [[[0, 102, 204], [51, 153, 255]]]
    assert "leaves out crowd" in caplog.text
    with pytest.raises(UnityGymException, match=r"6 is not in Discrete\(6\)"):
        wrapped.step(6)

    plain = UnityToGymWrapper(env)
    assert plain.observation_space == spaces.Box(0, 1, (3, 1, 2))
    assert plain.action_space == spaces.MultiDiscrete([2, 3])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (step([agent(0), agent(1)]), "2 agents"),
        (step({"A?team=0": [agent(0)], "B?team=0": [agent(1)]}), "behaviors A"),
        (step([agent(0, floats([[1]]))]), "no image and no vector"),
        (
            step(
                [agent(0)],
                brain={"action_spec": {"num_continuous_actions": 1, "discrete_branch_sizes": [2]}},
            ),
            "not all of one kind",
        ),
    ],
    ids=["agents", "behaviors", "sensors", "actions"],
)
def test_a_game_that_does_not_suit_is_explained(connect, call, message):
    with pytest.raises(UnityGymException, match=message):
        UnityToGymWrapper(connect(call, call)[0])
