import os
import socket
import sys

import pytest

from tiltyard.envs.unity.connection.connection import Launch, LocalConnection
from tiltyard.envs.unity.connection.proxy import proxy_exceptions

# Like Unity, and unlike the other tests' players, it leaves gRPC to follow the variables.
DIALLER = """import grpc, sys
grpc.channel_ready_future(grpc.insecure_channel(f"localhost:{sys.argv[-1]}")).result(5)
"""


@pytest.fixture(autouse=True)
def proxy(monkeypatch):
    """One that never answers."""
    for name in [each for each in os.environ if each.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{listener.getsockname()[1]}")
        yield


@pytest.mark.skipif(sys.platform == "win32", reason="the build is a script")
def test_a_build_connects_past_the_proxy(build):
    build.write_text(f"#!{sys.executable}\n{DIALLER}")
    connection = LocalConnection(Launch(0, str(build), (), None, None, True, None, False), print)
    connection.close(grace=30)  # which waits for the build to exit
    assert connection.poll_exit().cleanly


def test_the_users_exceptions_are_kept(monkeypatch):
    monkeypatch.setenv("NO_PROXY", "studio.test")
    assert set(proxy_exceptions().values()) == {"localhost,127.0.0.1,studio.test"}


@pytest.mark.parametrize(("no_proxy", "warns"), [("", True), ("a.test,localhost", False)])
def test_the_editors_user_is_told_what_to_set(editor, monkeypatch, caplog, no_proxy, warns):
    monkeypatch.setenv("no_proxy", no_proxy)
    editor()
    assert ("set no_proxy=localhost" in caplog.text) == warns
