"""Validating a config, and telling the user about all of its problems at once."""

import logging
import re
from collections.abc import Iterable
from itertools import takewhile
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from tiltyard.config.files.source_lines import KeyPath, SourceLines, closest, did_you_mean
from tiltyard.config.files.values import brief
from tiltyard.config.legacy.names import MOVED, RENAMED_IN_SELF_PLAY, REPLACED
from tiltyard.config.ranges import Possible, outside
from tiltyard.config.sections import (
    behavior,
    experiments,
    mapping,
    network,
    objective,
    parameters,
    rewards,
    settings,
)
from tiltyard.config.sections.section import Conflict, Section, UnknownKey
from tiltyard.config.sizes import oversized
from tiltyard.config.trainer_types import HYPERPARAMETERS
from tiltyard.errors import ConfigError

logger = logging.getLogger(__name__)

AnySection = TypeVar("AnySection", bound=Section)

MAX_SHOWN = 50

# What messages and the manual call each section.
TITLES: dict[type[Section], str] = {
    settings.Settings: "the top level",
    settings.EnvSettings: "env_settings",
    settings.EngineSettings: "engine_settings",
    settings.CheckpointSettings: "checkpoint_settings",
    settings.TorchSettings: "torch_settings",
    behavior.BehaviorSettings: "a behavior's own settings",
    **{model: f"{name} hyperparameters" for name, model in HYPERPARAMETERS.items()},
    network.NetworkSettings: "network_settings",
    network.MemorySettings: "network_settings.memory",
    rewards.RewardSignals: "reward_signals",
    rewards.RewardSignalSettings: "reward_signals.extrinsic",
    rewards.CuriositySettings: "reward_signals.curiosity",
    rewards.RNDSettings: "reward_signals.rnd",
    rewards.GAILSettings: "reward_signals.gail",
    behavior.SelfPlaySettings: "self_play",
    behavior.CloningSettings: "behavioral_cloning",
    mapping.InitMapping: "init_mapping",
    mapping.SensorMapping: "a sensor's mapping",
    objective.Objective: "objective",
    experiments.ExperimentSettings: "experiment_settings",
    experiments.SearchSettings: "search",
    experiments.Dimension: "a search parameter",
    parameters.Parameter: "an environment parameter",
    parameters.Lesson: "a lesson",
    parameters.CompletionCriteria: "completion_criteria",
    parameters.SamplerEntry: "a sampler",
    **{model: f"{name} sampler_parameters" for name, model in parameters.SAMPLERS.items()},
}


class Problems:
    """Logs warnings as they come and gathers errors, saying nothing twice."""

    def __init__(self, sources: SourceLines, *, quiet: bool = False) -> None:
        self._sources = sources
        self._quiet = quiet
        self._warnings: set[str] = set()
        self._errors: dict[str, int] = {}  # each with its line
        self._advised: dict[tuple[str | int, type[Section]], str] = {}

    def warn(self, keys: KeyPath, message: str) -> None:
        text = f"{self._sources.where(keys)}: {message}"
        if self._accepts_warnings and text not in self._warnings:
            self._warnings.add(text)
            logger.warning("%s", text)

    def warn_all(self, notices: Iterable[tuple[KeyPath, str]]) -> None:
        """Log each notice, and stop reading them at `MAX_SHOWN`, as suggesting names is slow."""
        for keys, message in takewhile(lambda _: self._accepts_warnings, notices):
            self.warn(keys, message)

    def ignore(self, keys: KeyPath, known: Iterable[str]) -> None:
        """Warn of a key that is none of the `known` ones."""
        if self._accepts_warnings:
            guess = did_you_mean(str(keys[-1]), known)
            self.warn(keys, f"{keys[-1]!r} is not a setting, so it is ignored.{guess}")

    @property
    def _accepts_warnings(self) -> bool:
        return not self._quiet and len(self._warnings) < MAX_SHOWN

    def error(self, keys: KeyPath, message: str) -> None:
        self._errors[f"{self._sources.where(keys)}: {message}"] = self._sources.line(keys)

    def validate(self, model: type[AnySection], data: Any, at: KeyPath = ()) -> AnySection | None:
        """Validate `data`, which lies `at` these keys. Unknown keys are reported and deleted."""
        try:
            valid = model.model_validate(data)
        except ValidationError as failure:
            problems = failure.errors()
        else:
            self._refuse_impossible(valid, at)
            return valid
        unknown_keys = [problem for problem in problems if isinstance(problem["input"], UnknownKey)]
        if not unknown_keys:
            for problem in problems:
                self.error(*_explain(problem, at))
            return None
        for unknown in unknown_keys:
            value = _pop(data, unknown["loc"])
            keys, section = (*at, *unknown["loc"]), unknown["input"].section
            advice = self._advice(keys, value, section)
            title = TITLES.get(section, "this plug-in's hyperparameters")
            message = f"{keys[-1]!r} is not a key of {title}"
            if section.tolerates_unknown_keys:
                self.warn(keys, f"{message}, so it is ignored.{advice}")
            else:
                self.error(keys, f"{message}.{advice}")
        # With those gone, the checks that span a section can run too.
        return self.validate(model, data, at)

    def _refuse_impossible(self, section: Section, at: KeyPath) -> None:
        for keys, message in outside(Possible, section, at):
            self.error(keys, message)
        if isinstance(section, settings.Settings) and not self.failed:
            for keys, message in oversized(section):
                self.error(keys, message)

    def _advice(self, keys: KeyPath, value: Any, section: type[Section]) -> str:
        """Cached advice on an unknown key. It is slow to find, so only the first keys get any."""
        known = keys[-1], section
        if known not in self._advised and len(self._advised) < 2 * MAX_SHOWN:
            self._advised[known] = _advise(str(keys[-1]), value, section)
        return self._advised.get(known, "")

    @property
    def failed(self) -> bool:
        return bool(self._errors)

    def failure(self) -> ConfigError:
        """One error that lists them all, in the order of the file."""
        errors = sorted(self._errors, key=self._errors.__getitem__)
        if len(errors) == 1:
            return ConfigError(errors[0])
        shown = f"; here are the first {MAX_SHOWN}" if len(errors) > MAX_SHOWN else ""
        heading = f"The settings have {len(errors)} problems{shown}:"
        return ConfigError("\n  ".join([heading, *errors[:MAX_SHOWN]]))


def _pop(data: Any, keys: KeyPath) -> Any:
    for key in keys[:-1]:
        data = data[key]
    return data.pop(keys[-1])


def _advise(key: str, value: Any, section: type[Section]) -> str:
    """What the user probably meant by an unknown key."""
    spelling = did_you_mean(key, section.model_fields)
    if sections := _sections_with(key):
        return f" It belongs in {sections}.{spelling}"
    if successor := (MOVED | REPLACED).get(key):
        return f" It is an old name: use {'.'.join(successor)}."
    if key in RENAMED_IN_SELF_PLAY:
        return f" It is an old name: use {RENAMED_IN_SELF_PLAY[key]}."
    if spelling:
        return spelling
    if isinstance(value, dict) and "trainer_type" in value:
        return " If it is a behavior, indent it one level under 'behaviors:'."
    if elsewhere := closest(key, (name for model in TITLES for name in model.model_fields)):
        return f" Did you mean {elsewhere!r}, which belongs in {_sections_with(elsewhere)}?"
    return f" The keys are: {', '.join(section.model_fields)}."


def _sections_with(key: str) -> str:
    return " or ".join(title for model, title in TITLES.items() if key in model.model_fields)


def _explain(problem: ErrorDetails, at: KeyPath) -> tuple[KeyPath, str]:
    """The keys at fault, and a sentence about them."""
    keys = (*at, *problem["loc"])
    context, given = problem.get("ctx", {}), problem["input"]
    match problem["type"]:
        case "value_error":
            text = str(context["error"])
            if isinstance(context["error"], Conflict):
                keys += context["error"].keys
        case "missing":
            text = f"is required in {_subject(keys[:-1])}. Add it."
        case "literal_error":
            guess = did_you_mean(str(given), re.findall(r"'(\w+)'", context["expected"]))
            text = f"must be {context['expected']}, not {brief(given)}.{guess}"
        case "model_type" | "dict_type":
            text = (
                f"must be a section, not {brief(given)}. "
                "Put its settings on indented lines below it, each as 'key: value'."
            )
        case "tuple_type":
            text = f"must be a list, not {brief(given)}. Start each item with '- '."
        case _:
            text = f"{problem['msg'].replace('Input should', 'must')}, not {brief(given)}."
    return keys, f"{_subject(keys)} {text}"


def _subject(keys: KeyPath) -> str:
    if not keys:
        return "the config"
    *parents, last = keys
    return f"item {last + 1} of {_subject(tuple(parents))}" if isinstance(last, int) else last
