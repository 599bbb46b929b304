import json

import pytest

import tiltyard
from tests.experiments.scripted import Scripted
from tiltyard.cli.main import main
from tiltyard.config.sections.experiments import ExperimentSettings
from tiltyard.errors import ConfigError, RunError
from tiltyard.experiments import local


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_one_failure_spares_the_others_and_shows_in_the_exit_status(monkeypatch, tmp_path, capsys):
    scores = {10: 1.0, 12: "failed", 14: 2.0, 16: 4.0, 18: 93.0}
    Scripted(monkeypatch, lambda settings: scores[settings.env_settings.seed], slots=5)
    flags = "--num-runs 5 --num-envs 2 --seed 10 --export-path Assets --env game:ball"
    assert main(["train", *flags.split()]) == 1

    summary = json.loads((tmp_path / "results" / "ppo_runs.json").read_text())
    assert [each["score"] for each in summary["runs"]] == [1, None, 2, 4, 93]
    assert (summary["mean"], summary["interquartile_mean"]) == (25, 3)
    assert summary["interval"] is None
    assert (tmp_path / "Assets" / "A.onnx").read_text() == "ppo-4"
    printed = capsys.readouterr().out
    assert "[ERROR] [ppo-1] It broke." in printed
    assert "Mean 25.000 (an interval needs 5 scores)" in printed


def test_five_scores_have_an_interval(monkeypatch):
    Scripted(monkeypatch, lambda settings: float(settings.env_settings.seed))
    low, high = tiltyard.train_many(env="game:ball", num_runs=5, seed=1, quiet=True).interval
    assert 1 < low < 3 < high < 5


def test_resuming_also_starts_the_runs_that_never_did(monkeypatch, tmp_path):
    executor = Scripted(monkeypatch, lambda settings: 1.0)
    flags = {"env": "game:ball", "num_runs": 3, "quiet": True}
    with pytest.raises(RunError, match="no run to resume"):
        tiltyard.train_many(resume=True, **flags)
    (folder := tmp_path / "results" / "ppo-1").mkdir(parents=True)
    (folder / "configuration.yaml").write_text("env_settings: {seed: 71}")
    with pytest.raises(RunError, match="ppo-1 already holds a run"):
        tiltyard.train_many(**flags)

    tiltyard.train_many(resume=True, **flags)
    started = [(s.env_settings.seed, s.checkpoint_settings.resume) for s in executor.started]
    assert started == [(70, False), (71, True), (72, False)]


def test_resuming_needs_the_number_of_runs_again_but_not_the_export_path(monkeypatch, tmp_path):
    Scripted(monkeypatch, lambda settings: float(settings.env_settings.seed))
    flags = {"env": "game:ball", "run_id": "m", "seed": 1, "quiet": True}
    tiltyard.train_many(num_runs=2, export_path="Assets", **flags)
    (tmp_path / "Assets" / "A.onnx").unlink()
    with pytest.raises(RunError, match="resume m-0 and the runs after it, add --num-runs"):
        tiltyard.train({"default_settings": {}}, resume=True, **flags)
    tiltyard.train_many(resume=True, num_runs=2, **flags)
    assert (tmp_path / "Assets" / "A.onnx").read_text() == "m-1"


def test_mistaken_calls():
    with pytest.raises(ConfigError, match="--num-runs: there is only one Editor"):
        tiltyard.train_many(num_runs=2, jobs=1)
    with pytest.raises(ConfigError, match="train_many"):
        tiltyard.train(env="game:ball", num_runs=2)


def test_cores_and_visible_gpus_are_shared_out(monkeypatch):
    given = []

    class Worker:
        def __init__(self, deliver, variables):
            given.append((variables["OMP_NUM_THREADS"], variables["CUDA_VISIBLE_DEVICES"]))

        def start(self, job):
            pass

    monkeypatch.setattr(local, "Worker", Worker)
    monkeypatch.setattr("torch.cuda.device_count", lambda: 2)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,3")
    monkeypatch.setenv("OMP_NUM_THREADS", "8")
    executor = local.LocalExecutor(ExperimentSettings(multi_gpu=True), 3)
    for slot in range(3):
        executor.start(None, slot)
    assert given == [("2", "5"), ("2", "3"), ("2", "5")]
