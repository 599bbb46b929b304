"""Installs and starts Stable-Baselines3, on the same torch and Gymnasium as Tiltyard."""

import shutil
import subprocess
import sys
from pathlib import Path

from harness.command_line import BUILD
from harness.runs import Trainer, peer

VERSION = "2.9.2"
HOME = BUILD / f"stable-baselines3-{VERSION}"


def trainer() -> Trainer:
    """The first call installs it, alone: all that it needs, Tiltyard has brought."""
    finished = HOME / "installed"
    if not finished.is_file():
        print(f"Installing Stable-Baselines3 {VERSION} into {HOME}", file=sys.stderr)
        shutil.rmtree(HOME, ignore_errors=True)  # whatever an interrupted install left
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
        package = ["--no-deps", "--target", HOME, f"stable-baselines3=={VERSION}"]
        if subprocess.run([*pip, *package], stdout=sys.stderr, check=False).returncode:
            sys.exit(f"Installing Stable-Baselines3 {VERSION} failed, for the reason above.")
        finished.touch()
    launcher = Path(__file__).resolve().with_name("sb3_launcher.py")
    return peer(f"Stable-Baselines3 {VERSION}", [sys.executable, str(launcher)], [HOME])
