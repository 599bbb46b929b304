"""grimsearch's modes, and the files that they leave beside the trainer config."""

import logging
from pathlib import Path
from typing import Any

from tiltyard.cli.grim.bayes_logs import load_results, save_results
from tiltyard.config.files.writer import yaml_text
from tiltyard.config.legacy.grimagents import Options
from tiltyard.config.sections.settings import Settings
from tiltyard.console import errors_only
from tiltyard.errors import ConfigError
from tiltyard.experiments.ranking import runnable
from tiltyard.experiments.search import run_search
from tiltyard.experiments.space import Space
from tiltyard.experiments.study import Study
from tiltyard.runs import files
from tiltyard.runs.folder import STUDY_FILE, RunFolder
from tiltyard.training.interrupts import Interrupts

logger = logging.getLogger(__name__)


class Searches:
    def __init__(self, options: Options) -> None:
        self._options, self._trainer_config = options, Path(options.trainer_config)
        self._run_id: str = options.flags["run_id"]
        self._written: dict[str, Any] = {}  # the trainer config

    def grid_size(self) -> int:
        return self._space("grid").grid_size

    def export(self, index: int) -> None:
        space = self._space("grid")
        if index >= space.grid_size:
            raise ConfigError(
                f"There is no grid point {index}: they run from 0 to {space.grid_size - 1}."
            )
        path = self._beside("search_config.yaml")
        if path.exists() and path.samefile(self._trainer_config):
            raise ConfigError(f"That would overwrite the trainer config, {path}. Rename it.")
        settings = runnable(space.settings(space.grid_point(index)))
        self._write(path, settings.replacing("checkpoint_settings", run_id=self._run_id))
        logger.info("Wrote grid point %d to %s.", index, path)

    def grid(self, first_index: int) -> None:
        run_search(self._space("grid"), first_index=first_index)

    def random(self, trials: int) -> None:
        run_search(self._space("random", trials=trials), extend=True)

    def bayesian(self, random_trials: int, guided_trials: int, *, save: bool, load: bool) -> None:
        trials = random_trials + guided_trials
        space = self._space("bayesian", random_trials=random_trials, trials=trials)
        logs, interrupts = self._beside(f"{self._run_id}_bayes"), Interrupts()
        known = load_results(logs) if load else []
        if load:
            logger.info("Found %d earlier results in %s.", len(known), logs)
        # A stopped search passes its signal on, which must wait until these files are written.
        with interrupts.installed():
            result = run_search(space, known=known, extend=True)
            with RunFolder(result.folder).locked(), errors_only("optuna"):
                study = Study(result.folder / STUDY_FILE, space)
            if save:
                save_results(logs, study)
            if winner := {each.name: each for each in study.trials()}.get(result.winner or ""):
                path = self._beside(f"{self._run_id}_bayes.yaml")
                self._write(path, runnable(space.settings(winner.point)))
                logger.info("Wrote the best settings to %s.", path)
        interrupts.pass_on()

    def _space(self, method: str, **counts: int) -> Space:
        raw = self._options.search_draft(method)
        self._written = raw.data
        return Space(raw.changed({("search", key): count for key, count in counts.items()}))

    def _beside(self, name: str) -> Path:
        return self._trainer_config.parent / name

    def _write(self, path: Path, settings: Settings) -> None:
        files.write(path, yaml_text(_in_order_of(self._written, settings.to_dict())))


def _in_order_of(written: Any, data: Any) -> Any:
    """Reorder `data` so that the keys that the user wrote come first, in their order."""
    if not (isinstance(written, dict) and isinstance(data, dict)):
        return data
    keys = [key for key in written | data if key in data]
    return {key: _in_order_of(written.get(key), data[key]) for key in keys}
