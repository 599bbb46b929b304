"""A real Ray cluster that can reach nothing but itself, and whose nodes share no files.

Ray looks for the internet and for cloud metadata as it starts, so everything here, drivers
included, runs in a network namespace that leads nowhere.
"""

import os
import secrets
import shlex
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

from . import delayed_link

LOOPBACK, PORT = "127.0.0.1", 6379
ADDRESS = f"{LOOPBACK}:{PORT}"
SCRIPTS = Path(sys.executable).parent
_ISOLATE = ["unshare", "--map-root-user", "--net"]
VARIABLES = {
    "PYTHONPATH": os.pathsep.join(str(Path(__file__).parents[2] / each) for each in ("src", "")),
    "PYTHONUNBUFFERED": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_AUTH_TOKEN": secrets.token_hex(32),
    "RAY_health_check_initial_delay_ms": "1000",
    "RAY_health_check_period_ms": "300",
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
    "RAY_memory_monitor_refresh_ms": "0",
}


def can_isolate():
    trial = "ip link set lo up && mount -t tmpfs none /tmp && command -v nsenter"
    with suppress(OSError):
        command = [*_ISOLATE, "--mount", "sh", "-c", trial]
        return subprocess.run(command, capture_output=True).returncode == 0
    return False


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return value


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


class Node:
    """It finds `home`, the drivers' folder, empty. Its temporary folder is `self.temporary`."""

    def __init__(self, cluster, name, arguments, is_far):
        self.temporary, self.log = cluster.root / name, cluster.root / f"{name}.log"
        self.temporary.mkdir()
        start = [
            *(SCRIPTS / "ray", "start", "--block", "--disable-usage-stats"),
            *(f"--object-store-memory={80 * 2**20}", *arguments),
        ]
        hide = f'mount -t tmpfs none {shlex.quote(str(cluster.home))} && exec "$@"'
        with self.log.open("wb") as log:
            self._process = cluster.spawn(
                ["unshare", "--mount", "sh", "-c", hide, "sh", *start],
                {"TMPDIR": str(self.temporary)},
                is_far=is_far,
                cwd=self.temporary,
                stdout=log,
            )

    def wait(self):
        until(lambda: b"runtime started" in self.log.read_bytes() or self._process.poll())
        assert self._process.poll() is None, self.log.read_text(encoding="utf-8")
        return self

    def processes(self, word=""):
        found = []
        with suppress(psutil.NoSuchProcess):
            for each in psutil.Process(self._process.pid).children(recursive=True):
                with suppress(psutil.NoSuchProcess):
                    found += [each] * (word in " ".join(each.cmdline()))
        return found

    def kill(self):
        """As if its power had failed: nothing gets the time to save, or to say goodbye."""
        if self._process.poll() is None:
            doomed = [psutil.Process(self._process.pid), *self.processes()]
            for act in (psutil.Process.suspend, psutil.Process.kill):
                for each in doomed:
                    with suppress(psutil.NoSuchProcess):
                        act(each)
            self._process.wait()


class Cluster:
    def __init__(self, root):
        """`root` must be short, since Ray makes Unix sockets below it."""
        self.root, self.home = root, root / "home"
        self.home.mkdir()
        self.address = ADDRESS  # the head's
        self.nodes, self._drivers, self._link = [], [], None
        hold = "ip link set lo up && echo up && exec cat"
        self._holder = subprocess.Popen(
            [*_ISOLATE, "sh", "-c", hold], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        assert self._holder.stdout.readline() == b"up\n"
        routes = Path(f"/proc/{self._holder.pid}/net/route").read_text(encoding="ascii")
        assert not routes.splitlines()[1:], "the namespace leads somewhere"

    def add_far_network(self):
        """Before any node. All but the head will then be in a second namespace, linked to this."""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
        self._link = subprocess.Popen(
            [*self.enter(), sys.executable, delayed_link.__file__], **pipes
        )
        assert self._link.stdout.readline() == b"up\n"
        self.address = f"{delayed_link.NEAR}:{PORT}"

    def set_delay(self, seconds):
        """Of a round trip between the two namespaces."""
        self._link.stdin.write(f"{seconds}\n".encode())

    def add_node(self, *arguments):
        near, far = (delayed_link.NEAR, delayed_link.FAR) if self._link else (LOOPBACK, LOOPBACK)
        if self.nodes:
            role = [f"--node-ip-address={far}", f"--address={self.address}"]
        else:
            role = [f"--node-ip-address={near}", "--head", "--include-dashboard=false"]
            role.append(f"--temp-dir={self.root / 'r'}")
        name, is_far = f"node{len(self.nodes)}", bool(self._link and self.nodes)
        self.nodes.append(Node(self, name, [*role, *arguments], is_far))
        return self.nodes[-1]

    def enter(self, is_far=False):
        """The words that put a command in the namespace."""
        holder = self._link if is_far else self._holder
        return ["nsenter", f"--target={holder.pid}", "--user", "--net", "--preserve-credentials"]

    def spawn(self, command, variables=(), is_far=False, **options):
        return subprocess.Popen(
            [*self.enter(is_far), *map(str, command)],
            env=os.environ | VARIABLES | dict(variables),
            stdin=subprocess.DEVNULL,
            stderr=subprocess.STDOUT,
            **options,
        )

    def drive(self, folder, *arguments):
        """Start Python with those arguments."""
        self._drivers.append(Driver(self, folder, arguments))
        return self._drivers[-1]

    def end_drivers(self):
        while self._drivers:
            self._drivers.pop().kill()

    def close(self):
        self.end_drivers()
        for node in reversed(self.nodes):
            node.kill()
        for process in filter(None, [self._link, self._holder]):
            process.communicate()


class Driver:
    def __init__(self, cluster, folder, arguments):
        self._log = cluster.root / f"driver{time.monotonic_ns()}.log"
        with self._log.open("wb") as log:
            self.process = cluster.spawn([sys.executable, *arguments], cwd=folder, stdout=log)

    @property
    def output(self):
        return self._log.read_text(encoding="utf-8", errors="replace")

    def until(self, condition):
        until(lambda: self.process.poll() is not None or condition())
        assert self.process.poll() is None, self.output

    def finish(self, code=0):
        assert self.process.wait(150) == code, self.output
        assert "Traceback" not in self.output, self.output
        return self.output

    def kill(self):
        self.process.kill()
        self.process.wait()
