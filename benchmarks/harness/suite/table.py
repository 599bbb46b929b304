"""The suite's results as rows."""

from collections.abc import Mapping
from statistics import median

from ..reports import Row
from .catalog import GAMES
from .trial import Result


def rows(game: str, results: Mapping[int, Result]) -> list[Row]:
    """The game's row, and then a learning curve for each seed. Games put aside are kept apart."""
    heading, runs = "Game put aside" if GAMES[game].is_aside else "Game", list(results.values())
    measure, *others = runs[0].scores
    scores = [run.scores[measure] for run in runs]
    summary = {
        heading: game,
        "Measure": measure,
        "Seeds": str(len(runs)),
        "Median": figure(median(scores)),
        "Worst": figure(max(scores) if measure == "exploitability" else min(scores)),
        "Also": ", ".join(f"{x} {figure(median(run.scores[x] for run in runs))}" for x in others),
        "Steps (most)": f"{median(x.steps for x in runs):,.0f} ({max(x.steps for x in runs):,})",
        "Seconds": f"{median(run.seconds for run in runs):,.0f}",
        "Processor, s": f"{median(run.processor_seconds for run in runs):,.0f}",
        "With memory": str(sum(run.has_memory for run in runs)),
        "Findings": ", ".join(sorted({kind for run in runs for kind in run.findings})),
    }
    curves = [
        {heading: game, "Seed": str(seed), "Scores by step": curve(run)}
        for seed, run in results.items()
    ]
    return [summary, *curves]


def curve(result: Result) -> str:
    points = [*result.curve, (result.steps, result.scores)]
    return "; ".join(
        f"{step:,}: {' / '.join(map(figure, scores.values()))}" for step, scores in points
    )


def figure(score: float) -> str:
    return f"{score:,.0f}" if abs(score) >= 100 else f"{score:.3g}"
