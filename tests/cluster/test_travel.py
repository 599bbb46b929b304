"""What goes to a node and comes back, with a NodeWorker in this process and Ray never started."""

import math
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

import tiltyard
from tiltyard.config.loading import load_settings
from tiltyard.config.sections.settings import EnvSettings
from tiltyard.envs.unity.session import Session
from tiltyard.errors import ConfigError, RunError
from tiltyard.experiments.jobs import Job, JobResult, Progress
from tiltyard.runs.folder import RunFolder
from tiltyard.runs.record import EVENTS, read_status
from tiltyard.runs.status import Status
from tiltyard.system.scratch import Scratch
from tiltyard.training.start.claim import FolderClaim
from tiltyard.training.start.starting_point import StartingPoint

pytest.importorskip("ray")

from tiltyard.cluster import Cluster, Lost, room_on
from tiltyard.experiments.remote import node_worker
from tiltyard.experiments.remote.executor import RayExecutor
from tiltyard.experiments.remote.folder_sync import FolderSync
from tiltyard.experiments.remote.job_files import JobFiles, is_inside
from tiltyard.experiments.remote.node_client import NodeClient, QueuedJob


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    # Ray probes outside addresses as it starts, and this process has the machine's network.
    monkeypatch.setattr("ray.init", lambda *_, **__: pytest.fail("Ray was started"))


def job(behavior=(), **flags):
    settings = load_settings({"default_settings": dict(behavior)}, env="game:ball", **flags)
    return Job.of(settings, "run", 1)


def put(path, content=b"x"):
    (path := Path(path)).parent.mkdir(parents=True, exist_ok=True)
    path.with_name("new").write_bytes(content)
    path.with_name("new").replace(path)


class Nearby:
    """Stands in for an actor. `on_read` may play the run's part between two pieces."""

    def __init__(self, monkeypatch):
        monkeypatch.setattr(node_worker, "PIECE_BYTES", 1000)
        self.worker, self.pieces, self.on_read = node_worker.NodeWorker(), [], lambda: None
        self.run = next(Path().glob("tiltyard-scratch-*/")) / "results" / "run"
        self.job = job(force=True)
        job_files = JobFiles(self.job, resumes=False)
        claim = FolderClaim(StartingPoint(load_settings(self.job.settings)))
        self.sync = FolderSync(self, job_files, self.job.folder, claim)

    def begin(self):
        put(self.run / "configuration.yaml", load_settings(self.job.settings).to_yaml().encode())
        self.sync.begin()
        self.sync.update()
        self.pieces.clear()

    def call(self, method, *arguments):
        result = getattr(self.worker, method)(*arguments)
        if method == "read" and result:
            self.pieces.append(len(result[1]))
            self.on_read()
        return result


@pytest.fixture
def node(monkeypatch):
    return Nearby(monkeypatch)


def test_only_logs_return_until_the_run_has_begun(node):
    put("results/run/A/checkpoint.pt", b"earlier")
    put(node.run / "run_logs" / "trainer.log", b"starting")
    put(node.run / "A" / "checkpoint.pt", b"later")
    node.sync.begin()  # but it has not written its configuration
    put(node.run / "configuration.yaml")
    node.sync.update()  # it has, but has made no update
    assert Path("results/run/run_logs/trainer.log").read_bytes() == b"starting"
    assert (Path("results/run/A/checkpoint.pt").read_bytes(), node.sync.has_begun) == (
        b"earlier",
        False,
    )
    node.begin()
    node.sync.update()
    assert (Path("results/run/A/checkpoint.pt").read_bytes(), node.sync.has_begun) == (
        b"later",
        True,
    )
    assert Path("results/run/configuration.yaml").read_bytes() == (
        (node.run / "configuration.yaml").read_bytes()
    )


def test_a_file_that_is_replaced_on_its_way_leaves_the_old_ones_whole(node):
    for name in "checkpoint.pt", "A-1.pt":
        put(node.run / "A" / name, b"1" * 2500)
    node.begin()
    (node.run / "A" / "A-1.pt").unlink()
    put(node.run / "A" / "checkpoint.pt", b"2" * 2500)
    node.on_read = lambda: put(node.run / "A" / "checkpoint.pt", b"3" * 2400)
    node.sync.update()

    def here():
        return {each.name: each.read_bytes() for each in Path("results/run/A").iterdir()}

    assert here() == {"checkpoint.pt": b"1" * 2500, "A-1.pt": b"1" * 2500}
    node.on_read = lambda: None
    node.sync.update()
    assert here() == {"checkpoint.pt": b"3" * 2400}
    assert node.pieces[-3:] == [1000, 1000, 400]


class Dying:
    """A node whose run has saved twice by its first report, and that dies at one of the reads."""

    node = "dying"

    def __init__(self, reads):
        self._worker, self._reads = node_worker.NodeWorker(), reads
        self._run = RunFolder(self._worker._scratch.path / "results" / "run")

    def call(self, method, *arguments):
        if method == "start":
            return self._train(*arguments)
        if method == "events":
            return [Progress("run", 0.5, None), JobResult("run", "finished")]
        self._reads -= method == "read"
        if self._reads < 0:
            raise Lost
        return getattr(self._worker, method)(*arguments)

    send = call

    def _train(self, job):
        put(self._run.configuration, load_settings(job.settings).to_yaml().encode())
        status, folder = Status(self._run, keep=False), self._run.behavior("A")
        status.set("A", "best", {"steps": 200})
        for step in 100, 200:
            put(folder.checkpoint(step))
            status.add_checkpoint("A", step, None, final=False)
            status.save()
        put(folder.path / f"{EVENTS}1.tiltyard.1")


@pytest.mark.parametrize("reads", range(6))
def test_a_run_whose_node_dies_during_a_copy_is_resumed_and_owns_its_checkpoints(reads):
    events, lost = [], job()
    result = NodeClient(Dying(reads), events.append).run(QueuedJob(lost))
    assert result.state == ("finished" if reads == 5 else "lost")
    assert events == [Progress("run", 0.5, None)]  # or else it is started again, with --force
    status, folder = read_status(lost.folder.status).get("A", {}), lost.folder.behavior("A")
    listed = {folder.checkpoint(each["steps"]) for each in status.get("checkpoints", ())}
    assert listed >= set(folder.path.glob("*.pt"))
    assert ("best" in status) == (reads == 5)
    assert any(folder.path.glob(f"{EVENTS}*")) == (reads >= 2)


def test_a_log_sends_only_what_is_new_until_it_is_started_afresh(node):
    put(log := node.run / "run_logs" / "Player-0.log", b"a" * 1500)
    node.begin()
    with log.open("ab") as file:
        file.write(b"b" * 1200)
    node.sync.update()
    here = Path("results/run/run_logs/Player-0.log")
    assert (here.read_bytes(), node.pieces) == (b"a" * 1500 + b"b" * 1200, [1000, 200])
    put(log, b"c" * 3000)
    node.sync.update()
    assert here.read_bytes() == b"c" * 3000


@pytest.mark.parametrize("name", ["../other/a.log", "/a.log", "C:a.log", "..\\a.log"])
def test_nothing_lands_outside_the_run(node, name):
    node.worker.listing = lambda folder: {name: node_worker.FileVersion(1, 1, 1)}
    with pytest.raises(RunError, match="would land outside"):
        node.sync.update()


def test_inputs_travel_under_names_that_stay_in_the_folder(tmp_path):
    demo, weights = tmp_path / "far" / "expert.demo", "../" + tmp_path.name + "/w.pt"
    taken = ["configuration.yaml", "A/checkpoint.pt", "A/A-4.pt", "A/A-3.pt", "A/A-1.pt"]
    for path in demo, weights, "results/source/A/A-2.pt", "results/run/A/checkpoint.pt":
        put(path)
    for name in taken:
        put(f"results/source/{name}")

    gail = {"reward_signals": {"gail": {"demo_path": str(demo)}}}
    original = job({"init_path": weights, **gail})
    job_files = JobFiles(original, resumes=True)
    assert set(job_files.files.values()) == {
        demo,
        Path(weights),
        Path("results/run/A/checkpoint.pt"),
    }
    assert all(map(is_inside, job_files.files))
    there = job_files.job.settings["default_settings"]
    assert job_files.files[there["init_path"]] == Path(weights)
    assert job_files.files[there["reward_signals"]["gail"]["demo_path"]] == demo
    assert job_files.restored(job_files.job.settings) == original.settings

    job_files = JobFiles(job({"init_path": "A-1.pt"}, initialize_from="source"), resumes=False)
    assert set(job_files.files) == {f"results/source/{name}" for name in taken}


def test_a_scratch_folder_is_swept_once_its_process_is_gone(tmp_path):
    code = (
        "import os, tiltyard.system.scratch as s; print(s.Scratch().path, flush=True); os._exit(0)"
    )
    code = f"import tempfile; tempfile.tempdir = {str(tmp_path)!r}; {code}"
    used = Scratch()
    left = Path(subprocess.check_output([sys.executable, "-c", code], text=True).strip())
    assert left.is_dir()
    Scratch()
    assert (left.exists(), used.path.exists()) == (False, True)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({}, "--ray: neither the Editor nor"),
        ({"env": lambda: None}, "the game is a Python object"),
        ({"env": "Game", "ray": "local"}, "--ray: 'local' is not a Ray cluster's address"),
        ({"env": "Game", "ray_gpus": 1.5}, "whole GPUs"),
    ],
)
def test_mistaken_flags(flags, message):
    with pytest.raises(ConfigError, match=message):
        tiltyard.train(quiet=True, **{"ray": "auto"} | flags)


@pytest.mark.parametrize(
    ("cpus", "gpus", "room"),
    [(1, 0, 16), (0.1, 0, 160), (1, 0.6, 3), (1, 0.4, 6), (1, 0.2, 15), (1, 2, 1), (9, 0.5, 1)],
)
def test_room_on_a_node(cpus, gpus, room):
    assert room_on({"CPU": 16, "GPU": 3}, cpus, gpus) == room


@pytest.fixture
def nodes(monkeypatch):
    """What Ray says of its nodes. At first there is only a head, which takes no work."""
    found = [{"Alive": True, "Resources": {}, "Labels": {}}]
    monkeypatch.setattr("ray.init", lambda *_, **__: None)
    monkeypatch.setattr("ray.nodes", lambda: found)
    return found


def test_a_cluster_is_always_asked_for_more_than_it_has(nodes):
    def slots(usual, **flags):
        executor = RayExecutor(load_settings(env="game:ball", ray="auto", **flags), usual)
        first = executor.slots
        nodes.append({"Alive": True, "Resources": {"CPU": 4}, "Labels": {}})
        executor.poll(0)
        nodes.pop()
        return first, executor.slots

    assert (slots(1), slots(8), slots(8, jobs=2)) == ((1, 5), (8, 8), (2, 2))


def test_uv_run_uploads_nothing(nodes, monkeypatch):
    from ray._private import worker

    def init(*_, **__):
        runtime_envs.append(worker._maybe_modify_runtime_env({}, True))

    runtime_envs, hook = [], "ray._private.runtime_env.uv_runtime_env_hook"
    monkeypatch.setattr(f"{hook}._get_uv_run_cmdline", lambda: ["uv", "run", "tiltyard"])
    monkeypatch.setattr("ray.init", init)
    Cluster(load_settings(ray="auto"))
    init()  # as the user's own program might, afterwards
    assert ["working_dir" in each for each in runtime_envs] == [False, True]


def test_without_ray_only_the_flag_fails():
    code = (
        "import sys; sys.modules['ray'] = None; from tiltyard.cli.main import main; "
        "sys.exit(main(['train', '--num-runs', '2', '--env', 'game:ball', '--ray', 'auto']))"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 1
    assert 'pip install ".[ray]"' in done.stderr
    assert "Traceback" not in done.stderr


def test_a_player_cannot_time_out_until_it_has_a_node():
    connection = SimpleNamespace(has_call=False, launched_at=math.inf)
    session = Session(0, connection, EnvSettings().model_copy(update={"timeout_wait": -1}), 1)
    assert not session.is_overdue()
    connection.launched_at = time.monotonic()
    assert session.is_overdue()
