"""`changes.json`: what `tiltyard set` has changed, so that a resume keeps it."""

import logging
from collections.abc import Iterable

from pydantic import TypeAdapter

from tiltyard.config.changes import Change
from tiltyard.config.sections.settings import Settings
from tiltyard.runs import files
from tiltyard.runs.folder import RunFolder

logger = logging.getLogger(__name__)

_CHANGES = TypeAdapter(list[Change])


class ChangeLog:
    """A change holds while the config has the value that it replaced. An edit or a flag wins.

    A lesson is only noted here, since checkpoints keep it.
    """

    def __init__(self, run: RunFolder, given: Settings) -> None:
        self._run, self._given = run, given
        self.settings = given  # with the changes
        self._changes: list[Change] = []
        earlier = self._read() if given.checkpoint_settings.resume else []
        for key, last in {change.key: change for change in earlier}.items():
            found = last.found_in(given)
            if found is None and last.kind == "max_steps":  # the behavior is gone
                continue
            if last.is_typed_in(given):
                continue
            changed = last.applied_to(self.settings)
            if found == last.was and found != last.found_in(changed):
                logger.info("Keeping %s, from tiltyard set.", last)
                self.settings = changed
            if found in (last.was, last.found_in(changed)):
                self._changes += [change for change in earlier if change.key == key]

    def add(self, changes: Iterable[Change], step: int, *, saves: bool) -> None:
        """If they cannot be saved, none is added."""
        log, settings = [*self._changes], self.settings
        for change in changes:
            before = next((each for each in log if each.key == change.key), None)
            was = before.was if before else change.found_in(self._given)
            log.append(change.model_copy(update={"was": was, "step": step}))
            settings = change.applied_to(settings)
        if saves:
            self._write(log)
        self._changes, self.settings = log, settings

    def save(self) -> None:
        if self._changes or self._run.changes.exists():
            self._write(self._changes)

    def _write(self, changes: list[Change]) -> None:
        files.write(self._run.changes, _CHANGES.dump_json(changes, indent=2))

    def _read(self) -> list[Change]:
        try:
            return _CHANGES.validate_json(files.read(self._run.changes))
        except FileNotFoundError:
            return []
        except (OSError, ValueError):
            logger.warning("%s cannot be read, so its changes are not kept.", self._run.changes)
            return []
