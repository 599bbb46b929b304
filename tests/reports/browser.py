"""Headless Chromium, driven through the few WebDriver calls that the tests need."""

import json
import os
import re
import shutil
import subprocess
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection

import pytest

TAB, ENTER = "\ue004", "\ue007"

_FLAGS = [
    *("--headless", "--disable-gpu", "--disable-dev-shm-usage", "--no-first-run"),
    "--remote-debugging-pipe",
    # Neither a page nor the browser's own services can reach any other machine.
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
    *(
        "--disable-quic",
        "--no-proxy-server",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ),
]


@dataclass
class Visit:
    messages: list[str]
    """Everything in the console."""
    requests: list[str]
    """The addresses of everything but the page itself."""


class Browser:
    def __init__(self, port, program):
        self._port, self._session = port, "/session"
        is_root = hasattr(os, "geteuid") and os.geteuid() == 0
        wanted = {
            "goog:chromeOptions": {"binary": program, "args": _FLAGS + ["--no-sandbox"] * is_root},
            "goog:loggingPrefs": {"browser": "ALL", "performance": "ALL"},
        }
        self._session += "/" + self._call("", capabilities={"alwaysMatch": wanted})["sessionId"]

    def visit(self, path, width=1200):
        self.command(
            "Emulation.setDeviceMetricsOverride",
            width=width,
            height=800,
            deviceScaleFactor=1,
            mobile=False,
        )
        self._call("/url", url="about:blank")
        self._logs()
        self._call("/url", url=path if isinstance(path, str) else path.as_uri())
        return self.since_last_look()

    def since_last_look(self):
        console, events = self._logs()
        sent = [each for each in events if each["method"] == "Network.requestWillBeSent"]
        addresses = [each["params"]["request"]["url"] for each in sent]
        page = self.evaluate("location.href")
        return Visit(console, [each for each in addresses if each != page])

    def evaluate(self, expression):
        return self._call("/execute/sync", script=f"return {expression}", args=[])

    def press(self, key):
        keys = [{"type": kind, "value": key} for kind in ("keyDown", "keyUp")]
        self._call("/actions", actions=[{"type": "key", "id": "keyboard", "actions": keys}])

    def command(self, name, **parameters):
        return self._call("/goog/cdp/execute", cmd=name, params=parameters)

    def close(self):
        self._call("", method="DELETE")

    def _logs(self):
        """What has been logged since the last call."""
        console, events = (self._call("/se/log", type=kind) for kind in ("browser", "performance"))
        return [e["message"] for e in console], [
            json.loads(e["message"])["message"] for e in events
        ]

    def _call(self, path, method="POST", **body):
        with closing(HTTPConnection("127.0.0.1", self._port, timeout=120)) as connection:
            connection.request(method, self._session + path, json.dumps(body))
            response = connection.getresponse()
            value = json.load(response)["value"]
        assert response.status == 200, value
        return value


@contextmanager
def started(program, driver):
    # The driver listens on loopback only.
    with subprocess.Popen([driver, "--port=0"], stdout=subprocess.PIPE, text=True) as process:
        try:
            ports = (re.search(r"successfully on port (\d+)", line) for line in process.stdout)
            with closing(Browser(int(next(filter(None, ports))[1]), program)) as browser:
                yield browser
        finally:
            process.terminate()


@pytest.fixture(scope="module")
def browser():
    program, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (program and driver):
        give_up = pytest.fail if os.environ.get("TILTYARD_REQUIRE_BROWSER") else pytest.skip
        give_up("needs chromium and chromedriver on PATH")
    with started(program, driver) as browser:
        yield browser
