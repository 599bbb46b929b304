"""Choosing where the networks run."""

import logging
import shutil
import subprocess
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from tiltyard.errors import ConfigError
from tiltyard.experience.columns import CPU

logger = logging.getLogger(__name__)


def choose_device(requested: str | None, where: str) -> torch.device:
    """The device to use or, if none is requested, to try. `where` is the setting's place."""
    reason: str | None
    if requested is not None:
        device, reason = present_device(requested, where), "as requested"
    elif torch.cuda.is_available():
        device, reason = present_device("cuda", where), None
    else:
        device, reason = CPU, "since torch sees no CUDA device"
        if torch.version.cuda is None and (card := _nvidia_card()):
            logger.warning(
                "This machine has an %s, but the installed torch (%s) is a CPU-only build. To use "
                "the card, reinstall torch with the CUDA command from pytorch.org/get-started. "
                "Small networks train as fast on the CPU: --torch-device cpu hides this.",
                *(card, torch.__version__),
            )
    if reason:
        logger.info("Using the device %s, %s.", device, reason)
    return device


@contextmanager
def torch_set_up() -> Iterator[None]:
    """Settings for the whole process, which the program that called Tiltyard gets back."""
    threads, cudnn = torch.get_num_threads(), torch.backends.cudnn
    was_deterministic, cudnn.deterministic = cudnn.deterministic, True  # so that a seed repeats
    try:
        with warnings.catch_warnings():
            # An optimiser keeps an LSTM's weights in its own vector. Following torch's advice to
            # move them would cut them off from it, and the copy that cuDNN makes instead is small.
            warnings.filterwarnings("ignore", "RNN module weights are not part of single")
            yield
    finally:
        cudnn.deterministic = was_deterministic
        torch.set_num_threads(threads)


def select(device: torch.device) -> None:
    """Each thread has a current device of its own, which some of torch's calls fall back on."""
    if device.type in ("cuda", "xpu"):
        getattr(torch, device.type).set_device(device)


def present_device(name: str, where: str) -> torch.device:
    kind, _, number = name.partition(":")
    if kind == "cpu":
        return CPU
    backend = getattr(torch, kind)
    count = backend.device_count() if backend.is_available() else 0
    if int(number or 0) >= count:
        others = f"{kind}:0 to {kind}:{count - 1}, or cpu" if count else "cpu"
        raise ConfigError(
            f"{where}: there is no device {name}, as torch {torch.__version__} sees {count} "
            f"{kind} devices. Use {others}."
        )
    return torch.device(kind, int(number or 0))


def _nvidia_card() -> str | None:
    """The first card's name, from the tool that NVIDIA's driver installs."""
    if sys.platform == "darwin" or not (tool := shutil.which("nvidia-smi")):
        return None
    command = [tool, "--query-gpu=name", "--format=csv,noheader"]
    try:
        listing = subprocess.run(command, capture_output=True, timeout=5, check=True).stdout
    except (OSError, subprocess.SubprocessError):
        return None
    return listing.decode(errors="replace").strip().partition("\n")[0].strip() or None
