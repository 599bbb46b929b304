"""Both transports must behave alike, towards a real gRPC client."""

import socket
import threading
import time
from contextlib import ExitStack, closing, suppress
from queue import Empty, SimpleQueue

import grpc
import pytest
from grpc._cython import cygrpc

from tiltyard.envs.unity.connection import transport as module
from tiltyard.envs.unity.connection.transport import (
    CoreTransport,
    PublicTransport,
    Server,
    fastest_transport,
)
from tiltyard.envs.unity.protocol import limits, schema
from tiltyard.envs.unity.protocol.wire import CLOSING
from tiltyard.errors import GameError

PATIENCE = 20
LIMIT = 6 << 20  # above gRPC's own


class Line:
    def __init__(self, transport, stack):
        self.requests, self._stack = SimpleQueue(), stack
        self.server = stack.enter_context(closing(Server(None, None, self.requests.put, transport)))
        self.channel = self.dial()

    def dial(self):
        options = [
            ("grpc.enable_http_proxy", 0),
            ("grpc.max_receive_message_length", -1),
            ("grpc.use_local_subchannel_pool", 1),  # a connection of its own
        ]
        channel = grpc.insecure_channel(f"127.0.0.1:{self.server.port}", options)
        return self._stack.enter_context(channel)

    def call(self, request, path=schema.METHOD_PATH, **options):
        return self.channel.unary_unary(path).future(request, PATIENCE, **options)

    def take(self):
        return self.requests.get(timeout=PATIENCE)

    def echoes(self, request):
        reply = self.call(request)
        self.server.answer(self.take())
        return reply.result() == request


@pytest.fixture(params=[CoreTransport, PublicTransport])
def transport(request):
    return request.param


@pytest.fixture
def line(transport, monkeypatch):
    monkeypatch.setattr(limits, "MESSAGE_BYTES", LIMIT)
    with ExitStack() as stack:
        yield Line(transport, stack)


def test_messages_of_every_size_pass_unchanged(line):
    for request in (
        b"",
        b"a",
        bytes(range(256)) * (LIMIT // 256),
        *(b"%d" % n for n in range(200)),
    ):
        assert line.echoes(request)
    assert not line.server.has_lost_a_call


def test_a_call_is_held_until_its_answer_and_a_second_waits_its_turn(line):
    first = line.call(b"first")
    assert line.take() == b"first"
    second = line.call(b"second")
    with pytest.raises(Empty):
        line.requests.get(timeout=0.1)
    assert line.server.has_call
    assert not first.done()
    line.server.answer(b"1")
    assert line.take() == b"second"
    line.server.answer(b"2")
    assert (first.result(), second.result()) == (b"1", b"2")
    assert not line.server.has_call


def test_how_long_a_call_may_wait_its_turn_is_ours_to_set(monkeypatch):
    monkeypatch.setattr("tiltyard.envs.unity.connection.transport._QUEUE_SECONDS", 1)
    with ExitStack() as stack:
        line = Line(CoreTransport, stack)
        first = line.call(b"first")
        line.take()
        second = line.call(b"second")
        time.sleep(1.5)
        line.server.answer(b"1")
        assert (first.result(), second.code()) == (b"1", grpc.StatusCode.CANCELLED)


def test_the_answer_to_a_game_that_has_gone_does_not_reach_the_next(line):
    abandoned = line.call(b"old")
    line.take()
    line.channel.close()
    assert abandoned.code() is grpc.StatusCode.CANCELLED
    line.channel = line.dial()
    reply = line.call(b"new")
    line.server.answer(b"to the old")
    assert line.take() == b"new"
    line.server.answer(b"to the new")
    assert reply.result() == b"to the new"


def test_an_oversized_message_is_refused_and_reported(line, caplog):
    assert line.call(bytes(LIMIT + 1)).code() is grpc.StatusCode.RESOURCE_EXHAUSTED
    assert line.echoes(b"next")
    assert line.server.has_lost_a_call
    assert "above the limit of 6" in caplog.text


def test_other_methods_are_refused(line):
    assert line.call(b"a", "/other/Method").code() is grpc.StatusCode.UNIMPLEMENTED
    assert line.echoes(b"next")


def test_a_compressed_message_is_refused_and_never_unpacked(line):
    squeezed = line.call(bytes(10**6), compression=grpc.Compression.Gzip)
    assert squeezed.code() is grpc.StatusCode.UNIMPLEMENTED
    with suppress(Empty):  # its bytes may still be handed on, to be rejected like any garbage
        assert len(line.requests.get(timeout=0.2)) < 10**4


@pytest.mark.parametrize("is_waiting", [True, False])
def test_a_request_to_quit_answers_the_open_call_and_all_later_ones(line, is_waiting):
    replies = [line.call(b"open")] if is_waiting else []
    if is_waiting:
        line.take()
    line.server.ask_to_quit()
    replies += [line.call(b"later"), line.call(b"later still")]
    assert {reply.result() for reply in replies} == {CLOSING}
    assert line.requests.empty()


def test_closing_answers_the_open_call_and_leaves_no_port_or_thread(transport):
    before = set(threading.enumerate())
    with ExitStack() as stack:
        line = Line(transport, stack)
        (thread,) = (t for t in set(threading.enumerate()) - before if t.name == "unity-server")
        reply = line.call(b"open")
        line.take()
        line.server.close()
        assert reply.result() == CLOSING
    thread.join(PATIENCE)
    assert not thread.is_alive()
    socket.create_server(("127.0.0.1", line.server.port)).close()


def test_a_port_taken_at_the_last_instant_is_an_error(transport, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as rival:
        monkeypatch.setattr(module, "find_port", lambda *_: rival.getsockname()[1])
        with pytest.raises(GameError, match="is in use"):
            Server(None, None, print, transport)


def test_the_installed_grpcio_takes_the_fast_way():
    assert fastest_transport.__wrapped__() is CoreTransport


@pytest.mark.parametrize("name", ["CompletionQueue", "SendStatusFromServerOperation"])
def test_a_grpcio_that_has_changed_inside_costs_only_speed(name, monkeypatch, caplog):
    monkeypatch.delattr(cygrpc, name)
    assert fastest_transport.__wrapped__() is PublicTransport
    assert "Each step will take a little longer" in caplog.text
