"""The commands, against a real cluster. Each leaves its head node standing for the next."""

import json
import shutil
import signal
import tempfile
from pathlib import Path
from unittest.mock import patch

import pytest

import tiltyard
from benchmarks.harness.cluster import ADDRESS, SCRIPTS, Cluster, can_isolate, is_running, until
from tiltyard.live.pages import Pages
from tiltyard.playback.lookup import run_models
from tiltyard.runs.folder import RunFolder

pytest.importorskip("ray")
pytestmark = pytest.mark.xdist_group("ray")

WORKER, PLAYER = "tiltyard.experiments.worker", "--mlagents-port"
BUILD = ["--env", SCRIPTS / "tiltyard-player", "--env-args"]
SMALL = {
    "trainer_type": "ppo",
    "max_steps": 450,
    "checkpoint_interval": 100,
    "keep_checkpoints": 2,
    "hyperparameters": {"buffer_size": 128, "batch_size": 64},
    "network_settings": {"hidden_units": 8},
}


@pytest.fixture(scope="module")
def running_cluster():
    if not can_isolate():
        pytest.skip("Ray probes outside addresses, and no network namespace can be made here")
    with tempfile.TemporaryDirectory(dir="/tmp") as root:
        cluster = Cluster(Path(root))
        try:
            cluster.add_node("--num-cpus=2").wait()
            yield cluster
        finally:
            cluster.close()


@pytest.fixture
def cluster(running_cluster):
    """A head, and one more node. Only that one claims to have a GPU."""
    if len(running_cluster.nodes) == 1 or not running_cluster.nodes[-1].processes():
        running_cluster.add_node("--num-cpus=2", "--num-gpus=1").wait()
    yield running_cluster
    running_cluster.end_drivers()


@pytest.fixture
def home(cluster, monkeypatch):
    """The working folder, of which the nodes see nothing."""
    monkeypatch.chdir(folder := tempfile.mkdtemp(dir=cluster.home))
    return Path(folder)


@pytest.fixture
def start(cluster, home):
    def start(command, *flags, behavior=SMALL, address=ADDRESS, **sections):
        config = home / f"config{len(list(home.glob('*.json')))}.json"
        config.write_text(json.dumps({"default_settings": behavior, **sections}))
        common = config, "--seed", 1, "--ray", address
        return cluster.drive(home, "-m", "tiltyard", command, *common, *flags)

    return start


def gated(gate):
    return "--env", "gym:tests.cluster.gated:Gated-v0", "--env-args", f"gate={gate}"


def saved_steps(run):
    return [step for each in RunFolder(Path(run)).behaviors() for step in each.saved_steps()]


def contents(folder):
    return {path: path.read_bytes() for path in RunFolder(folder).results()}


def test_seeds_take_their_files_along_and_come_back_as_if_trained_here(cluster, home, start):
    flags = {"env": "game:duel", "seed": 1, "results_dir": str(home / "out"), "quiet": True}
    source = tiltyard.train({"default_settings": SMALL}, run_id="source", **flags)
    (model,) = [each.model for each in source.behaviors.values()]
    tiltyard.record(model, "demos/duel.demo", env="game:duel", episodes=2)
    shutil.copytree(source.folder, earlier := home / "out" / "ppo-0")
    (earlier / "notes.txt").write_text("mine")
    before = contents(earlier)
    behavior = SMALL | {
        "max_steps": 250,
        "self_play": {"opponents": [str(model)]},
        "behavioral_cloning": {"demo_path": "demos"},
    }
    flags = "--num-runs", 2, "--results-dir", home / "out", "--force", "--initialize-from", "source"

    shutil.copy(SCRIPTS / "tiltyard-player", "Game")  # here, and on no node
    output = start("train", *flags, "--jobs", 1, "--env", "Game", behavior=behavior).finish(1)
    assert f"There is no Unity build at {home / 'Game'}. Builds are not sent" in output
    assert contents(earlier) == before

    output = start("train", *flags, "--env", "game:duel", behavior=behavior).finish()
    assert "room for 4 at once" in output
    assert f"Initializing {model.stem} from {model.with_suffix('') / 'checkpoint.pt'}" in output
    for name in "ppo-0", "ppo-1":
        run = RunFolder(home / "out" / name)
        assert len(steps := saved_steps(run.path)) == 2
        assert 250 <= steps[-1] < 300
        settings = tiltyard.check(run.configuration)
        assert settings["checkpoint_settings"]["results_dir"] == str(home / "out")
        assert settings["default_settings"]["self_play"]["opponents"] == [str(model)]
        status = json.loads(run.status.read_text())[model.stem]
        assert status["final_checkpoint"]["file_path"] == str(run.path / model.name)
        assert list(status["opponents"]) == [str(model)]
        assert len(list(run.path.glob("*/events.*"))) == 1
        assert tiltyard.inspect(run.path / model.name)
    assert (earlier / "notes.txt").read_text() == "mine"
    assert not [each for node in cluster.nodes for each in node.temporary.glob("tiltyard-*")]


def test_runs_on_the_nodes_are_watched_and_stopped_from_here(cluster, home, start):
    behavior, gate = SMALL | {"summary_freq": 100}, cluster.root / "watch-gate"
    driver = start("train", "--num-runs", 2, "--jobs", 1, *gated(gate), behavior=behavior)
    driver.until(lambda: max(saved_steps("results/ppo-0"), default=0) >= 200)
    pages = Pages("ppo", "results")
    driver.until(lambda: 'class="running"' in pages.respond("/status").content)
    assert "It has 2 runs to finish" in pages.respond("/status").content
    driver.until(lambda: "The best model so far" in pages.respond("/status?run=ppo-0").content)
    assert "Reward by step" in pages.respond("/charts?run=ppo-0").content
    with patch("tiltyard.runs.steering.weights.asking", side_effect=AssertionError):
        # As `watch` does. The trainer would never see a request for its weights.
        assert run_models(RunFolder(Path("results/ppo-0"))).models

    tiltyard.stop("ppo")
    driver.finish()
    page = pages.respond("/status?run=ppo-0").content
    assert "Stopped" in page
    assert "The model to ship" in page


def test_a_search_outlives_a_node(cluster, home, start):
    gate, victim = cluster.root / "search-gate", cluster.nodes[-1]
    grid = {"method": "grid", "finalists": 0, "parameters": {"max_steps": [50, 450, 460]}}
    driver = start("search", "--ray-cpus", 2, *gated(gate), search=grid)
    runs = [home / "results" / f"ppo_0{index}" for index in range(3)]
    # A model is the last file of a save.
    driver.until(lambda: all(any(run.glob("*/*-200.onnx")) for run in runs[1:]))
    finished = contents(runs[0])
    (worker,) = victim.processes(WORKER)
    assert worker.environ()["OMP_NUM_THREADS"] == "2"
    assert not any(Path(f"/proc/{worker.pid}/root{cluster.home}").iterdir())
    victim.kill()
    gate.touch()

    output = driver.finish()
    assert output.count("is complete") == 3
    assert output.count("It carries on from its checkpoint") == 1
    assert contents(runs[0]) == finished != {}
    logs = "".join((run / "run_logs" / "trainer.log").read_text() for run in runs[1:])
    assert logs.count("Resuming training") == logs.count("Resuming training from step 200") == 1
    assert [saved_steps(run)[:-1] for run in runs[1:]] == [[400], [400]]  # the rest were pruned


def test_players_move_from_a_lost_node(cluster, home, start):
    head, victim = cluster.nodes[0], cluster.nodes[-1]
    endless = SMALL | {"max_steps": 10**9, "checkpoint_interval": 1000}
    driver = start("train", "--num-envs", 2, *BUILD, "game:ball", behavior=endless)
    driver.until(lambda: saved_steps("results/ppo") and victim.processes(PLAYER))
    victim.kill()
    driver.until(lambda: "Restarting it" in driver.output and len(head.processes(PLAYER)) == 2)
    players, logs = head.processes(PLAYER), home / "results" / "ppo" / "run_logs"
    driver.until(lambda: len(list(logs.glob("Player-?.log"))) == 2)

    driver.process.send_signal(signal.SIGTERM)
    assert "was lost with its Ray actor" in driver.finish()
    assert (home / "results" / "ppo" / "3DBall.onnx").is_file()
    assert not any(map(is_running, players))


def test_collectors_of_a_python_game_leave_and_join_with_their_nodes(cluster, home, start):
    victim, pids = cluster.nodes[-1], Path(tempfile.mkdtemp(dir=cluster.root))
    game = "--env", "gym:tests.collecting.games:Counting-v0", "--env-args", f"folder={pids}"
    auto = {"trainer_type": "auto", "hyperparameters": {"method": "on_policy"}, "summary_freq": 500}
    flags = "--collectors", 2, "--ray-cpus", 2, "--max-steps", 10**9  # so one on each node
    driver = start("train", *flags, *game, behavior=auto)

    def summaries():
        return driver.output.count("Step: ")

    driver.until(lambda: len(list(pids.iterdir())) == 2 and summaries())
    victim.kill()
    driver.until(lambda: "was lost with its Ray actor" in driver.output)
    before = summaries()
    driver.until(lambda: summaries() > before + 3)  # with the one that is left
    cluster.add_node("--num-cpus=2", "--num-gpus=1").wait()
    driver.until(lambda: len(list(pids.iterdir())) == 3)

    driver.process.send_signal(signal.SIGTERM)
    driver.finish()
    assert (home / "results" / "ppo" / "Counting-v0.onnx").is_file()


DIES_ONCE = """
import os, pathlib, sys, threading
from tiltyard.cluster import Cluster
from tiltyard.config.sections.settings import Settings

def die_once(mark=pathlib.Path(sys.argv[2])):
    if not mark.exists():
        mark.touch()
        os._exit(1)
    return "alive"

cluster = Cluster(Settings(experiment_settings={"ray": sys.argv[1]}))
print(cluster.place(die_once, threading.Event()).call("upper"))
"""


def test_an_actor_that_is_lost_before_its_work_begins_is_placed_again(cluster, home):
    mark = cluster.root / "died"
    assert "ALIVE" in cluster.drive(home, "-c", DIES_ONCE, ADDRESS, mark).finish()
    assert mark.exists()


def test_a_player_that_fails_shows_its_log(home, start):
    output = start("train", *BUILD, "game:bal").finish(1)
    assert "Player 0 failed at launch: it exited with code 1" in output
    assert "Did you mean 'ball'?" in output
    assert "Did you mean 'ball'?" in (home / "results/ppo/run_logs/Player-0.log").read_text()


def test_workers_and_players_end_with_their_driver(cluster, start):
    endless = SMALL | {"max_steps": 10**9}
    drivers = [
        start("train", "--num-runs", 2, "--jobs", 1, *BUILD, "game:ball", behavior=endless),
        start("train", *BUILD, "game:ball", behavior=endless),
    ]

    def find(word):
        return [each for node in cluster.nodes for each in node.processes(word)]

    drivers[0].until(lambda: len(find(PLAYER)) == 2)
    started = find(PLAYER) + find(WORKER)
    assert len(started) == 3
    cluster.end_drivers()
    until(lambda: not any(map(is_running, started)))


def test_work_waits_for_a_cluster_to_grow(cluster, home, start):
    cluster.nodes[-1].kill()
    flags = "--ray-cpus", 3, "--timeout-wait", 40  # more than the head has
    driver = start("train", *flags, "--num-envs", 2, *BUILD, "game:ball")
    driver.until(lambda: "No Ray node has room" in driver.output)
    node = cluster.add_node("--num-cpus=3")  # for one of the two players
    try:
        assert "Restarting" not in driver.finish()
    finally:
        node.kill()
    assert saved_steps("results/ppo")


def test_a_cluster_that_cannot_serve_is_an_error(cluster, home, start):
    seeds = "train", "--num-runs", 2
    gate = gated(cluster.root / "closed-gate")
    shrinking = start(*seeds, "--ray-gpus", 1, "--timeout-wait", 1, *gate)
    output = start(*seeds, *gate, address="127.0.0.1:9").finish(1)
    assert "cannot join a Ray cluster at 127.0.0.1:9" in output

    shrinking.until(lambda: saved_steps("results/ppo-0"))
    (worker,) = cluster.nodes[-1].processes(WORKER)
    assert worker.environ()["CUDA_VISIBLE_DEVICES"] == "0"
    cluster.nodes[-1].kill()
    assert "has had no node with --ray-cpus 1 and --ray-gpus 1" in shrinking.finish(1)
    assert saved_steps("results/ppo-0")
