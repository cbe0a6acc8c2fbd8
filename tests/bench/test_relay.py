import socket
import time
from contextlib import contextmanager
from urllib.parse import urlsplit

from bench.relay import relayed

AWAY = 20  # milliseconds


@contextmanager
def connected():
    """A relay, and the client's and the server's end of one connection through it."""
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        relayed(f"tcp://127.0.0.1:{listener.getsockname()[1]}/", AWAY) as relay,
        socket.create_connection(("127.0.0.1", urlsplit(relay.url).port)) as client,
        listener.accept()[0] as server,
    ):
        yield relay, client, server


def passes(source, target, data):
    source.sendall(data)
    assert target.recv(len(data), socket.MSG_WAITALL) == data


def test_each_request_that_waits_for_its_answer_is_a_round_trip_and_takes_the_delay():
    with connected() as (relay, client, server):
        began = time.monotonic()
        for _ in range(3):
            passes(client, server, b"ask")
            passes(server, client, b"answer")

        assert time.monotonic() - began >= 3 * AWAY / 1000
        assert relay.round_trips() == 3


def test_requests_that_do_not_wait_count_once_and_what_nobody_asked_for_counts_nothing():
    with connected() as (relay, client, server):
        passes(server, client, b"news")
        assert relay.round_trips() == 0

        for request in (b"one", b"two", b"3" * 300_000):
            passes(client, server, request)
        for answer in (b"one", b"two", b"three", b"news"):
            passes(server, client, answer)

        assert relay.round_trips() == 1


def test_the_last_words_of_a_client_arrive_before_its_connection_closes():
    with connected() as (_, client, server):
        client.sendall(b"bye")
        client.close()

        assert server.recv(10, socket.MSG_WAITALL) == b"bye"
