"""Starting a run: from settings to a result."""

import logging
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import cache, partial
from os import PathLike
from typing import Any

from tiltyard.collecting.opening import open_collectors
from tiltyard.config.collectors import has_collectors
from tiltyard.config.game_names import has_copies, is_unity
from tiltyard.config.loading import Config, load_settings, or_auto
from tiltyard.config.sections.settings import Settings
from tiltyard.console import console
from tiltyard.envs.environment import Environment
from tiltyard.envs.importing import restoring_import_path
from tiltyard.envs.opening import GymSource, open_environment, path_and_source
from tiltyard.envs.unity.side_channels import SideChannel
from tiltyard.errors import ConfigError
from tiltyard.runs.changes import ChangeLog
from tiltyard.runs.in_use import deferring, newest
from tiltyard.runs.last_state import last_state
from tiltyard.runs.reporting.trackers import require_trackers
from tiltyard.runs.steering.endpoint import Endpoint
from tiltyard.system.garbage import collection_paused, old_objects_ignored
from tiltyard.system.machine import passive_threads
from tiltyard.system.runtime import explaining_dll_errors
from tiltyard.training.interrupts import Interrupts
from tiltyard.training.monitors.progress import live_progress
from tiltyard.training.results import BehaviorResult, Callback, RunResult
from tiltyard.training.start.filling_in import fill_in_settings, run_folder
from tiltyard.training.start.input_files import require_input_files
from tiltyard.training.start.sizing import fit_to_build, with_earlier_copies
from tiltyard.training.start.starting_point import StartingPoint

logger = logging.getLogger(__name__)


def train(
    config: Config | None = None,
    *,
    env: "str | PathLike[str] | GymSource | None" = None,
    side_channels: Sequence[SideChannel] = (),
    callback: Callback | None = None,
    quiet: bool = False,
    **flags: Any,
) -> RunResult:
    """Train every behavior of an environment, as `tiltyard train` does.

    `config` is a YAML or JSON file, or a mapping of the same shape. Without one, `auto` chooses the
    settings. `flags` are the command line's, with underscores:
    `train("ball.yaml", env="game:ball", run_id="first", seed=1)`. `env` may also
    be a function that makes a Gymnasium environment, or a Gymnasium `VectorEnv`. With `quiet`
    nothing is printed, and messages go only to the `tiltyard` logger.

    `callback` is called with each `Summary`. If it returns False, the run is saved and stops.

    Ctrl-C or SIGTERM saves the run, and then has its usual effect on the program. Whatever the
    user can put right raises a `TiltyardError`.
    """
    if not (callback is None or callable(callback)):
        raise ConfigError(f"callback must be a function that takes a Summary, not {callback!r}.")
    path, source = path_and_source(env)
    with console(bool(flags.get("debug")), quiet=quiet):
        settings = load_settings(or_auto(config, flags), env=path, **flags)
    if settings.experiment_settings.num_runs > 1:
        where = settings.where("experiment_settings", "num_runs")
        raise ConfigError(
            f"{where}: train() makes one run. Call tiltyard.train_many() for several."
        )
    return train_one(
        settings, side_channels=side_channels, source=source, callback=callback, quiet=quiet
    )


def train_one(
    settings: Settings,
    *,
    side_channels: Sequence[SideChannel] = (),
    source: "GymSource | None" = None,
    callback: Callback | None = None,
    quiet: bool = False,
    on_progress: Callable[[Sequence[BehaviorResult]], None] | None = None,
    may_add_workers: bool = False,
) -> RunResult:
    """In the foreground: with the terminal, and with the program's signals."""

    def report(results: Sequence[BehaviorResult]) -> None:
        redraw(results)
        if on_progress:
            on_progress(results)

    interrupts = Interrupts()
    with console(settings.debug, quiet=quiet) as terminal, live_progress(terminal) as redraw:
        if settings.experiment_settings.multi_gpu:
            logger.info("--multi-gpu has no effect on a single run. Add --num-runs to use it.")
        result = launch(
            settings, interrupts, report, side_channels, source, callback, may_add_workers
        )
    interrupts.pass_on()
    behaviors = {
        name: replace(x, model=newest(x.model), best_model=x.best_model and newest(x.best_model))
        for name, x in result.behaviors.items()
    }
    return replace(result, behaviors=behaviors)


def launch(
    settings: Settings,
    interrupts: Interrupts,
    on_progress: Callable[[Sequence[BehaviorResult]], None],
    side_channels: Sequence[SideChannel] = (),
    source: "GymSource | None" = None,
    callback: Callback | None = None,
    may_add_workers: bool = False,
) -> RunResult:
    require_input_files(settings)
    require_trackers(settings)
    is_seeded = settings.env_settings.seed != -1
    settings = fill_in_settings(settings)
    changes = ChangeLog(run_folder(settings), settings)
    settings, loop = changes.settings, None
    start = StartingPoint(settings)
    logs, was_empty = start.run.logs, not start.run.results()
    endpoint = Endpoint(logs, interrupts.request_from_folder)

    def has_taken_folder() -> bool:
        return was_empty or bool(loop and loop.saver and loop.saver.claim.is_held)

    if settings.checkpoint_settings.resume:
        endpoint.carry_on_from(last_state(start.run))
    else:
        endpoint.is_replacing = lambda: not has_taken_folder()
    with ExitStack() as stack:
        stack.enter_context(interrupts.installed())
        if settings.checkpoint_settings.inference:
            logs /= "inference"  # a trainer may be at work in the same folder
        else:
            stack.enter_context(start.run.locked())
            stack.enter_context(endpoint.serving(leaves_trace=has_taken_folder))
            start.run.catch_up()
            stack.enter_context(deferring())
        stack.enter_context(restoring_import_path())
        load_torch = cache(partial(_load_torch, stack))

        def open_here() -> Environment:
            game = open_environment(settings, logs, side_channels, source)
            stack.enter_context(closing(game))
            load_torch()
            return game

        settings, environment = with_earlier_copies(settings, start.run), None
        path = settings.env_settings.env_path
        # A program with side channels expects to talk to one game, from its start.
        if has_copies(path) and not side_channels:
            from tiltyard.envs.sizing.copies import fit_to_game  # which loads Gymnasium

            settings, environment = fit_to_game(
                settings, may_add_workers=may_add_workers, is_seeded=is_seeded
            )
            if environment:
                stack.enter_context(closing(environment))
        elif is_unity(path) and not side_channels:
            settings, environment = fit_to_build(
                settings, open_here, interrupts, may_collect=may_add_workers, is_seeded=is_seeded
            )
        if environment is None and has_collectors(settings):
            environment = open_collectors(settings, logs, side_channels, stack, is_seeded=is_seeded)
        environment = environment or open_here()
        load_torch()
        from tiltyard.training.loop import Loop

        changes.settings = settings
        loop = Loop(settings, start, environment, interrupts, on_progress, callback)
        loop.answer_to(endpoint, changes)
        result = loop.run()
        endpoint.update(state="finished" if result.finished else "stopped")
        return result


def _load_torch(stack: ExitStack) -> None:
    """Once the game has been launched, so that the two load side by side."""
    is_first = "torch" not in sys.modules
    # A quarter of that time would go on searching its new objects for garbage.
    with passive_threads(), collection_paused(), explaining_dll_errors():
        from tiltyard.devices.choice import torch_set_up
        from tiltyard.training import loop  # noqa: F401

        if is_first:  # or the garbage of a program's earlier runs would never be freed
            stack.enter_context(old_objects_ignored())
    stack.enter_context(torch_set_up())
