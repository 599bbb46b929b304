"""What every block of settings has in common."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, get_args

from pydantic import (
    BaseModel,
    ConfigDict,
    SerializerFunctionWrapHandler,
    model_serializer,
    model_validator,
)

from tiltyard.config.files.values import is_null


class Conflict(ValueError):
    """Settings that cannot hold together. `keys` lead from their section to the one to change."""

    def __init__(self, *keys: str | int, message: str) -> None:
        super().__init__(message)
        self.keys = keys


def check_stat(measure: str, stat: str | None) -> None:
    if measure == "stat" and stat is None:
        raise Conflict("measure", message="needs the stat's name. Add 'stat: NAME' beside it.")
    if measure != "stat" and stat is not None:
        raise Conflict("stat", message="has no effect without 'measure: stat'. Add that.")


@dataclass(frozen=True)
class UnknownKey:
    """Replaces an unknown key's value, so that pydantic's error says which section refused it."""

    section: "type[Section]"


class Section(BaseModel):
    """An immutable block of settings, whose fields are its YAML keys.

    The string below each field describes it in the manual: see docs/generate.py.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    # ML-Agents ignores unknown keys in some sections, so in a file these only earn a warning.
    tolerates_unknown_keys: ClassVar[bool] = False
    # Left out of a dump while at their defaults, so that ML-Agents can still read it.
    omitted_at_default: ClassVar[tuple[str, ...]] = ()

    @model_validator(mode="before")
    @classmethod
    def _read_blanks_and_mark_strays(cls, data: Any) -> Any:
        if is_null(data):
            return {}
        if not isinstance(data, Mapping):
            return data
        values: dict[str, Any] = {}
        for key, value in data.items():
            field = cls.model_fields.get(key)
            if field is None:
                values[key] = UnknownKey(cls)
            elif is_null(value) and type(None) in get_args(field.annotation):
                values[key] = None
            elif value is not None or field.annotation is not str:
                values[key] = value
        return values

    @model_serializer(mode="wrap")
    def _omit_defaults(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return self._without_defaults(dump(self))

    def _without_defaults(self, data: dict[str, Any]) -> dict[str, Any]:
        for key in self.omitted_at_default:
            if getattr(self, key) == type(self).model_fields[key].default:
                data.pop(key, None)
        return data

    def _settle(self, **values: object) -> None:
        """Set fields that follow from others. Only for validators, before anyone sees `self`."""
        self.__dict__.update(values)
        self.model_fields_set.update(values)

    def _default_to(self, **values: object) -> None:
        """Like `_settle`, for those of the fields that were not given."""
        self._settle(**{key: values[key] for key in values.keys() - self.model_fields_set})
