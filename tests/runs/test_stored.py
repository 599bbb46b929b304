"""Run folders that released versions wrote must open whole in every later one.

`stored/format-N` is never regenerated. A new format adds a folder, made by `write_stored_run`.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.learners.harness import make_trainer
from tests.networks.shapes import masks, observations
from tests.training.experts import Aim, Aimer, aim
from tests.training.synthetic import Synthetic, prepare, run, small
from tiltyard.acting.frozen import FrozenPolicy
from tiltyard.acting.policy import Policy
from tiltyard.playback.recording import write_episodes
from tiltyard.specs import ActionSpec, BehaviorSpec, SensorSpec

STORED = Path(__file__).with_name("stored")
VECTOR = SensorSpec("vector", (3,))
FRAMES = SensorSpec("frames", (2, 20, 20), "uint8", stack=2)
ACTIONS = ActionSpec(1, (2,))
SPECS = {
    "PPO": BehaviorSpec((VECTOR, FRAMES, SensorSpec("goal", (2,), is_goal=True)), ACTIONS),
    "POCA": BehaviorSpec((VECTOR,), ACTIONS),
    "SAC": BehaviorSpec((VECTOR, FRAMES), ACTIONS),
}
TINY = {"hidden_units": 4, "vis_encode_type": "fully_connected"}
MEMORY = {"memory": {"memory_size": 4, "sequence_length": 2}}


def config(max_steps):
    common = {"max_steps": max_steps, "keep_checkpoints": 1, "objective": {"episodes": 4}}
    lesson = {"behavior": "PPO", "measure": "progress", "threshold": 0.5}
    replay = {"buffer_size": 20, "steps_per_update": 20, "save_replay_buffer": True}
    signals = {"extrinsic": {}, "rnd": {"network_settings": TINY}}
    return {
        "behaviors": {
            "PPO": small(network_settings=TINY | {"vis_encode_type": "simple"}, **common),
            "POCA": small(
                "poca",
                network_settings=TINY | MEMORY,
                reward_signals=signals,
                self_play={"save_steps": 30, "team_change": 70, "window": 2},
                **common,
            ),
            "SAC": small(
                "sac", network_settings=TINY | {"hidden_units": 1}, hyperparameters=replay, **common
            ),
        },
        "environment_parameters": {
            "size": {
                "curriculum": [
                    {"name": "Small", "value": 1, "completion_criteria": lesson},
                    {"name": "Large", "value": 2},
                ]
            }
        },
    }


def game():
    return Synthetic(SPECS, {"POCA": [0, 0, 1, 1]})


def write_stored_run(version):
    run(game(), STORED, config(100), run_id=f"format-{version}")
    folder = STORED / f"format-{version}"
    for extra in [
        *folder.glob("*/*-*.*"),
        *folder.glob("*/events.*"),
        *folder.glob("*-best.onnx"),
        folder / "configuration.yaml",
    ]:
        extra.unlink()
    listing = "".join(f"{line}\n" for line in layers(folder / "run_logs"))
    (folder / "layers.txt").write_text(listing, encoding="utf-8")
    shutil.rmtree(folder / "run_logs")


@pytest.mark.parametrize("name", ["format-1"])
def test_a_stored_run_resumes_whole(tmp_path, caplog, name):
    shutil.copytree(STORED / name, tmp_path / name)
    loop = prepare(game(), tmp_path, config(160), run_id=name, resume=True)
    behaviors = {each: loop.setup.build_trainer(each, SPECS) for each in SPECS}

    assert caplog.messages == []  # no part started afresh
    assert (loop.curriculum.lessons, loop.league.teams) == ({"size": 1}, [1, 0])
    assert len(behaviors["POCA"].self_play.snapshots) == 2
    assert behaviors["SAC"].learner.buffer.steps == 20
    for each, spec in SPECS.items():
        trainer, random = behaviors[each], np.random.default_rng(0)
        assert trainer.step > 100
        assert None not in (behaviors[each].scores.score, behaviors[each].scores.best)
        exported = FrozenPolicy(STORED / name / f"{each}.onnx", spec, random, deterministic=True)
        inputs = observations(spec, 5), masks(spec, 5), np.ones((5, exported.memory_size), "f4")
        then = exported.act(*inputs).actions
        now = Policy(trainer.actor, random, deterministic=True).act(*inputs).actions
        np.testing.assert_allclose(now.continuous, then.continuous, atol=1e-6)

    resumed = prepare(game(), tmp_path, config(260), run_id=name, resume=True).run()
    assert all(each.steps > 260 for each in resumed.behaviors.values())


def layers(folder):
    """The name and shape of every tensor, with all the parts that are too large to store whole."""
    with (folder / "aim.demo").open("wb") as file:
        write_episodes(aim(), lambda name, spec: Aimer(), file, 4)
    demo = {"demo_path": str(folder / "aim.demo")}
    signals = {"curiosity": {}, "gail": demo | {"use_actions": True, "use_vail": True}}
    sensors = SensorSpec("entities", (4, 3)), SensorSpec("camera", (3, 20, 20), "uint8")
    trainers = [
        make_trainer(
            sensors=Aim.spec.sensors,
            actions=Aim.spec.actions,
            reward_signals=signals,
            behavioral_cloning=demo,
        ),
        make_trainer(
            sensors=sensors,
            network={"vis_encode_type": "resnet"},
            hyperparameters={"shared_critic": True},
        ),
    ]
    return [
        f"{part}.{name} {list(getattr(value, 'shape', ()))}"
        for trainer in trainers
        for part, state in trainer.checkpoint().parts.items()
        for name, value in state.items()
    ]


def test_layers_keep_the_names_under_which_they_were_saved(tmp_path):
    stored = (STORED / "format-1" / "layers.txt").read_text(encoding="utf-8").splitlines()
    assert sorted(layers(tmp_path)) == sorted(stored)
