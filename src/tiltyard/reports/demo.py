"""A first run that needs nothing but Tiltyard itself."""

import logging
from os import PathLike

from tiltyard.console import console
from tiltyard.training.launch import train
from tiltyard.training.results import RunResult

logger = logging.getLogger(__name__)

_GAME = "game:ball"
_EPISODES = 100
_STEPS = 100_000
# A good episode lasts 1,000 steps, so the usual 100 would be too many to find the best model by.
_CONFIG = {"default_settings": {"trainer_type": "auto", "objective": {"episodes": 16}}}


def demo(results_dir: str | PathLike[str] = "results") -> RunResult:
    """Teach a plate to balance a ball, then score, film and report. Replaces the last demo."""
    result = train(
        _CONFIG,
        env=_GAME,
        env_args=["agents=8"],
        max_steps=_STEPS,
        run_id="tiltyard-demo",
        results_dir=str(results_dir),
        force=True,
        seed=1,
    )
    if result.finished:
        _present(result)
    return result


def _present(result: RunResult) -> None:
    # Imported only now, so that training starts at once.
    from tiltyard.playback.evaluation import evaluate
    from tiltyard.reports.page import report

    video = result.folder / "3DBall.gif"
    evaluation = evaluate(
        result.folder,
        env=_GAME,
        env_args=[f"agents={_EPISODES}"],
        episodes=_EPISODES,
        best=True,
        video=video,
        seed=2,
        quiet=True,
    )
    if evaluation.partial:
        return
    page = report(result.folder, output=result.folder / "report.html")
    with console():
        logger.info(
            "The best model scores %.1f out of 100, over %d new episodes. Acting at random "
            "scores under 10.\n  Model:     %s\n  Animation: %s\n  Report:    %s",
            *(evaluation.mean_reward, _EPISODES, evaluation.scores[0].model, video, page),
        )
