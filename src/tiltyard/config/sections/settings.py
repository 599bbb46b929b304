"""Everything that describes a run."""

import ntpath
import os
import shlex
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PrivateAttr, field_validator, model_validator

from tiltyard.config.files.limits import MAX_NAME, name_length
from tiltyard.config.files.source_lines import SourceLines, closest
from tiltyard.config.files.values import (
    AnyCase,
    Count,
    Duration,
    GameReal,
    GameWhole,
    Port,
    PositiveCount,
    Switch,
    Text,
    Whole,
    is_null,
    one_of,
)
from tiltyard.config.files.writer import yaml_text
from tiltyard.config.ranges import ANY, Possible, Usual
from tiltyard.config.sections.behavior import BehaviorSettings
from tiltyard.config.sections.experiments import ExperimentSettings, SearchSettings
from tiltyard.config.sections.parameters import Lesson, Parameter, SamplerEntry, read_sampler
from tiltyard.config.sections.section import Conflict, Section
from tiltyard.errors import ConfigError

Device = Annotated[
    str, one_of(r"(cpu|mps)(:0)?|(cuda|xpu)(:\d+)?", "cpu, cuda, cuda:N, mps, xpu or xpu:N")
]


class EnvSettings(Section):
    """Which game to run, and how to reach it."""

    omitted_at_default = (
        "base_port",
        "env_workers",
        "collectors",
        "listen",
        "image_layout",
        "on_nan",
        "send_analytics",
    )

    env_path: Text | None = None
    """A Unity build, game:NAME, gym:ID or pettingzoo:MODULE. Null waits for the Editor."""
    env_args: tuple[Text, ...] | None = None
    """Arguments for the build."""
    base_port: Port | None = None
    """The first build's port; the others count up from it. Null picks free ports."""
    num_envs: Annotated[PositiveCount, Possible(high=65_535)] = 1
    """Copies of the game to run at once."""
    num_areas: PositiveCount = 1
    """Training areas in each copy."""
    env_workers: Annotated[Count, Possible(high=1_024)] | None = None
    """Processes that share a gym: or pettingzoo: game's copies. Null lets the command choose."""
    collectors: Annotated[Count, Possible(high=10_000)] | None = None
    """Processes that play the game while the trainer learns. Null lets the command choose."""
    timeout_wait: Annotated[Whole, Usual(1)] = 60
    """Seconds to wait for a build."""
    seed: Annotated[Whole, ANY] = -1
    """Seeds the trainer and the games. -1 draws one."""
    max_lifetime_restarts: Annotated[Whole, Usual(-1)] = 10
    """Restarts allowed for each copy. -1 is unlimited."""
    restarts_rate_limit_n: Annotated[Whole, Usual(-1)] = 1
    """Restarts allowed for each copy within one period. -1 is unlimited."""
    restarts_rate_limit_period_s: Annotated[Whole, Usual(0)] = 60
    """That period, in seconds."""
    listen: Text | None = None
    """The address to accept games on. Null means this machine only."""
    image_layout: Annotated[Literal["auto", "chw", "hwc"], AnyCase] = "auto"
    """The true order of the floats in uncompressed images."""
    on_nan: Annotated[Literal["drop", "stop"], AnyCase] = "drop"
    """Whether NaN or infinity from the game costs that agent's episode, or stops the run."""
    send_analytics: Switch = False
    """Whether the run's analytics events are also sent to Unity."""

    @field_validator("env_args", mode="before")
    @classmethod
    def _split_line(cls, value: Any) -> Any:
        if not isinstance(value, str | int | float):
            return value
        words = shlex.shlex(str(value), posix=True)
        words.whitespace_split = True
        words.commenters = words.escape = ""  # backslashes belong to Windows paths
        try:
            return list(words)
        except ValueError:
            raise ValueError("has an unclosed quote. Write it as a list: [--level, 2].") from None

    @model_validator(mode="after")
    def _check_one_editor(self) -> Self:
        if self.num_envs > 1 and self.env_path is None:
            raise Conflict(
                "num_envs",
                message=f"is {self.num_envs}, but there is only one Editor. "
                "Name a build with --env, or use num_areas instead.",
            )
        return self


class EngineSettings(Section):
    """How Unity runs."""

    width: Annotated[GameWhole, Usual(1)] = 84
    """The window's width in pixels."""
    height: Annotated[GameWhole, Usual(1)] = 84
    """The window's height in pixels."""
    quality_level: Annotated[GameWhole, Usual(0)] = 5
    """Unity's quality level."""
    time_scale: Annotated[GameReal, Usual(0.01)] = 20.0
    """How much faster than real time the game runs."""
    target_frame_rate: Annotated[GameWhole, Usual(-1)] = -1
    """A cap on frames per second. -1 is none."""
    capture_frame_rate: Annotated[GameWhole, Usual(0)] = 60
    """Frames in each second of game time."""
    no_graphics: Switch = False
    """Whether builds run without rendering."""
    no_graphics_monitor: Switch = False
    """Whether only the first build renders."""


class CheckpointSettings(Section):
    """Where results go, and what the run starts from."""

    omitted_at_default = (
        *("resume_if_exists", "resume_from", "lesson", "timestamp"),
        *("export_path", "checkpoint_every", "time_limit", "wandb", "mlflow"),
    )

    run_id: Text = "ppo"
    """The name of the run's folder."""
    initialize_from: Text | None = None
    """Another run, a checkpoint or an .onnx model to take the first weights from."""
    load_model: Switch = False
    """Deprecated: means resume."""
    resume: Switch = False
    """Whether to continue the run. Wins over initialize_from."""
    force: Switch = False
    """Whether to overwrite a run of the same name."""
    train_model: Switch = False
    """Deprecated, and without effect."""
    inference: Switch = False
    """Whether to play without learning."""
    results_dir: Text = "results"
    """The folder that holds runs."""
    resume_if_exists: Switch = False
    """Whether to resume if there is a run of this name, and to start one if not."""
    resume_from: Annotated[str, one_of(r"best|\d{1,18}", "a step or best")] | None = None
    """Resume from the checkpoint of this step, or from the best one, instead of the newest."""
    lesson: Count | None = None
    """The lesson, from 0, at which every curriculum starts. Wins over a resumed lesson."""
    timestamp: Switch = False
    """Whether the date and time are appended to run_id, unless the run is resumed."""
    export_path: Text | None = None
    """A folder to copy the final models to, such as one in the Unity project."""
    checkpoint_every: Duration = 600.0
    """The longest time between checkpoints, whatever checkpoint_interval is."""
    time_limit: Duration | None = None
    """Save and stop after training for this long, as in 90m or 8h."""
    wandb: Text | None = None
    """A Weights & Biases project to send the settings and statistics to."""
    mlflow: Text | None = None
    """An MLflow experiment to send the settings and statistics to."""

    @field_validator("run_id")
    @classmethod
    def _check_inside_results(cls, run_id: str) -> str:
        # Windows' rules know both kinds of slash, so they are the stricter on any system.
        drive, path = ntpath.splitdrive(run_id)
        parts = path.replace("\\", "/").split("/")
        if drive or not parts[0] or ".." in parts or not path.strip("./\\ "):
            raise ValueError(
                f"({run_id!r}) does not name a folder inside the results folder. "
                "Use a plain name, and --results-dir to save elsewhere."
            )
        if max(map(name_length, parts)) > MAX_NAME:
            raise ValueError("is too long for the name of a folder. Shorten it.")
        return run_id

    @model_validator(mode="after")
    def _choose_start(self) -> Self:
        if self.resume or self.load_model or self.resume_from is not None:
            self._settle(resume=True, initialize_from=None)
        self._settle(load_model=False, train_model=False)
        return self


class TorchSettings(Section):
    """Where networks are trained."""

    tolerates_unknown_keys = True
    omitted_at_default = ("bfloat16", "cuda_graphs")

    device: Device | None = None
    """cpu, cuda, cuda:N, mps, xpu or xpu:N. Null chooses one."""
    bfloat16: Switch = True
    """Whether large layers learn with this quicker, rounder arithmetic, if the CPU has it."""
    cuda_graphs: Switch = True
    """Whether a CUDA device gets each gradient step as one graph, which is quicker."""


def _expand_short_form(data: Any) -> Any:
    """A bare number or sampler becomes one lesson, which `Settings` names after its parameter."""
    if isinstance(data, Parameter):
        return data
    if isinstance(data, Mapping) and (
        "curriculum" in data or data.keys().isdisjoint(SamplerEntry.model_fields)
    ):
        return data
    return Parameter(curriculum=(Lesson(name="", value=read_sampler(data)),))


class Settings(Section):
    """A whole configuration. `load_settings` builds one from a file and flags."""

    omitted_at_default = ("experiment_settings", "search")

    default_settings: BehaviorSettings | None = None
    """Settings for unlisted behaviors, which listed ones start from too."""
    behaviors: dict[str, BehaviorSettings] = Field(default_factory=dict)
    """Settings for each behavior, by name."""
    env_settings: EnvSettings = EnvSettings()
    """Which game to run, and how to reach it."""
    engine_settings: EngineSettings = EngineSettings()
    """How Unity runs."""
    environment_parameters: dict[str, Annotated[Parameter, BeforeValidator(_expand_short_form)]] = (
        Field(default_factory=dict)
    )
    """Values sent to the game: a number, a sampler or a curriculum for each name."""
    checkpoint_settings: CheckpointSettings = CheckpointSettings()
    """Where results go, and what the run starts from."""
    torch_settings: TorchSettings = TorchSettings()
    """Where networks are trained."""
    experiment_settings: ExperimentSettings = ExperimentSettings()
    """How several runs, or a search's trials, share machines."""
    search: SearchSettings | None = None
    """What `tiltyard search` tries."""
    debug: Switch = False
    """Whether to log in detail."""

    _places: SourceLines = PrivateAttr(default_factory=SourceLines)

    @field_validator("behaviors", "environment_parameters", mode="before")
    @classmethod
    def _allow_empty(cls, data: Any) -> Any:
        return {} if is_null(data) else data

    @field_validator("environment_parameters")
    @classmethod
    def _name_lessons(cls, parameters: dict[str, Parameter]) -> dict[str, Parameter]:
        def named(lesson: Lesson, name: str) -> Lesson:
            return lesson.model_copy(update={"name": lesson.name or name})

        return {
            name: Parameter(curriculum=tuple(named(each, name) for each in parameter.curriculum))
            for name, parameter in parameters.items()
        }

    def behavior(self, name: str, announced: Iterable[str] = ()) -> BehaviorSettings:
        """The settings for `name`. The error lists `announced`, all the game's behaviors."""
        settings = self.behaviors.get(name, self.default_settings)
        if settings is not None:
            return settings
        in_game = dict.fromkeys([*announced, name])
        misspelt = closest(name, self.behaviors.keys() - in_game.keys())
        place = self.where("behaviors", misspelt) if misspelt else self.where("behaviors")
        guess = f" Did you mean {name!r} where it says {misspelt!r}?" if misspelt else ""
        raise ConfigError(
            f"{place}: there are no settings for the behavior {name!r}.{guess}\n"
            f"  The game announces: {', '.join(in_game)}\n"
            f"  The config lists: {', '.join(self.behaviors) or 'no behaviors'}\n"
            f"Add {name!r} under behaviors, or add default_settings."
        )

    @property
    def every_behavior(self) -> list[BehaviorSettings]:
        """The defaults, if there are any, and each listed behavior."""
        return list(filter(None, [self.default_settings, *self.behaviors.values()]))

    @property
    def file(self) -> str | None:
        """The config that they were read from."""
        return self._places.file

    def where(self, *keys: str | int) -> str:
        """'file:line' or the flag behind a setting, as in `where("env_settings", "seed")`."""
        return self._places.where(keys)

    def located(self, places: SourceLines) -> Self:
        """A copy whose `where` answers from `places`."""
        copy = self.model_copy()
        copy._places = places
        return copy

    def replacing(self, section: str, **values: Any) -> Self:
        """A copy with other values in one section. They are not validated."""
        return self.model_copy(update={section: getattr(self, section).model_copy(update=values)})

    def to_dict(self) -> dict[str, Any]:
        """Plain data in the shape of configuration.yaml."""
        data: dict[str, Any] = _with_lists(self.model_dump())
        for name, behavior in self.behaviors.items():
            _restate_overrides(data["behaviors"][name], behavior, data["default_settings"] or {})
        data["environment_parameters"] = data["environment_parameters"] or None
        return data

    def to_yaml(self) -> str:
        """The text of configuration.yaml."""
        return yaml_text(self.to_dict())


def _with_lists(data: Any) -> Any:
    if isinstance(data, dict):
        return {key: _with_lists(value) for key, value in data.items()}
    return [_with_lists(item) for item in data] if isinstance(data, tuple) else data


def _restate_overrides(dump: dict[str, Any], section: Section, defaults: dict[str, Any]) -> None:
    """Put back omitted keys that the defaults set, or reading the dump would inherit those."""
    for key, value in section:
        if isinstance(value, Section):
            if key in defaults:
                dump.setdefault(key, value.model_dump())
            _restate_overrides(dump.get(key, {}), value, defaults.get(key) or {})
        elif key in defaults:
            dump.setdefault(key, value)


def is_weights_file(initialize_from: str) -> bool:
    """Whether it names a checkpoint or a model, and not a run."""
    return initialize_from.endswith((".pt", ".onnx")) and os.path.isfile(initialize_from)  # noqa: PTH113 (pathlib's raises if overlong)
