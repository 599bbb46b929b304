"""A live page about a run, while its newest weights play."""

import logging
import time
import webbrowser
from contextlib import suppress
from os import PathLike, fspath
from typing import Any

from tiltyard.config.loading import load_settings
from tiltyard.console import console
from tiltyard.envs.opening import GymSource
from tiltyard.live.pages import Pages, Screen
from tiltyard.live.server import serving

logger = logging.getLogger(__name__)


def watch(
    run: str | PathLike[str] | None = None,
    *,
    env: "str | PathLike[str] | GymSource | None" = None,
    editor: bool = False,
    port: int = 0,
    play: bool = True,
    browser: bool = False,
    quiet: bool = False,
    **flags: Any,
) -> None:
    """Serve a live page on this machine until Ctrl-C, as `tiltyard watch` does.

    For one run it also plays the newest weights, unless `play` is False. The game is chosen as for
    `evaluate`. With no `run`, or one that stands for several, the page lists them. Port 0 is any
    that is free, and `browser` opens the page.
    """
    with console(bool(flags.get("debug")), quiet=quiet):
        pages = Pages(run, load_settings(**flags).checkpoint_settings.results_dir)
        pages.screen = Screen() if pages.only and play else None
        with serving(pages.respond, port) as address, suppress(KeyboardInterrupt):
            logger.info("Watch at %s and press Ctrl-C to leave. Training goes on.", address)
            if browser:
                webbrowser.open(address)
            if pages.only and pages.screen:
                from tiltyard.live.player import Player  # only now, since torch is slow to load

                game = fspath(env) if isinstance(env, PathLike) else env
                Player(pages.only[1], pages.screen, game, flags, editor=editor).play()
            while True:
                time.sleep(1)
