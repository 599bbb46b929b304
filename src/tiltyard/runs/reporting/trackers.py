"""Statistics writers for experiment trackers: Weights & Biases and MLflow, both optional."""

import re
import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from tiltyard.config.sections.settings import Settings
from tiltyard.errors import ConfigError
from tiltyard.runs import files
from tiltyard.runs.folder import RunFolder


class WandbWriter:
    def __init__(self, project: str, run: RunFolder, settings: dict[str, Any]) -> None:
        import wandb

        start, id_file = settings["checkpoint_settings"], run.logs / "wandb_run_id.txt"
        earlier = _resumed_id(id_file, start)
        self._run = wandb.init(
            project=project,
            name=start["run_id"],
            id=earlier,
            resume="allow" if earlier else None,
            dir=run.logs,
            config=settings,
            reinit="create_new",  # the calling program may have a run of its own
            settings=wandb.Settings(console="off"),  # or it would take over the live display
        )
        files.write(id_file, self._run.id)
        self._behaviors: set[str] = set()

    def write(self, behavior: str, step: int, values: Mapping[str, float]) -> None:
        # Each behavior counts its own steps, but W&B's own count may only rise.
        if behavior not in self._behaviors:
            self._behaviors.add(behavior)
            self._run.define_metric(f"{behavior}/*", step_metric=f"{behavior}/Step")
        self._run.log({f"{behavior}/{tag}": x for tag, x in {**values, "Step": step}.items()})

    def close(self) -> None:
        self._run.finish()


class MlflowWriter:
    """It uses a client of its own, since the calling program may have an active run."""

    def __init__(self, experiment: str, run: RunFolder, settings: dict[str, Any]) -> None:
        from mlflow import MlflowClient
        from mlflow.entities import Param

        self._client = client = MlflowClient()
        start, id_file = settings["checkpoint_settings"], run.logs / "mlflow_run_id.txt"
        experiment_id = self._experiment_id(experiment)
        earlier = _resumed_id(id_file, start)
        if earlier and client.search_runs([experiment_id], f"attributes.run_id = {earlier!r}"):
            self._id = earlier
            client.update_run(earlier, "RUNNING")
            return  # a run's parameters cannot be changed
        self._id = client.create_run(experiment_id, run_name=start["run_id"]).info.run_id
        files.write(id_file, self._id)
        parameters = {_mlflow_name(key): str(value) for key, value in _flattened(settings)}
        client.log_batch(self._id, params=[Param(*each) for each in parameters.items()])

    def write(self, behavior: str, step: int, values: Mapping[str, float]) -> None:
        from mlflow.entities import Metric

        now = round(time.time() * 1000)
        metrics = [
            Metric(_mlflow_name(f"{behavior}/{tag}"), values[tag], now, step) for tag in values
        ]
        self._client.log_batch(self._id, metrics)

    def close(self) -> None:
        self._client.set_terminated(self._id)

    def _experiment_id(self, name: str) -> str:
        from mlflow import MlflowException

        try:
            return str(self._client.create_experiment(name))
        except MlflowException:  # it exists, perhaps only since another seed made it just now
            if (experiment := self._client.get_experiment_by_name(name)) is None:
                raise
            return str(experiment.experiment_id)


# By the name of the setting, which is also that of the package and of the extra.
_TRACKERS = {"wandb": WandbWriter, "mlflow": MlflowWriter}


def require_trackers(settings: Settings) -> None:
    start = settings.checkpoint_settings
    for name in _TRACKERS:
        if getattr(start, name) and not start.inference and find_spec(name) is None:
            raise ConfigError(
                f"{settings.where('checkpoint_settings', name)}: {name}, an optional extra, is "
                f'missing. Run: pip install "tiltyard[{name}]"'
            )


def chosen_trackers(settings: Settings, run: RunFolder) -> dict[str, Callable[..., Any]]:
    """What makes a writer from the settings, for each tracker that they turn on."""
    targets = {name: getattr(settings.checkpoint_settings, name) for name in _TRACKERS}
    return {name: partial(_TRACKERS[name], each, run) for name, each in targets.items() if each}


def _resumed_id(file: Path, start: Mapping[str, Any]) -> str | None:
    return file.read_text("utf-8").strip() if start["resume"] and file.is_file() else None


def _flattened(data: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in data.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{key}.")
        elif value is not None:
            yield f"{prefix}{key}", value


def _mlflow_name(name: str) -> str:
    """MLflow refuses a whole batch for one name that would not do as a file's path."""
    parts = re.sub(r"[^\w. /-]", "_", name[:250]).split("/")
    return "/".join(re.sub(r"^\.+|^$", "_", part) for part in parts)
