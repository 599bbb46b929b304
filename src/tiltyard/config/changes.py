"""The settings that `tiltyard set` can change while a run trains."""

from collections.abc import Collection, Iterator, Sequence
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from tiltyard.config.files.source_lines import did_you_mean
from tiltyard.config.files.values import Count, Duration, PositiveCount, Real, brief, is_null
from tiltyard.config.flags import spelling
from tiltyard.config.sections.auto import AUTO
from tiltyard.config.sections.behavior import BehaviorSettings
from tiltyard.config.sections.parameters import Constant, Lesson, Parameter
from tiltyard.config.sections.settings import Settings
from tiltyard.errors import ConfigError

_PARAMETERS = "environment_parameters."
_GameValue = Annotated[Real, Field(ge=-3.4e38, le=3.4e38)]  # a game is sent 32 bits


class Change(BaseModel):
    kind: Literal["max_steps", "time_limit", "lesson", "parameter"]
    name: str = ""  # of the behavior or the parameter
    value: int | float | None
    was: Any = None  # in the settings that the run was started with
    step: int = 0

    @property
    def key(self) -> str:
        return {
            "max_steps": f"behaviors.{self.name}.max_steps",
            "time_limit": "time_limit",
            "lesson": f"lesson.{self.name}",
            "parameter": _PARAMETERS + self.name,
        }[self.kind]

    def __str__(self) -> str:
        if self.kind == "time_limit":
            return "time_limit=none" if self.value is None else f"time_limit={self.value:g}s"
        return f"{self.key}={self.value}"

    def found_in(self, settings: Settings) -> Any:
        """The setting's value there, as plain data. A lesson is no setting."""
        data = settings.to_dict()
        match self.kind:
            case "max_steps":
                behavior = data["behaviors"].get(self.name, data["default_settings"])
                return behavior and behavior["max_steps"]
            case "time_limit":
                return settings.checkpoint_settings.time_limit
            case "parameter":
                return (data["environment_parameters"] or {}).get(self.name)
        return None

    def is_typed_in(self, settings: Settings) -> bool:
        """Whether a flag gave the setting."""
        match self.kind:
            case "max_steps" if self.name in settings.behaviors:
                place = settings.where("behaviors", self.name, "max_steps")
            case "max_steps":
                place = settings.where("default_settings", "max_steps")
            case "time_limit":
                place = settings.where("checkpoint_settings", "time_limit")
            case _:
                return False
        return place == spelling(self.kind)

    def applied_to(self, settings: Settings) -> Settings:
        match self.kind:
            case "max_steps":
                own = with_max_steps(settings.behavior(self.name), int(self.value or 0))
                behaviors = settings.behaviors | {self.name: own}
                return settings.model_copy(update={"behaviors": behaviors})
            case "time_limit":
                return settings.replacing("checkpoint_settings", time_limit=self.value)
            case "parameter":
                lesson = Lesson(name=self.name, value=Constant(value=self.value or 0))
                own_too = {self.name: Parameter(curriculum=(lesson,))}
                parameters = settings.environment_parameters | own_too
                return settings.model_copy(update={"environment_parameters": parameters})
        return settings


def with_max_steps(settings: BehaviorSettings, steps: int | None) -> BehaviorSettings:
    """None leaves them to `auto`."""
    return BehaviorSettings.model_validate(
        settings.model_dump() | {"max_steps": AUTO if steps is None else steps}
    )


def read_change(
    key: str, text: str, settings: Settings, behaviors: Collection[str]
) -> Iterator[Change]:
    """One for each behavior or curriculum that `key` stands for."""
    parameters = settings.environment_parameters
    lengths = {name: len(each.curriculum) for name, each in parameters.items()}
    budgets = {f"behaviors.{name}.max_steps": [name] for name in behaviors}
    budgets["max_steps"] = list(behaviors)
    lessons = {f"lesson.{name}": [name] for name, length in lengths.items() if length > 1}
    lessons["lesson"] = [name for name, length in lengths.items() if length > 1]
    plain = key if key in (*parameters, *budgets, *lessons) else key.lstrip("-").replace("-", "_")

    if plain in budgets:
        steps = _read(PositiveCount, key, text)
        yield from (Change(kind="max_steps", name=name, value=steps) for name in budgets[plain])
    elif plain == "time_limit":
        yield Change(kind="time_limit", value=None if is_null(text) else _read(Duration, key, text))
    elif plain in lessons:
        if not lessons[plain]:
            raise ConfigError("This run has no curriculum, so it has no lesson to set.")
        for name in lessons[plain]:
            index = _lesson(key, text, name, parameters[name].curriculum)
            yield Change(kind="lesson", name=name, value=index)
    elif key in parameters or (key.startswith(_PARAMETERS) and key != _PARAMETERS):
        name = key if key in parameters else key.removeprefix(_PARAMETERS)
        yield Change(kind="parameter", name=name, value=float(_read(_GameValue, key, text)))
    else:
        known = [*budgets, "time_limit", *lessons, *parameters]
        raise ConfigError(
            f"{brief(key)} cannot be set while a run trains.{did_you_mean(key, known)} These can: "
            f"{', '.join(known)}, and {_PARAMETERS}NAME for a new parameter. For any other "
            "setting, stop the run and resume it with a config."
        )


def _lesson(key: str, text: str, parameter: str, lessons: Sequence[Lesson]) -> int:
    names = [each.name for each in lessons]
    if text.isdecimal() and (index := _read(Count, key, text)) < len(lessons):
        return int(index)
    if text in names:
        return names.index(text)
    raise ConfigError(
        f"{parameter!r} has no lesson {brief(text)}. Give a number from 0 to {len(names) - 1}, or "
        f"a name: {', '.join(dict.fromkeys(names))}."
    )


def _read(kind: Any, key: str, text: str) -> Any:
    try:
        return TypeAdapter(kind).validate_python(text)
    except ValidationError as error:
        problem = error.errors()[0]["msg"].removeprefix("Value error, ").removeprefix("Input ")
        raise ConfigError(f"{key} {problem.rstrip('.')}.") from None
