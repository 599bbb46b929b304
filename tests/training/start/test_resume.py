import pickle
import shutil
from dataclasses import replace

import pytest
import torch

from tests.networks.shapes import MEMORY
from tests.training.synthetic import SPEC, Synthetic, fail_with, plain, prepare, run, small
from tiltyard.errors import RunError
from tiltyard.runs import files
from tiltyard.runs.checkpoints import read_checkpoint
from tiltyard.runs.folder import RunFolder
from tiltyard.specs import ActionSpec, SensorSpec


def config(kind="ppo", **settings):
    return {"default_settings": small(kind, **settings)}


def saved(folder, run_id="ppo"):
    return read_checkpoint(folder / run_id / "Test" / "checkpoint.pt")


def started(folder, settings=None, spec=SPEC, **flags):
    """The trainer as it is set up, before any step."""
    return prepare(Synthetic(), folder, settings, **flags).setup.build_trainer(
        "Test", {"Test": spec}
    )


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("kind", ["ppo", "poca", "sac"])
@pytest.mark.parametrize("network", [{}, {"memory": MEMORY}], ids=["plain", "memory"])
def test_resuming_restores_everything(tmp_path, kind, network):
    settings = config(kind, network_settings=network, max_steps=100)
    before = run(Synthetic(), tmp_path, settings).trainers["Test"]
    after = started(tmp_path, settings, resume=True)
    assert plain(vars(after.checkpoint())) == plain(vars(before.checkpoint()))
    fresh = started(tmp_path, settings, run_id="other").checkpoint()
    assert all(
        plain(part) != plain(saved(tmp_path).parts[name]) for name, part in fresh.parts.items()
    )


def test_a_backup_beside_a_behaviors_folder_is_not_resumed_in_its_place(tmp_path):
    run(Synthetic(), tmp_path, config(max_steps=20))
    for name in ("Old Test", "Test - Copy"):
        shutil.copytree(tmp_path / "ppo" / "Test", tmp_path / "ppo" / name)
    run(Synthetic(), tmp_path, config(max_steps=40), resume=True)
    assert started(tmp_path, resume=True).step == 44


def test_a_resumed_run_carries_on_to_a_higher_max_steps(tmp_path, log):
    run(Synthetic(), tmp_path)
    run(Synthetic(), tmp_path, config(max_steps=400), resume=True)
    assert "Resuming training from step 204." in log.messages
    assert [m.split(".")[1] for m in log.messages if "Step:" in m] == [
        f" Step: {step}" for step in (100, 200, 300, 400)
    ]
    assert saved(tmp_path).step == 404


@pytest.mark.parametrize("keeps_buffer", [False, True])
def test_sac_resumes_without_a_burst_of_updates(tmp_path, keeps_buffer):
    hyperparameters = {
        "steps_per_update": 4,
        "buffer_init_steps": 64,
        "save_replay_buffer": keeps_buffer,
    }
    run(Synthetic(), tmp_path, config("sac", hyperparameters=hyperparameters))
    longer = config("sac", hyperparameters=hyperparameters, max_steps=304)
    trainer = run(Synthetic(), tmp_path, longer, resume=True).trainers["Test"]
    # 100 more steps. Without its buffer, it spends the first 64 on filling a new one.
    assert trainer.learner.gradient_steps == (24 if keeps_buffer else 8)


def test_a_damaged_replay_file_costs_only_the_buffer(tmp_path, log):
    settings = config("sac", hyperparameters={"save_replay_buffer": True, "steps_per_update": 50})
    run(Synthetic(), tmp_path, settings)
    assert started(tmp_path, settings, resume=True).learner.buffer.steps == 64
    (tmp_path / "ppo" / "Test" / "last_replay_buffer.npz").write_bytes(b"PK")
    trainer = started(tmp_path, settings, resume=True)
    assert (trainer.step, trainer.learner.buffer.steps) == (204, 0)
    assert "The replay buffer starts empty" in log.text


def test_a_damaged_checkpoint_falls_back_to_the_one_before(tmp_path, log):
    run(Synthetic(), tmp_path, config(checkpoint_interval=150))
    folder = tmp_path / "ppo" / "Test"
    content = bytearray((folder / "checkpoint.pt").read_bytes())
    (folder / "checkpoint.pt").write_bytes(content[:-100])
    content[
        content.index(
            saved_bytes := read_checkpoint(folder / "Test-204.pt")
            .parts["actor"]["mean.weight"]
            .numpy()
            .tobytes()
        )
        + len(saved_bytes) // 2
    ] ^= 1
    (folder / "Test-204.pt").write_bytes(content)
    assert started(tmp_path, resume=True).step == 152
    assert log.text.count("is damaged") == 2


def test_initializing_takes_weights_and_optimiser_but_not_the_step(tmp_path):
    run(Synthetic(), tmp_path, run_id="first")
    by_path = config(init_path=str(tmp_path / "first" / "Test" / "checkpoint.pt"))
    for trainer in (
        started(tmp_path, initialize_from="first"),
        started(tmp_path, by_path),
        started(tmp_path, config(init_path="Test-204.pt"), initialize_from="first"),
    ):
        assert trainer.step == 0
        assert plain(trainer.checkpoint().parts) == plain(saved(tmp_path, "first").parts)
    run(Synthetic(), tmp_path, by_path)
    resumed = started(tmp_path, by_path, resume=True)
    assert plain(resumed.checkpoint().parts) == plain(saved(tmp_path).parts)


@pytest.mark.parametrize(
    ("settings", "spec", "complaint"),
    [
        (
            config(network_settings={"hidden_units": 12}),
            SPEC,
            r"body.layers.0.weight is \[8, 3\], not \[12, 3\]",
        ),
        (config(network_settings={"num_layers": 1}), SPEC, "extra actor.body.layers.2"),
        (config(network_settings={"normalize": False}), SPEC, "extra actor.normalizers"),
        (config(network_settings={"activation": "relu"}), SPEC, "activation is swish"),
        (config("sac"), SPEC, "log_std"),
        (config(), replace(SPEC, sensors=(SensorSpec("vector", (4,)),)), r"\[3\], not \[4\]"),
    ],
)
def test_weights_that_do_not_fit_are_an_error_naming_the_layer(tmp_path, settings, spec, complaint):
    run(Synthetic(), tmp_path, config(max_steps=10))
    with pytest.raises(RunError, match=complaint):
        started(tmp_path, settings, spec, resume=True)


@pytest.mark.parametrize("kind", ["ppo", "sac"])
def test_dropping_a_reward_signal_keeps_the_policy_and_the_other_signals_head(tmp_path, log, kind):
    signals = {"extrinsic": {}, "rnd": {}}
    run(Synthetic(), tmp_path, config(kind, reward_signals=signals, max_steps=100), run_id="first")
    parts = (
        started(tmp_path, config(kind, reward_signals={"rnd": {}}), initialize_from="first")
        .checkpoint()
        .parts
    )
    old, critic = saved(tmp_path, "first").parts, "critic" if kind == "ppo" else "q1"
    assert plain(parts["actor"]) == plain(old["actor"])
    assert torch.equal(parts[critic]["heads.weight"], old[critic]["heads.weight"].chunk(2)[1])
    assert "start afresh" in log.text


def test_inference_plays_the_saved_policy_past_max_steps_and_changes_nothing(tmp_path, log):
    run(Synthetic(), tmp_path)
    before = contents(tmp_path)
    environment = Synthetic(events={80: fail_with(KeyboardInterrupt())})
    loop = run(environment, tmp_path, config(checkpoint_interval=50), resume=True, inference=True)
    assert plain(loop.trainers["Test"].actor.state_dict()) == plain(saved(tmp_path).parts["actor"])
    assert "Step: 500." in log.text
    assert "Not Training." in log.text
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        ({"run_id": "first"}, "already holds a run.*--resume.*--force"),
        ({"run_id": "frist", "resume": True}, "no run in .*Did you mean 'first'"),
        ({"initialize_from": "missing"}, "no run in .*missing"),
        ({"run_id": "first", "inference": True}, "needs a trained policy"),
        ({"initialize_from": "first"}, "no checkpoint for 'Other', only for: Test"),
    ],
)
def test_a_start_that_cannot_work_says_why_and_harms_nothing(tmp_path, flags, complaint):
    run(Synthetic(), tmp_path, config(max_steps=10), run_id="first")
    before = contents(tmp_path)
    with pytest.raises(RunError, match=complaint):
        run(Synthetic({"Other": SPEC, "Another": SPEC}), tmp_path, **flags)
    assert contents(tmp_path) == before


def test_force_removes_the_old_run_only_once_the_new_one_starts_and_spares_other_files(tmp_path):
    run(Synthetic({"Test": SPEC, "Old": SPEC}), tmp_path)
    run(Synthetic(), tmp_path, config(max_steps=10), run_id="ppo/nested")
    (tmp_path / "ppo" / "Test" / "notes.txt").write_text("mine")
    before = contents(tmp_path)
    run(Synthetic(events={0: fail_with(KeyboardInterrupt())}), tmp_path, force=True)
    assert contents(tmp_path) == before

    run(Synthetic(), tmp_path, config(max_steps=10), force=True)
    gone = {path.name for path in before.keys() - contents(tmp_path).keys()}
    assert {"Test-204.pt", "Test-204.onnx", "Old.onnx", "Old-204.pt"} <= gone
    assert (tmp_path / "ppo" / "Test" / "notes.txt").exists()
    assert saved(tmp_path, "ppo/nested").step == 12


def test_pruning_a_copied_run_leaves_the_original_alone(tmp_path):
    run(Synthetic(), tmp_path, config(checkpoint_interval=50))
    shutil.copytree(tmp_path / "ppo", tmp_path / "copy")
    before = contents(tmp_path / "ppo")
    run(
        Synthetic(), tmp_path, config(max_steps=250, keep_checkpoints=1), run_id="copy", resume=True
    )
    assert contents(tmp_path / "ppo") == before
    assert RunFolder(tmp_path / "copy").behavior("Test").saved_steps() == [252]


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    files.write(tmp_path / "checkpoint.pt", b"old")
    monkeypatch.setattr(files.os, "fsync", full)
    with pytest.raises(RunError, match="No space left"):
        files.write(tmp_path / "checkpoint.pt", b"new")
    assert contents(tmp_path) == {tmp_path / "checkpoint.pt": b"old"}


def test_a_second_trainer_is_kept_out(tmp_path):
    with RunFolder(tmp_path).locked(), pytest.raises(RunError, match="Another trainer"):
        RunFolder(tmp_path).locked().__enter__()


def test_checkpoints_cannot_run_code_and_say_when_they_are_too_new(tmp_path):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "sprung").touch, ()

    torch.save({"tiltyard_format": 1, "parts": Trap()}, tmp_path / "trap.pt", pickle_module=pickle)
    with pytest.raises(RunError, match="is not a checkpoint"):
        read_checkpoint(tmp_path / "trap.pt")
    assert not (tmp_path / "sprung").exists()
    torch.save({"tiltyard_format": 99}, tmp_path / "new.pt")
    with pytest.raises(RunError, match="newer Tiltyard"):
        read_checkpoint(tmp_path / "new.pt")


def test_branches_that_only_add_up_the_same_do_not_fit(tmp_path):
    before, after = (replace(SPEC, actions=ActionSpec(0, sizes)) for sizes in [(4, 3), (3, 4)])
    run(Synthetic({"Test": before}), tmp_path, config(max_steps=10))
    with pytest.raises(RunError, match=r"branches are \[4, 3\], not \[3, 4\]"):
        started(tmp_path, spec=after, resume=True)
