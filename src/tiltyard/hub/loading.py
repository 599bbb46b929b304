"""Downloading a run, without losing anything that is already in its folder."""

import filecmp
import logging
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from tiltyard.errors import RunError
from tiltyard.hub import client

logger = logging.getLogger(__name__)


def load(repo_id: str, parent: Path, *, force: bool) -> None:
    """Put a repository's files in a folder of its own name, once they have all arrived."""
    target = parent / client.repository_name(repo_id)
    try:
        parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".download-", dir=parent) as scratch:
            client.download(repo_id, staged := Path(scratch))
            shutil.rmtree(staged / ".cache", ignore_errors=True)  # the client's own notes
            names = sorted(path.relative_to(staged) for path in staged.rglob("*") if path.is_file())
            if not force:
                _refuse_to_overwrite(staged, target, names)
            for name in names:
                (target / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.move(staged / name, target / name)
    except OSError as error:
        raise RunError(
            f"Cannot write {target}: {error.strerror or error}. Choose another --local-dir."
        ) from error
    logger.info("Downloaded %s to %s", repo_id, target)


def _refuse_to_overwrite(staged: Path, target: Path, names: list[Path]) -> None:
    for name in names:
        if (target / name).exists() and not filecmp.cmp(staged / name, target / name, False):
            raise RunError(
                f"{target / name} differs from the Hub's, so nothing was changed. Choose another "
                "--local-dir, or add --force to overwrite such files."
            )
