"""Settings that are each in range, but together too large."""

from collections.abc import Iterator
from itertools import pairwise

from tiltyard.config.files.limits import MAX_COPIES, MAX_WEIGHTS, too_many_weights
from tiltyard.config.files.source_lines import KeyPath
from tiltyard.config.sections.network import NetworkSettings
from tiltyard.config.sections.settings import Settings


def oversized(settings: Settings) -> Iterator[tuple[KeyPath, str]]:
    """What is too large whatever the game. `networks.layers` checks what its sensors add."""
    copies = settings.env_settings.num_envs * settings.env_settings.num_areas
    if copies > MAX_COPIES:
        yield (
            ("env_settings", "num_areas"),
            f"num_envs times num_areas is {copies:,}, and the limit is {MAX_COPIES:,}. Lower one.",
        )
    for at, network in _networks(settings):
        weights = sum(inputs * outputs for inputs, outputs in pairwise((1, *network.layer_sizes)))
        key: KeyPath = ("hidden_units",)
        if network.memory and weights <= MAX_WEIGHTS:
            size, key = network.memory.memory_size, ("memory", "memory_size")
            weights += size * (2 * network.layer_sizes[-1] + size)
        if weights > MAX_WEIGHTS:
            fix = "Lower memory_size." if key[1:] else "Lower hidden_units or num_layers."
            yield (*at, "network_settings", *key), f"the network {too_many_weights(weights)} {fix}"


def _networks(settings: Settings) -> Iterator[tuple[KeyPath, NetworkSettings]]:
    """Those that are built. The extrinsic signal has none, and no signal has memory."""
    listed = ((("behaviors", name), each) for name, each in settings.behaviors.items())
    for at, behavior in [(("default_settings",), settings.default_settings), *listed]:
        if behavior is None:
            continue
        yield at, behavior.network_settings
        for name, signal in behavior.reward_signals.enabled().items():
            if name != "extrinsic":
                network = signal.network_settings.model_copy(update={"memory": None})
                yield (*at, "reward_signals", name), network
