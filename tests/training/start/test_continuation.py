"""A resume is a true continuation."""

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

import tiltyard
from tests.networks.shapes import HYBRID, observations
from tests.training.judging.test_scores import best_step, paying, peak
from tests.training.judging.test_scores import config as judged
from tests.training.start.test_resume import config, contents, saved, started
from tests.training.synthetic import SPEC, Synthetic, fail_with, prepare, run, small
from tiltyard.acting.policy import Policy
from tiltyard.config.loading import load_settings
from tiltyard.errors import RunError
from tiltyard.reports.history import EVENT_FILES, read_history
from tiltyard.runs.reporting.statistics import REWARD
from tiltyard.specs import BehaviorSpec, SensorSpec
from tiltyard.training.curriculum import Curriculum

TUNED = small(hyperparameters={"batch_size": 32}, reward_signals={"extrinsic": {"gamma": 0.95}})


def test_without_a_config_it_has_the_runs_own_settings_and_game(tmp_path):
    flags = {"results_dir": str(tmp_path), "quiet": True}
    tiltyard.train({"default_settings": TUNED}, env="game:corridor", env_args=["length=3"], **flags)
    before = load_settings(tmp_path / "ppo" / "configuration.yaml")
    (tmp_path / "ppo").rename(tmp_path / "moved")

    assert tiltyard.train(run_id="moved", resume=True, **flags).finished
    after = load_settings(tmp_path / "moved" / "configuration.yaml")
    assert after == before.replacing("checkpoint_settings", run_id="moved")
    assert not (tmp_path / "ppo").exists()

    flags = {"results_dir": str(tmp_path), "run_id": "moved", "resume": True}
    for game, path in [("game:ball", "game:ball"), ("none", None)]:
        env = load_settings(env=game, **flags).env_settings
        assert (env.env_path, env.env_args) == (path, None)


def test_without_configuration_yaml_it_has_the_checkpoints_settings(tmp_path):
    run(Synthetic(), tmp_path, {"default_settings": TUNED})
    (tmp_path / "ppo" / "configuration.yaml").unlink()
    trainer = started(tmp_path, {"default_settings": {}}, resume=True)
    assert trainer.settings == saved(tmp_path).settings


def test_with_a_config_it_says_what_differs_and_keeps_the_earlier_one(tmp_path, log):
    run(Synthetic(), tmp_path, {"default_settings": TUNED})
    earlier = (tmp_path / "ppo" / "configuration.yaml").read_bytes()
    run(Synthetic(), tmp_path, config(), resume=True, time_scale=5)
    assert [each.splitlines()[1:] for each in log.messages if "other settings" in each] == [
        ["  engine_settings.time_scale: 20.0 -> 5.0"],
        [
            "  hyperparameters.batch_size: 32 -> 16",
            "  reward_signals.extrinsic.gamma: 0.95 -> 0.99",
        ],
    ]
    run(Synthetic(), tmp_path, config(), resume=True, time_scale=5)
    assert [each.read_bytes() for each in tmp_path.glob("ppo/run_logs/earlier*/*")] == [earlier]


def test_another_game_is_refused_unless_the_config_adds_its_behavior(tmp_path):
    run(Synthetic(), tmp_path)
    before = contents(tmp_path)
    with pytest.raises(RunError, match="trained Test, but this game has Other"):
        run(Synthetic({"Other": SPEC}), tmp_path, resume=True)
    assert contents(tmp_path) == before
    both = {"behaviors": {"Test": small(), "Other": small()}}
    assert prepare(Synthetic({"Other": SPEC}), tmp_path, both, resume=True).run().finished


def test_inference_before_the_first_save_says_that_there_is_no_checkpoint(tmp_path):
    def play(tick):
        with pytest.raises(RunError, match="has no checkpoint yet"):
            run(Synthetic(), tmp_path, resume=True, inference=True)
        raise KeyboardInterrupt

    assert not prepare(Synthetic(events={3: play}), tmp_path).run().finished


def test_a_fault_in_the_code_that_loads_is_not_blamed_on_the_file(tmp_path, monkeypatch):
    run(Synthetic(), tmp_path)
    monkeypatch.setattr(Curriculum, "load_state_dict", lambda self, state: state.no_such_name)
    with pytest.raises(AttributeError, match="no_such_name"):
        started(tmp_path, resume=True)


VECTORS = [SensorSpec("a", (3,)), SensorSpec("b", (3,))]
EVERY_KIND = [
    *VECTORS,
    *(SensorSpec(name, (2,), is_goal=True) for name in "cd"),
    *(SensorSpec(name, (1, 5, 5), "uint8") for name in "ef"),
    *(SensorSpec(name, (3, 2)) for name in "gh"),
]


@pytest.mark.parametrize(
    ("kind", "sensors", "layers"),
    [("ppo", VECTORS, 2), ("ppo", EVERY_KIND, 1), ("poca", EVERY_KIND, 2), ("sac", EVERY_KIND, 2)],
)
def test_renamed_and_reordered_sensors_keep_their_meaning(tmp_path, log, kind, sensors, layers):
    network = {"num_layers": layers, "vis_encode_type": "fully_connected"}
    pace = {"steps_per_update": 20} if kind == "sac" else {}
    settings = config(kind, max_steps=90, network_settings=network, hyperparameters=pace)
    if sensors is VECTORS:
        own = {"strength": 1.0, "network_settings": {"hidden_units": 8, "normalize": True}}
        settings["default_settings"]["reward_signals"] = {"curiosity": own, "rnd": own}
    old_spec = BehaviorSpec(tuple(sensors), HYBRID)
    new_spec = BehaviorSpec((*sensors[:0:-1], SensorSpec("z", (3,))), HYBRID)
    run(Synthetic({"Test": old_spec}), tmp_path, settings)
    longer = {"default_settings": settings["default_settings"] | {"max_steps": 900}}
    old, new = (started(tmp_path, longer, each, resume=True) for each in (old_spec, new_spec))
    assert "'z' is taken to be the former 'a'" in log.text

    # One more update on the same steps needs every network and every moment to have moved along.
    for trainer, order in [(old, 1), (new, -1)]:
        game = Synthetic({"Test": old_spec})
        game.reset()
        for _ in range(24):
            steps = game.receive().steps["Test"]
            steps.observations = steps.observations[::order]
            game.send(trainer.act(steps))
            trainer.record()
            trainer.learn_if_due()
        assert trainer.updates
    seen, memory = observations(old_spec, 6), np.empty((6, 0), np.float32)
    torch.testing.assert_close(
        Policy(new.collector.actor, new.random).act(seen[::-1], None, memory).distribution,
        Policy(old.collector.actor, old.random).act(seen, None, memory).distribution,
        rtol=1e-3,
        atol=1e-4,
    )


def test_sensors_that_cannot_be_told_apart_stop_the_resume(tmp_path):
    run(Synthetic({"Test": BehaviorSpec(tuple(VECTORS), HYBRID)}), tmp_path, config(max_steps=10))
    renamed = BehaviorSpec((SensorSpec("x", (3,)), SensorSpec("y", (3,))), HYBRID)
    with pytest.raises(RunError, match=r"sensor 'x' .* could be the former 'a' or 'b'"):
        started(tmp_path, spec=renamed, resume=True)


@pytest.mark.parametrize(
    ("reward", "flags", "reason"),
    [
        (-900, {}, "as if the game had changed"),
        (100, {}, "as if the game had changed"),
        (-100, {"env_args": ["x=1"]}, "game's settings"),
    ],
)
def test_after_a_change_the_best_is_chosen_anew_and_its_file_is_kept(
    tmp_path, log, reward, flags, reason
):
    prepare(paying(peak), tmp_path, judged()).run()
    earlier = (tmp_path / "ppo" / "Test-best.onnx").read_bytes()
    prepare(paying(lambda step: reward), tmp_path, judged(1500), resume=True, **flags).run()
    assert best_step(tmp_path) > 1000
    assert (tmp_path / "ppo" / "Test" / "earlier-best" / "Test-best.onnx").read_bytes() == earlier
    assert reason in log.text


def test_smaller_rewards_are_noticed_in_a_game_whose_mean_hides_them(tmp_path, log):
    def coin_flips(scale, seed):
        flips = np.random.default_rng(seed)
        return paying(lambda step: scale * flips.choice([-1, 1], 4, p=[0.4, 0.6]))

    prepare(coin_flips(1, 0), tmp_path, judged(episodes=40)).run()
    prepare(coin_flips(1, 1), tmp_path, judged(1500, episodes=40), resume=True).run()
    assert "changed" not in log.text
    prepare(coin_flips(0.1, 2), tmp_path, judged(2000, episodes=40), resume=True).run()
    assert best_step(tmp_path) > 1500
    assert "as if the game had changed" in log.text


def test_the_run_of_the_first_release_is_untrained_if_adam_never_stepped(tmp_path):
    for run_id, steps in [("early", 40), ("late", 200)]:
        run(Synthetic(), tmp_path, config(max_steps=steps), run_id=run_id)
        del (checkpoint := saved(tmp_path, run_id)).progress["is_trained"]
        assert checkpoint.is_trained == (run_id == "late")


def plotted(folder):
    return [event.step for event in EventAccumulator(str(folder)).Reload().Tensors(REWARD)]


def test_tensorboards_python_loader_drops_what_a_killed_run_logged_last(tmp_path):
    settings = config(max_steps=400, checkpoint_interval=200)
    run(Synthetic(events={90: fail_with(KeyboardInterrupt())}), tmp_path, settings)
    run(Synthetic(), tmp_path, settings, resume_from="200")
    assert plotted(tmp_path / "ppo" / "Test") == [100, 200, 300, 400]


def test_a_briefly_full_disk_costs_no_summary(tmp_path, log):
    resource = pytest.importorskip("resource")
    folder, usual = tmp_path / "ppo" / "Test", resource.getrlimit(resource.RLIMIT_FSIZE)

    def fill(tick):
        size = next(folder.glob(EVENT_FILES)).stat().st_size
        resource.setrlimit(resource.RLIMIT_FSIZE, (size + 40, usual[1]))

    def free(tick):
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)

    try:
        run(Synthetic(events={40: fill, 60: free}), tmp_path, config(max_steps=400))
    finally:
        free(None)
    assert "Cannot write" in log.text
    steps = read_history(folder.glob(EVENT_FILES)).series[REWARD].steps.tolist()
    assert [step for step in steps if step % 100 == 0] == plotted(folder) == [100, 200, 300, 400]
