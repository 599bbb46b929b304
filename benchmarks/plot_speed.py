"""Draws docs/images/speed.svg from the figures that speed.py wrote."""

import argparse
import json
from pathlib import Path
from statistics import median
from typing import Any

import matplotlib
from matplotlib.figure import Figure

ROOT = Path(__file__).resolve().parents[1]
COLOURS = "#0072b2", "#e69f00"  # by peer
# Text stays text, and the same figures give the same file.
STYLE = {"svg.fonttype": "none", "svg.hashsalt": "speed", "font.size": 10}


def draw(results: list[dict[str, Any]]) -> Figure:
    results = sorted(results, key=lambda result: median(result["ratios"]))
    figure = Figure(figsize=(8, 1.3 + 0.36 * len(results)), layout="constrained")
    axes = figure.subplots()
    peers = sorted({result["peer"] for result in results}, key=str.lower)
    bars = {}
    for row, result in enumerate(results):
        ratios, peer = result["ratios"], result["peer"]
        bars[peer] = axes.barh(row, median(ratios), 0.65, color=COLOURS[peers.index(peer)])
        axes.hlines(row, min(ratios), max(ratios), color="black", linewidth=1)
        label = f"{median(ratios):.1f}\N{MULTIPLICATION SIGN}"
        axes.annotate(label, (max(ratios), row), (5, 0), textcoords="offset points", va="center")
    axes.axvline(1, color="black", linewidth=0.8, linestyle=":")
    axes.set_yticks(range(len(results)), [result["workload"]["title"] for result in results])
    axes.set_xlabel("Tiltyard's steps per second, over the peer's: median and range")
    axes.margins(x=0.1)
    axes.spines[["top", "right"]].set_visible(False)
    labels = [f"Against {peer}" for peer in peers]
    figure.legend(map(bars.get, peers), labels, loc="outside upper center", ncols=2, frameon=False)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", type=Path, default=ROOT / "build/speed.json", metavar="FILE")
    parser.add_argument("--svg", type=Path, default=ROOT / "docs/images/speed.svg", metavar="FILE")
    args = parser.parse_args()
    try:
        results = json.loads(args.json.read_bytes())["results"]
        with matplotlib.rc_context(STYLE):
            draw(results).savefig(args.svg, format="svg", metadata={"Date": None})
    except OSError as error:
        parser.error(f"{error.filename}: {error.strerror}")
    except (ValueError, KeyError, TypeError):
        parser.error(f"{args.json} has no comparison with a peer. Run speed.py to make one.")


if __name__ == "__main__":
    main()
