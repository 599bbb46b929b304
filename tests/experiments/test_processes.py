"""Experiments as real processes, which are then interrupted and killed."""

import json
import signal
import time

import psutil

from tests.cli.test_train import PLAYER, posix_only, start, wait_for  # noqa: F401
from tests.training.synthetic import small
from tiltyard.runs.checkpoints import read_checkpoint
from tiltyard.runs.steering.state import read_state


def write_config(folder, max_steps, **sections):
    behavior = small(max_steps=max_steps, summary_freq=600, hyperparameters={"buffer_size": 600})
    (folder / "config.yaml").write_text(json.dumps({"behaviors": {"3DBall": behavior}} | sections))


def until(condition):
    deadline = time.monotonic() + 100
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@posix_only
def test_several_runs_are_saved_on_ctrl_c_and_resumed_together(start, tmp_path):  # noqa: F811
    process = start("tiltyard", "train", "config.yaml", "--num-runs=2", *PLAYER)
    waiting = {b"[INFO] [ppo-0] 3DBall. Step: 600", b"[INFO] [ppo-1] 3DBall. Step: 600"}
    while waiting:
        line = process.stdout.readline()
        assert b"[ppo-0] " in line or b"[ppo-1] " in line
        waiting = {each for each in waiting if not line.startswith(each)}
    children = process.children(recursive=True)
    process.send_signal(signal.SIGINT)
    process.communicate()
    assert process.returncode == 0
    assert not psutil.wait_procs(children, timeout=10)[1]

    saved = [read_checkpoint(tmp_path / f"results/ppo-{i}/3DBall/checkpoint.pt") for i in (0, 1)]
    write_config(tmp_path, max(each.step for each in saved) + 600)
    process = start("tiltyard", "train", "config.yaml", "--num-runs=2", "--resume", *PLAYER)
    output = process.communicate()[0].decode()
    assert process.returncode == 0, output
    for index, each in enumerate(saved):
        assert f"[ppo-{index}] Resuming training from step {each.step}." in output
    runs = json.loads((tmp_path / "results" / "ppo_runs.json").read_text())["runs"]
    assert runs[0]["seed"] + 1 == runs[1]["seed"]
    assert runs[0]["score"] != runs[1]["score"]


def test_killing_a_trial_and_then_the_search_loses_no_finished_trial(start, tmp_path):  # noqa: F811
    search = {"method": "grid", "reruns": 0, "parameters": {"time_horizon": [8, 16, 32, 64]}}
    write_config(tmp_path, 12_000, search=search)
    command = "tiltyard", "search", "config.yaml", "--env=game:ball", "--checkpoint-every=0.1s"
    results = tmp_path / "results"

    def until_trained(name):
        """A job that is killed before it has reported an update starts afresh instead."""
        log = results / name / "run_logs" / "trainer.log"
        until(lambda: log.exists() and "Step: 3000." in log.read_text())
        until((results / name / "3DBall" / "checkpoint.pt").exists)

    def writer_of(name):
        """The process at work in that folder. On Windows, launchers stand above it."""
        return psutil.Process(read_state(results / name / "run_logs").pid)

    process = start(*command)
    until_trained("ppo_01")
    writer_of("ppo_01").kill()
    until_trained("ppo_02")
    orphans = process.children(recursive=True)
    writer_of("ppo_search").kill()
    first = process.communicate()[0].decode()
    second = start(*command).communicate()[0].decode()

    assert "ppo_01: Its process ended" in first
    assert [(first + second).count(f"horizon {h}) is complete") for h in (8, 16, 32, 64)] == [1] * 4
    logs = [(results / f"ppo_0{i}" / "run_logs" / "trainer.log").read_text() for i in range(4)]
    assert ["Resuming training" in log for log in logs] == [False, True, True, False]
    assert all(not each.is_running() or each.status() == psutil.STATUS_ZOMBIE for each in orphans)
    assert (results / "ppo_search" / "3DBall.onnx").is_file()
