"""Where a run's first weights come from, and whether it may use its folder."""

import logging
from pathlib import Path

from tiltyard.config.files.source_lines import did_you_mean
from tiltyard.config.sections.settings import CheckpointSettings, Settings, is_weights_file
from tiltyard.console import quoted
from tiltyard.errors import RunError
from tiltyard.runs.folder import BehaviorFolder, RunFolder
from tiltyard.runs.in_use import newest
from tiltyard.runs.naming import unused
from tiltyard.system.paths import require_short
from tiltyard.training.start.filling_in import run_folder

logger = logging.getLogger(__name__)


class StartingPoint:
    """Checks what it can at once, before any game is launched."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._start = start = settings.checkpoint_settings
        self.run = run_folder(settings)
        self._behaviors = settings.every_behavior
        self._source_run = self._source_file = None
        if start.initialize_from is not None and is_weights_file(start.initialize_from):
            self._source_file = Path(start.initialize_from)
        elif start.initialize_from is not None:
            self._source_run = RunFolder(Path(start.results_dir) / start.initialize_from)
        if start.resume:
            self._require(self.run, "resume")
            self._check_source_of_resume()
        elif not (start.force or start.inference) and self.run.results():
            raise RunError(
                f"{self.run.path} already holds a run. Choose another --run-id, continue it with "
                "--resume, or overwrite it with --force."
            )
        if self.replaces_run and not start.inference:
            self._refuse_own_source()
        if self._source_run and not start.resume:
            self._require(self._source_run, "initialize_from")
        has_path = self._source_file or any(each.init_path for each in self._behaviors)
        if start.inference and not (start.resume or self._source_run or has_path):
            raise RunError(
                "--inference needs a trained policy. Add --resume, or --initialize-from RUN_ID."
            )

    def resumable(self) -> list[list[Path]]:
        """When resuming, each behavior's checkpoints, newest first."""
        # The config may name a folder that was renamed together with its behavior.
        named = map(self.run.behavior, self._settings.behaviors)
        folders = dict.fromkeys([*self.run.behaviors(), *named] if self._start.resume else [])
        return [paths for folder in folders if (paths := self._candidates(folder))]

    def source_checkpoints(
        self, behavior: str, init_path: str | None, *, is_alone: bool = False
    ) -> list[Path]:
        """Another run's checkpoints for a behavior that has none of its own, newest first.

        Failing those, it is that behavior's model. If the game and the other run have one behavior
        each, their names may differ.
        """
        if init_path is not None:
            return [self._init_path(init_path, behavior)]
        if self._source_file:
            return [self._source_file]
        source = self._source_run or (self.run if self._start.resume else None)
        paths = source.behavior(behavior).checkpoints() if source else []
        if not paths and self._source_run:
            others = [
                found for each in self._source_run.behaviors() if (found := each.checkpoints())
            ]
            if (model := newest(self._source_run.behavior(behavior).final_model)).is_file():
                paths = [model]
            elif is_alone and len(others) == 1:
                paths = others[0]
        is_required = self._source_run and not (self._start.resume and self.resumable())
        if not paths and (is_required or self._start.inference):
            source = source or self.run
            names = [each.path.name for each in source.behaviors() if each.checkpoints()]
            if not names:
                raise RunError(
                    f"{source.path} has no checkpoint yet. A run saves one every "
                    "checkpoint_interval steps, and when it stops."
                )
            raise RunError(
                f"{source.path} has no checkpoint for {behavior!r}, only for: "
                f"{', '.join(names)}. Give that behavior an init_path instead."
            )
        if source and not paths:
            logger.warning(
                "%s has no checkpoint for %r, which starts afresh.", source.path, behavior
            )
        return paths

    @property
    def replaces_run(self) -> bool:
        return self._start.force and not self._start.resume

    def needed_files(self) -> set[Path]:
        """The resolved paths of the frozen opponents, which --force must spare."""
        sides = (each.self_play for each in self._behaviors if each.self_play)
        return {Path(path).resolve() for side in sides for path in side.opponents}

    def command_to_carry_over(self) -> str:
        """The one that starts a new run from this run's weights, with the same game and config."""
        start, env, config = self._start, self._settings.env_settings, self._settings.file
        number = unused(self.run.path).name.removeprefix(self.run.path.name)
        words = ["tiltyard", "train", *([config] if config else [])]
        words += ["--initialize-from", start.run_id, "--run-id", start.run_id + number]
        if start.results_dir != CheckpointSettings().results_dir:
            words += ["--results-dir", start.results_dir]
        words += ["--env", env.env_path] if env.env_path else []
        words += ["--env-args", *env.env_args] if env.env_args else []
        return quoted(words)

    def _refuse_own_source(self) -> None:
        """If the transfer went wrong, the only good weights would be gone."""
        sources = [Path(each.init_path) for each in self._behaviors if each.init_path]
        sources += [self._source_file] if self._source_file else []
        sources += self._source_run.results() if self._source_run else []
        if {x.resolve() for x in sources} & {x.resolve() for x in self.run.results()}:
            raise RunError(
                f"--force would replace {self.run.path}, whose weights the new run starts from. "
                "Give the new run another --run-id, or carry the old one on with --resume."
            )

    def _check_source_of_resume(self) -> None:
        """A resumed run needs its source only for the behaviors that it has yet to save."""
        saved = {paths[0].parent for paths in self.resumable()}
        is_gone = self._source_run and not _is_source(self._source_run)
        if is_gone and not (saved and saved >= {each.path for each in self.run.behaviors()}):
            raise RunError(
                f"{self.run.path} was stopped before it saved the weights that it takes from "
                f"{self._start.initialize_from}, which is gone. Put that back, or start again with "
                "--force and --initialize-from."
            )
        if is_gone or (saved and self._start.inference):
            self._source_run = self._source_file = None

    def _candidates(self, folder: BehaviorFolder) -> list[Path]:
        wanted, paths = self._start.resume_from, folder.checkpoints()
        if (wanted == "best" or not paths) and folder.best.is_file():
            return [newest(folder.best)]
        if wanted is None or not paths:
            return paths
        # Each behavior counts its own steps, so only one need have that very number.
        behaviors = self.run.behaviors()
        if wanted != "best" and any(each.checkpoint(int(wanted)).is_file() for each in behaviors):
            steps = [step for step in folder.saved_steps() if step <= int(wanted)]
            steps += [int(wanted)] * folder.checkpoint(int(wanted)).is_file()  # whoever wrote it
            if steps:
                return [folder.checkpoint(steps[-1])]
        kept = [*map(str, folder.saved_steps()), *["best"] * folder.best.is_file()]
        raise RunError(
            f"{self._settings.where('checkpoint_settings', 'resume_from')}: {folder.path} has no "
            f"checkpoint {wanted}. It has: {', '.join(kept) or 'only the newest'}."
        )

    def _init_path(self, init_path: str, behavior: str) -> Path:
        path = Path(init_path)
        is_bare = path.name == init_path
        return (
            self._source_run.behavior(behavior).path / path
            if self._source_run and is_bare
            else path
        )

    def _require(self, run: RunFolder, key: str) -> None:
        if not (_is_source(run) if key == "initialize_from" else run.results()):
            require_short(run.status)
            others = [each.name for each in run.path.parent.glob("*") if each != run.path]
            hint = f"{did_you_mean(run.path.name, others)} Check the id and --results-dir."
            if key == "resume" and f"{run.path.name}-0" in others:
                hint = f" To resume {run.path.name}-0 and the runs after it, add --num-runs again."
            raise RunError(
                f"{self._settings.where('checkpoint_settings', key)}: there is no run in "
                f"{run.path}.{hint}"
            )


def _is_source(run: RunFolder) -> bool:
    return bool(run.results()) or any(run.path.glob("*.onnx"))
