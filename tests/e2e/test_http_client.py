"""wasi:http's types and outgoing requests, against servers in a network of the test's own."""

import select
import socket
import ssl
import threading

import pytest

import harness as h
from private_network import private_network  # noqa: F401
from wasi_puppet import Failure, Puppet, clean_ends, failure_of  # noqa: F401

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"


class Client(Puppet):
    def fields(self, **values):
        return self.call("fields!from-list", [(name.replace("_", "-"), value)
                                              for name, value in values.items()])

    def request(self, authority, path="/", scheme="HTTP", method="get", **headers):
        request = self.call("outgoing-request!new", self.fields(**headers))
        request.set_method(method)
        request.set_scheme(scheme)
        request.set_authority(authority)
        request.set_path_with_query(path)
        return request

    def response_of(self, future):
        future.subscribe().block()
        return future.get()

    def fetch(self, *arguments, **options):
        response = self.response_of(self.handle(self.request(*arguments, **options), None))
        return response.status(), self.read(response.consume())

    def read(self, body):
        stream, received = body.stream(), b""
        try:
            while True:
                received += stream.blocking_read(1 << 20)
        except Failure as failure:
            if failure.args[0] != "closed":
                raise Failure(self.http_error_code(failure.args[1])) from None
        stream.drop()
        return received


@pytest.fixture
def start(private_network):  # noqa: F811
    return lambda *hosts, **options: Client(*[f"--allow-net={host}" for host in hosts],
                                            prefix=private_network, **options)


class Peer(threading.Thread):
    """Answers one request once it has `ending`, and stays until the guest leaves if it `waits`."""

    def __init__(self, reply=OK, at=("127.0.0.2", 80), ending=b"\r\n\r\n", tls=None, waits=False):
        super().__init__(daemon=True)
        self.listener, self.received = socket.create_server(at), b""
        self.reply, self.ending, self.tls, self.waits = reply, ending, tls, waits
        self.start()

    def run(self):
        with self.listener:
            client = self.listener.accept()[0]
        try:
            with self.tls.wrap_socket(client, server_side=True) if self.tls else client as client:
                while not self.received.endswith(self.ending) and (more := client.recv(65536)):
                    self.received += more
                client.sendall(self.reply)
                client.recv(self.waits)
        except OSError:
            pass


def is_untouched(listener):
    return not select.select([listener], [], [], 0)[0]


def test_fields_keep_their_order_and_refuse_what_could_break_a_message(start):
    guest = start()
    fields = guest.fields(Aa=b"1", b=b"", aA=b"2")
    assert fields.get("AA") == [b"1", b"2"] and fields.has("B") and not fields.has("b\0")
    fields.set("aa", [b"3"])
    fields.append("c", b"\xff\t")
    fields.delete("B")
    assert fields.entries() == [("aa", b"3"), ("c", b"\xff\t")]
    for name, value, error in [("a b", b"", "invalid-syntax"), ("", b"", "invalid-syntax"),
                               ("a", b"1\r\nb: 2", "invalid-syntax"), ("Host", b"a", "forbidden"),
                               ("Transfer-Encoding", b"chunked", "forbidden")]:
        assert failure_of(fields.append, name, value) == error
    request = guest.call("outgoing-request!new", fields)
    assert failure_of(request.headers().delete, "aa") == "immutable"
    request.headers().clone().delete("aa")
    for setter, value in [(request.set_method, ("other", "A B")), (request.set_authority, "a@b"),
                          (request.set_path_with_query, "/ HTTP/1.1\r\n")]:
        with pytest.raises(Failure):
            setter(value)
    request.set_method(("other", "PUT"))
    assert request.method() == "put"


def test_fields_past_their_limit_are_a_trap(start):
    guest = start()
    guest.begin("fields!from-list", [("a", b"x" * (32 << 10))])
    assert "the limits are 256 fields and 32768 bytes" in guest.process.wait(134).stderr


def test_messages_that_share_their_headers_count_against_the_limit_too(start):
    guest = start()
    first = guest.call("outgoing-request!new", guest.fields(a=b"1"))
    for _ in range(1023):
        last = guest.call("outgoing-request!new", first.headers())
    assert last.headers().entries() == [("a", b"1")]
    guest.begin("outgoing-response!new", first.headers())
    assert "a guest may hold 1024 lists" in guest.process.wait(134).stderr


def test_the_body_of_a_message_that_was_dropped_unsent_never_fills_up(start):
    guest = start()
    for kind in "request", "response":
        message = guest.call(f"outgoing-{kind}!new", guest.fields())
        stream = message.body().write()
        message.drop()
        for _ in range(20):
            assert stream.check_write() >= 4096
            stream.write(bytes(4096))


def test_a_request_goes_out_as_the_guest_wrote_it(start):
    guest, peer = start("good.test:80"), Peer(
        b"HTTP/1.1 103 Early Hints\r\nLink: a\r\n\r\nHTTP/1.1 201 Made\r\nX-A: 1 \r\n"
        b"Transfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\nSum: 7\r\n\r\n")
    request = guest.request("good.test", "/a/../b?c=%2f", method="delete", X_One=b"1", Empty=b"")
    future = guest.handle(request, None)
    response = guest.response_of(future)
    assert peer.received == (b"DELETE /a/../b?c=%2f HTTP/1.1\r\nHost: good.test\r\nX-One: 1\r\n"
                             b"Empty:\r\n\r\n")
    assert (response.status(), response.headers().entries()) == (201, [("x-a", b"1")])
    body = response.consume()
    assert guest.read(body) == b"ok"
    trailers = guest.response_of(guest.call("incoming-body!finish", body))
    assert trailers.entries() == [("sum", b"7")]
    with pytest.raises(Failure):
        future.get()


@pytest.mark.parametrize("headers", [{}, {"content_length": b"%d" % (3 << 20)}])
def test_large_bodies_stream_both_ways(start, headers):
    block = bytes(range(256)) * 4096
    guest, peer = start("127.0.0.2"), Peer(
        b"HTTP/1.0 200 OK\r\n\r\n" + block * 3,
        ending=b"end" if headers else b"0\r\nsum: 7\r\n\r\n")
    request = guest.request("127.0.0.2", method="post", **headers)
    body = request.body()
    future, stream = guest.handle(request, None), body.write()
    for part in (block, block, block[:-3] + b"end"):
        stream.blocking_write_and_flush(part)
    stream.drop()
    guest.call("outgoing-body!finish", body, None if headers else guest.fields(sum=b"7"))
    assert guest.read(guest.response_of(future).consume()) == block * 3
    assert peer.received.count(b"\xff") == 3 * 4096 - 1


def test_a_body_must_be_as_long_as_it_says(start):
    guest = start()
    short, long = (guest.request("a", content_length=b"2").body() for _ in range(2))
    assert failure_of(guest.call, "outgoing-body!finish", short, None) == "HTTP-request-body-size"
    assert failure_of(long.write().write, b"abc") == "last-operation-failed"


def test_a_host_that_is_not_allowed_is_neither_looked_up_nor_reached(start):
    closed, narrow = start(), start("good.test:81", "zero.test")
    with socket.create_server(("0.0.0.0", 80)) as listener, \
            socket.socket(type=socket.SOCK_DGRAM) as resolver:
        resolver.bind(("127.0.0.53", 53))
        for guest in (closed, narrow):
            for host in ("good.test", "unknown.test", "127.0.0.2", "[::ffff:127.0.0.2]"):
                assert failure_of(guest.fetch, host) == "HTTP-request-denied"
        for host in ("0x7f000002", "2130706434", "127.2", "good.test:81:80", "[good.test]:81"):
            assert failure_of(narrow.fetch, host) in ("HTTP-request-denied",
                                                      "HTTP-request-URI-invalid")
        assert failure_of(narrow.fetch, "zero.test") == "destination-IP-prohibited"
        assert is_untouched(listener) and is_untouched(resolver)
    assert "may not reach good.test:80; --allow-net" in closed.process.stderr


def test_no_redirect_is_followed_and_no_proxy_is_used(start):
    proxy = "http://127.0.0.3:80"
    guest = start("good.test", "127.0.0.3", env={"http_proxy": proxy, "ALL_PROXY": proxy,
                                                 "no_proxy": "", "NO_PROXY": ""})
    with socket.create_server(("127.0.0.3", 80)) as other:
        Peer(b"HTTP/1.1 302 Found\r\nLocation: http://127.0.0.3/\r\nContent-Length: 0\r\n\r\n")
        assert guest.fetch("good.test") == (302, b"") and is_untouched(other)


def test_tls_checks_the_certificate_and_its_name(start, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    h.run(["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=good.test",
           "-addext", "subjectAltName=DNS:good.test", "-keyout", key, "-out", certificate])
    h.run(["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=stranger",
           "-keyout", "/dev/null", "-out", tmp_path / "stranger.pem"])
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    trusting, wary = (start("good.test", "127.0.0.2", env={"SSL_CERT_FILE": file})
                      for file in (certificate, tmp_path / "stranger.pem"))
    Peer(at=("127.0.0.2", 443), tls=tls)
    assert trusting.fetch("good.test", scheme="HTTPS") == (200, b"ok")
    for guest, host in [(trusting, "127.0.0.2"), (wary, "good.test")]:
        peer = Peer(at=("127.0.0.2", 443), tls=tls)
        assert failure_of(lambda: guest.fetch(host, scheme="HTTPS")) == "TLS-certificate-error"
        assert not peer.received


def test_what_goes_wrong_has_its_own_error(start):
    guest = start("127.0.0.2")
    assert failure_of(guest.fetch, "127.0.0.2") == "connection-refused"
    for reply, error in [(b"", "HTTP-response-incomplete"), (OK[:-1], "HTTP-response-incomplete"),
                         (b"SSH-2.0\r\n", "HTTP-protocol-error"),
                         (OK[:17] + b"A: b\r\n" * 257, "HTTP-response-header-section-size")]:
        Peer(reply)
        assert failure_of(guest.fetch, "127.0.0.2") == error
    for reply, limit in [(b"", "first-byte"), (OK[:-1], "between-bytes")]:
        Peer(reply, waits=True)
        options = guest.call("request-options!new")
        guest.call(f"request-options.set-{limit}-timeout", options, 50_000_000)
        future = guest.handle(guest.request("127.0.0.2"), options)
        assert failure_of(lambda: guest.read(guest.response_of(future).consume())) == (
            "connection-read-timeout")


def test_a_response_that_the_guest_drops_closes_its_connection(start):
    guest, peer = start("127.0.0.2"), Peer(OK[:-1], waits=True)
    guest.response_of(guest.handle(guest.request("127.0.0.2"), None)).drop()
    guest.subscribe_duration(0).block()
    peer.join(30)
    assert not peer.is_alive()
