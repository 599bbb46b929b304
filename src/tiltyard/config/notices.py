"""Warnings about settings that load, but probably do not do what their author expects."""

from collections.abc import Iterator
from functools import cache
from typing import Any

from tiltyard.config.files.source_lines import KeyPath, did_you_mean
from tiltyard.config.files.values import is_null, is_on
from tiltyard.config.ranges import Usual, outside
from tiltyard.config.sections.auto import ONLY_FOR
from tiltyard.config.sections.behavior import BehaviorSettings
from tiltyard.config.sections.section import Section
from tiltyard.config.sections.settings import Settings

Notices = Iterator[tuple[KeyPath, str]]


def notices(settings: Settings, written: dict[str, Any]) -> Notices:
    """Each doubtful setting's keys, and what to say. `written` is the data behind `settings`."""
    yield from _checkpoints(written.get("checkpoint_settings"))
    yield from _curricula(settings, written.get("environment_parameters"))
    yield from truncations(settings, written, ())
    yield from outside(Usual, settings)
    if settings.default_settings:
        keys = ("default_settings",)
        yield from _behavior(settings.default_settings, written["default_settings"], keys)
    for name, behavior in settings.behaviors.items():
        if "?team=" in name:
            yield ("behaviors", name), f"{name!r} will match no behavior. Leave out the team."
        yield from _behavior(behavior, written["behaviors"][name], ("behaviors", name))


def _get(data: Any, *keys: str) -> Any:
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data


def _checkpoints(written: Any) -> Notices:
    at = ("checkpoint_settings",)
    load, resume = is_on(_get(written, "load_model")), is_on(_get(written, "resume"))
    if load:
        yield (*at, "load_model"), "this is now called resume, and is treated as that."
    if is_on(_get(written, "train_model")):
        yield (*at, "train_model"), "this is not needed: training is the default."
    if (load or resume) and not is_null(_get(written, "initialize_from")):
        yield (*at, "initialize_from"), "the run resumes, so initialize_from is ignored."


def _curricula(settings: Settings, written: Any) -> Notices:
    guess_at = cache(lambda name: did_you_mean(name, settings.behaviors))
    for name, parameter in settings.environment_parameters.items():
        at = ("environment_parameters", name, "curriculum")
        lessons = _get(written, name, "curriculum")
        if lessons and not is_null(_get(lessons[-1], "completion_criteria")):
            keys = (*at, len(lessons) - 1, "completion_criteria")
            yield keys, "the last lesson never ends, so its completion_criteria are ignored."
        for index, lesson in enumerate(parameter.curriculum):
            criteria = lesson.completion_criteria
            if criteria is None:
                continue
            measured = settings.behaviors.get(criteria.behavior, settings.default_settings)
            if criteria.measure == "elo" and measured and not measured.self_play:
                yield (
                    (*at, index, "completion_criteria", "measure"),
                    f"{criteria.behavior!r} has no self_play, so no ELO can end this lesson.",
                )
            if criteria.behavior in settings.behaviors:
                continue
            guess = guess_at(criteria.behavior)
            if guess or not settings.default_settings:  # defaults can cover any name
                yield (
                    (*at, index, "completion_criteria", "behavior"),
                    f"{criteria.behavior!r} is not listed under behaviors, "
                    f"so this lesson may never end.{guess}",
                )


def _behavior(behavior: BehaviorSettings, written: Any, at: KeyPath) -> Notices:
    batch, buffer = behavior.hyperparameters.batch_size, behavior.hyperparameters.buffer_size
    if batch > buffer:
        yield (
            (*at, "hyperparameters", "batch_size"),
            f"batch_size ({batch}) exceeds buffer_size ({buffer}), so no batch can be filled. "
            f"Raise buffer_size to at least {batch}.",
        )
    if behavior.hyperparameters.chooses_settings:
        yield from _method(behavior, (*at, "hyperparameters"))
    for name in behavior.reward_signals.enabled():
        if not is_null(_get(written, "reward_signals", name, "encoding_size")):
            yield (
                (*at, "reward_signals", name, "encoding_size"),
                "encoding_size is deprecated, and counts only if network_settings is absent. "
                "Use network_settings.hidden_units.",
            )


def _method(behavior: BehaviorSettings, at: KeyPath) -> Notices:
    """As when only `method` is changed in a run's saved configuration."""
    given, own = behavior.hyperparameters.model_fields_set, behavior.hyperparameters
    if "method" not in given:
        return
    other = "on_policy" if own.off_policy else "off_policy"
    if unused := [key for key in ONLY_FOR[other] if key in given]:
        yield (
            (*at, unused[0]),
            f"only {other} uses {', '.join(unused)}. If these settings were chosen for that "
            "method, remove all hyperparameters but method, so that they are chosen again.",
        )
    if not own.off_policy and "buffer_size" in given and own.buffer_size > behavior.max_steps > 0:
        yield (
            (*at, "buffer_size"),
            f"on_policy collects buffer_size ({own.buffer_size}) steps for each update, so it "
            f"will learn nothing in {behavior.max_steps} steps. Remove buffer_size.",
        )


def truncations(resolved: object, written: Any, at: KeyPath) -> Notices:
    """ML-Agents drops an integer setting's fraction, which turns a German 1.024 into 1."""
    if isinstance(resolved, Section | dict):
        for key, value in dict(resolved).items():
            yield from truncations(value, _get(written, key), (*at, key))
    elif type(resolved) is int and isinstance(written, float) and not written.is_integer():
        yield at, f"{at[-1]} is a whole number, so {written} counts as {resolved}."
