"""`training_status.json`, in ML-Agents' format. It says which files are the run's own."""

import time
from importlib.metadata import version
from typing import Any

from tiltyard.runs.files import write_json
from tiltyard.runs.folder import BehaviorFolder, RunFolder
from tiltyard.runs.naming import file_name
from tiltyard.runs.record import Record, is_behavior, listed_checkpoints, read_status
from tiltyard.version import __version__

MLAGENTS_VERSION = "1.1.0"  # the release whose files these follow


class Status:
    def __init__(self, run: RunFolder, keep: bool) -> None:
        """With `keep`, carry on from the file that is there, if it can be read."""
        self._run = run
        self._entries = read_status(run.status) if keep else {}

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
        return [name for name, entry in self._entries.items() if is_behavior(entry)]

    def name_of(self, folder: BehaviorFolder) -> str:
        """The behavior that has this folder."""
        own = folder.path.name
        return next((each for each in self.behaviors if file_name(each) == own), own)

    def has_saved_since_final(self, behavior: str) -> bool:
        """As when a resumed run was killed."""
        saved = listed_checkpoints(self._entries.get(behavior, {}))
        final = self._steps(behavior, "final_checkpoint")
        return bool(saved and final is not None and saved[-1].get("steps") != final)

    def is_final_beaten(self, behavior: str) -> bool:
        """Whether earlier weights won the play-off, so that the model to ship is the best one."""
        best, final = (self._steps(behavior, key) for key in ("best", "final_checkpoint"))
        if best is None or final is None or self.has_saved_since_final(behavior):
            return False
        return best < final and bool(self.get(behavior, "best", {}).get("verdict"))

    def get(self, name: str, key: str, default: Any) -> Any:
        return self._entries.get(name, {}).get(key, default)

    def set(self, name: str, key: str, value: Any) -> None:
        """`name` is a behavior or an environment parameter."""
        self._entries.setdefault(name, {})[key] = value

    def adopt(self, behavior: str) -> None:
        """Enter what a resumed run has written, which after a kill may be more than is listed.

        That is all of its behaviors, and this one, whose folder may have been given its name since.
        """
        record = Record(self._run.path)
        folders = {record.name_of(x.path): x for x in self._run.behaviors()}
        for name, folder in (folders | {behavior: self._run.behavior(behavior)}).items():
            self._list(name, folder.saved_steps())

    def add_checkpoint(self, behavior: str, step: int, reward: float | None, final: bool) -> None:
        folder, entry = self._run.behavior(behavior), self._entry(behavior, step, reward)
        # Not by the file, which is behind, or cannot be read, while another program has it open.
        listed = (x.get("steps") for x in listed_checkpoints(self._entries.get(behavior, {})))
        steps = {x for x in listed if isinstance(x, int) and x != step and folder.has_step(x)}
        self._list(behavior, sorted(steps))
        self._entries[behavior]["checkpoints"].append(entry)
        if final:
            self.set(behavior, "final_checkpoint", entry | {"file_path": str(folder.final_model)})

    def save(self) -> None:
        self._entries.pop("metadata", None)
        self._entries["metadata"] = {
            "stats_format_version": "0.3.0",
            "mlagents_version": MLAGENTS_VERSION,
            "torch_version": version("torch"),
            "tiltyard_version": __version__,
            "saved_at": time.time(),
        }
        write_json(self._run.status, self._entries)

    def _steps(self, behavior: str, key: str) -> int | None:
        model = self.get(behavior, key, None)
        steps = model.get("steps") if isinstance(model, dict) else None
        return steps if isinstance(steps, int) else None

    def _list(self, behavior: str, steps: list[int]) -> None:
        earlier = listed_checkpoints(self._entries.get(behavior, {}))
        entries = [
            next((x for x in earlier if x.get("steps") == step), self._entry(behavior, step, None))
            for step in steps
        ]
        self.set(behavior, "checkpoints", entries)

    def _entry(self, behavior: str, step: int, reward: float | None) -> dict[str, Any]:
        folder = self._run.behavior(behavior)
        return {
            "steps": step,
            "file_path": str(folder.model(step)),
            "reward": reward,
            "creation_time": time.time(),
            "auxillary_file_paths": [str(folder.checkpoint(step))],  # sic
        }
