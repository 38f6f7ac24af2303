"""Reads, writes and waits: one C program runs natively and as a guest, and sees the same."""

import contextlib
import fcntl
import os
import pty
import resource
import signal
import socket
import struct
import subprocess
import termios
import time
import tty
from pathlib import Path

import pytest

import harness as h
from wasi_guests import guest

# It takes a step and a number for each pair of arguments, and logs what came of it. Byte N of the
# stream is N % 251, so a loss, a repeat or a swap fails an assertion.
PROGRAM = r"""
#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

static int in = 0, out = 1;
static long sent, received;
static unsigned char bytes[1 << 20];

static long put(long size) {
    for (long i = 0; i < size; i++) bytes[i] = (sent + i) % 251;
    struct iovec parts[] = {{bytes, size / 3}, {bytes, 0}, {bytes + size / 3, size - size / 3}};
    long count = writev(out, parts, 3);
    if (count > 0) sent += count;
    return count;
}

static long get(long size) {
    long count = read(in, bytes, size);
    for (long i = 0; i < count; i++) assert(bytes[i] == received++ % 251);
    return count;
}

static long step(const char *name, long n) {
#define STEP(word) if (strcmp(name, word) == 0)
    STEP("write") return put(n);
    STEP("read") return get(n);
    STEP("pread") return pread(in, bytes, n, 0);
    STEP("fill") { while (put(n) > 0) {} return -1; }
    STEP("sent") return sent;
    STEP("drain") {
        while (received < sent)
            assert(poll(&(struct pollfd){in, POLLIN}, 1, -1) == 1 && get(n) > 0);
        return 0;
    }
    STEP("nonblock")
        return fcntl(in, F_SETFL, n ? O_NONBLOCK : 0) | fcntl(out, F_SETFL, n ? O_NONBLOCK : 0);
    STEP("open-reader") return (in = open("path", O_RDONLY | (n ? O_NONBLOCK : 0))) < 0 ? -1 : 0;
    STEP("open-writer") return (out = open("path", O_WRONLY | (n ? O_NONBLOCK : 0))) < 0 ? -1 : 0;
    STEP("open-both") return (in = out = open("path", O_RDWR)) < 0 ? -1 : 0;
    STEP("close-reader") return close(in);
    STEP("close-writer") return close(out);
    STEP("use-up-descriptors") { while (open(".", O_RDONLY) >= 0) {} return 0; }
    abort();
}

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i += 2) {
        long result = step(argv[i], atol(argv[i + 1]));
        const char *error = errno == EAGAIN ? "EAGAIN" : errno == EPIPE ? "EPIPE"
                          : errno == ENXIO ? "ENXIO" : errno == ESPIPE ? "ESPIPE" : strerror(errno);
        if (result < 0) fprintf(stderr, "%s %s: %s\n", argv[i], argv[i + 1], error);
        else fprintf(stderr, "%s %s: %ld\n", argv[i], argv[i + 1], result);
    }
}
"""

SIZES = [1, 100, 4096, 4097, 8192, 65536, 65537, 1 << 20]
STREAMS = ["pipe", "fifo", "unix", "tcp", "terminal", "master"]
# The kernel passes their bytes on in the background, so what fits differs from run to run.
UNSTEADY = ["tcp", "terminal", "master"]


@pytest.fixture(scope="module")
def native(tmp_path_factory):
    path = tmp_path_factory.mktemp("native") / "program"
    h.run(["clang", "-O1", "-x", "c", "-", "-o", path], input=PROGRAM)
    return path


def ends_of(kind, path):
    """A descriptor to read from, and the one that feeds it. Both block."""
    if kind == "pipe":
        return os.pipe()
    if kind == "file":
        path.touch()
        return os.open(path, os.O_RDONLY), os.open(path, os.O_WRONLY)
    if kind == "fifo":
        os.mkfifo(path)
        reader = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        os.set_blocking(reader, True)
        return reader, os.open(path, os.O_WRONLY)
    if kind == "unix":
        return [end.detach() for end in socket.socketpair()]
    if kind == "tcp":
        with socket.create_server(("127.0.0.1", 0)) as server:
            writer = socket.create_connection(server.getsockname())
            return server.accept()[0].detach(), writer.detach()
    master, terminal = pty.openpty()
    tty.setraw(terminal)
    return (master, terminal) if kind == "terminal" else (terminal, master)


@contextlib.contextmanager
def channel(kind, path):
    reader, writer = ends_of(kind, path)
    with open(reader, "rb", buffering=0) as source, open(writer, "wb", buffering=0) as sink:
        yield source, sink


def command(steps, native=None):
    if native:
        return [native, *steps.split()]
    # Loading LLVM takes descriptors, and a warning that it could not would land in the log.
    options = ["--dir", ".", "--tier", "interpreted"]
    return h.tapvm_run(h.c(PROGRAM, flags=["-O1"]), *steps.split(), options=options)


@pytest.fixture
def compare(native, tmp_path):
    """Takes the steps in both ways, between two ends of one channel. Returns the common log."""
    def run(kind, steps, prepare=lambda source, sink: None, **options):
        logs = []
        for program in native, None:
            directory = tmp_path / ("native" if program else "guest")
            directory.mkdir()
            with channel(kind, directory / "path") as (source, sink):
                prepare(source, sink)
                streams = {name: subprocess.DEVNULL if end.closed else end
                           for name, end in [("stdin", source), ("stdout", sink)]}
                logs.append(h.run(command(steps, program), cwd=directory, restore_signals=False,
                                  **streams, **options).stderr.splitlines())
                if not program:
                    assert all(end.closed or os.get_blocking(end.fileno())
                               for end in (source, sink))
        assert logs[1] == logs[0]
        return logs[0]
    return run


def nonblocking_steps(kind):
    steps = "read 0 read 1 write 0 pread 1 "
    for size in SIZES:
        if kind in UNSTEADY:
            steps += f"fill {max(size, 100)} drain {max(size, 100)} read {size} "
        elif kind == "file":
            steps += f"write {size} read {size // 2} drain {size} read {size} "
        else:
            steps += f"write {size} read {size} read 1 fill {size} sent 0 write 0 drain {size} "
    return steps


@pytest.mark.parametrize("kind", ["file", *STREAMS])
def test_standard_streams_that_do_not_block_behave_as_natively(kind, compare):
    log = compare(kind, "nonblock 1 " + nonblocking_steps(kind))
    assert log[1:3] == ["read 0: 0", "read 1: 0" if kind == "file" else "read 1: EAGAIN"]


@pytest.mark.parametrize("kind", ["file", *STREAMS])
def test_standard_streams_that_block_behave_as_natively(kind, compare):
    sizes = [1, 100, 2000] if kind in UNSTEADY else [size for size in SIZES if size <= 65536]
    steps = "read 0 write 0 " + "".join(f"write {size} drain {size} " for size in sizes)
    assert "write 100: 100" in compare(kind, f"{steps} nonblock 1 nonblock 0 {steps}")


def close_both(source, sink):
    source.close()
    sink.close()


@pytest.mark.parametrize("kind, opening", [
    ("file", "open-reader 1 open-writer 1"), ("fifo", "open-reader 1 open-writer 1"),
    ("fifo", "open-both 0 nonblock 1")])
def test_files_that_the_guest_opens_behave_as_natively(kind, opening, compare):
    steps = f"{opening} {nonblocking_steps(kind)} nonblock 0 write 9 read 9"
    assert "write 8192: 8192" in compare(kind, steps, close_both)


def test_a_fifo_without_its_other_end_behaves_as_natively(compare):
    steps = ("open-writer 1 open-reader 1 read 1 open-writer 1 read 1 write 5 close-writer 0 "
             "read 9 read 9 open-writer 1 close-reader 0 write 1")
    results = [line.split()[-1] for line in compare("fifo", steps, close_both)]
    assert results == ["ENXIO", "0", "0", "0", "EAGAIN", "5", "0", "5", "0", "0", "0", "EPIPE"]


@pytest.mark.parametrize("kind", ["pipe", "fifo", "unix"])
@pytest.mark.parametrize("nonblock", [0, 1])
def test_a_stream_whose_writer_has_left_ends_as_natively(kind, nonblock, compare):
    def leave(source, sink):
        sink.write(bytes(range(3)))
        sink.close()
    assert compare(kind, f"nonblock {nonblock} read 9 read 9", leave)[1:] == [
        "read 9: 3", "read 9: 0"]


def test_a_pipe_that_cannot_be_opened_again_still_takes_large_writes(compare):
    steps = ("use-up-descriptors 0 nonblock 1 read 0 read 1 write 8192 write 1048576 write 1 "
             "write 0 drain 4096")
    log = compare("pipe", steps,
                  preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64)))
    assert log[4:7] == ["write 8192: 8192", "write 1048576: 57344", "write 1: EAGAIN"]


def state_of(process):
    return Path(f"/proc/{process.pid}/stat").read_text().rpartition(") ")[2][0]


def unread_bytes(source):
    return struct.unpack("i", fcntl.ioctl(source, termios.FIONREAD, bytes(4)))[0]


def wait_until_stalled(process, source):
    process.wait_until(lambda: unread_bytes(source) and state_of(process) == "S")


def stop(process):
    process.send_signal(signal.SIGSTOP)
    process.wait_until(lambda: state_of(process) == "T")


@pytest.mark.parametrize("kind", ["pipe", "fifo", "unix", "terminal"])
@pytest.mark.parametrize("host_blocks", [True, False])
def test_a_blocking_write_is_whole_in_spite_of_the_hosts_flag_and_signals(kind, host_blocks,
                                                                          tmp_path):
    size = 1 << 20
    with channel(kind, tmp_path / "path") as (source, sink):
        os.set_blocking(sink.fileno(), host_blocks)
        process = h.start(command(f"write {size}"), stdout=sink)
        wait_until_stalled(process, source)
        stop(process)
        process.send_signal(signal.SIGCONT)
        assert open(source.fileno(), "rb", closefd=False).read(size) == (
            bytes(range(251)) * size)[:size]
    assert process.wait().stderr == f"write {size}: {size}\n"


def test_a_receive_of_everything_outlasts_a_signal(tmp_path):
    module = guest("""
        char text[7] = {0};
        assert(recv(0, text, 6, MSG_WAITALL) == 6);
        puts(text);""")
    with channel("unix", tmp_path) as (source, sink):
        sink.write(b"abc")
        process = h.start(h.tapvm_run(module), stdin=source)
        process.wait_until(lambda: not unread_bytes(source))
        stop(process)
        process.send_signal(signal.SIGCONT)
        sink.write(b"def")
        assert process.wait().stdout == "abcdef\n"


@pytest.mark.parametrize("kind", ["pipe", "unix", "terminal"])
@pytest.mark.parametrize("stream", ["stdout", "stderr"])
def test_a_timeout_ends_a_write_that_nobody_reads(kind, stream, tmp_path):
    module = guest("""
        static char bytes[1 << 20];
        OK(fcntl(2, F_SETFL, O_NONBLOCK));
        for (;;) assert(write(atoi(argv[1]), bytes, sizeof bytes) == sizeof bytes);""")
    with channel(kind, tmp_path) as (_, sink):
        h.run(h.tapvm_run(module, 1 if stream == "stdout" else 2, options=["--timeout=200ms"]),
              status=1, **{stream: sink})


GO = """
package main

import ("fmt"; "os"; "strings")

func main() {
    long := strings.Repeat("y", 300000)
    for i := 0; i < 5000; i++ {
        if os.Args[1] == "println" { println("line", i) } else { fmt.Println("line", i) }
    }
    if os.Args[1] == "println" { println(long) } else { fmt.Println(long) }
    panic("the real cause")
}
"""


@pytest.mark.go
@pytest.mark.parametrize("kind", ["pipe", "unix", "terminal"])
@pytest.mark.parametrize("function", ["println", "fmt"])
def test_gos_output_and_panic_reach_a_slow_reader_whole(kind, function, tmp_path):
    text = b""
    with channel(kind, tmp_path) as (source, sink):
        process = h.start(h.tapvm_run(h.go(GO), function), stdout=sink, stderr=sink)
        sink.close()
        wait_until_stalled(process, source)
        with contextlib.suppress(OSError):  # which is how a terminal ends
            while part := source.read(4096):
                text += part
    process.wait(2)
    assert text.decode().splitlines()[:5002] == [
        *(f"line {i}" for i in range(5000)), "y" * 300000, "panic: the real cause"]


def test_time_spent_stopped_counts_towards_every_kind_of_wait():
    seconds = 3
    module = guest(f"""
        __wasi_clockid_t clock = atoi(argv[1]);
        int is_absolute = atoi(argv[2]), with_descriptor = atoi(argv[3]);
        uint64_t start, end, wait = {seconds}000000000;
        OK(__wasi_clock_time_get(clock, 1, &start));
        __wasi_subscription_t in[] = {{
            {{1, {{__WASI_EVENTTYPE_CLOCK,
                 {{.clock = {{clock, is_absolute * start + wait, 0, is_absolute}}}}}}}},
            {{2, {{__WASI_EVENTTYPE_FD_READ, {{.fd_read = {{0}}}}}}}}}};
        __wasi_event_t out[2];
        size_t count;
        say("ready");
        OK(__wasi_poll_oneoff(in, out, 1 + with_descriptor, &count));
        OK(__wasi_clock_time_get(clock, 1, &end));
        assert(count == 1 && out[0].userdata == 1);
        printf("%f", (end - start) / 1e9);""")
    processes = []
    for way in range(8):
        process = h.start(h.tapvm_run(module, way & 1, way >> 1 & 1, way >> 2))
        process.wait_for_line("ready")
        process.wait_until(lambda: state_of(process) == "S")
        stop(process)
        processes.append(process)
    time.sleep(seconds)
    for process in processes:
        # Every deadline has passed, so only a guest that waits anew takes this long again.
        process.send_signal(signal.SIGCONT)
        assert float(process.wait(timeout=seconds - 0.5).stdout.split()[1]) >= seconds
