"""The checkpoint file: one behavior's whole state, as tensors and plain data."""

import io
import logging
import warnings
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

import torch
from pydantic import BaseModel, NonNegativeInt, TypeAdapter

from tiltyard.config.sections.behavior import BehaviorSettings
from tiltyard.errors import RunError
from tiltyard.runs.mlagents.checkpoint import POLICY, MLAgentsCheckpoint
from tiltyard.specs import BehaviorSpec
from tiltyard.system.paths import require_short
from tiltyard.version import __version__

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
_VERSION_KEY = "tiltyard_format"
_ZIP_MAGIC = b"PK\x03\x04"
_OLDER_MAGIC = b"\x80\x02\x8a\x0a"  # of torch's format before 1.6, a series of pickles


class DamagedCheckpoint(RunError):
    pass


class Misfit(RunError):
    """Weights that are whole, but were trained for another game or network."""

    def __init__(self, path: Path | None, behavior: str, reason: str) -> None:
        self.cause = f"{path} does not fit {behavior!r} as it is now: {reason}."
        super().__init__(
            f"{self.cause} Use the trainer_type, network_settings, sensors and actions that it was "
            "trained with."
        )


@dataclass
class Checkpoint:
    behavior: str
    step: int
    spec: BehaviorSpec
    settings: BehaviorSettings
    parts: dict[str, Any]  # state dicts of networks and optimisers, which any run can start from
    progress: dict[str, Any]  # all else, which only a resumed run takes up
    path: Path | None = None  # where it was read from

    @property
    def is_trained(self) -> bool:
        """Whether its weights have had an update. In the first release, only Adam's count says."""
        has_stepped = any(float(part.get("steps", 0)) for part in self.parts.values())
        return bool(self.progress.get("is_trained", has_stepped))

    def without_memory(self) -> "Checkpoint":
        """Only its policy, less a MinGRU, which adds to the features and so can be left out."""
        actor = {k: x for k, x in self.parts["actor"].items() if not k.startswith("body.memory.")}
        return replace(self, settings=self.settings.with_memory(None), parts={"actor": actor})

    def to_bytes(self) -> bytes:
        content = {
            _VERSION_KEY: FORMAT_VERSION,
            "tiltyard_version": __version__,
            "behavior": self.behavior,
            "step": self.step,
            "spec": self.spec.to_dict(),
            "settings": self.settings.model_dump(),
            "parts": self.parts,
            "progress": self.progress,
        }
        torch.save(content, buffer := io.BytesIO())
        return buffer.getvalue()


Saved = Checkpoint | MLAgentsCheckpoint


def read_checkpoint(path: Path) -> Saved:
    if not path.is_file():
        require_short(path)
        raise RunError(f"There is no checkpoint at {path}. Check the path.")
    content = _load(path)
    try:
        if _VERSION_KEY in content:
            return _own(path, content)
        if POLICY in content:
            return MLAgentsCheckpoint.from_content(path, content)
    except ValueError as error:  # which is how both say that the content is invalid
        raise damaged(path) from error
    if not content:  # as mlagents-learn saves it when it fails at its start
        raise DamagedCheckpoint(f"{path} is empty.")
    raise RunError(f"{path} was written by another program, and Tiltyard cannot start from it.")


def read_newest(paths: Sequence[Path], read: Callable[[Path], Saved] = read_checkpoint) -> Saved:
    """The first of `paths` that is whole, and finite: ML-Agents saves a run that has diverged."""
    for path in paths[:-1]:
        try:
            saved = read(path)
        except DamagedCheckpoint as error:
            logger.warning("%s Trying the one before.", error)
        else:
            if isinstance(saved, Checkpoint) or saved.is_finite:
                return saved
            logger.warning("%s holds NaN or infinity. Trying the one before.", path)
    return read(paths[-1])


def damaged(path: Path | None) -> DamagedCheckpoint:
    return DamagedCheckpoint(
        f"{path} is damaged: part of its content is missing, or of the wrong kind."
    )


def _load(path: Path) -> dict[str, Any]:
    magic = b""
    try:
        with path.open("rb") as file:
            if (magic := file.read(len(_ZIP_MAGIC))) == _ZIP_MAGIC:
                with zipfile.ZipFile(file) as archive:  # torch does not look at the checksums
                    if archive.testzip() is not None:
                        raise zipfile.BadZipFile("a checksum is wrong")
            file.seek(0)
            with warnings.catch_warnings(action="ignore"):  # torch's advice is for programmers
                # weights_only: a checkpoint is data, and must never run code.
                return dict(torch.load(file, map_location="cpu", weights_only=True))
    except (PermissionError, MemoryError) as error:
        raise RunError(
            f"Cannot read {path}: {str(error) or 'there is too little memory'}."
        ) from error
    except Exception as error:  # torch raises many kinds, depending on where the damage lies
        if magic == _OLDER_MAGIC and "not in the zipfile format" in str(error):
            raise RunError(
                f"{path} is in the format of torch before 1.6, which torch {torch.__version__} "
                "cannot read safely. Install torch 2.13 to read it."
            ) from error
        raise DamagedCheckpoint(f"{path} is damaged, or is not a checkpoint.") from error


def _own(path: Path, content: dict[str, Any]) -> Checkpoint:
    if isinstance(version := content[_VERSION_KEY], int) and version > FORMAT_VERSION:
        raise RunError(f"{path} is from a newer Tiltyard (format {version}). Upgrade to read it.")
    fields = _Fields.model_validate(content)
    try:
        settings = BehaviorSettings.model_validate(fields.settings)
    except ValueError as error:
        raise RunError(
            f"{path} is from Tiltyard {content.get('tiltyard_version')}, and has settings that "
            f"{__version__} does not know. Upgrade to read it."
        ) from error
    spec = TypeAdapter(BehaviorSpec).validate_python(fields.spec)
    shapes = [sensor.shape for sensor in spec.sensors]
    sizes = [spec.actions.continuous, *spec.actions.branches, *chain(*shapes)]
    if "actor" not in fields.parts or min(sizes) < 0 or {*map(len, shapes)} - {1, 2, 3}:
        raise ValueError("no actor, or an impossible one")
    behavior, step = fields.behavior, fields.step
    return Checkpoint(behavior, step, spec, settings, fields.parts, fields.progress, path)


class _Fields(BaseModel, strict=True):
    tiltyard_format: int
    behavior: str
    step: NonNegativeInt
    spec: dict[str, Any]
    settings: dict[str, Any]
    parts: dict[str, dict[str, Any]]
    progress: dict[str, Any]
