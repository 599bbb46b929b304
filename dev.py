"""Sets up .venv when it needs it, then runs one development command in it.

    python dev.py demo [ARGS]       train a built-in game and show the result
    python dev.py test [ARGS]       run the tests; ARGS go to pytest
    python dev.py lint              check style, formatting, types and import layers
    python dev.py interop [ARGS]    train against Unity's C# runtime (Linux with Mono)
    python dev.py windows [ARGS]    test files, processes and signals on Windows' Python (Wine)
"""  # fmt: skip

# Keep this file readable by old Pythons, so that they get as far as the version check.
import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

OLDEST_PYTHON = (3, 11)
ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
SCRIPTS = VENV / ("Scripts" if os.name == "nt" else "bin")
RIG, RIG_SETUP = ROOT.parent / "rig", ROOT.parent / "shared" / "windows-rig" / "setup"
# Only tests that are steady under Wine, so none that gives a player a few seconds to answer.
WINDOWS_TESTS = [
    "tests/cli/test_train.py",
    "tests/collecting/test_training.py::test_not_even_a_hung_collector_outlives_a_killed_trainer",
    "tests/envs/test_workers.py::test_not_even_a_hung_worker_outlives_a_killed_trainer",
    "tests/envs/test_workers.py::test_workers_give_the_steps_of_one_process",
    "tests/envs/unity/connection/test_watchdog.py",
    "tests/experiments/test_search.py::test_a_ranking_that_is_open_in_a_spreadsheet_costs_nothing",
    "tests/live/test_steering.py::test_a_killed_run_is_never_running",
    "tests/live/test_steering.py::test_a_run_can_be_stopped_while_it_waits_for_its_game",
    "tests/live/test_steering.py::test_a_run_is_seen_saved_played_and_stopped",
    "tests/runs/test_files.py",
    "tests/runs/test_record.py",
    "tests/system",
    "tests/training/monitors/test_saver.py",
    "tests/training/start/test_starting.py",
    "tests/training/test_files_in_use.py",
]


def run(program, *args):
    """Run a program from the project's root and return its exit status."""
    with subprocess.Popen([str(program), *args], cwd=ROOT) as process:
        while True:
            try:
                return process.wait()
            except KeyboardInterrupt:
                continue  # The program got the Ctrl-C too, and may be saving.


def fingerprint(*files):
    """Of the dependencies, and of any other files that say how to install them."""
    files = ROOT / "pyproject.toml", ROOT / "constraints.txt", *files
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def install():
    """Make .venv match pyproject.toml and constraints.txt, unless it already does."""
    import tomllib

    project = (ROOT / "pyproject.toml").read_bytes()
    wanted = fingerprint()
    stamp = VENV / "installed.sha256"
    if stamp.is_file() and stamp.read_text(encoding="ascii") == wanted:
        return

    print("Installing into .venv. The first time, this takes a few minutes.", flush=True)
    if not any(SCRIPTS.glob("pip*")) and run(sys.executable, "-m", "venv", VENV):
        sys.exit("Could not create .venv. On Debian and Ubuntu, install python3-venv first.")
    extras = ",".join(tomllib.loads(project.decode("utf-8"))["project"]["optional-dependencies"])
    pip = ["-m", "pip", "install", "--disable-pip-version-check"]
    if run(SCRIPTS / "python", *pip, "--constraint", "constraints.txt", "-e", f".[{extras}]"):
        sys.exit("Installing failed, for the reason above. Run the same command to try again.")
    stamp.write_text(wanted, encoding="ascii")


def build_rig():
    """Make the Windows environment match this checkout, unless it already does."""
    if not RIG_SETUP.is_file():
        sys.exit(f"This needs {RIG_SETUP}. On Windows itself, run `python dev.py test`.")
    stamp, wanted = RIG / "installed.sha256", f"{fingerprint(RIG_SETUP)} {ROOT}"
    if stamp.is_file() and stamp.read_text(encoding="utf-8") == wanted:
        return
    if (RIG / "win").is_file():  # the setup refuses any other folder of that name
        run(RIG / "win", "--stop")
        shutil.rmtree(RIG)
    if run("bash", RIG_SETUP, RIG, ROOT):
        sys.exit("Building the rig failed, for the reason above.")
    stamp.write_text(wanted, encoding="utf-8")


def demo(args):
    return run(SCRIPTS / "tiltyard", "demo", *args)


def test(args):
    parallel = [] if args else ["-n", "auto", "--maxprocesses", "4", "--dist", "loadgroup"]
    return run(SCRIPTS / "python", "-m", "pytest", "-m", "not interop", *parallel, *args)


def lint(args):
    if args:
        sys.exit("lint takes no arguments.")
    statuses = [  # All of them run, so that one pass shows every problem.
        run(SCRIPTS / "ruff", "check"),
        run(SCRIPTS / "ruff", "format", "--check"),
        run(SCRIPTS / "mypy"),
        run(SCRIPTS / "lint-imports"),
    ]
    return int(any(statuses))


def interop(args):
    python = SCRIPTS / "python"
    return run(python, "interop/build.py") or run(python, "-m", "pytest", "-m", "interop", *args)


def windows(args):
    build_rig()
    # Without a worker process, a time-out on Windows would end the whole session.
    pytest = ["-m", "pytest", "-n", "1" if args else "2", "--timeout", "600"]
    try:
        return run(RIG / "win", "python", *pytest, *(args or WINDOWS_TESTS))
    finally:
        run(RIG / "win", "--stop")


COMMANDS = {command.__name__: command for command in (demo, test, lint, interop, windows)}


def main(argv):
    if sys.version_info < OLDEST_PYTHON:
        sys.exit(
            "Tiltyard needs Python {}.{} or newer, and this is {}.{}. Install a newer one, "
            "then run dev.py with it.".format(*OLDEST_PYTHON, *sys.version_info[:2])
        )
    if not argv or argv[0] not in COMMANDS:
        print(__doc__)
        return 0 if argv[:1] in (["-h"], ["--help"]) else 2
    if argv[0] != "windows":  # which has an environment of its own
        install()
    return COMMANDS[argv[0]](argv[1:])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
