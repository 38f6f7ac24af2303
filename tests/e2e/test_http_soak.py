"""`tapvm serve` under good, trapping, slow and vanishing clients, while tracers come and go.

This is the short form. `make soak` sets SOAK_SECONDS, and SOAK_SEED picks another sequence.
"""

import collections
import contextlib
import os
import random
import re
import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import harness as h
from http_guests import Server
from observing import probes_on
from private_network import private_network  # noqa: F401
from test_soak import ROUNDS, SEED, Visitors, descriptors, is_compiling

SECONDS = int(os.environ.get("SOAK_SECONDS", 2))
IS_SHORT = SECONDS < 300
CLIENTS = 6
MEMORY_SLACK_BYTES = (48 if IS_SHORT else 16) << 20
# A spare thread, a stack and a memory have a few each, and their numbers follow the busiest moment.
MAPPINGS_SLACK = 200
# A guest is given up after this long, and a tracer that is stopped can hold one up for a while.
TIMEOUT = "10s"


def echo(server, chance):
    with contextlib.closing(server.connect()) as client:
        for _ in range(20):
            body = chance.randbytes(chance.choice([0, 9, 70_000, 300_000]))
            client.request("POST", "/echo", body)
            response = client.getresponse()
            assert (response.status, response.read()) == (200, body)


def fresh(server, _):
    assert server.ask("/fresh") == (200, b"hello\n@image\0\0\0")


def failing(server, chance):
    assert server.ask(chance.choice(["/trap", "/past", "/grow", "/unfinished"]))[0] == 500


def slow(server, chance):
    def trickle():
        for _ in range(5):
            time.sleep(chance.uniform(0, 0.02))
            yield b"drop"
    assert server.ask("/echo", trickle()) == (200, b"drop" * 5)


def vanishing(server, chance):
    request = chance.choice([b"GET /endless HTTP/1.1\r\nHost: a\r\n\r\n",
                             b"PUT /size HTTP/1.1\r\nHost: a\r\nContent-Length: 99\r\n\r\nsome"])
    with server.send(request[:chance.choice([None, chance.randrange(len(request))])]):
        time.sleep(chance.uniform(0, 0.01))


def overdue(server, _):
    assert server.ask("/sleep")[0] == 500


def keep_asking(server, seed, is_over):
    chance, counts = random.Random(seed), collections.Counter()
    while not counts or not is_over.is_set():
        kinds = [echo, fresh, failing, slow, vanishing]
        kinds += [overdue] * (not IS_SHORT and chance.random() < 0.01)
        for kind in chance.sample(kinds, len(kinds)):
            kind(server, chance)
            counts[kind.__name__] += 1
    return counts


def usage_at_rest(vm, usual_descriptors):
    vm.wait_until(lambda: not probes_on(vm.pid), "every probe was off")
    vm.wait_until(lambda: descriptors(vm.pid) == usual_descriptors, "all descriptors were closed")
    vm.wait_until(lambda: not is_compiling(vm.pid), "the compiler was idle")
    status = Path(f"/proc/{vm.pid}/status").read_text()
    return (int(re.search(r"RssAnon:\s*(\d+)", status)[1]) << 10,
            Path(f"/proc/{vm.pid}/maps").read_text().count("\n"))


@pytest.mark.root
@pytest.mark.time_limit(2 * SECONDS + 300)
@pytest.mark.usefixtures("private_network")
def test_no_reply_is_wrong_and_nothing_grows(request):
    server = Server("--timeout", TIMEOUT, "--max-memory", "8M")
    vm = server.process
    request.addfinalizer(lambda: Path(f"/tmp/perf-{vm.pid}.map").unlink(missing_ok=True))
    # The perf map keeps one file open for good.
    usual_descriptors = descriptors(vm.pid) + 1
    h.run([h.TAPSTAT, "perf-map", "-p", vm.pid])
    visitors, rounds, counts = Visitors(vm.pid), [], collections.Counter()
    for number in range(ROUNDS):
        is_over = threading.Event()
        with ThreadPoolExecutor(CLIENTS) as pool:
            clients = [pool.submit(keep_asking, server, f"{SEED} {number} {each}", is_over)
                       for each in range(CLIENTS)]
            try:
                visitors.swarm(SECONDS / ROUNDS, at_least=0)
            finally:
                is_over.set()
        counts += sum((client.result() for client in clients), collections.Counter())
        rounds.append(usage_at_rest(vm, usual_descriptors))
        print(f"round {number + 1}: {visitors.count} tracers, {dict(counts)}; bytes and mappings "
              f"{rounds[-1]}", flush=True)

    server.stop()
    earlier, later = ([*map(statistics.median, zip(*half))]
                      for half in (rounds[:ROUNDS // 2], rounds[ROUNDS // 2:]))
    assert later[0] <= earlier[0] + MEMORY_SLACK_BYTES
    assert later[1] <= earlier[1] + MAPPINGS_SLACK
