"""The logs of `--bayes-save` and `--bayes-load`: a folder of files with a line of JSON a trial."""

import json
import logging
import math
import time
from pathlib import Path

from tiltyard.config.legacy.grimagents_search import todays_path
from tiltyard.errors import RunError
from tiltyard.experiments.space import Point
from tiltyard.experiments.study import Study
from tiltyard.runs import files

logger = logging.getLogger(__name__)


def load_results(folder: Path, *, quiet: bool = False) -> list[tuple[Point, float]]:
    results = []
    for path in sorted(filter(Path.is_file, folder.glob("*.json"))):
        damaged = []
        for number, line in enumerate(_read(path).splitlines(), 1):
            try:
                results += [_result(line)] if line.strip() else []
            except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
                damaged.append(number)
        if damaged and not quiet:
            more = f", like {len(damaged) - 1} more" if damaged[1:] else ""
            logger.warning(
                "%s:%d: this line holds no result, and is left out%s.", path, damaged[0], more
            )
    return results


def save_results(folder: Path, study: Study) -> None:
    """Log each complete trial that no log holds yet, those from before a kill included."""
    logged, lines, elapsed = load_results(folder, quiet=True), [], 0.0
    for trial in study.trials():
        is_own = trial.index is not None and trial.state == "complete"
        if is_own and (trial.point, trial.score) not in logged:
            seconds = study.record(trial.name).seconds
            elapsed += seconds
            now = time.strftime("%Y-%m-%d %H:%M:%S")
            when = {"datetime": now, "elapsed": elapsed, "delta": seconds}
            lines.append(
                json.dumps({"target": trial.score, "params": trial.point, "datetime": when})
            )
    if lines:
        run_id = folder.name.removesuffix("_bayes")
        path = folder / f"{run_id}_{time.strftime('%Y-%m-%d_%H-%M-%S')}.json"
        earlier = _read(path) if path.exists() else b""  # from within the same second
        files.write(path, earlier + "".join(f"{line}\n" for line in lines).encode())
        logger.info("Logged %d results in %s.", len(lines), path)


def _result(line: bytes) -> tuple[Point, float]:
    entry = json.loads(line)
    point = {todays_path(name): value for name, value in entry["params"].items()}
    numbers = [entry["target"], *(each for each in point.values() if isinstance(each, int | float))]
    if not all(map(math.isfinite, numbers)):
        raise ValueError(line)
    return point, entry["target"]


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise RunError(f"Cannot read {path}: {error.strerror}. Move it away to go on.") from error
