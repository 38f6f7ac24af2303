"""`tapvm serve`: requests, their failures and limits, and the end of the server."""

import os
import re
import signal
import socket
import threading

import pytest

import harness as h
from http_guests import Server, minimal_handler
from private_network import private_network  # noqa: F401
from wasi_puppet import puppet_file

pytestmark = pytest.mark.usefixtures("private_network")
HELLO = 200, b"hello\n"
FAILURE = 500, b"500 Internal Server Error\n"


def head(path, *headers, method="GET"):
    return "\r\n".join([f"{method} {path} HTTP/1.1", "Host: here", *headers, "", ""]).encode()


def read_until(client, text):
    received = b""
    while text not in received:
        more = client.recv(65536)
        assert more, received
        received += more
    return received


def read_all(client):
    with client:
        return b"".join(iter(lambda: client.recv(65536), b""))


def status_of(client):
    with client:
        return int(client.recv(65536).split()[1])


def begin_upload(server, path="/size"):
    """Gives a request of four bytes that the server has accepted, and that has sent none."""
    client = server.send(head(path, "Content-Length: 4", "Expect: 100-continue", method="POST"))
    assert read_until(client, b"\r\n\r\n").startswith(b"HTTP/1.1 100")
    return client


@pytest.mark.parametrize("tier_name", ["interpreted", "compiled"])
def test_each_request_finds_a_fresh_instance(tier_name):
    server = Server("--tier", tier_name)
    for _ in range(3):
        assert server.ask("/fresh") == (200, b"hello\n" + bytes([64]) + b"image\0\0\0")
        assert server.ask("/past") == FAILURE
    assert "GET /past: trap: out of bounds" in server.stop().stderr


def test_a_guest_sees_the_request_as_it_came():
    server = Server()
    assert server.ask("/url/a%20b?x=1&y=%2F", headers={"Host": "example.test:81"}) == (
        200, b"example.test:81/url/a%20b?x=1&y=%2F")
    for request, seen in [(b"GET http://a.test/url?\xff HTTP/1.1\r\nHost: b", "a.test/url?%FF"),
                          (b"GET /url HTTP/1.0", f"127.0.0.1:{server.port}/url")]:
        reply = read_all(server.send(request + b"\r\nConnection: close\r\n\r\n"))
        assert reply.endswith(b"\r\n\r\n" + seen.encode())
    reply = read_all(server.send(head("/echo", "X-A: 1", "Empty:", "x-a: 2", "Upgrade: no",
                                      "Connection: close")))
    assert re.findall(rb"\n(x-a|empty|upgrade|host): *(.*)\r", reply) == [
        (b"x-a", b"1"), (b"empty", b""), (b"x-a", b"2")]
    assert server.ask("/missing") == (404, b"")
    assert server.stop().stderr.count("\n") == 1


def test_one_connection_carries_requests_in_turn_even_when_they_come_at_once():
    paths = ["/hello", "/trap", "/url/1", "/missing"]
    client = Server().send(b"".join(map(head, paths)) + head("/hello", method="HEAD")
                           + head("/size", "Content-Length: 2", method="PUT") + b"ab"
                           + head("/url/2", "Connection: close"))
    replies = re.findall(rb"HTTP/1.1 (\d+).*?\r\n\r\n(.*?)(?=HTTP/|\Z)", read_all(client), re.S)
    assert [(int(status), body) for status, body in replies] == [
        HELLO, FAILURE, (200, b"here/url/1"), (404, b""), (200, b""), (200, b"\2\0\0\0"),
        (200, b"here/url/2")]


@pytest.mark.parametrize("path", ["/stall", "/missing"])
def test_an_answer_to_head_has_no_chunk_and_no_length_that_is_unknown(path):
    fields, rest = read_all(Server().send(head(path, method="HEAD"))).split(b"\r\n\r\n", 1)
    assert b"Connection: close" in fields and b"Content-Length" not in fields and not rest


def test_nothing_follows_the_head_of_a_304_that_is_not_finished():
    client = Server().send(head("/cached") + head("/hello", "Connection: close"))
    first, second, body = read_all(client).split(b"\r\n\r\n")
    assert first.startswith(b"HTTP/1.1 304") and second.startswith(b"HTTP/1.1 200")
    assert body == b"hello\n"


def test_bodies_stream_with_their_trailers():
    server, body = Server(), os.urandom(3 << 20)
    assert server.ask("/echo", body) == (200, body)
    assert server.ask("/echo", iter([body[:5], body[5:]])) == (200, body)
    assert server.ask("/size", iter([body] * 8)) == (200, (24 << 20).to_bytes(4, "little"))
    assert server.ask("/hello", body) == HELLO
    with server.send(head("/echo", "Transfer-Encoding: chunked", method="POST")
                     + b"2\r\nab\r\n0\r\nSum: 7\r\n\r\n") as client:
        read_until(client, b"2\r\nab\r\n0\r\nsum: 7\r\n\r\n")
    with server.send(head("/stall")) as client:
        read_until(client, b"6\r\nhello\n\r\n")
    assert server.ask("/after") == HELLO


@pytest.mark.parametrize("path, text", [
    ("/trap", r"trap: unreachable.*\n  #0 +handle"), ("/grow", "trap: unreachable"),
    ("/spin", "timeout after 300 ms"), ("/sleep", "timeout after 300 ms"),
    ("/nothing", "the guest gave no response"), ("/error", "the guest gave HTTP-request-denied"),
    ("/unfinished", "the guest gave a body that it did not finish")])
def test_a_guest_that_fails_gives_a_500_and_a_message(path, text):
    server = Server("--max-memory", "8M", *["--timeout", "300ms"] * ("timeout" in text))
    assert server.ask(path + "?secret") == FAILURE
    assert re.search(f"tapvm: GET {path}: {text}", server.stop().stderr)


def test_a_failure_touches_no_other_request():
    server = Server()
    with begin_upload(server) as other:
        assert server.ask("/trap") == server.ask("/length", b"x") == FAILURE
        assert server.ask("/length", b"seven b") == FAILURE
        assert server.ask("/length", b"sixxxx") == HELLO
        other.sendall(b"four")
        read_until(other, b"\4\0\0\0")


def test_a_response_that_fails_halfway_never_looks_whole():
    server = Server()
    for version in ("1.0", "1.1"):
        with pytest.raises(ConnectionResetError):
            read_all(server.send(f"GET /late HTTP/{version}\r\nHost: a\r\n\r\n".encode()))


def test_a_failure_is_answered_while_the_client_still_uploads():
    server = Server("--timeout", "300ms")
    for path in ("/trap", "/size"):
        assert status_of(server.send(head(path, "Content-Length: 9", method="POST") + b"a")) == 500


def test_a_guest_learns_that_its_client_has_gone():
    server = Server("--timeout", "1h")
    with server.send(head("/endless")) as client:
        assert client.recv(1)
    server.send(head("/size", "Content-Length: 9", method="POST") + b"a").close()
    server.process.wait_for_line("POST /size: trap", "stderr")
    assert "endless" not in server.stop().stderr


def test_a_request_past_a_limit_or_with_two_meanings_is_refused():
    server = Server()
    for status, request in [
            (200, head("/hello", "Big: " + "x" * 16000)), (431, head("/", "Big: " + "x" * 17000)),
            (431, head("/", *["A: b"] * 128)), (414, head("/" + "x" * 17000)),
            (400, b"GET / HTTP/1.1\r\n\r\n"), (400, head("/", "Host: other")),
            (400, head("/", "Bad name: 1")), (400, head("/", "A: \1")), (400, head("a")),
            (400, head("/", "Content-Length: 1", "Content-Length: 2")),
            (400, head("/", "Content-Length: 1", "Transfer-Encoding: chunked")),
            (501, head("/", "Transfer-Encoding: gzip"))]:
        assert status_of(server.send(request)) == status, request[:80]


def test_an_upload_that_would_have_to_wait_in_memory_has_a_limit():
    client = Server().send(head("/echo", f"Content-Length: {1 << 30}", method="POST"))
    client.sendall(bytes(17 << 20))
    assert status_of(client) == 413


def test_requests_past_the_limit_get_a_503():
    def upload_that_keeps_another_out():
        # The interim answer can leave just before the upload takes its place.
        server = Server("--max-requests", "1")
        upload = begin_upload(server)
        return server.ask("/hello") == (503, b"503 Service Unavailable\n") and upload

    with h.wait_for(upload_that_keeps_another_out, "a request was refused") as running:
        running.sendall(b"four" + head("/hello"))
        read_until(running, b"hello\n")


def test_connections_past_the_limit_get_a_503():
    server = Server(prefix=["prlimit", "--nofile=32"])
    held = [begin_upload(server) for _ in range(8)]
    assert status_of(server.send(b"")) == 503
    held.pop().close()
    h.wait_for(lambda: status_of(server.send(head("/hello"))) == 200)


def test_many_clients_at_once_each_get_their_own_reply():
    server, replies = Server(), {}

    def ask(number):
        replies[number] = {server.ask("/echo", b"%d" % number * 999) for _ in range(10)}
    threads = [threading.Thread(target=ask, args=(number,)) for number in range(24)]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    assert replies == {number: {(200, b"%d" % number * 999)} for number in range(24)}


def test_sigterm_lets_running_requests_finish():
    server = Server()
    running, idle = begin_upload(server), server.send(head("/hello"))
    read_until(idle, b"hello\n")
    server.process.send_signal(signal.SIGTERM)
    assert read_all(idle) == b""
    with pytest.raises(ConnectionRefusedError):
        server.send(b"")
    running.sendall(b"four")
    assert re.fullmatch(b"HTTP/1.1 200.*Connection: close.*\4\0\0\0.*", read_all(running), re.S)
    server.process.wait()


def test_what_cannot_be_served_is_explained():
    def serve(*words, status=1):
        return h.run([h.TAPVM, "serve", *words], status=status).stderr
    listen = "--listen", "127.0.0.1:8080"
    assert "give one address" in serve(minimal_handler(), status=2)
    assert "no component" in serve(*listen, status=2)
    assert "is a core module" in serve(*listen, h.wat("(module)"))
    assert "does not export 'wasi:http/incoming-handler" in serve(puppet_file(), *listen)
    assert "raise the limit" in serve(*listen, "--max-memory", "1M", minimal_handler())
    assert "stack must have" in serve(*listen, "--max-stack", "1K", minimal_handler(), status=2)
    with socket.create_server(("127.0.0.1", 8080)):
        assert "Address already in use" in serve(*listen, minimal_handler())
