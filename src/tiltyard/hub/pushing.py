"""Uploading a run, with a model card that has its score."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from tiltyard.console import in_units
from tiltyard.errors import ConfigError, RunError, TiltyardError
from tiltyard.hub import client
from tiltyard.hub.card import model_card, redacted_arguments
from tiltyard.hub.contents import copy_shared_files, files_of_a_run, read_shared_config
from tiltyard.playback.evaluation import evaluate
from tiltyard.playback.lookup import folders_with_models
from tiltyard.playback.scores import Score
from tiltyard.runs import files
from tiltyard.runs.folder import RunFolder

logger = logging.getLogger(__name__)

_MOST_NAMED = 20  # of the files that are left out


def find_run(folder: Path, run_id: str | None, config_name: str) -> RunFolder:
    """`folder` is the run's own, as ML-Agents requires, or else one that holds `run_id`."""
    inside = [folder / run_id, folder / "results" / run_id] if run_id else []
    for path in (folder, *inside):
        if (path / config_name).is_file():
            return RunFolder(path)
    raise RunError(
        f"There is no {config_name} in {folder}. Give the run's folder, as in "
        "--local-dir results/RUN_ID."
    )


def push(
    run: RunFolder,
    repo_id: str,
    *,
    config_name: str,
    message: str,
    episodes: int,
    game: Mapping[str, Any],
    public: bool,
    private: bool,
    dry_run: bool,
) -> None:
    """Changes nothing in the run. `game` has the options for `evaluate` that the user gave."""
    client.repository_name(repo_id)
    if not message.strip():
        raise ConfigError("--commit-message is empty. Write one, or leave the flag out.")
    if episodes < 0:
        raise ConfigError(f"--episodes is {episodes}. Give 0 or more.")
    config = read_shared_config(run.path / config_name)
    behaviors = _behaviors(run, config)
    if not dry_run:
        client.require_token()
    with TemporaryDirectory(prefix="tiltyard-hub-") as scratch:
        staged = RunFolder(Path(scratch))
        copy_shared_files(run, run.path / config_name, staged)
        scores = _evaluate(run, config, episodes, game) if episodes else ()
        files.write(staged.path / "README.md", model_card(repo_id, config, behaviors, scores))
        shared = _files_in(staged.path)
        _list_files(repo_id, shared, [name for name in _files_in(run.path) if name not in shared])
        if arguments := redacted_arguments(config):
            logger.info("The game's arguments are shared as: %s", " ".join(arguments))
        if dry_run:
            logger.info("Nothing was uploaded, because of --dry-run.")
        else:
            client.upload(repo_id, shared, message, files_of_a_run, public=public, private=private)


def _behaviors(run: RunFolder, config: Mapping[str, Any]) -> list[str]:
    """Those that have a model, with any that the config lists first."""
    folders = [each.path.name for each in folders_with_models(run)]
    listed = config["behaviors"] if isinstance(config.get("behaviors"), dict) else {}
    names = {run.behavior(name).path.name: name for name in listed}
    ordered = [name for folder, name in names.items() if folder in folders]
    return ordered + [folder for folder in folders if folder not in names]


def _evaluate(
    run: RunFolder, config: Mapping[str, Any], episodes: int, game: Mapping[str, Any]
) -> Sequence[Score]:
    """Scripts for ML-Agents name no game, so they must still work when the run's is not at hand."""
    no_score = "The model card will have no score. For one, add --env BUILD or --editor."
    trained_in = config.get("env_settings")
    has_own_game = isinstance(trained_in, dict) and trained_in.get("env_path")
    if not (has_own_game or game.keys() & {"env", "editor"}):
        logger.warning("The run was trained in the Editor. %s", no_score)
        return ()
    logger.info("Playing %d episodes for the model card. --episodes 0 skips this.", episodes)
    try:
        result = evaluate(run.path.absolute(), episodes=episodes, **game)
    except TiltyardError as error:
        if game:
            raise
        logger.warning("%s\n%s", error, no_score)
        return ()
    if result.partial:
        raise RunError(
            "The evaluation was stopped, so nothing was uploaded. Let it finish, or lower "
            "--episodes. With 0, the model card has no score."
        )
    for score in result.scores:
        logger.info("%s has a mean reward of %.3f.", score.behavior, score.mean_reward)
    return result.scores


def _files_in(folder: Path) -> dict[str, Path]:
    paths = sorted(filter(Path.is_file, folder.rglob("*")))
    return {path.relative_to(folder).as_posix(): path for path in paths}


def _list_files(repo_id: str, shared: Mapping[str, Path], left_out: Sequence[str]) -> None:
    lines = [f"  {in_units(path.stat().st_size):>10}  {name}" for name, path in shared.items()]
    logger.info("These files are for %s:\n%s", repo_id, "\n".join(lines))
    if left_out:
        more = [f"and {len(left_out) - _MOST_NAMED} more"] * (len(left_out) > _MOST_NAMED)
        logger.info("These are left out:\n  %s", "\n  ".join([*left_out[:_MOST_NAMED], *more]))
