"""Flat trainer files, of ML-Agents 0.16 and earlier: a block for each behavior, over `default`."""

from typing import Any

from tiltyard.config.files.limits import admit, admit_behaviors
from tiltyard.config.files.source_lines import KeyPath, SourceLines
from tiltyard.config.legacy.entries import Entry
from tiltyard.config.legacy.names import (
    EARLY_REWARDS,
    MOVED,
    RENAMED_IN_SELF_PLAY,
    REPLACED,
    todays_keys,
)
from tiltyard.config.merging import overrides
from tiltyard.config.notices import truncations
from tiltyard.config.problems import Problems
from tiltyard.config.sections.behavior import BehaviorSettings
from tiltyard.config.trainer_types import HYPERPARAMETERS

Block = dict[str, Entry]

_SECTIONS = {"trainer_type", "hyperparameters", "network_settings"}
_KEYS = {*MOVED, *REPLACED, *BehaviorSettings.model_fields} - _SECTIONS
_IMITATORS = ("imitation", "offline_bc", "online_bc")
_SIGNAL_UPDATES = ("reward_signal_num_update", "reward_signal_steps_per_update")
_EARLY_CURIOSITY_STRENGTH = 0.01


def is_flat(name: str, block: Any) -> bool:
    """Whether this is a flat block, rather than one of today's that lost its indentation."""
    if not isinstance(block, dict) or name in _KEYS | _SECTIONS or block.keys() & _SECTIONS:
        return False
    return name == "default" or not block.keys().isdisjoint([*MOVED, *REPLACED])


def convert_trainers(blocks: Block, places: SourceLines) -> dict[str, Any]:
    """Today's `default_settings` and `behaviors`, whose lines are noted in `places`."""
    first = blocks.get("default") or next(iter(blocks.values()))
    admit_behaviors(len(blocks), first.value if "default" in blocks else None, first.where)
    old = Problems(first.places)
    default = blocks["default"].section() if "default" in blocks else {}
    nested: dict[KeyPath, Any] = {}
    for name, block in blocks.items():
        at: KeyPath = ("default_settings",) if name == "default" else ("behaviors", name)
        shared = _follow_names(block, blocks)
        admit(shared.value, block.where, copies=len(blocks))
        own = shared.section()
        nested[at] = block.holding(_nest(own, default, old)).unpack(places, at)
    if "default" not in blocks:
        return {"behaviors": {at[-1]: data for at, data in nested.items()}}

    # A block used to replace whole sections of `default`, where today it is merged into them. So
    # each is resolved alone, and then stated as its differences from the defaults.
    report = Problems(places)
    resolved = {
        at: settings
        for at, data in nested.items()
        if (settings := report.validate(BehaviorSettings, data, at))
    }
    if report.failed:
        raise report.failure()
    defaults = resolved.pop(("default_settings",))
    for at, settings in resolved.items():
        report.warn_all(truncations(settings, nested[at], at))
    return {
        "default_settings": nested["default_settings",],
        "behaviors": {at[-1]: overrides(settings, defaults) for at, settings in resolved.items()},
    }


def _follow_names(block: Entry, blocks: Block) -> Entry:
    """'Striker: Goalie' gives one behavior another's settings."""
    for _ in blocks:
        if not isinstance(block.value, str) or block.value not in blocks:
            break
        block = blocks[block.value]
    return block


def _nest(own: Block, default: Block, report: Problems) -> dict[str, Any]:
    """One behavior's settings in today's sections, complete without `default`."""
    flat = default | own
    trainer = str(flat["trainer"].value).strip().lower() if "trainer" in flat else "ppo"
    if trainer in _IMITATORS:
        raise flat["trainer"].error(
            f"{trainer} no longer exists. Use ppo with behavioral_cloning, or remove this block."
        )
    known = HYPERPARAMETERS.get(trainer, HYPERPARAMETERS["ppo"]).model_fields
    recurrent = "use_recurrent" in flat and flat["use_recurrent"].switch()
    nested: dict[str, Any] = {"trainer_type": trainer}
    if recurrent:
        nested["network_settings"] = {"memory": {}}
    for name, entry in flat.items():
        keys = todays_keys(name)
        if name not in _KEYS:
            if name in own:
                report.ignore(entry.keys, _KEYS)
        elif name in REPLACED or name in EARLY_REWARDS or ("memory" in keys and not recurrent):
            continue
        elif keys[0] != "hyperparameters" or name in known:
            _put(nested, keys, entry)
        elif name in own and own.get(name) != default.get(name):
            report.warn(entry.keys, f"{trainer} has no {name}, so it is ignored.")
    if "self_play" in flat and (play := flat["self_play"].section()):
        renamed = {RENAMED_IN_SELF_PLAY.get(key, key): entry for key, entry in play.items()}
        nested["self_play"] = flat["self_play"].holding(renamed)
    signals = flat["reward_signals"].section() if "reward_signals" in flat else {}
    updates = flat | {name: signals.pop(name) for name in _SIGNAL_UPDATES if name in signals}
    if "steps_per_update" in known:
        nested["hyperparameters"] = _update_rates(updates) | nested.get("hyperparameters", {})
    nested["reward_signals"] = _rewards(signals, own, flat, report)
    return nested


def _put(nested: dict[str, Any], keys: tuple[str, ...], entry: Entry) -> None:
    if keys == ("network_settings", "memory"):
        raise entry.error("is not a setting of a flat file. Use memory_size and sequence_length.")
    for key in keys[:-1]:
        nested = nested.setdefault(key, {})
    nested[keys[-1]] = entry


def _update_rates(flat: Block) -> Block:
    """SAC used to make `num_update` updates every `train_interval` steps."""
    rates = {}
    interval = flat["train_interval"].positive() if "train_interval" in flat else 1
    for name in ("train_interval", "num_update", "reward_signal_num_update"):
        if name in flat:
            count = 1 if name == "train_interval" else flat[name].positive()
            rates[REPLACED[name][-1]] = flat[name].holding(interval / count)
    return rates | {name: flat[name] for name in _SIGNAL_UPDATES[1:] if name in flat}


def _rewards(signals: Block, own: Block, flat: Block, report: Problems) -> dict[str, Any]:
    """The reward signals, with what the keys from before 0.9 say where they do not."""
    listed = {name: signal.section() for name, signal in signals.items()}
    listed = listed or {"extrinsic": {}}
    early = own if "reward_signals" in own else flat
    if "use_curiosity" in early and (switch := early["use_curiosity"]).switch():
        # Both rewards went into one return, so they shared a discount.
        shared = {"gamma": early["gamma"]} if "gamma" in early else {}
        listed.setdefault("curiosity", shared)
        if "curiosity" not in signals and "curiosity_strength" not in early:
            shared["strength"] = switch.holding(_EARLY_CURIOSITY_STRENGTH)
    for name, (_, signal, key) in EARLY_REWARDS.items():
        if name not in early or signal not in listed:
            continue
        if key not in listed[signal] or (name in own and "reward_signals" not in own):
            listed[signal][key] = early[name]
        elif name in own:
            report.warn(own[name].keys, f"{name} is ignored, as reward_signals sets it too.")
    return {
        name: signals[name].holding(signal) if name in signals else signal
        for name, signal in listed.items()
    }
