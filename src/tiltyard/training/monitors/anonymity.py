"""Settings without anything that a user wrote.

This is an allow-list. Numbers and switches pass, and so do Tiltyard's own keys and choices. All
other text is hashed and all other values are dropped, so a new setting is private by default.
"""

import hmac
import math
from collections.abc import Container, Mapping
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel

from tiltyard.config.redaction import redacted
from tiltyard.config.sections.parameters import Sampler
from tiltyard.config.trainer_types import TRAINER_TYPES

_KEY = b"unity.ml-agents"  # Unity's, so that its events and ours agree on a behavior's digest

# Settings whose type admits more than Tiltyard's own words, such as the name of a plug-in.
_OWN_WORDS = {
    "trainer_type": {*TRAINER_TYPES},
    "device": {"cpu", "cuda", "mps", "xpu"},
    "buffer_device": {"auto", "cpu", "cuda", "mps", "disk"},
}


def digest(text: str) -> str:
    return hmac.digest(_KEY, text.encode("utf-8", "surrogatepass"), "sha256").hex()


def anonymous(value: object, words: Container[str] = ()) -> Any:
    """Plain data for JSON, in the shape of the config. `words` may stay readable."""
    match value:
        case None | bool() | int():
            return value
        case float():
            return value if math.isfinite(value) else str(value)
        case str():
            return value if value in words else digest(value)
        case list() | tuple():
            return [anonymous(each, words) for each in value]
        case Mapping():
            return {digest(str(key)): anonymous(each, words) for key, each in value.items()}
        case BaseModel() if isinstance(value, Sampler):
            return {"sampler_type": value.sampler_type, "sampler_parameters": _section(value)}
        case BaseModel():
            return _section(value)
    return None


def _section(section: BaseModel) -> dict[str, Any]:
    """The keys and choices that a plug-in's section adds are its author's text."""
    own = {
        key: field.annotation
        for base in reversed(type(section).__mro__)
        if base.__module__.startswith("tiltyard.config.") and issubclass(base, BaseModel)
        for key, field in base.model_fields.items()
    }
    result = {}
    for key, value in redacted(dict(section)).items():  # a short secret's hash can be guessed
        if key in own:
            result[key] = anonymous(value, _OWN_WORDS.get(key) or _choices(own[key]))
        else:
            result[digest(key)] = anonymous(value)
    return result


def _choices(annotation: Any) -> set[str]:
    if get_origin(annotation) is Literal:
        return set(get_args(annotation))
    return {choice for part in get_args(annotation) for choice in _choices(part)}
