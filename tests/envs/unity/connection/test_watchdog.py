"""No player outlives a trainer that had no chance to stop it."""

import os
import signal
import subprocess
import sys
from contextlib import ExitStack

import psutil
import pytest

from tests.envs.unity.processes import is_alive, read_log, wait_for_end
from tiltyard.envs.unity.connection import watchdog

# Waits for both players, then runs each line of its input and prints the result.
TRAINER = """
import os, sys, time
from pathlib import Path
from tests.envs.unity.fake_players import play_a_step
from tiltyard.config.sections.settings import EngineSettings, EnvSettings
from tiltyard.envs.unity.environment import UnityEnvironment

def launch(*plans):
    settings = EnvSettings(env_path=sys.argv[1], env_args=["--plan", *plans], num_envs=len(plans))
    return UnityEnvironment(settings, EngineSettings(), seed=1, log_folder=Path(sys.argv[1]).parent)

env, heard = launch("hang", "play"), set()
while len(heard) < 2:
    heard.update(play_a_step(env).steps["B"].agent_id >> 32)
for line in sys.stdin:
    print(eval(line), flush=True)
"""
SLEEPER = [sys.executable, "-S", "-c", "import time; time.sleep(100)"]
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs fork or process groups")


@pytest.fixture
def start():
    with ExitStack() as stack:

        def start(command, **options):
            process = stack.enter_context(subprocess.Popen(command, **options))
            stack.callback(process.kill)
            return process

        yield start


@pytest.fixture
def trainer(start, build, tmp_path):
    """One of its players hangs. The other quits when the trainer goes, leaving its children."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    process = start([sys.executable, "-c", TRAINER, build], start_new_session=True, **pipes)
    process.itself = psutil.Process(int(ask(process, "os.getpid()")))
    process.games = [pid for log in tmp_path.glob("*.log") for pid in read_log(log)["pids"]]
    assert sum(map(is_alive, process.games)) == 8
    return process


def ask(trainer, expression):
    print(expression, file=trainer.stdin, flush=True)
    return trainer.stdout.readline()


def watchdogs(trainer):
    return [each for each in trainer.itself.children() if watchdog.__file__ in each.cmdline()]


def test_a_killed_trainer_takes_its_players_and_their_children_and_nothing_else(trainer, start):
    bystander = start(SLEEPER, env=os.environ | {watchdog.MARK: "another trainer's"})
    (watcher,) = watchdogs(trainer)
    trainer.itself.kill()
    wait_for_end([*trainer.games, watcher.pid])
    assert bystander.poll() is None


@posix
def test_the_watchdog_outlasts_signals_meant_for_the_trainer(trainer):
    (watcher,) = watchdogs(trainer)
    watcher.terminate()
    os.killpg(trainer.pid, signal.SIGKILL)
    wait_for_end([*trainer.games, watcher.pid])


@posix
def test_a_forked_child_does_not_hide_the_trainers_death(trainer):
    child = psutil.Process(int(ask(trainer, "os.fork() or time.sleep(100) or os._exit(0)")))
    try:
        trainer.kill()
        wait_for_end(trainer.games)
    finally:
        child.kill()


def test_a_lost_watchdog_is_replaced_at_the_next_launch(trainer):
    (watcher,) = watchdogs(trainer)
    watcher.kill()
    wait_for_end([watcher.pid])
    ask(trainer, "launch('absent')")
    everything = [each.pid for each in trainer.itself.children(recursive=True)]
    trainer.itself.kill()
    wait_for_end(everything)
