"""The files that a job needs on its node, and what they are called there.

A job runs in an empty folder. A path that stays inside the working folder means the same there.
Any other gets an alias, which is replaced by the real path in logs and files that come back.
"""

import copy
import hashlib
import json
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any

from ruamel.yaml import YAML

from tiltyard.config.game_names import is_local, is_script
from tiltyard.config.sections.settings import Settings, is_weights_file
from tiltyard.envs.remote.builds import on_any_node
from tiltyard.envs.unity.demos.reader import demo_files
from tiltyard.experiments.jobs import Job
from tiltyard.runs.folder import RunFolder

_SOURCE_CHECKPOINTS = 3  # the newest, and two in case of damage


class JobFiles:
    def __init__(self, job: Job, *, resumes: bool) -> None:
        self.files: dict[str, Path] = {}  # by their names on the node
        self._aliases: dict[str, str] = {}
        data = copy.deepcopy(job.settings)
        start, env = data["checkpoint_settings"], data["env_settings"]
        results = Path(start["results_dir"])
        start["results_dir"] = self._alias(start["results_dir"])
        self.run = PurePosixPath(start["results_dir"], Path(start["run_id"]).as_posix())
        self._add(_history(job.folder, resumes), job.folder.path, self.run)

        source_run = None
        if (name := start["initialize_from"]) and is_weights_file(name):
            start["initialize_from"] = self._add_file(name)
        elif name:
            source_run, start["initialize_from"] = RunFolder(results / name), self._alias(name)
        bare_names = set()
        for behavior in filter(None, [data["default_settings"], *data["behaviors"].values()]):
            path = behavior.get("init_path")
            if path and source_run and Path(path).name == path:
                bare_names.add(path)
            elif path:
                behavior["init_path"] = self._add_file(path)
            if (self_play := behavior.get("self_play")) and self_play.get("opponents"):
                self_play["opponents"] = [
                    x if is_script(x) else self._add_file(x) for x in self_play["opponents"]
                ]
            for each in behavior["reward_signals"].get("gail"), behavior.get("behavioral_cloning"):
                if each:
                    each["demo_path"] = self._add_demos(each["demo_path"])
        if source_run:
            there = PurePosixPath(start["results_dir"], start["initialize_from"])
            self._add(_weights(source_run, bare_names), source_run.path, there)

        self._build = env["env_path"]
        env["env_path"] = self._build if is_local(self._build) else on_any_node(self._build)
        self.job = replace(job, settings=data)

    def restored(self, data: Any) -> Any:
        """Text or plain data, with the user's paths in place of their aliases."""
        if isinstance(data, dict):
            return {self.restored(key): self.restored(value) for key, value in data.items()}
        if isinstance(data, list):
            return [*map(self.restored, data)]
        if isinstance(data, str):
            for alias, path in self._aliases.items():
                data = data.replace(alias, path).replace(alias.replace("/", "\\"), path)
        return data

    def restored_status(self, content: bytes) -> str:
        return json.dumps(self.restored(json.loads(content)), indent=4) + "\n"

    def restored_configuration(self, content: bytes) -> str:
        yaml = YAML(typ="safe", pure=True)
        yaml.version = (1, 1)  # as it was written
        data = self.restored(yaml.load(content))
        data["env_settings"]["env_path"] = self._build
        return Settings.model_validate(data).to_yaml()

    def _alias(self, path: str) -> str:
        if is_inside(path):
            return path
        # The same on every node and in every attempt, since checkpoints know opponents by path.
        digest = hashlib.sha256(os.fsencode(path)).hexdigest()[:16]
        name = re.sub(r"[^\w.-]|\.$|^$", "_", Path(path).name)
        self._aliases[alias := f"{digest}/{name}"] = path
        return alias

    def _add(self, files: Iterable[Path], here: Path, there: PurePosixPath) -> None:
        """List `files` for sending. A missing one is skipped: the run reports it if needed."""
        for file in filter(Path.is_file, files):
            self.files[str(there / file.relative_to(here).as_posix())] = file

    def _add_file(self, path: str) -> str:
        self._add([Path(path)], Path(path), PurePosixPath(alias := self._alias(path)))
        return alias

    def _add_demos(self, path: str) -> str:
        self._add(demo_files(Path(path)), Path(path), PurePosixPath(alias := self._alias(path)))
        return alias


def is_inside(path: str) -> bool:
    """Whether `path` is relative, stays within its folder, and means the same on every system."""
    return not (PureWindowsPath(path).anchor or "\\" in path or ".." in path.split("/"))


def _history(run: RunFolder, resumes: bool) -> Iterator[Path]:
    yield from run.logs.glob("*.log")  # which every start adds to, or renames
    if resumes:
        yield from run.results()
        yield from run.path.glob("*/after-*/*")  # so that --resume-from picks a new name


def _weights(run: RunFolder, names: Iterable[str]) -> Iterator[Path]:
    yield run.configuration
    for folder in run.behaviors():
        yield from folder.checkpoints()[:_SOURCE_CHECKPOINTS]
        yield from (folder.path / name for name in names)
