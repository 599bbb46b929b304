"""One run as a job for another process or machine, and what comes back from it."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Protocol

from tiltyard.config.sections.experiments import ExperimentSettings
from tiltyard.config.sections.settings import Settings
from tiltyard.runs.folder import RunFolder


@dataclass(frozen=True)
class Job:
    """Plain data, like the events below, so that all of them travel as JSON."""

    name: str  # the run id
    settings: dict[str, Any]  # complete, in the shape of configuration.yaml
    behavior: str | None = None  # whose score counts; None for the mean over all

    @classmethod
    def of(cls, settings: Settings, name: str, seed: int, behavior: str | None = None) -> "Job":
        """Make a job for one run. The experiment, not the run, handles timestamps and export."""
        alone = {"experiment_settings": ExperimentSettings(), "search": None}
        settings = settings.model_copy(update=alone).replacing("env_settings", seed=seed)
        own = {"run_id": name, "timestamp": False, "export_path": None}
        return cls(name, settings.replacing("checkpoint_settings", **own).to_dict(), behavior)

    @property
    def folder(self) -> RunFolder:
        start = self.settings["checkpoint_settings"]
        return RunFolder(Path(start["results_dir"]) / start["run_id"])

    def changed(self, section: str, **values: Any) -> "Job":
        return replace(self, settings=self.settings | {section: self.settings[section] | values})

    def for_retry(self, *, has_begun: bool) -> "Job":
        """This job, to run after a kill. Until it has begun, its folder may hold an earlier run."""
        start = self.settings["checkpoint_settings"]
        if has_begun:
            return self.changed("checkpoint_settings", resume_if_exists=True, resume_from=None)
        return self.changed("checkpoint_settings", force=not start["resume"])


@dataclass(frozen=True)
class Logged:
    job: str
    level: int
    text: str


@dataclass(frozen=True)
class Progress:
    job: str
    share: float  # of max_steps, from 0 to 1
    score: float | None
    has_begun: bool = True  # whether it has made an update, and so has taken its folder


@dataclass(frozen=True)
class JobResult:
    """The last event of a job. One that is lost died with its process or machine."""

    job: str
    state: Literal["finished", "stopped", "failed", "lost"]
    score: float | None = None
    error: str | None = None
    models: list[str] = field(default_factory=list)  # file names in the run's folder
    was_asked: bool = False  # to stop, by `tiltyard stop`


Event = Logged | Progress | JobResult


class Executor(Protocol):
    """Runs jobs. By the time of its `JobResult`, a job's folder on this machine is complete."""

    slots: int

    def start(self, job: Job, slot: int) -> None:
        """Start `job` in `slot`, which is below `slots` and has no other job."""

    def stop(self, slot: int) -> None:
        """Ask that slot's job to save and end."""

    def poll(self, seconds: float) -> Event | None:
        """The next event, if one comes that soon."""

    def close(self) -> None:
        """End every process that this started."""


def seed_stride(settings: Settings) -> int:
    """The gap between runs' seeds. Each game takes one, and no two runs should share any."""
    return settings.env_settings.num_envs * settings.env_settings.num_areas
