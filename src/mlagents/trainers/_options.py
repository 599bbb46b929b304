"""A run's settings, in a form that a script can change before it starts the run."""

from typing import Any, Self

from tiltyard.config.files.source_lines import SourceLines
from tiltyard.config.loading import RawConfig, load_settings
from tiltyard.config.sections.settings import Settings


class _Section(dict[str, Any]):
    """Its keys are attributes too."""

    def __getattr__(self, key: str) -> Any:
        if key not in self:
            raise AttributeError(f"There is no setting {key!r} here, only {', '.join(self)}.")
        return self[key]

    def __setattr__(self, key: str, value: Any) -> None:
        self[key] = value


class RunOptions(_Section):
    """In the shape of configuration.yaml, as in `options.behaviors["Ball"].max_steps = 1000`."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(_rebuilt(_as_data(settings), _Section))
        self.__dict__["_parsed"] = settings

    @classmethod
    def from_dict(cls, options_dict: dict[str, Any]) -> Self:
        return cls(load_settings(options_dict))

    def as_dict(self) -> dict[str, Any]:
        return dict(_rebuilt(self, dict))

    def resolve(self) -> Settings:
        """Checks any changes. Without those, messages still name the config's lines and flags."""
        parsed: Settings = self._parsed
        if self == _as_data(parsed):
            return parsed
        return RawConfig(self.as_dict(), SourceLines(), {}).resolve()


def _as_data(settings: Settings) -> dict[str, Any]:
    data = settings.to_dict()
    return data | {"environment_parameters": data["environment_parameters"] or {}}


def _rebuilt(data: Any, section: type) -> Any:
    if isinstance(data, dict):
        return section({key: _rebuilt(value, section) for key, value in data.items()})
    return [_rebuilt(each, section) for each in data] if isinstance(data, list) else data
