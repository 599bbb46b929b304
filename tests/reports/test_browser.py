"""The page in a real browser."""

# ruff: noqa: F811 (the browser fixture is imported)

import os

import pytest

import tiltyard
from tests.reports.browser import Visit, browser  # noqa: F401
from tests.reports.folders import trial, write_models, write_run, write_search, write_seeds

QUIET = Visit(messages=[], requests=[])
OPEN_ALL = "document.querySelectorAll('details').forEach(each => each.open = true)"
OVERFLOW = "document.documentElement.scrollWidth - document.documentElement.clientWidth"

MARKUP = "\"'></title></svg><img src=x><script>alert(1)</script>{{7*7}}&lt;"
HOSTILE = f"{MARKUP} $\\frac$ \x1b[31m\x00\u202e 球のゲーム"
SHOWN = rf"{MARKUP} $\frac$ \x1b[31m\x00\u202e 球のゲーム"


def check(browser, page):
    """Returns the page's text."""
    for width in (360, 1200):
        assert browser.visit(page, width) == QUIET
        browser.evaluate(OPEN_ALL)
        assert browser.evaluate(OVERFLOW) == 0
    ids = browser.evaluate("[...document.querySelectorAll('[id]')].map(each => each.id)")
    assert len(set(ids)) == len(ids)
    sizes = browser.evaluate("[...document.querySelectorAll('svg')].map(s => s.clientHeight)")
    assert min(sizes) > 100
    return browser.evaluate("document.body.textContent")


def test_errors_requests_and_overflow_are_noticed(browser, tmp_path):
    page = tmp_path / "bad.html"
    page.write_text("<img src=a.png><script>oops()</script><p style='width: 999px'>wide")
    visit = browser.visit(page, 360)
    assert visit.requests == [(tmp_path / "a.png").as_uri()]
    assert any("oops is not defined" in each for each in visit.messages)
    assert browser.evaluate(OVERFLOW) > 0


def test_a_request_that_the_pages_policy_blocks_is_noticed_too(browser, tmp_path):
    page = tiltyard.report(write_run(tmp_path))
    page.write_bytes(page.read_bytes().replace(b"<main>", b"<main><img src=a.png>"))
    assert any("Content Security Policy" in each for each in browser.visit(page).messages)


def test_upstreams_run(browser, shared, tmp_path):
    text = check(browser, tiltyard.report(shared / "real-files/results/ppo", output=tmp_path))
    for part in ("ppo/Jayden.onnx", "No episode had ended", "Entropy", "66%", "train on a build"):
        assert part in text


@pytest.mark.filterwarnings("error")
def test_seeds_and_a_search_whose_names_stay_text(browser, tmp_path):
    stem = "$a$ &amp; 'b' 球" if os.name == "nt" else "$a$ <img src=x> 球"
    for name, level in ((f"{stem}-0", HOSTILE), (f"{stem}-1", HOSTILE), ("tune_1", "plain")):
        write_run(tmp_path / name, behavior=HOSTILE, also={HOSTILE: 1}, own={HOSTILE: level})
    write_seeds(tmp_path / f"{stem}-0", tmp_path / f"{stem}-1")
    write_models(write_run(tmp_path / (shipped := stem + "long" * 15)), 1)
    short = ["$x^$", "<b>\x07", "球"]  # these fit on an axis, so matplotlib draws them
    parameters = {HOSTILE: {"choices": [HOSTILE, {"a": [1]}]}, "short": {"choices": short}}
    trials = [
        trial(name, n, {HOSTILE: HOSTILE, "short": short[n]}, error=HOSTILE)
        for n, name in enumerate([HOSTILE, "tune_1", "tune_2"])
    ]
    write_search(tmp_path, parameters, trials, measure="stat", stat=HOSTILE)

    text = check(browser, tiltyard.report(tmp_path))
    assert browser.evaluate("document.querySelectorAll('img, script').length") == 0
    assert f"{shipped}/Ball.onnx" in text
    assert stem in browser.evaluate("document.title")
    for part in (f"Behavior {SHOWN}", f"{SHOWN} ranks", f"mean {SHOWN} over", f"1: {SHOWN}."):
        assert part in text
    assert not {"\x00", "\x07", "\x1b", "\u202e"} & set(text)
    labels = browser.evaluate("[...document.querySelectorAll('text')].map(t => t.textContent)")
    assert {"$x^$", r"<b>\x07", "球"} <= set(labels)
