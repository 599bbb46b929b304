"""Seeded `mlagents_envs` scripts, which run unchanged on upstream's Python and on Tiltyard's.

    python low_level_script.py SCRIPT STEPS OUTPUT.npz BUILD [ARGUMENT ...]

It saves all that the script saw, in order, as named arrays.
"""

import socket
import sys
import time
from pathlib import Path

import numpy as np
import upstream_launcher  # noqa: F401 (keeps upstream's server on loopback)

import mlagents_envs
from mlagents_envs.base_env import ActionTuple
from mlagents_envs.environment import UnityEnvironment
from mlagents_envs.exception import UnityException
from mlagents_envs.side_channel.engine_configuration_channel import (
    EngineConfig,
    EngineConfigurationChannel,
)
from mlagents_envs.side_channel.environment_parameters_channel import EnvironmentParametersChannel
from mlagents_envs.side_channel.stats_side_channel import StatsSideChannel

IS_UPSTREAM = Path(mlagents_envs.__file__).with_name("rpc_utils.py").is_file()
if IS_UPSTREAM:  # or importing its wrappers would download a list of example games
    from mlagents_envs.registry import default_registry

    default_registry.clear()

SEEN = {}


def note(label, value):
    SEEN[f"{len(SEEN)} {label}"] = np.array(value)


def note_specs(env):
    note("behaviors", list(env.behavior_specs))
    for name, (sensors, actions) in env.behavior_specs.items():
        note(f"{name} actions", [actions.continuous_size, *actions.discrete_branches])
        for each in sensors:
            properties = [int(axis) for axis in each.dimension_property]
            note(f"{name} sensor", str([each.name, each.shape, properties, each.observation_type]))


def note_steps(steps, spec):
    """Both a batch and one agent's row have these fields."""
    kind = type(steps).__name__
    for sensor, values in zip(spec.observation_specs, steps.obs, strict=True):
        note(f"{kind}.obs {sensor.name}", values)
    for field in ("agent_id", "reward", "group_id", "group_reward", "interrupted"):
        if hasattr(steps, field):
            note(f"{kind}.{field}", getattr(steps, field))
    masks = getattr(steps, "action_mask", None)
    note(f"{kind} has masks", masks is not None)
    for mask in masks or ():
        note(f"{kind}.action_mask", mask)


def low_level(env, steps, engine, parameters, stats):
    """Acts for whole behaviors, for single agents and not at all, with resets and parameters."""
    note("hybrid actions", env.academy_capabilities.hybridActions)
    engine.set_configuration(EngineConfig.default_config())
    engine.set_configuration_parameters(time_scale=3.5)
    parameters.set_float_parameter("goal_radius", 0.6)
    env.reset()
    changes = [
        lambda: parameters.set_uniform_sampler_parameters("goal_radius", 0.3, 0.9, 1),
        lambda: parameters.set_gaussian_sampler_parameters("goal_radius", 0.7, 0.1, -2),
        lambda: parameters.set_multirangeuniform_sampler_parameters(
            "goal_radius", [(0.2, 0.3), (0.8, 0.9)], 3
        ),
    ]
    for step in range(steps):
        note_specs(env)
        for name, spec in env.behavior_specs.items():
            deciding, ended = env.get_steps(name)
            for batch in (deciding, ended):
                note_steps(batch, spec)
                for agent in list(batch)[:1]:
                    note_steps(batch[agent], spec)
            if step % 7 < 5:
                env.set_actions(name, spec.action_spec.random_action(len(deciding)))
            for agent in list(deciding)[:: 2 if step % 7 in (4, 5) else 99]:
                env.set_action_for_agent(name, agent, spec.action_spec.random_action(1))
        for name, values in stats.get_and_reset_stats().items():
            note(f"statistic {name}", [(value, method.value) for value, method in values])
        if step % 60 == 59:
            changes[step // 60 % 3]()
        env.reset() if step % 101 == 100 else env.step()


def gym(env, steps, *_):
    from mlagents_envs.envs.unity_gym_env import UnityToGymWrapper

    wrapped = UnityToGymWrapper(env, True, flatten_branched=True, allow_multiple_obs=True)
    (spec,) = env.behavior_specs.values()
    names = [each.name for each in spec.observation_specs if len(each.shape) == 3] + ["vectors"]
    note("shapes", str([box.shape for box in wrapped.observation_space]))
    space, done = wrapped.action_space, True
    for _ in range(steps):
        if done:
            observation, done = wrapped.reset() if IS_UPSTREAM else wrapped.reset()[0], False
        else:
            action = RANDOM.uniform(-1, 1, space.shape) if space.shape else RANDOM.randint(space.n)
            observation, reward, *ends, _ = wrapped.step(action)
            note("reward", float(reward))
            note("done", done := any(ends))
        for name, values in zip(names, observation, strict=False):
            note(f"obs {name}", values)


def parallel(env, steps, *_):
    """Each episode runs until an agent ends, since upstream then lets it carry on."""
    from mlagents_envs.envs.unity_parallel_env import UnityParallelEnv

    wrapped, has_ended = UnityParallelEnv(env), True
    for _ in range(steps):
        if has_ended:
            wrapped.reset()
        names = env.behavior_specs
        deciding = [f"{b}?agent_id={each}" for b in names for each in env.get_steps(b)[0]]
        # Upstream gives every branch the first one's choice.
        actions = {
            agent: np.full(wrapped.action_space(agent).shape, RANDOM.randint(2))
            for agent in sorted(deciding)
        }
        observations, rewards, *_, infos = wrapped.step(actions)
        has_ended = any(len(env.get_steps(behavior)[1]) for behavior in names)
        for agent in [] if has_ended else sorted(observations):
            if infos[agent].get("deciding", True):
                seen = observations[agent]
                note(f"{agent} obs", seen["observation"][0] if isinstance(seen, dict) else seen)
                note(f"{agent} reward", [float(rewards[agent]), infos[agent]["group_reward"]])
    return wrapped


def speed(env, steps, *_):
    """Agent steps a second, and this process's time for each `step`, after a warm-up."""
    env.reset()
    ((name, spec),) = env.behavior_specs.items()
    for count in (steps // 10, steps):
        decisions, start, cpu_start = 0, time.perf_counter(), time.process_time()
        for _ in range(count):
            deciding, _ = env.get_steps(name)
            actions = RANDOM.uniform(-1, 1, (len(deciding), spec.action_spec.continuous_size))
            env.set_actions(name, ActionTuple(actions))
            env.step()
            decisions += len(deciding)
    note("rate", decisions / (time.perf_counter() - start))
    note("milliseconds", 1000 * (time.process_time() - cpu_start) / steps)


RANDOM = np.random.RandomState(1)  # the generator whose numbers are the same in every NumPy

if __name__ == "__main__":
    script, steps, output, build, *arguments = sys.argv[1:]
    np.random.seed(1)  # noqa: NPY002 (which random_action draws from)
    channels = [EngineConfigurationChannel(), EnvironmentParametersChannel(), StatsSideChannel()]
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    game = UnityEnvironment(
        build,
        worker_id=2,
        base_port=port - 2,
        seed=-7,
        no_graphics=True,
        additional_args=arguments,
        side_channels=list(channels),
        log_folder=str(Path(output).parent),
    )
    try:  # A script returns its wrapper if that must be what closes the game.
        game = globals()[script](game, int(steps), *channels) or game
    except UnityException as error:
        note("error", type(error).__name__)
    game.close()
    np.savez(output, **SEEN)
