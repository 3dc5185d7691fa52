"""The HTTP/2 transport, through a provider, against a server that misbehaves."""

import time
from collections import Counter

import gevent
import pytest

from geventpush.model.outcome import Action
from geventpush.sandbox.http2 import Http2Session
from geventpush.sandbox.wire import Fault
from geventpush.transport import http2
from tests.support.sending import on_requests, send, tokens_for
from tests.support.waiting import eventually


def send_in_slices(provider, count, size=500):
    tokens = tokens_for(provider, count)
    sends = [gevent.spawn(send, provider, tokens[at : at + size]) for at in range(0, count, size)]
    verdicts = [verdict for each in sends for verdict in each.get(timeout=60).values()]
    return Counter(tokens), Counter((verdict.action, verdict.reason) for verdict in verdicts)


@pytest.fixture
def _no_stalls(monkeypatch):
    """A stall on a busy machine replaces connections, which would add to the handshakes."""
    monkeypatch.setattr(http2, "_STALE_S", 60)


@pytest.mark.usefixtures("_no_stalls")
def test_one_connection_serves_slice_after_slice(provider, sandbox):
    apns = provider("apns")
    for start in range(0, 2000, 200):
        assert send(apns, tokens_for(apns, 200, start)) == {}
    assert (sandbox.handshakes, len(sandbox.accepted)) == (1, 2000)


@pytest.mark.usefixtures("_no_stalls")
@pytest.mark.parametrize("name", ["apns", "fcm"])
def test_connections_grow_when_the_stream_limit_is_low_and_stop_at_their_cap(
    provider, sandbox, name
):
    sandbox.limit_streams(10)
    sandbox.latency_s = 0.1
    tokens, problems = send_in_slices(provider(name), 5000)
    assert (sandbox.accepted, problems) == (tokens, {})
    assert 10 < sandbox.handshakes <= 48


def test_the_stream_limit_may_rise_and_fall(provider, sandbox):
    """The sandbox's HTTP/2 library ends a connection that overruns a limit it has acknowledged."""
    limits = {50: 100, 2000: 10, 4000: 1}
    sandbox.limit_streams(1)
    sandbox.latency_s = 0.005
    sandbox.script = on_requests(
        lambda n: n in limits and gevent.spawn(sandbox.limit_streams, limits[n]) and None
    )
    tokens, problems = send_in_slices(provider("fcm"), 5000)
    assert (sandbox.accepted, problems) == (tokens, {})


@pytest.mark.parametrize(("fault", "every"), [(Fault.GOAWAY, 700), (Fault.REFUSE_STREAM, 7)])
def test_what_was_provably_not_processed_is_sent_again_and_nothing_else(
    provider, sandbox, fault, every
):
    sandbox.latency_s = 0.02
    sandbox.script = on_requests(lambda n: fault if n % every == 0 else None)
    tokens, problems = send_in_slices(provider("apns"), 5000)
    assert (sandbox.accepted, problems) == (tokens, {})


def test_large_bodies_wait_for_the_flow_control_window(provider, sandbox):
    apns = provider("apns")
    assert send(apns, tokens_for(apns, 1000), body="x" * 4000) == {}
    assert len(sandbox.pushes) == 1000


@pytest.mark.parametrize(
    ("fault", "reason"), [(Fault.IGNORE, "Timeout"), (Fault.RESET_STREAM, "StreamReset")]
)
def test_one_lost_stream_leaves_one_doubt(provider, sandbox, fault, reason):
    sandbox.script = on_requests({17: fault})
    _, problems = send_in_slices(provider("apns", timeout="3s"), 100)
    assert problems == {(Action.DOUBT, reason): 1}
    assert len(sandbox.pushes) == 99


@pytest.mark.parametrize("fault", [Fault.ACCEPT_THEN_CUT, Fault.GO_SILENT])
def test_a_dead_connection_leaves_doubts_and_is_replaced(provider, sandbox, fault):
    apns = provider("apns", timeout="2s")
    sandbox.script = on_requests({50: fault})
    tokens = tokens_for(apns, 100)
    verdicts = send(apns, tokens)
    assert {verdict.action for verdict in verdicts.values()} == {Action.DOUBT}
    assert {token for at, token in enumerate(tokens) if at not in verdicts} <= set(sandbox.accepted)
    assert send(apns) == {}


@pytest.mark.parametrize("trouble", ["closed", "no streams", "refuses all", "always goaway"])
def test_a_server_that_takes_nothing_is_unreachable_and_is_not_flooded(provider, sandbox, trouble):
    apns = provider("apns", timeout="500ms")
    if trouble == "closed":
        sandbox.stop()
    elif trouble == "no streams":
        sandbox.limit_streams(0)
    else:
        sandbox.script = lambda _: (
            Fault.GOAWAY if trouble == "always goaway" else Fault.REFUSE_STREAM
        )
    began = time.monotonic()
    verdicts = send(apns, tokens_for(apns, 10))
    assert [verdict.action for verdict in verdicts.values()] == [Action.UNREACHABLE] * 10
    assert sandbox.handshakes <= 2 + 5 * (time.monotonic() - began)


@pytest.mark.usefixtures("_no_stalls")
def test_a_reply_that_never_ends_counts_as_accepted_and_its_connection_is_replaced(
    provider, sandbox, monkeypatch
):
    def start_answers(session, answers):
        for stream, _ in answers:
            session._h2.send_response(stream, [(b":status", b"200")])
        session._flush()

    sandbox.limit_streams(5)
    apns = provider("apns", sandbox.settings(providers=["apns"]) + "\nmax_connections = 1", "2s")
    tokens = tokens_for(apns, 8)
    with monkeypatch.context() as broken:
        broken.setattr(Http2Session, "_answer", start_answers)
        assert send(apns, tokens[:4]) == {}
    eventually(lambda: not sandbox._sessions)
    assert send(apns, tokens[4:]) == {}
    assert sandbox.accepted == Counter(tokens)


def test_no_request_starts_once_told_to_stop(provider, sandbox):
    apns = provider("apns")
    sandbox.limit_streams(1)
    tokens = tokens_for(apns, 1000)
    verdicts = send(apns, tokens, lambda: len(sandbox.pushes) < 20)
    assert {verdict.action for verdict in verdicts.values()} == {Action.UNSENT}
    assert sandbox.accepted == Counter(
        token for at, token in enumerate(tokens) if at not in verdicts
    )
    assert len(sandbox.pushes) < 100


def test_requests_queued_before_a_freeze_do_not_leave_after_it(provider, sandbox, monkeypatch):
    apns = provider("apns")
    send(apns)
    queue, frozen = http2.Connection.send, []

    def queue_then_freeze(connection, *arguments):
        queue(connection, *arguments)
        frozen.append(True)
        gevent.monkey.get_original("time", "sleep")(1.1)

    monkeypatch.setattr(http2.Connection, "send", queue_then_freeze)
    verdicts = send(apns, tokens_for(apns, 50, 1), lambda: not frozen)
    assert [verdict.action for verdict in verdicts.values()] == [Action.UNSENT] * 50
    eventually(lambda: not sandbox._sessions)
    assert len(sandbox.pushes) == 1
