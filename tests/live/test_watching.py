# ruff: noqa: F811 (the browser fixture is imported)

import re
import signal
import sys
from urllib.parse import quote, urlsplit

import psutil
import pytest

import tiltyard
from tests.live.conftest import eventually, get, is_training, status_of
from tests.reports.browser import browser  # noqa: F401
from tests.reports.folders import write_run
from tiltyard.live.pages import Pages
from tiltyard.live.server import serving

MARKUP = "\"'><img src=x onerror=alert(1)>{{7*7}}&lt;?#%41"


def address_of(watcher):
    return eventually(lambda: re.search(r"(http://\S+) ", watcher.log.read_text()))[1]


def test_the_page_follows_training_in_a_real_browser(start, command, browser):
    start()
    address = address_of(watcher := command("watch", "a"))
    browser.visit(address)

    def playing():
        found = re.search(r"weights of step ([\d,]+)", browser.evaluate("document.body.innerText"))
        return int(found[1].replace(",", "")) if found else 0

    first = eventually(playing)
    eventually(lambda: playing() > first)
    picture = "document.getElementById('screen')"
    eventually(lambda: browser.evaluate(f"{picture}.naturalWidth"))
    shown = get(address, "/frame")
    eventually(lambda: get(address, "/frame") != shown)
    eventually(lambda: browser.evaluate("document.querySelectorAll('svg').length"))
    eventually(lambda: "Where the time went" in browser.evaluate("document.body.innerText"))
    seen = browser.since_last_look()
    assert not seen.messages
    assert all(each.removeprefix("blob:").startswith(address) for each in seen.requests)

    psutil.Process(watcher.pid).suspend()
    steps = status_of()["steps"]
    eventually(lambda: status_of()["steps"] > steps)
    watcher.kill()
    eventually(lambda: "no longer being updated" in browser.evaluate("document.body.innerText"))
    tiltyard.save("a")
    assert is_training()
    browser.visit("about:blank")


def test_names_stay_text_in_the_list_and_on_a_runs_page(tmp_path, browser):
    write_run(tmp_path / "results" / MARKUP, behavior=MARKUP)
    with serving(Pages(None, "results").respond, 0) as address:
        browser.visit(address)
        assert browser.evaluate("document.querySelector('tbody a').textContent") == MARKUP
        browser.visit(browser.evaluate("document.querySelector('tbody a').href"), width=360)
        eventually(lambda: browser.evaluate("document.querySelectorAll('svg').length"))
        assert browser.evaluate("document.querySelector('h1').textContent") == MARKUP
        assert MARKUP in browser.evaluate("document.querySelector('h2').textContent")
        assert browser.evaluate("document.images.length") == 0
        assert browser.evaluate("document.documentElement.scrollWidth") <= 360
        assert not browser.since_last_look().messages
        browser.visit("about:blank")


def test_it_serves_only_its_own_parts_and_only_to_this_machine(tmp_path):
    write_run(tmp_path / "results" / "mine")
    write_run(other := tmp_path / "elsewhere" / "secret")
    for name in ("mine", None):
        with serving(Pages(name, "results").respond, 0) as address:
            assert urlsplit(address).hostname == "127.0.0.1"
            assert get(address)[0] == get(address, Host="localhost:1")[0] == 200
            for host in ("evil.example", "127.0.0.1.evil.example", "localhost@evil.example", ""):
                assert get(address, Host=host)[0] == 403
            assert get(address, method="POST")[0] == 405
            for path in ("/configuration.yaml", "/../mine/configuration.yaml", "/page.css"):
                assert get(address, path)[0] == 404
            for run in (quote(str(other)), "../elsewhere/secret"):
                assert "secret" not in get(address, f"/?run={run}")[1]
            with pytest.raises(tiltyard.ConfigError, match="another --port"):
                tiltyard.watch(port=urlsplit(address).port, quiet=True)


def test_a_game_that_cannot_be_played_leaves_the_page_up(start, command):
    start(max_steps=300).result()
    address = address_of(watcher := command("watch", "a", "--env=game:grid"))
    eventually(lambda: "cannot play this behavior" in get(address, "/status")[1])
    assert "Finished" in get(address)[1]
    if sys.platform != "win32":  # where Ctrl-C cannot be sent to one process
        watcher.send_signal(signal.SIGINT)
        assert watcher.wait(30) == 0
