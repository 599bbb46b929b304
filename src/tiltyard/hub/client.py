"""The one module that imports `huggingface_hub`, whose errors it explains."""

import logging
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from tiltyard.errors import ConfigError, TiltyardError

try:
    import httpx2
    import huggingface_hub
    from huggingface_hub import constants, errors
    from huggingface_hub.utils import validate_repo_id  # type: ignore[attr-defined]
except ImportError:
    raise ConfigError(
        "Sharing needs huggingface_hub, which is an extra. In Tiltyard's folder, run: "
        'pip install ".[hub]"'
    ) from None

logger = logging.getLogger(__name__)

_LOG_IN = "log in with `hf auth login` or set HF_TOKEN"


class HubError(TiltyardError):
    """The Hub refused a request, or could not be reached."""


def repository_name(repo_id: str) -> str:
    """The part after the owner's name."""
    try:
        validate_repo_id(repo_id)
        _, name = repo_id.split("/")
    except ValueError:
        raise ConfigError(
            f"--repo-id is {repo_id!r}. Write OWNER/NAME, with letters, digits, '-', '_' and '.'."
        ) from None
    return name


def require_token() -> None:
    if not huggingface_hub.get_token():
        raise HubError(f"Pushing needs a token that may write. First {_LOG_IN}.")


def upload(
    repo_id: str,
    paths: Mapping[str, Path],
    message: str,
    replaces: Callable[[Collection[str]], Iterable[str]],
    *,
    public: bool,
    private: bool,
) -> None:
    """Make one commit of `paths`, under their keys. A new repository is private unless `public`.

    `replaces` picks some of the files that are there. They are deleted unless they are in `paths`.
    """
    hub = huggingface_hub.HfApi()
    with _explaining(repo_id, f"Check the owner, and {_LOG_IN}. The token must allow writing."):
        address = hub.create_repo(repo_id, private=not public, exist_ok=True)
        is_private = hub.model_info(repo_id).private
        if private and not is_private:
            raise HubError(
                f"{repo_id} is already public, so nothing was uploaded. Make it private in its "
                "settings, or leave out --private."
            )
        additions = [huggingface_hub.CommitOperationAdd(*each) for each in paths.items()]
        old = [name for name in replaces(hub.list_repo_files(repo_id)) if name not in paths]
        deletions = [huggingface_hub.CommitOperationDelete(name) for name in old]
        hub.create_commit(repo_id, [*additions, *deletions], commit_message=message)
    if old:
        logger.info("Removed from %s, as an earlier push's:\n  %s", repo_id, "\n  ".join(old))
    visibility = "private until you make it public in its settings" if is_private else "public"
    logger.info("Uploaded to %s, which is %s.", address, visibility)


def download(repo_id: str, folder: Path) -> None:
    with _explaining(repo_id, f"Check --repo-id. If it is private, {_LOG_IN}."):
        huggingface_hub.snapshot_download(repo_id, local_dir=folder)


@contextmanager
def _explaining(repo_id: str, if_refused: str) -> Iterator[None]:
    try:
        yield
    except errors.HfHubHTTPError as error:
        status = error.response.status_code
        advice = if_refused if status in (401, 403, 404) else "Try again later."
        reason = error.server_message or error.response.reason_phrase
        raise HubError(f"The Hub answered {status} for {repo_id} ({reason}). {advice}") from error
    except (httpx2.TransportError, errors.LocalEntryNotFoundError, ConnectionError) as error:
        raise HubError(
            f"Cannot reach the Hub at {constants.ENDPOINT}. Check the network, "
            "and that HF_HUB_OFFLINE is not set."
        ) from error
    except ValueError as error:  # such as a card that the Hub finds invalid
        raise HubError(f"The Hub refused {repo_id}: {error}") from error
    except (RuntimeError, OSError, errors.XetDownloadError) as error:  # large files go another way
        cause = str(error.__cause__ or error).strip().partition("\n")[0].rstrip(".")
        raise HubError(
            f"A file of {repo_id} could not be transferred ({cause}). Nothing was changed. "
            "Check the network and the disk, and try again."
        ) from error
