"""Runs the same `mlagents_envs` scripts under upstream and Tiltyard: equal arrays, and speed."""

import re
import subprocess
import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import upstream
from harness.command_line import BUILD, Parser
from harness.reports import Report, spread, verdict

SCRIPT = Path(__file__).resolve().with_name("low_level_script.py")
RUNTIME = BUILD / "interop" / "player.x86_64"
SCENES = ["reach", "masks", "late", "teams", "visual", "oddgrid"]
COMPARISONS = [  # script, scene, agents
    *(("low_level", scene, 8) for scene in SCENES),
    *(("gym", scene, 1) for scene in ("reach", "masks", "visual")),
    *(("parallel", scene, 3) for scene in ("reach", "teams")),
]
UPSTREAM_FAILS = {"oddgrid": "UnityObservationException"}
GAMES = {  # for speed
    "Unity's runtime, `reach`": [RUNTIME, "--agents", "256"],
    "Tiltyard's player, `game:ball`": [
        *(Path(sys.executable).with_name("tiltyard-player"), "game:ball", "agents=256")
    ],
}
TARGET = 3.0

Seen = dict[str, np.ndarray]


def run(python: list, script: str, steps: int, game: list) -> Seen:
    with TemporaryDirectory() as folder:
        output = Path(folder, "seen.npz")
        command = [*python, SCRIPT, script, str(steps), output, *game]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode:
            sys.exit(f"{script} failed under {python[0]}:\n{done.stdout}{done.stderr}")
        with np.load(output) as arrays:
            seen = dict(arrays)
        # What the engine was told, and that the game ran as many frames and left cleanly.
        log = next(Path(folder).glob("Player-2.log")).read_text("utf-8")
        return seen | {"log": np.array(re.findall(r"(?:engine|quit): .*", log))}


def unscrambled(image: np.ndarray) -> np.ndarray:
    """Package 4.0.0 sends raw floats channels last, and upstream reads them channels first."""
    *rows, channels, height, width = image.shape
    return np.moveaxis(image.reshape(*rows, height, width, channels), -1, -3)


def differences(theirs: Seen, ours: Seen) -> list[str]:
    for (label, expected), (our_label, actual) in zip(theirs.items(), ours.items(), strict=False):
        if label.endswith("b_rgb_raw"):
            expected = unscrambled(expected)
        if label != our_label:
            return [f"{our_label} in place of {label}"]
        if expected.dtype != actual.dtype or not np.array_equal(expected, actual):
            return [f"{label} differs"]
    return [] if len(theirs) == len(ours) > 10 else [f"{len(ours)} arrays against {len(theirs)}"]


def error_in(seen: Seen) -> str | None:
    return next((str(value) for label, value in seen.items() if label.endswith(" error")), None)


def compare(report: Report, pythons: list[list], steps: int) -> None:
    for script, scene, agents in COMPARISONS:
        game = [RUNTIME, "--scene", scene, "--agents", str(agents)]
        theirs, ours = (run(python, script, steps, game) for python in pythons)
        failure, result = error_in(theirs), "equal"
        if error_in(ours) or failure != UPSTREAM_FAILS.get(scene):
            faults = [f"upstream raised {failure} and Tiltyard {error_in(ours)}"]
        elif failure:
            faults, result = [], f"upstream raises {failure}; Tiltyard plays"
        else:
            faults = differences(theirs, ours)
        row = {"Script": script, "Scene": scene, "Arrays": f"{len(ours):,}"}
        report.add(row, faults, row | {"Result": verdict(faults) if faults else result})


def measure(report: Report, pythons: list[list], steps: int, repeats: int) -> None:
    for title, game in GAMES.items():
        runs = [], []
        for repeat in range(repeats):
            for python, own in list(zip(pythons, runs, strict=True))[:: -1 if repeat % 2 else 1]:
                own.append(run(python, "speed", steps, game))
        theirs, ours = ([float(each["0 rate"]) for each in own] for own in runs)
        costs = [median(float(each["1 milliseconds"]) for each in own) for own in runs]
        ratios = [our / their for their, our in zip(theirs, ours, strict=True)]
        faults = ["too slow"] * (median(ratios) < TARGET)
        row = {
            "256 agents": title,
            "Upstream, steps/s": spread(theirs, ",.0f"),
            "Tiltyard, steps/s": spread(ours, ",.0f"),
            "Ratio": spread(ratios, ".1f"),
            "Python's ms for a step": "{:.2f} against {:.2f}".format(*reversed(costs)),
            f"Target {TARGET:g}": verdict(faults),
        }
        figures = {"game": title, "upstream": theirs, "tiltyard": ours, "milliseconds": costs}
        report.add(figures, faults, row)


def main() -> int:
    parser = Parser("low_level_api", __doc__, ["arrays", "speed"])
    parser.add_count("--repeats", 3, "timings of each side")
    parser.add_upstream_python()
    args = parser.parse()
    subprocess.run([sys.executable, BUILD.parent / "interop" / "build.py"], check=True)
    # -E, since what PYTHONPATH holds is for Tiltyard's Python.
    pythons = [[args.upstream_python or upstream.install_envs(), "-E"], [sys.executable]]
    report = Report(args.json)
    if "arrays" in args.parts:
        compare(report, pythons, max(10, round(300 * args.scale)))
    if "speed" in args.parts:
        measure(report, pythons, max(10, round(400 * args.scale)), args.repeats)
    return report.finish()


if __name__ == "__main__":
    sys.exit(main())
