"""wasi:sockets, --allow-net and --listen, against servers in a network of the test's own."""

import ipaddress
import os
import select
import signal
import socket
import struct

import pytest

import harness as h
from private_network import private_network  # noqa: F401
from wasi_puppet import Failure, Puppet, clean_ends, failure_of, puppet_file  # noqa: F401


@pytest.fixture
def start(private_network):  # noqa: F811
    return lambda *options: Client(*options, prefix=private_network)


def at(host, port):
    address = ipaddress.ip_address(host)
    if address.version == 4:
        return "ipv4", (port, tuple(address.packed))
    return "ipv6", (port, 0, struct.unpack(">8H", address.packed), 0)


class Client(Puppet):
    def bound(self, protocol, host, port):
        made = self.call(f"create-{protocol}-socket", at(host, port)[0])
        made.start_bind(self.instance_network(), at(host, port))
        made.finish_bind()
        return made

    def listen(self, host, port):
        tcp = self.bound("tcp", host, port)
        tcp.start_listen()
        tcp.finish_listen()
        return tcp

    def connect(self, host, port, tcp=None):
        tcp = tcp or self.create_tcp_socket(at(host, port)[0])
        tcp.start_connect(self.instance_network(), at(host, port))
        tcp.subscribe().block()
        return tcp, *tcp.finish_connect()

    def resolve(self, name):
        answers = self.resolve_addresses(self.instance_network(), name)
        answers.subscribe().block()
        return sorted(".".join(map(str, numbers))
                      for _, numbers in iter(answers.resolve_next_address, None))


def server(host, port):
    return socket.create_server((host, port), family=socket.getaddrinfo(host, port)[0][0])


def datagram_socket(host, port):
    made = socket.socket(type=socket.SOCK_DGRAM)
    made.bind((host, port))
    return made


def is_idle(waiting):
    return not select.select([waiting], [], [], 0)[0]


def test_the_network_is_closed_by_default(start):
    guest = start()
    with server("127.0.0.1", 80) as listener, datagram_socket("127.0.0.53", 53) as resolver:
        assert {failure_of(guest.connect, "127.0.0.1", 80), failure_of(guest.resolve, "localhost"),
                failure_of(guest.resolve, "unknown.test"), failure_of(guest.listen, "::1", 81),
                failure_of(guest.listen, "127.0.0.1", 0),
                failure_of(guest.bound, "udp", "0.0.0.0", 0)} == {"access-denied"}
        assert is_idle(listener) and is_idle(resolver)
    assert guest.resolve("127.0.0.1") == guest.resolve("::ffff:127.0.0.1") == ["127.0.0.1"]
    assert guest.resolve("::1") == guest.resolve("[::1]") == ["0.0.0.0.0.0.0.1"]
    assert guest.process.stderr == ("tapvm: note: the guest may not reach 127.0.0.1:80; "
                                    "--allow-net allows a host\n")


# A rule, peers that it allows, and peers that it does not. Nothing listens at any of them.
@pytest.mark.parametrize("rule, allowed, refused", [
    ("127.0.0.2", ["127.0.0.2 80", "127.0.0.2 81"], ["127.0.0.3 80", "::1 80"]),
    (" 127.0.0.2:80\r", ["127.0.0.2 80"], ["127.0.0.2 81"]),
    ("127.0.0.5/30:80", ["127.0.0.4 80", "127.0.0.7 80"], ["127.0.0.8 80", "127.0.0.4 81"]),
    ("0.0.0.0/0", ["127.9.9.9 1"], ["::1 80"]),
    ("::/0", ["::1 80"], ["127.0.0.1 80"]),
    ("::1", ["::1 1"], ["127.0.0.1 1"]),
    ("[::1]:80", ["::1 80"], ["::1 81"]),
    ("[::]/64:80", ["::1 80"], ["::1 81", "127.0.0.1 80"]),
])
def test_a_rule_opens_its_addresses_and_no_others(start, rule, allowed, refused):
    guest = start("--allow-net", rule)
    for peers, expected in (allowed, "connection-refused"), (refused, "access-denied"):
        for host, port in map(str.split, peers):
            assert failure_of(guest.connect, host, int(port)) == expected, (host, port)
    for host in "0.0.0.0", "::", "::ffff:127.0.0.3":
        assert failure_of(guest.connect, host, 80) == "invalid-argument"


@pytest.mark.parametrize("rule, text", [
    ("", "write a name"), ("*.example.com", "no wildcards"), ("127.1", "write a name"),
    ("a.test:*", "no wildcards"), ("a.test:80,b.test:80", "once for each host"),
    ("[::1", "write a name"), ("a.test/8", "write a name"), ("https://a.test", "the scheme"),
    ("example.com:0", "1 to 65535"), ("example.com:65536", "1 to 65535"),
    ("10.0.0.0/33", "up to 32 bits"), ("0.0.0.0", "0.0.0.0/0"),
])
def test_a_bad_rule_is_refused_with_its_cause(rule, text):
    result = h.run(h.tapvm_run(puppet_file(), options=["--allow-net", rule]), status=2)
    assert "--allow-net" in result.stderr and text in result.stderr


def test_a_module_is_told_that_the_option_is_not_for_it():
    module = h.wat('(module (func (export "_start")))')
    result = h.run(h.tapvm_run(module, options=["--allow-net", "127.0.0.1"]))
    assert "warning: --allow-net has no effect on a module" in result.stderr


def test_a_name_opens_only_the_addresses_that_it_resolves_to(start):
    names = "Good.Test.:80", "zero.test", "link-local.test"
    guest = start(*(word for name in names for word in ("--allow-net", name)))
    with server("127.0.0.2", 80), datagram_socket("127.0.0.53", 53) as resolver:
        assert failure_of(guest.connect, "127.0.0.2", 80) == "access-denied"
        assert guest.resolve("GOOD.test") == ["127.0.0.2"]
        guest.connect("127.0.0.2", 80)
        assert failure_of(guest.connect, "127.0.0.2", 81) == "access-denied"
        for name in "other.test", "x.good.test", "good.test.x", "zero.test", "link-local.test":
            assert failure_of(guest.resolve, name) == "access-denied"
        for name in "", "good.test\0x", "good.test:80", "a..b", "0x7f.3", "x" * 64:
            assert failure_of(guest.resolve, name) == "invalid-argument"
        assert is_idle(resolver)


def test_a_name_that_resolves_outside_a_range_does_not_get_round_it(start):
    guest = start("--allow-net", "127.0.0.2/32")
    assert guest.resolve("both.test") == ["127.0.0.2"]
    assert failure_of(guest.resolve, "other.test") == "access-denied"
    assert failure_of(guest.resolve, "mapped.test") == "access-denied"
    assert failure_of(guest.connect, "127.0.0.3", 80) == "access-denied"
    assert failure_of(guest.resolve, "unknown.test") == "temporary-resolver-failure"


def test_a_silent_resolver_holds_up_neither_the_guest_nor_its_end(start):
    guest = start("--allow-net", "slow.test")
    with datagram_socket("127.0.0.53", 53) as resolver:
        answers = guest.resolve_addresses(guest.instance_network(), "slow.test")
        assert b"\4slow\4test" in resolver.recv(512)
        assert failure_of(answers.resolve_next_address) == "would-block"
        guest.begin("pollable.block", answers.subscribe())
        guest.wait_until_blocked()
        guest.process.send_signal(signal.SIGTERM)
        guest.process.wait(-signal.SIGTERM, timeout=20)


@pytest.mark.parametrize("host", ["127.0.0.1", "::1"])
def test_a_connection_carries_bytes_both_ways_and_ends(start, host):
    guest = start("--allow-net", host)
    with server(host, 80) as listener:
        tcp, source, output = guest.connect(host, 80, guest.bound("tcp", host, 0))
        peer, address = listener.accept()
    with peer:
        assert (tcp.local_address(), tcp.remote_address()) == (at(*address[:2]), at(host, 80))
        assert source.read(10) == b"" and not source.subscribe().ready()
        output.blocking_write_and_flush(b"ping")
        tcp.shutdown("send")
        assert peer.recv(10, socket.MSG_WAITALL) == b"ping"
        assert failure_of(output.check_write) == "closed"
        peer.sendall(b"pong")
    assert source.blocking_read(10) == b"pong"
    assert failure_of(source.blocking_read, 10) == "closed"
    assert failure_of(tcp.finish_connect) == "not-in-progress"
    assert failure_of(guest.connect, host, 80, tcp) == "invalid-state"


def filled_connection(guest, buffer_bytes):
    """The guest has written all that it may, and its peer has read nothing."""
    with server("127.0.0.1", 80) as listener:
        tcp = guest.create_tcp_socket("ipv4")
        tcp.set_send_buffer_size(buffer_bytes)
        _, source, output = guest.connect("127.0.0.1", 80, tcp)
        peer, _ = listener.accept()
    sent = b""
    while room := output.check_write():
        piece = os.urandom(room)
        output.write(piece)
        sent += piece
    return tcp, source, output, peer, sent


@pytest.mark.parametrize("buffer_bytes", [1, 8192, 200_000])
def test_all_that_a_guest_was_permitted_to_write_outlives_it(start, buffer_bytes):
    guest = start("--allow-net", "127.0.0.1")
    *_, peer, sent = filled_connection(guest, buffer_bytes)
    guest.process.close_input()
    guest.process.wait()
    with peer:
        assert peer.makefile("rb").read() == sent


def test_what_did_not_fit_is_sent_while_the_guest_waits_for_the_answer(start):
    guest = start("--allow-net", "127.0.0.1")
    tcp, source, output, peer, sent = filled_connection(guest, 50_000)
    tcp.set_send_buffer_size(200_000)
    piece = os.urandom(output.check_write())
    tcp.set_send_buffer_size(8192)
    output.write(piece)
    sent += piece
    tcp.shutdown("send")
    output.drop()
    answer = guest.begin("input-stream.blocking-read", source, 10)
    with peer:
        assert peer.makefile("rb").read() == sent
        peer.sendall(b"done")
    assert answer() == b"done"


def test_a_reset_is_a_failure_and_then_the_end(start):
    guest = start("--allow-net", "127.0.0.1")
    with server("127.0.0.1", 80) as listener:
        _, source, output = guest.connect("127.0.0.1", 80)
        with listener.accept()[0] as peer:
            peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    with pytest.raises(Failure, match="last-operation-failed") as failure:
        source.blocking_read(1)
    assert "reset" in failure.value.args[1].to_debug_string()
    assert failure_of(source.read, 1) == failure_of(output.write, b"x") == "closed"


@pytest.mark.parametrize("asked", [("127.0.0.1", 80), ("0.0.0.0", 80), ("127.0.0.1", 0)])
def test_a_guest_listens_where_listen_says_and_nowhere_else(start, asked):
    guest = start("--listen", "127.0.0.1:80")
    assert guest.resolve("localhost") == ["127.0.0.1"]
    for elsewhere in ("127.0.0.1", 81), ("127.0.0.2", 80), ("::1", 80):
        assert failure_of(guest.listen, *elsewhere) == "access-denied"
    listener = guest.listen(*asked)
    assert listener.local_address() == at("127.0.0.1", 80)
    assert failure_of(guest.listen, *asked) == "address-in-use"
    assert failure_of(guest.connect, "127.0.0.1", 80) == "access-denied"
    assert failure_of(listener.accept) == "would-block"
    assert failure_of(listener.set_keep_alive_idle_time, 0) == "invalid-argument"
    listener.set_keep_alive_idle_time(4 * 10**9 + 1)
    waiting = listener.subscribe()
    with socket.create_connection(("127.0.0.1", 80)) as client:
        waiting.block()
        tcp, source, output = listener.accept()
        assert tcp.remote_address() == at(*client.getsockname())
        assert tcp.keep_alive_idle_time() == 5 * 10**9
        output.blocking_write_and_flush(b"hello")
        for handle in source, output, tcp:
            handle.drop()
        assert client.recv(10, socket.MSG_WAITALL) == b"hello"
    waiting.drop()
    listener.drop()
    guest.listen(*asked)


def test_allow_net_opens_no_port(start):
    guest = start("--allow-net", "0.0.0.0/0")
    assert {failure_of(guest.listen, "127.0.0.1", 80), failure_of(guest.listen, "0.0.0.0", 0),
            failure_of(guest.bound, "udp", "127.0.0.1", 80)} == {"access-denied"}
    assert "may not listen on 127.0.0.1:80; --listen" in guest.process.stderr


def receive(incoming):
    while not (datagrams := incoming.receive(10)):
        incoming.subscribe().block()
    return datagrams


def test_datagrams_pass_only_to_and_from_allowed_peers(start):
    guest = start("--allow-net", "127.0.0.2:7")
    udp = guest.bound("udp", "0.0.0.0", 0)
    local = udp.local_address()
    incoming, outgoing = udp.stream(None)
    with datagram_socket("127.0.0.2", 7) as friend, datagram_socket("127.0.0.3", 7) as stranger:
        good, bad = at("127.0.0.2", 7), at("127.0.0.3", 7)
        assert outgoing.check_send() >= 2
        assert outgoing.send([(b"one", good), (b"two", bad)]) == 1
        assert failure_of(outgoing.send, [(b"two", bad)]) == "access-denied"
        assert failure_of(udp.stream, bad) == "access-denied"
        assert failure_of(outgoing.send, [(bytes(70_000), good)]) == "datagram-too-large"
        data, sender = friend.recvfrom(10)
        assert data == b"one" and is_idle(stranger)
        stranger.sendto(b"unwanted", sender)
        friend.sendto(b"", sender)
        assert receive(incoming) == [(b"", good)]

        _, connected = udp.stream(good)
        assert connected.send([(b"three", None)]) == 1 and friend.recv(10) == b"three"
        assert failure_of(connected.send, [(b"", bad)]) == "invalid-argument"
        assert failure_of(incoming.receive, 1) == "invalid-state"
    udp.stream(None)
    assert udp.local_address() == local


def test_a_datagram_server_answers_only_those_that_it_has_heard(start):
    guest = start("--listen", "127.0.0.1:7")
    incoming, outgoing = guest.bound("udp", "0.0.0.0", 7).stream(None)
    with datagram_socket("127.0.0.2", 9) as client:
        answer = [(b"answer", at("127.0.0.2", 9))]
        assert failure_of(outgoing.send, answer) == "access-denied"
        client.sendto(b"question", ("127.0.0.1", 7))
        assert receive(incoming) == [(b"question", at("127.0.0.2", 9))]
        assert outgoing.send(answer) == 1 and client.recv(10) == b"answer"
