"""Statistics writers for experiment trackers: Weights & Biases and MLflow, both optional."""

import logging
import re
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from tiltyard.config.redaction import redacted
from tiltyard.config.sections.settings import Settings
from tiltyard.errors import ConfigError
from tiltyard.runs import files
from tiltyard.runs.folder import RunFolder

logger = logging.getLogger(__name__)

_SILENCE_SECONDS = 15.0  # for which the end of a run waits for MLflow's next answer
_UPLOAD_SECONDS = 60.0  # and for all that W&B has yet to upload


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
            config=redacted(settings),
            reinit="create_new",  # the calling program may have a run of its own
            settings=wandb.Settings(
                console="off",  # or it would take over the live display
                x_disable_meta=True,  # which has the command line, and so any secret in --env-args
                save_code=False,  # which has the calling script, and uncommitted changes
                finish_timeout=_UPLOAD_SECONDS,
            ),
        )
        files.write(id_file, self._run.id)
        self._behaviors: set[str] = set()

    def write(self, behavior: str, step: int, values: Mapping[str, float]) -> None:
        # Each behavior counts its own steps, but W&B's own count may only rise.
        if behavior not in self._behaviors:
            self._behaviors.add(behavior)
            self._run.define_metric(f"{behavior}/*", step_metric=f"{behavior}/Step")
        self._run.log({f"{behavior}/{tag}": x for tag, x in {**values, "Step": step}.items()})

    def close(self, *, failed: bool = False) -> None:
        self._run.finish(exit_code=int(failed))


class MlflowWriter:
    """It sends from a thread, since MLflow retries each call to a silent server for minutes."""

    def __init__(self, experiment: str, run: RunFolder, settings: dict[str, Any]) -> None:
        import mlflow

        self._mlflow, self._experiment, self._settings = mlflow, experiment, settings
        # Its own, since the calling program may have an active run. It is made here because that
        # sets up a local database, which the end of the process must not cut short.
        self._client = mlflow.MlflowClient()
        self._id_file = run.logs / "mlflow_run_id.txt"
        self._id: str | None = None
        self._calls: SimpleQueue[Callable[[], object] | None] = SimpleQueue()
        self._calls.put(lambda: None)  # so that the run is listed before its first summary
        self._answered = 0
        self._thread = threading.Thread(target=self._send, name="mlflow", daemon=True)
        self._thread.start()

    def write(self, behavior: str, step: int, values: Mapping[str, float]) -> None:
        metric, now = self._mlflow.entities.Metric, round(time.time() * 1000)
        batch = [metric(_mlflow_name(f"{behavior}/{k}"), x, now, step) for k, x in values.items()]
        self._calls.put(lambda: self._client.log_batch(self._id, batch))

    def close(self, *, failed: bool = False) -> None:
        status = "FAILED" if failed else "FINISHED"
        self._calls.put(lambda: self._client.set_terminated(self._id, status))
        self._calls.put(None)
        answered = None
        while self._thread.is_alive() and answered != self._answered:
            answered = self._answered
            self._thread.join(_SILENCE_SECONDS)
        if self._thread.is_alive():
            logger.warning(
                "MLflow does not answer, so it lacks the end of this run. TensorBoard has it all."
            )

    def _send(self) -> None:
        """A call that fails costs only its own statistics, so tracking outlasts an outage."""
        level = logging.WARNING
        while call := self._calls.get():
            try:
                if self._id is None:
                    self._open()
                call()
                self._answered += 1
            except Exception as error:  # whatever MLflow's store raises
                logger.log(level, "A call to MLflow failed, and training goes on: %r", error)
                level = logging.DEBUG

    def _open(self) -> None:
        client, start = self._client, self._settings["checkpoint_settings"]
        experiment_id = self._experiment_id(self._experiment)
        earlier = _resumed_id(self._id_file, start)
        if earlier and client.search_runs([experiment_id], f"attributes.run_id = {earlier!r}"):
            client.update_run(earlier, "RUNNING")
            self._id = earlier
            return  # a run's parameters cannot be changed
        self._id = str(client.create_run(experiment_id, run_name=start["run_id"]).info.run_id)
        files.write(self._id_file, self._id)
        named = {_mlflow_name(key): str(x) for key, x in _flattened(redacted(self._settings))}
        client.log_batch(self._id, params=[self._mlflow.entities.Param(*x) for x in named.items()])

    def _experiment_id(self, name: str) -> str:
        try:
            return str(self._client.create_experiment(name))
        except self._mlflow.MlflowException:  # it exists, perhaps made by another seed just now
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
