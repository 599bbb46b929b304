"""`training_status.json`, in ML-Agents' format. Only checkpoints restore a run, never this."""

import json
import time
from contextlib import suppress
from importlib.metadata import version
from typing import Any

from tiltyard.runs.files import write_json
from tiltyard.runs.folder import RunFolder
from tiltyard.version import __version__

MLAGENTS_VERSION = "1.1.0"  # the release whose files these follow


class Status:
    def __init__(self, run: RunFolder, keep: bool) -> None:
        """With `keep`, carry on from the file that is there, if it can be read."""
        self._run = run
        self._entries: dict[str, Any] = {}
        if keep:
            with suppress(OSError, ValueError, TypeError):
                entries = dict(json.loads(run.status.read_bytes()))
                self._entries = {k: v for k, v in entries.items() if isinstance(v, dict)}

    @property
    def untrained(self) -> list[str]:
        """The behaviors that were saved before their first update."""
        return [name for name, entry in self._entries.items() if entry.get("is_trained") is False]

    @property
    def is_all_trained(self) -> bool:
        return bool(self.behaviors) and not self.untrained

    @property
    def has_trained_weights(self) -> bool:
        """Where the file does not say, as in ML-Agents' runs, they count as trained."""
        return not self.behaviors or self.behaviors != self.untrained

    @property
    def behaviors(self) -> list[str]:
        """Those that have been saved."""
        entries = self._entries.items()
        return [name for name, entry in entries if entry.keys() & {"is_trained", "checkpoints"}]

    def get(self, name: str, key: str, default: Any) -> Any:
        return self._entries.get(name, {}).get(key, default)

    def set(self, name: str, key: str, value: Any) -> None:
        """`name` is a behavior or an environment parameter."""
        self._entries.setdefault(name, {})[key] = value

    def add_checkpoint(self, behavior: str, step: int, reward: float | None, final: bool) -> None:
        folder = self._run.behavior(behavior)
        entry = {
            "steps": step,
            "file_path": str(folder.model(step)),
            "reward": reward,
            "creation_time": time.time(),
            "auxillary_file_paths": [str(folder.checkpoint(step))],  # sic
        }
        kept = set(folder.saved_steps()) - {step}
        earlier = []
        with suppress(LookupError, TypeError):  # edited by hand
            earlier = [e for e in self.get(behavior, "checkpoints", []) if e["steps"] in kept]
        self.set(behavior, "checkpoints", [*earlier, entry])
        if final:
            self.set(behavior, "final_checkpoint", entry | {"file_path": str(folder.final_model)})

    def save(self) -> None:
        self._entries.pop("metadata", None)
        self._entries["metadata"] = {
            "stats_format_version": "0.3.0",
            "mlagents_version": MLAGENTS_VERSION,
            "torch_version": version("torch"),
            "tiltyard_version": __version__,
        }
        write_json(self._run.status, self._entries)
