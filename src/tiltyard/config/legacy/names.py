"""Where the keys of a flat trainer file, of ML-Agents 0.16 and earlier, are today."""

from tiltyard.config.sections.network import MemorySettings, NetworkSettings
from tiltyard.config.trainer_types import HYPERPARAMETERS

# Before 0.9, there were no reward signals.
EARLY_REWARDS = {
    "gamma": ("reward_signals", "extrinsic", "gamma"),
    "curiosity_strength": ("reward_signals", "curiosity", "strength"),
    "curiosity_enc_size": ("reward_signals", "curiosity", "encoding_size"),
}
MOVED: dict[str, tuple[str, ...]] = {
    "trainer": ("trainer_type",),
    "pretraining": ("behavioral_cloning",),
    **{
        name: ("hyperparameters", name)
        for model in HYPERPARAMETERS.values()
        for name in model.model_fields
    },
    **{name: ("network_settings", name) for name in NetworkSettings.model_fields},
    **{name: ("network_settings", "memory", name) for name in MemorySettings.model_fields},
    **EARLY_REWARDS,
}
# Keys whose values do not carry over as they are, and the settings that took their place.
REPLACED = {
    "use_recurrent": ("network_settings", "memory"),
    "use_curiosity": ("reward_signals", "curiosity"),
    "num_update": ("hyperparameters", "steps_per_update"),
    "train_interval": ("hyperparameters", "steps_per_update"),
    "reward_signal_num_update": ("hyperparameters", "reward_signal_steps_per_update"),
}
RENAMED_IN_SELF_PLAY = {"play_against_current_self_ratio": "play_against_latest_model_ratio"}


def todays_keys(name: str) -> tuple[str, ...]:
    """The keys under a behavior for a flat name, such as `batch_size`, or for a dotted path."""
    if name == "buffer_size_multiple":  # no setting, but grimsearch keeps it among these
        return ("hyperparameters", name)
    first, *rest = name.split(".")
    return (*MOVED.get(first, (first,)), *(RENAMED_IN_SELF_PLAY.get(key, key) for key in rest))
