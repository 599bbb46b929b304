"""What every way of exporting is given: a checkpoint to read, and a file to write."""

import re
from os import PathLike
from pathlib import Path

from tiltyard.config.files.source_lines import did_you_mean
from tiltyard.errors import ConfigError, RunError
from tiltyard.runs.checkpoints import Saved, read_newest
from tiltyard.runs.folder import BehaviorFolder, RunFolder
from tiltyard.runs.in_use import newest
from tiltyard.runs.naming import file_name
from tiltyard.runs.status import Status
from tiltyard.runs.steering.weights import newest_weights
from tiltyard.system.paths import require_short

_PACKAGE = re.compile(r"[2-9]\.(x|\d+(\.\d+(-[\w.]+)?)?)")


def require_output(output: str | PathLike[str], unity_package: str | None, *, force: bool) -> Path:
    # Strict, since Unity's own version, a release's number or ML-Agents' Python version would
    # silently give the wrong model.
    if unity_package is not None and not _PACKAGE.fullmatch(str(unity_package)):
        raise ConfigError(
            "--unity-package takes a version of com.unity.ml-agents from 2.0 on, such as 2.0.1 or "
            f"4.0.0, not {unity_package!r}."
        )
    output = Path(output)
    if output.suffix != ".onnx":
        raise ConfigError(f"Unity looks for the ending .onnx, which {output} lacks. Add it.")
    if output.exists() and not force:
        raise RunError(f"{output} already exists. Choose another name, or add --force.")
    return output


def find_checkpoint(given: Path, results: Path, behavior: str | None) -> Saved:
    """One behavior's weights at `given`: those to ship, or a running trainer's newest."""
    path = next((each for each in (given, results / given) if each.exists()), None)
    if path is None:
        require_short(given, Path(results, given))
        runs = [each.parent.name for each in results.glob("*/configuration.yaml")]
        guess = did_you_mean(str(given), runs) or " Check the path."
        raise RunError(f"There is no checkpoint or run at {given}, nor in {results}.{guess}")
    if path.suffix == ".onnx":
        raise RunError(f"{path} is already a model, not a checkpoint. Name its run, or a .pt file.")
    if not path.is_dir():
        return read_newest([path])
    run = RunFolder(path)
    folders = [each for each in (BehaviorFolder(path), *run.behaviors()) if each.checkpoints()]
    live = {file_name(name): each for name, each in newest_weights(run).items()}
    names = list(live) or [each.path.name for each in folders]
    if not names:
        raise RunError(f"There is no checkpoint in {path}. Name a run, or a .pt file.")
    if behavior is None and len(names) > 1:
        raise ConfigError(f"Choose which to export with --behavior: {', '.join(names)}.")
    name = names[0] if behavior is None else file_name(behavior)
    if name not in names:
        raise RunError(
            f"{path} has no checkpoint for {behavior!r}, only for: {', '.join(names)}."
            f"{did_you_mean(name, names)}"
        )
    return live[name] if live else read_newest(_to_ship(folders[names.index(name)]))


def _to_ship(folder: BehaviorFolder) -> list[Path]:
    status = Status(RunFolder(folder.path.parent), keep=True)
    if status.is_final_beaten(status.name_of(folder)) and (best := newest(folder.best)).is_file():
        return [best]
    return folder.checkpoints()
