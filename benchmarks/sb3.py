"""Installs and starts Stable-Baselines3, on the same torch and Gymnasium as Tiltyard."""

import sys
from pathlib import Path

from harness.libraries import install
from harness.runs import Trainer, peer

VERSION = "2.9.2"


def trainer() -> Trainer:
    """The first call installs it, alone: all that it needs, Tiltyard has brought."""
    home = install(f"stable-baselines3=={VERSION}")
    launcher = Path(__file__).resolve().with_name("sb3_launcher.py")
    return peer(f"Stable-Baselines3 {VERSION}", [sys.executable, str(launcher)], [home])
