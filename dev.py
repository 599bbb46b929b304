"""Sets up .venv when it needs it, then runs one development command in it.

    python dev.py demo [ARGS]       train a built-in game and show the result
    python dev.py test [ARGS]       run the tests; ARGS go to pytest
    python dev.py lint              check style, formatting, types and import layers
    python dev.py interop [ARGS]    train against Unity's C# runtime (Linux with Mono)
"""  # fmt: skip

# Keep this file readable by old Pythons, so that they get as far as the version check.
import hashlib
import os
import subprocess
import sys
from pathlib import Path

OLDEST_PYTHON = (3, 11)
ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
SCRIPTS = VENV / ("Scripts" if os.name == "nt" else "bin")


def run(program, *args):
    """Run a program from the project's root and return its exit status."""
    with subprocess.Popen([str(program), *args], cwd=ROOT) as process:
        while True:
            try:
                return process.wait()
            except KeyboardInterrupt:
                continue  # The program got the Ctrl-C too, and may be saving.


def install():
    """Make .venv match pyproject.toml and constraints.txt, unless it already does."""
    import tomllib

    project = (ROOT / "pyproject.toml").read_bytes()
    recipe = project + (ROOT / "constraints.txt").read_bytes()
    wanted = hashlib.sha256(recipe).hexdigest()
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


COMMANDS = {command.__name__: command for command in (demo, test, lint, interop)}


def main(argv):
    if sys.version_info < OLDEST_PYTHON:
        sys.exit(
            "Tiltyard needs Python {}.{} or newer, and this is {}.{}. Install a newer one, "
            "then run dev.py with it.".format(*OLDEST_PYTHON, *sys.version_info[:2])
        )
    if not argv or argv[0] not in COMMANDS:
        print(__doc__)
        return 0 if argv[:1] in (["-h"], ["--help"]) else 2
    install()
    return COMMANDS[argv[0]](argv[1:])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
