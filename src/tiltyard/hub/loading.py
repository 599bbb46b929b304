"""Downloading a run, without losing anything that is already in its folder."""

import filecmp
import logging
import shutil
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from uuid import uuid4

from tiltyard.config.files.writer import yaml_text
from tiltyard.config.game_names import is_installed, is_script
from tiltyard.errors import RunError
from tiltyard.hub import client
from tiltyard.hub.contents import without_private_keys
from tiltyard.runs.files import replacing
from tiltyard.runs.folder import RunFolder
from tiltyard.runs.in_use import deferring
from tiltyard.runs.naming import unused
from tiltyard.runs.record import EVENTS, read_configuration

logger = logging.getLogger(__name__)


def load(repo_id: str, parent: Path, *, force: bool) -> None:
    """Put a repository's files in a folder of its own name, once they have all arrived."""
    target = parent / client.repository_name(repo_id)
    try:
        # Not `tempfile`'s, which on Windows tries for ever in a folder that cannot be written.
        (staged := parent / f".download-{uuid4().hex[:8]}").mkdir(parents=True)
        with ExitStack() as stack:
            stack.callback(shutil.rmtree, staged, ignore_errors=True)
            stack.enter_context(deferring())
            client.download(repo_id, staged)
            shutil.rmtree(staged / ".cache", ignore_errors=True)  # the client's own notes
            _make_safe(RunFolder(staged).configuration)
            names = sorted(path.relative_to(staged) for path in staged.rglob("*") if path.is_file())
            if changed := [name for name in names if _differs(staged / name, target / name)]:
                if not force:
                    raise RunError(
                        f"{target / changed[0]} differs from the Hub's, so nothing was changed. "
                        "Choose another --local-dir, or add --force to overwrite such files."
                    )
                _set_the_rest_aside(RunFolder(target), {target / name for name in names})
            for name in names:
                with (staged / name).open("rb") as new, replacing(target / name) as file:
                    shutil.copyfileobj(new, file)
    except OSError as error:
        raise RunError(
            f"Cannot write {target}: {error.strerror or error}. Choose another --local-dir."
        ) from error
    logger.info("Downloaded %s to %s", repo_id, target)


def _make_safe(config: Path) -> None:
    """A stranger's settings must not start a program, open a port, or send anything anywhere."""
    written = read_configuration(config)
    safe = without_private_keys(written)
    env = safe.get("env_settings")
    if isinstance(env, dict) and (game := env.get("env_path")) and not is_installed(str(game)):
        env.update(env_path=None, num_envs=1)
        logger.info("The run's game is %r. To play it, give your own copy with --env.", game)
    safe = _without_scripts(safe)
    if safe != written:
        config.write_text(yaml_text(safe), encoding="utf-8")


def _without_scripts(section: Any) -> Any:
    """Among self-play's opponents, wherever those stand."""
    if not isinstance(section, dict):
        return section
    safe = {key: _without_scripts(value) for key, value in section.items()}
    given = safe.get("opponents")
    opponents = given if isinstance(given, list) else [given]
    if scripts := [each for each in opponents if is_script(str(each))]:
        safe["opponents"] = [each for each in opponents if each not in scripts]
        logger.info("Left out the run's scripted opponents: %s", ", ".join(map(str, scripts)))
    return safe


def _differs(new: Path, old: Path) -> bool:
    return old.exists() and not filecmp.cmp(new, old, shallow=False)


def _set_the_rest_aside(run: RunFolder, replaced: set[Path]) -> None:
    """Or an earlier run's best model and later checkpoints would pass for the download's."""
    # `remove` would delete event files, and they hold no weights.
    rest = [x for x in run.results() if x not in replaced and not x.name.startswith(EVENTS)]
    if rest:
        run.remove(rest, (), to := unused(run.logs / "earlier"))
        logger.info("Moved the files that the Hub's run lacks to %s", to)
