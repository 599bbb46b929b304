"""Learning runs, kept so that a change to Tiltyard does not cost the peer's side again."""

import hashlib
import json
import sys
from dataclasses import asdict, replace
from pathlib import Path

import tiltyard

from .runs import TILTYARD, Run, Trainer, train
from .work import Work
from .workload import Workload

_SOURCE, _HARNESS = Path(tiltyard.__file__).parent, Path(__file__).parent


class Cache:
    """A run is known by its trainer, workload and seed, and by the code that took part."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        judges = [_HARNESS / name for name in ("player.py", "returns.py", "clock.py")]
        self._games = _digest([*_SOURCE.glob("envs/games/*.py"), *judges])
        self._tiltyard = _digest(list(_SOURCE.rglob("*.py")))

    def run(self, trainer: Trainer, workload: Workload, seed: int) -> Run:
        """A kept run if there is one, whose steps still count but whose times do not."""
        path = self._path(trainer, workload, seed)
        if path.is_file():
            kept = json.loads(path.read_bytes())
            return Run(**kept | {"work": Work(**kept["work"])})
        run = train(trainer, workload, seed)
        self._folder.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(".tmp")
        draft.write_text(json.dumps(asdict(run)), encoding="utf-8")
        draft.replace(path)
        outcome = "reached the goal" if run.reached_goal else "gave up"
        print(
            f"{workload.name}, seed {seed}, {trainer.name}: {outcome} after {run.steps:,} steps "
            f"and {run.seconds:.1f} s",
            file=sys.stderr,
        )
        return run

    def _path(self, trainer: Trainer, workload: Workload, seed: int) -> Path:
        code = self._games, self._tiltyard if trainer is TILTYARD else None
        identity = [trainer.name, code, asdict(replace(workload, title="")), seed]
        key = hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:16]
        return self._folder / f"{trainer.name.split()[0].lower()}-{workload.name}-{seed}-{key}.json"


def _digest(paths: list[Path]) -> str:
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(paths))).hexdigest()
