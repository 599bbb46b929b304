"""A statistics writer: each summary becomes a line of JSON in the run's folder."""

import json
from pathlib import Path


class JsonLines:
    def __init__(self, settings: dict) -> None:
        run = settings["checkpoint_settings"]
        path = Path(run["results_dir"], run["run_id"], "statistics.jsonl")
        self.file = path.open("a" if run["resume"] else "w", encoding="utf-8")

    def write(self, behavior: str, step: int, values: dict[str, float]) -> None:
        line = json.dumps({"behavior": behavior, "step": step, "values": values})
        print(line, file=self.file, flush=True)

    def close(self) -> None:
        self.file.close()
