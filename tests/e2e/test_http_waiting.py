"""`tapvm serve` with clients that keep it waiting. Its clock jumps, so no test takes long."""

import contextlib
import mmap
import os
import select
import signal
import socket
from pathlib import Path

import pytest

import harness as h
from http_guests import Server
from private_network import private_network  # noqa: F401
from test_http_server import HELLO, begin_upload, head, read_all, read_until, status_of
from test_tapstat_causes import preloading

pytestmark = pytest.mark.usefixtures("private_network")

# The monotonic clock stands still at the seconds in a file. Waits end early, as for a signal.
# Sockets take little, so that a client can hold up a response.
STEPPED_CLOCK = """
  #include <dlfcn.h>
  #include <errno.h>
  #include <fcntl.h>
  #include <poll.h>
  #include <signal.h>
  #include <stdlib.h>
  #include <sys/mman.h>
  #include <sys/socket.h>
  #include <time.h>
  #define REAL(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))
  static const struct timespec moment = {0, 1000000};
  static volatile unsigned char *seconds;
  __attribute__((constructor)) static void start(void) {
      seconds = mmap(0, 1, PROT_READ, MAP_SHARED, open(getenv("CLOCK"), O_RDONLY), 0);
  }
  int clock_gettime(clockid_t clock, struct timespec *time) {
      if (clock != CLOCK_MONOTONIC || !seconds) return REAL(clock_gettime)(clock, time);
      *time = (struct timespec){1L << 30 | *seconds};
      return 0;
  }
  int ppoll(struct pollfd *all, nfds_t count, const struct timespec *delay, const sigset_t *mask) {
      if (!delay || !delay->tv_sec) return REAL(ppoll)(all, count, delay, mask);
      return REAL(ppoll)(all, count, &moment, mask) ?: (errno = EINTR, -1);
  }
  int accept4(int listener, __SOCKADDR_ARG peer, socklen_t *size, int flags) {
      int socket = REAL(accept4)(listener, peer, size, flags);
      if (socket >= 0) setsockopt(socket, SOL_SOCKET, SO_SNDBUF, &(int){4096}, sizeof(int));
      return socket;
  }
  int sigtimedwait(const sigset_t *set, siginfo_t *info, const struct timespec *delay) {
      return REAL(sigtimedwait)(set, info, &moment);
  }"""


class SteppedServer(Server):
    def __init__(self, directory):
        (directory / "clock").write_bytes(b"\0")
        with open(directory / "clock", "r+b") as file:
            self.clock = mmap.mmap(file.fileno(), 1)
        variables = {**preloading(STEPPED_CLOCK, directory), "CLOCK": directory / "clock"}
        super().__init__("--timeout", "1h",
                         prefix=["env", *(f"{name}={value}" for name, value in variables.items())])

    def is_asleep(self):
        return all(file.read_text().rpartition(") ")[2][0] == "S" for _ in range(2)
                   for file in Path(f"/proc/{self.process.pid}/task").glob("*/stat"))

    def ends_after(self, seconds, client, event=select.POLLIN):
        h.wait_for(self.is_asleep)
        poller = select.poll()
        poller.register(client, event)
        self.clock[0] += seconds - 1
        assert not poller.poll(100)
        self.clock[0] += 1
        # The server may have been between two threads, and have begun to wait only since.
        if not poller.poll(5000):
            self.clock[0] += seconds
            assert poller.poll(30_000)


@pytest.fixture
def server(tmp_path):
    return SteppedServer(tmp_path)


def test_an_idle_connection_is_closed_after_75_seconds_and_each_request_starts_them_anew(server):
    client = server.send(head("/hello"))
    read_until(client, b"hello\n")
    server.clock[0] = 74
    client.sendall(head("/hello"))
    read_until(client, b"hello\n")
    server.ends_after(75, client)
    assert read_all(client) == b""


@pytest.mark.parametrize("sent, reply", [(b"", b""), (b"GET /hel", b""),
                                         (head("/hello")[:-2], b"HTTP/1.1 408")])
def test_a_head_has_10_seconds(server, sent, reply):
    client = server.send(sent)
    server.ends_after(10, client)
    assert read_all(client)[:12] == reply


def test_the_rest_of_a_request_has_30_seconds_after_its_guest(server):
    client = server.send(head("/hello", "Content-Length: 9", method="POST") + b"a")
    server.ends_after(30, client)
    assert status_of(client) == 408


def test_a_client_that_reads_nothing_is_reset_30_seconds_after_its_guest(server):
    with socket.socket() as client:
        client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        client.connect(("127.0.0.1", server.port))
        client.sendall(head("/flood"))
        assert client.recv(12, socket.MSG_PEEK) == b"HTTP/1.1 200"
        server.ends_after(30, client, select.POLLERR)
        with pytest.raises(ConnectionResetError):
            read_all(client)


def test_only_a_later_signal_ends_the_server_at_once(server):
    def take_signal():
        server.process.send_signal(signal.SIGTERM)
        h.wait_for(lambda: "ShdPnd:\t" + "0" * 16 in Path(f"/proc/{pid}/status").read_text())

    pid, first, second = server.process.pid, begin_upload(server), begin_upload(server)
    for _ in range(3):
        take_signal()
    first.sendall(b"four")
    assert status_of(first) == 200
    server.clock[0] = 2
    server.process.stop(signal.SIGTERM, status=128 + signal.SIGTERM)
    assert read_all(second) == b""


def test_bodies_that_wait_in_memory_have_a_limit_together():
    def upload():
        client = stack.enter_context(server.send(head("/echo", f"Content-Length: {len(body) + 1}",
                                                      method="POST")))
        with contextlib.suppress(ConnectionError):
            client.sendall(body)
        return client

    server, body = Server("--timeout", "1h"), bytes(15 << 20)
    with contextlib.ExitStack() as stack:
        clients = [upload() for _ in range(18)]
        refused = select.select(clients, [], [], 30)[0][0]
        assert status_of(refused) == 503
    h.wait_for(lambda: server.ask("/echo", body) == (200, body), "the room was given back")


def test_idle_connections_need_no_thread_and_busy_guests_hold_up_no_other():
    server = Server("--timeout", "1h")
    with contextlib.ExitStack() as stack:
        for _ in range(100):
            read_until(stack.enter_context(server.send(head("/hello"))), b"hello\n")
        assert len(os.listdir(f"/proc/{server.process.pid}/task")) < 50
        for path in ["/stall"] * 40 + ["/after"]:
            read_until(stack.enter_context(server.send(head(path))), b"hello\n")
        assert server.ask("/hello") == HELLO
