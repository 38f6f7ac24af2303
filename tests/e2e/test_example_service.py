"""The bundled HTTP service gives right answers, to many clients and to awkward ones."""

import http.client
import json
import socket
import statistics
import struct
import zlib

import pytest

import harness as h
from wasi_guests import listen

SERVICE = h.BUILD / "examples/service.wasm"
REGIONS = ["north", "east", "south", "west"]


def expected_report(seed=1, orders=1000, top=5):
    state = seed

    def below(limit):
        nonlocal state
        state = (state * 6364136223846793005 + 1442695040888963407) % 2**64
        return (state >> 32) % limit
    ranking = [(i + 1, below(4), (1 + below(20)) * (100 + below(9900))) for i in range(orders)]
    ranking.sort(key=lambda order: -order[2])
    amounts = [[cents for _, region, cents in ranking if region == i] for i in range(4)]
    checksum = zlib.crc32(b"".join(struct.pack("<III", *order) for order in ranking))
    return {
        "seed": seed, "orders": orders, "checksum": f"{checksum:08x}",
        "regions": [{"name": name, "orders": len(cents), "cents": sum(cents),
                     "deviation_cents": int(statistics.pstdev(cents or [0]))}
                    for name, cents in zip(REGIONS, amounts)],
        "top": [{"id": id, "region": REGIONS[region], "cents": cents}
                for id, region, cents in ranking[:top]]}


@pytest.fixture(scope="module")
def address():
    return listen(SERVICE)[1]


def exchange(address, request):
    """Sends bytes, and returns all that comes back until the service closes."""
    with socket.create_connection(address, h.LIMIT_SECONDS) as client:
        client.sendall(request)
        return client.makefile("rb").read()


@pytest.mark.parametrize("query", [
    {}, {"orders": 0}, {"orders": 1}, {"seed": 2**32 - 1, "orders": 100000, "top": 100}])
def test_a_report_equals_the_one_worked_out_here(address, query):
    text = "&".join(f"{name}={value}" for name, value in query.items())
    answer = exchange(address, f"GET /?{text} HTTP/1.0\r\n\r\n".encode())
    assert json.loads(answer.partition(b"\r\n\r\n")[2]) == expected_report(**query)


def test_many_connections_stay_open_at_once(address):
    clients = [http.client.HTTPConnection(*address, timeout=h.LIMIT_SECONDS) for _ in range(100)]
    for _ in range(2):
        for seed, client in enumerate(clients):
            client.request("GET", f"/?seed={seed}&orders=20")
        for seed, client in enumerate(clients):
            response = client.getresponse()
            assert json.load(response) == expected_report(seed, 20) and not response.will_close
    for client in clients:
        client.close()


def test_pipelined_requests_are_answered_while_another_client_stalls(address):
    with socket.create_connection(address, h.LIMIT_SECONDS) as slow:
        slow.sendall(b"GET / HTTP/1.1\r\nconnection: Cl")
        requests = b"GET /?orders=9 HTTP/1.1\r\n\r\n" * 500 + b"GET / HTTP/1.0\n\n"
        assert exchange(address, requests).count(b"200 OK") == 501
        slow.sendall(b"ose\r\n\r\n")
        assert slow.makefile("rb").read().count(b"200 OK") == 1


@pytest.mark.parametrize("request_bytes, status, cause", [
    (b"GET /?orders=100001 HTTP/1.0\r\n\r\n", 400, b"orders must be"),
    (b"GET /?seed=-1 HTTP/1.0\r\n\r\n", 400, b"seed must be"),
    (b"GET /?colour HTTP/1.0\r\n\r\n", 400, b"the parameters are"),
    (b"GET /other HTTP/1.0\r\n\r\n", 404, b"try /?"),
    (b"hello\r\n\r\n", 400, b"not an HTTP"),
    (b"PUT / HTTP/1.1\r\n\r\n", 501, b"only GET"),
    (b"x" * 8192, 431, b"8192")], ids=lambda value: str(value)[:24])
def test_a_bad_request_is_told_the_cause(address, request_bytes, status, cause):
    answer = exchange(address, request_bytes)
    assert answer.startswith(b"HTTP/1.1 %d " % status) and cause in answer


def test_without_a_listener_it_says_what_to_do():
    assert "--listen" in h.run(h.tapvm_run(SERVICE), status=2).stderr


def test_guests_keep_their_names_when_a_wasm_opt_is_on_the_path(tmp_path, monkeypatch):
    spoiler = tmp_path / "wasm-opt"
    spoiler.write_text("#!/bin/sh\necho wasm-opt was run >&2; exit 1\n")
    spoiler.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    monkeypatch.setattr(h, "BUILD", tmp_path)
    modules = [tmp_path / name for name in
               ("examples/service.wasm", "examples/receipts.wasm", "bench/json.wasm")]
    h.make(f"BUILD={tmp_path}", *modules)
    for module in [*modules, h.c("int main(void) {}")]:
        assert "<_start>" in h.run(["wasm-objdump", "-x", "-j", "name", module]).stdout
