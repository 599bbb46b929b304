"""Peers that run on Tiltyard's own Python, each from a folder in build/."""

import shutil
import subprocess
import sys
from pathlib import Path

from .command_line import BUILD


def install(package: str, *companions: str) -> Path:
    """The folder of `name==version`, which the first call fills with only what is named."""
    home = BUILD / package.replace("==", "-")
    finished = home / "installed"
    if not finished.is_file():
        print(f"Installing {package} into {home}", file=sys.stderr)
        shutil.rmtree(home, ignore_errors=True)  # whatever an interrupted install left
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
        packages = ["--no-deps", "--target", home, package, *companions]
        if subprocess.run([*pip, *packages], stdout=sys.stderr, check=False).returncode:
            sys.exit(f"Installing {package} failed, for the reason above.")
        finished.touch()
    return home
