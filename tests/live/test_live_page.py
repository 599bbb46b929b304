"""The live page stays usable, and true, while its runs change."""

# ruff: noqa: F811 (the browser fixture is imported)

import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest
from gymnasium.envs.classic_control import CartPoleEnv

import tiltyard
from tests.live.conftest import SMALL, eventually, status_of
from tests.reports.browser import ENTER, TAB, browser  # noqa: F401
from tests.reports.folders import trial, write_models, write_run, write_search, write_state
from tiltyard.cli.main import main
from tiltyard.live import player
from tiltyard.live.pages import Pages, Screen
from tiltyard.live.server import serving
from tiltyard.runs.folder import RunFolder

RESULTS = Path("results")
FOCUSED = "document.activeElement.textContent"
SCROLLED = "[...document.querySelectorAll('html, .table')].some(e => e.scrollWidth > e.clientWidth)"


@contextmanager
def showing(browser, name, width=1200):
    """Gives a function that waits for some text."""
    with serving(Pages(name, RESULTS).respond, 0) as address:
        browser.visit(address, width)
        try:
            yield lambda text: eventually(lambda: text in text_of(browser), seconds=30)
        finally:
            browser.visit("about:blank")


def text_of(browser):
    return browser.evaluate("document.body.textContent")


def advance(name, steps, score=1234):
    write_state(RESULTS / name, "running", behaviors={"Ball": {"steps": steps, "score": score}})


def train(steps, env="game:ball", **flags):
    config = {"default_settings": SMALL}
    return tiltyard.train(config, env=env, run_id="a", max_steps=steps, quiet=True, **flags)


def test_the_list_is_used_by_keyboard_on_a_phone_while_it_changes(browser):
    for name in ("b", "c", "d" * 90):
        advance(name, 111)
    with showing(browser, None, width=360) as wait_for:
        assert not browser.evaluate(SCROLLED)
        assert browser.evaluate("document.querySelector('tbody a').offsetHeight") >= 44
        browser.press(TAB)
        browser.press(TAB)
        shutil.rmtree(RESULTS / "b")
        for name in ("a", "a2", "c"):
            advance(name, 222)
        wait_for("a2")
        wait_for("222")
        assert browser.evaluate(FOCUSED) == "c"
        assert browser.evaluate("document.querySelectorAll('tbody tr').length") == 4
        browser.press(ENTER)
        wait_for("Live run")
        assert browser.evaluate("document.querySelector('h1').textContent") == "c"


def test_an_update_keeps_focus_scrolling_and_open_parts(browser):
    wide = {"path": "x" * 300}
    write_run(RESULTS / "a", own=wide)
    table = "document.querySelector('.settings').parentNode"
    with showing(browser, "a", width=360) as wait_for:
        wait_for("from 1 to 3")
        browser.evaluate("document.querySelector('summary').focus()")
        browser.press(ENTER)
        browser.evaluate(f"{table}.scrollLeft = 40")
        top = browser.evaluate("document.activeElement.getBoundingClientRect().top")
        # With a new folded part above the open one.
        write_run(RESULTS / "a", [1, 2, 3, 7], own=wide, also={"Policy/Beta": 1})
        wait_for("from 1 to 7")
        assert browser.evaluate(FOCUSED) == "Settings"
        assert browser.evaluate(f"{table}.scrollLeft") == 40
        assert browser.evaluate("[...document.querySelectorAll('details')].map(d => d.open)") == [
            *(False, True)
        ]
        now = browser.evaluate("document.activeElement.getBoundingClientRect().top")
        assert now == pytest.approx(top, abs=60)
        fresh = browser.evaluate("fetch('/charts').then(answer => answer.text())")
        assert browser.evaluate("document.querySelectorAll('path').length") == fresh.count("<path")
        assert not browser.since_last_look().messages


def test_a_run_that_is_moved_or_replaced_leaves_no_figures(browser):
    write_models(write_run(RESULTS / "a"), 777)
    with showing(browser, "a") as wait_for:
        wait_for("from 1 to 3")
        wait_for("a/Ball.onnx")
        shutil.move(RESULTS / "a", RESULTS / "b")
        wait_for("It may have been moved")
        eventually(lambda: not browser.evaluate("document.querySelectorAll('svg').length"))
        assert "777" not in text_of(browser)
        write_run(RESULTS / "a", [4, 5, 6])  # in a file of the same name and size
        wait_for("from 4 to 6")


def test_the_list_groups_a_search_and_marks_its_winner(browser, capsys):
    for name in ("alone", "tune_0", "tune_1"):
        write_models(write_run(RESULTS / name), 1)
    write_state(write_search(RESULTS, {}, [trial(x, 1, {}) for x in ("tune_1", "tune_0")]).parent)
    with showing(browser, None):
        texts = "[...document.querySelectorAll('{}')].map(each => each.textContent)".format
        assert browser.evaluate(texts(".experiment :is(h2, a)")) == [
            *("Search tune", "tune_0", "tune_1")
        ]
        assert browser.evaluate(texts(".winner :is(a, b)")) == ["tune_1", "Winner"]
        assert browser.evaluate(texts("tbody a")).count("tune_1") == 1
    assert main(["status"]) == 0
    assert "The winner is tune_1." in capsys.readouterr().out


def test_a_rating_is_called_elo_and_a_running_run_has_no_end(capsys):
    write_run(RESULTS / "a", [*range(10), *[10] * 30], own={"self_play": {}})
    advance("a", 100)
    pages = Pages(None, RESULTS)
    assert "1,234 ELO" in pages.respond("/status").content
    assert "<dt>ELO</dt><dd>1,234" in pages.respond("/status?run=a").content
    assert main(["status"]) == 0
    assert "1234.000 (ELO)" in capsys.readouterr().out
    assert "the end" not in pages.respond("/charts?run=a").content
    write_state(RESULTS / "a")
    assert "levelled off by the end" in pages.respond("/charts?run=a").content


@pytest.mark.parametrize("flag", ["resume", "force"])
def test_a_start_shows_the_earlier_figures_only_if_it_carries_on_from_them(flag):
    steps, seen = train(300, CartPoleEnv).behaviors.popitem()[1].steps, []
    pages = Pages("a", RESULTS)

    def game():
        seen.append(
            (status_of(), pages.respond("/status").content, pages.respond("/charts").content)
        )
        return CartPoleEnv()

    train(400, game, **{flag: True})
    (state, status, charts), is_resumed = seen[0], flag == "resume"
    assert (state["state"], state["steps_per_second"]) == ("running", None)
    assert state["steps"] == (steps if is_resumed else 0)
    assert (".onnx" in status, "<svg" in charts) == (is_resumed, is_resumed)
    assert ".onnx" in pages.respond("/status").content


@contextmanager
def playing(monkeypatch, env=None):
    """The player gets a thread here, and is interrupted as Ctrl-C would."""
    screen, is_done = Screen(), threading.Event()

    def sleep(seconds):
        if is_done.wait(min(seconds, 0.002)):
            raise KeyboardInterrupt

    monkeypatch.setattr(player, "time", SimpleNamespace(sleep=sleep, monotonic=time.monotonic))
    monkeypatch.setattr(player, "_REFRESH_SECONDS", 0.05)
    with ThreadPoolExecutor() as pool:
        future = pool.submit(
            player.Player(RunFolder(RESULTS / "a"), screen, env, {}, editor=False).play
        )
        try:
            yield screen
        finally:
            is_done.set()
        assert isinstance(future.exception(30), KeyboardInterrupt)


@pytest.mark.parametrize("error", [ValueError("no such tile"), SystemExit("no such tile")])
def test_an_exception_in_the_watched_game_does_not_end_the_watching(monkeypatch, error):
    class Broken(CartPoleEnv):
        def step(self, action):
            raise error

    train(300, CartPoleEnv)
    with playing(monkeypatch, Broken) as screen:
        eventually(lambda: "no such tile" in screen.note, seconds=30)


def test_the_player_follows_a_run_that_gains_a_memory(monkeypatch):
    network = {"hidden_units": 8, "memory": {"memory_size": 8, "sequence_length": 4}}
    config = {"default_settings": SMALL | {"max_steps": 900, "network_settings": network}}
    tiltyard.train(config, env="game:ball", run_id="b", quiet=True)
    train(300)
    with playing(monkeypatch) as screen:
        eventually(lambda: "3DBall" in screen.rewards, seconds=30)
        notes, clear = [], screen.clear
        screen.clear = lambda note: clear(note) or notes.append(note)
        models = player.run_models(RunFolder(RESULTS / "b"), quiet=True)
        monkeypatch.setattr(player, "run_models", lambda run, quiet: models)
        state = player.read_state(RunFolder(RESULTS / "a").logs)
        later = SimpleNamespace(started=state.started, written=None)
        monkeypatch.setattr(player, "read_state", lambda logs: later)
        assert eventually(lambda: notes, seconds=10) == ["Waiting for the run's weights."]
        eventually(lambda: "3DBall" in screen.rewards, seconds=10)


def test_the_player_follows_a_run_that_is_replaced_or_moved(monkeypatch):
    train(300)
    with playing(monkeypatch) as screen:
        eventually(lambda: "3DBall" in screen.rewards, seconds=30)
        train(300, "gym:CartPole-v1", force=True)
        eventually(lambda: list(screen.rewards) == ["CartPole-v1"], seconds=30)
        shutil.move(RESULTS / "a", RESULTS / "b")
        eventually(lambda: not (screen.rewards or screen.weights), seconds=30)
