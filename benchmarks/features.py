"""Checks that each feature earns its place against a control.

Trains each example, and the same config without the feature, then scores the exported models on
fresh episodes. The exit status is 1 if any seed misses its criterion.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path

from harness.experiments import EXPERIMENTS, Experiment, Score
from harness.scoring import random_return
from harness.variants import Changes, example

ROOT = Path(__file__).resolve().parents[1]  # where the robot environment is imported from


@dataclass(frozen=True)
class Result:
    experiment: Experiment
    scores: list[float]  # by seed
    control_scores: list[float]

    @property
    def is_met(self) -> bool:
        control = self.experiment.control
        if control and not all(score < control.below for score in self.control_scores):
            return False
        return all(score >= self.experiment.at_least for score in self.scores)

    @property
    def criterion(self) -> str:
        control = self.experiment.control
        suffix = f", control below {control.below:g}" if control else ""
        return f"At least {self.experiment.at_least:g}{suffix}"


class Runs:
    """Trains in subprocesses. Experiments that need the same config share its runs."""

    def __init__(self, folder: Path, seeds: int, device: str, pool: ThreadPoolExecutor) -> None:
        self._folder, self._seeds, self._device, self._pool = folder, seeds, device, pool
        self._started: dict[str, list[Future[Path]]] = {}

    def start(self, name: str, changes: Changes) -> list[Future[Path]]:
        """The exported model of each seed."""
        text = json.dumps(example(name, changes), sort_keys=True)
        if text not in self._started:
            config = self._folder / f"{len(self._started)}-{Path(name).name}.json"
            config.write_text(text, encoding="utf-8")
            seeds = range(1, self._seeds + 1)
            self._started[text] = [
                self._pool.submit(train, config, seed, self._device) for seed in seeds
            ]
        return self._started[text]


def train(config: Path, seed: int, device: str) -> Path:
    run = f"{config.stem}-seed-{seed}"
    flags = [f"--run-id={run}", f"--seed={seed}", "--results-dir=.", f"--torch-device={device}"]
    process = subprocess.run(
        [sys.executable, "-m", "tiltyard", "train", config.name, *flags],
        cwd=config.parent,
        env=os.environ | {"OMP_NUM_THREADS": "1", "PYTHONUTF8": "1", "PYTHONPATH": str(ROOT)},
        capture_output=True,
        encoding="utf-8",
    )
    if process.returncode:
        raise SystemExit(f"{run} failed:\n{process.stdout}{process.stderr}")
    print(f"Trained {run}", file=sys.stderr)
    (behavior,) = json.loads(config.read_text(encoding="utf-8"))["behaviors"]
    return config.parent / run / f"{behavior}.onnx"


def conduct(experiments: list[Experiment], folder: Path, runs: Runs) -> list[Result]:
    recorders = {each.expert for each in experiments if each.expert}
    with redirect_stdout(sys.stderr):  # which leaves the output to the table
        returns = {record: record(folder) for record in recorders}

    def scores(experiment: Experiment, score: Score, models: list[Future[Path]]) -> list[float]:
        env = example(experiment.example, {})["env_settings"]["env_path"]
        scores = [score(model.result(), env) for model in models]
        if experiment.expert and models:
            low, high = random_return(models[0].result(), env), returns[experiment.expert]
            return [(each - low) / (high - low) for each in scores]
        return scores

    started = [
        (
            each,
            runs.start(each.example, {}),
            runs.start(each.example, each.control.changes) if each.control else [],
        )
        for each in experiments
    ]
    results = []
    for each, models, controls in started:
        control_score = (each.control and each.control.score) or each.score
        results.append(
            Result(each, scores(each, each.score, models), scores(each, control_score, controls))
        )
        print(table(results).splitlines()[-1], file=sys.stderr)
    return results


def table(results: list[Result]) -> str:
    def listed(scores: list[float]) -> str:
        return ", ".join(f"{score:z.2f}" for score in scores)

    rows = [("Experiment", "Measure", "By seed", "Control", "Criterion", "Result"), ("---",) * 6]
    rows += [
        (
            each.experiment.name,
            each.experiment.measure,
            listed(each.scores),
            f"{control.label}: {listed(each.control_scores)}"
            if (control := each.experiment.control)
            else "",
            each.criterion,
            "Met" if each.is_met else "**Missed**",
        )
        for each in results
    ]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def as_json(results: list[Result]) -> str:
    records = {
        each.experiment.name: {
            "measure": each.experiment.measure,
            "scores": each.scores,
            "control_scores": each.control_scores,
            "criterion": each.criterion,
            "met": each.is_met,
        }
        for each in results
    }
    return json.dumps(records, indent=2) + "\n"


def main() -> int:
    known = {each.name: each for each in EXPERIMENTS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "names", nargs="*", metavar="EXPERIMENT", help=f"{', '.join(known)} (default: all)"
    )
    parser.add_argument("--seeds", type=int, default=3, help="runs of each config (default: 3)")
    parser.add_argument("--jobs", type=int, default=2, help="runs at once (default: 2)")
    parser.add_argument("--device", default="cpu", help="to train on, such as cuda (default: cpu)")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the scores here too")
    arguments = parser.parse_args()
    sys.path.append(str(ROOT))
    if unknown := [name for name in arguments.names if name not in known]:
        parser.error(f"there is no experiment {unknown[0]!r}. Choose from {', '.join(known)}.")
    if min(arguments.seeds, arguments.jobs) < 1:
        parser.error("--seeds and --jobs must be 1 or more.")

    chosen = [known[name] for name in arguments.names or known]
    with tempfile.TemporaryDirectory() as folder:
        pool = ThreadPoolExecutor(arguments.jobs)
        try:
            runs = Runs(Path(folder), arguments.seeds, arguments.device, pool)
            results = conduct(chosen, Path(folder), runs)
        finally:
            pool.shutdown(cancel_futures=True)
    print(table(results))
    if arguments.json:
        arguments.json.write_text(as_json(results), encoding="utf-8")
    return 0 if all(each.is_met for each in results) else 1


if __name__ == "__main__":
    sys.exit(main())
