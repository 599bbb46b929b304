"""Installs and starts Unity's mlagents-learn, whose pins need a Python of their own."""

import shutil
import subprocess
import sys
from pathlib import Path

from harness.command_line import BUILD
from harness.runs import Trainer, peer

VERSION = "1.1.0"
HOME = BUILD / "upstream"

CONDA_PACKAGES = ["python=3.10", "pytorch-cpu=2.4", "numpy=1.23.5", "pip"]
# What upstream declares, less gym and pettingzoo, which its trainer never imports.
REQUIREMENTS = [
    "attrs>=19.3",
    "cattrs>=1.1,<1.7",
    "cloudpickle",
    "filelock>=3.4",
    "grpcio>=1.11,<=1.48.2",
    "h5py>=2.9",
    "huggingface-hub>=0.14",
    "numpy==1.23.5",
    "onnx==1.15.0",
    "pillow>=4.2.1",
    "protobuf>=3.6,<3.21",
    "pyyaml>=3.1",
    "setuptools<80",
    "six>=1.16",
    "tensorboard>=2.14",
]


def install() -> Path:
    """Upstream's Python, in build/upstream. The first call creates it."""
    trainer = [f"mlagents=={VERSION}", f"mlagents-envs=={VERSION}"]
    unchecked = ["--no-deps", "--ignore-requires-python", *trainer]
    return _install(HOME, CONDA_PACKAGES, REQUIREMENTS, unchecked)


def install_envs() -> Path:
    """A Python with only upstream's mlagents_envs, and the gym and PettingZoo that it pins."""
    packages = ["python=3.10.12", "pip"]
    return _install(BUILD / "upstream-envs", packages, [f"mlagents-envs=={VERSION}"])


def _install(home: Path, conda_packages: list[str], *pip_arguments: list[str]) -> Path:
    python = home / "bin" / "python"
    finished = home / "installed"
    if finished.is_file():
        return python
    conda = next(filter(None, map(shutil.which, ["micromamba", "mamba", "conda"])), None)
    if conda is None:
        sys.exit(
            f"Installing mlagents {VERSION} needs micromamba, mamba or conda. Install one, or "
            "give --upstream-python a Python that has it already."
        )
    print(f"Installing mlagents {VERSION} into {home}", file=sys.stderr)
    shutil.rmtree(home, ignore_errors=True)  # whatever an interrupted install left
    channel = ["--override-channels", "--channel", "conda-forge"]
    for step in (
        [conda, "create", "--yes", "--quiet", "--prefix", home, *channel, *conda_packages],
        *([python, "-E", "-m", "pip", "install", "--quiet", *each] for each in pip_arguments),
    ):
        if subprocess.run(step, stdout=sys.stderr, check=False).returncode:
            sys.exit(f"Installing mlagents {VERSION} failed, for the reason above.")
    finished.touch()
    return python


def trainer(python: Path | None = None) -> Trainer:
    """On `python`, or else on the one in build/upstream."""
    python = python or install()
    show_version = "import mlagents.trainers as trainers; print(trainers.__version__)"
    program = shutil.which(python)
    found = program and subprocess.run([program, "-c", show_version], capture_output=True).stdout
    if not program or found.strip() != VERSION.encode():
        sys.exit(f"{python} is not a Python with mlagents {VERSION} installed.")
    launcher = Path(__file__).resolve().with_name("upstream_launcher.py")
    # -E, since what PYTHONPATH holds is for Tiltyard's Python.
    return peer(f"mlagents-learn {VERSION}", [str(Path(program).absolute()), "-E", str(launcher)])
