"""What the tests of live tracing share: a guest that works on demand, and its tracers."""

import contextlib
import ctypes
import json
import os
import socket
import struct
from pathlib import Path

import harness as h

HEADER = ["-I", h.ROOT / "include", "--include", "tapvm/usdt.h"]
COUNT_OPCODES = "usdt::tapvm:instruction__count { @[str(arg0)] = sum(arg2) }"

# Says "ready", and then calls $work for each byte of its input. Function 2 is $wait.
SERVER = """(module $server
  (import "wasi_snapshot_preview1" "fd_read" (func $read (param i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
  (memory (export "memory") 1 2)
  (data (i32.const 0) "\\20\\00\\00\\00\\06\\00\\00\\00\\30\\00\\00\\00\\01\\00\\00\\00")
  (data (i32.const 32) "ready\\n")
  (func $wait (result i32)
    (drop (call $write (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 16)))
    (drop (call $read (i32.const 0) (i32.const 8) (i32.const 1) (i32.const 16)))
    (i32.load (i32.const 16)))
  (func $main (export "_start")
    (loop $again (if (call $wait) (then (call $work) (br $again)))))
  %s)"""

# Nothing else in the server multiplies, so i64.mul counts the calls of $square.
SQUARES = """
  (func $work (drop (call $square (call $square (i64.const -3)))))
  (func $square (param i64) (result i64) (i64.mul (local.get 0) (local.get 0)))"""


class Vm(h.Process):
    """A VM whose guest has said that it is ready."""

    def __init__(self, argv):
        super().__init__(argv)
        self.wait_for_line("^ready$")

    def work(self, times=1, command="x"):
        expected = self.stdout.count("ready") + times
        self.send(command * times)
        self.wait_until(lambda: self.stdout.count("ready") == expected, "the work was done")

    def finish(self):
        self.close_input()
        return self.wait()


def serve(functions=SQUARES, options=()):
    return Vm(h.tapvm_run(h.wat(SERVER % functions, name="server"), options=options))


class Tracer(h.Bpftrace):
    """bpftrace, once the VM obeys it. It prints nothing until all its probes are attached."""

    def __init__(self, program, pid):
        super().__init__(program + '\nusdt::tapvm:batch__done { printf("batch %d %d %d\\n", '
                         "arg0, arg1, arg2) }", options=["-p", pid, *HEADER])
        self.wait_until(lambda: self.lines("batch"), "a batch")
        wait_until_obeyed(pid)

    def lines(self, first_word):
        rows = [line.rstrip("\n").split(" ") for line in self.printed]
        return [row[1:] for row in rows if row[0] == first_word]

    def result(self):
        """Once the VM has ended, which bpftrace notices by itself."""
        return self.wait()


class Session:
    """A control session, made as docs/control-channel.md says and without the project's client."""

    def __init__(self, pid):
        process = os.pidfd_open(pid)
        descriptor, inode = self.anchor(pid)
        pidfd_getfd = 438
        taken = ctypes.CDLL(None).syscall(pidfd_getfd, process, descriptor, 0)
        with socket.socket(fileno=taken) as door:
            assert os.fstat(door.fileno()).st_ino == inode
            self.socket, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
            with theirs:
                socket.send_fds(door, [b"tapvm\0"], [theirs.fileno()])
        os.close(process)
        self.socket.settimeout(h.LIMIT_SECONDS)

    @staticmethod
    def anchor(pid):
        """The door's descriptor and inode. The note is in the first page of its image."""
        note = struct.pack("<III8s", 6, 8, 1, b"tapvm")
        with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
            for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
                if "/" not in line or int(line.split()[2], 16) != 0:
                    continue
                start = int(line.partition("-")[0], 16)
                page = os.pread(memory.fileno(), 4096, start)
                if note in page:
                    at = page.index(note) + len(note)
                    anchor = start + at + struct.unpack_from("<q", page, at)[0]
                    return struct.unpack("<4xiQ", os.pread(memory.fileno(), 16, anchor))
        raise AssertionError(f"process {pid} has no tapvm note")

    def ask(self, request, **arguments):
        self.socket.send(json.dumps({"version": 1, "request": request, **arguments}).encode())
        reply = json.loads(self.socket.recv(1 << 17))
        assert "error" not in reply
        return reply

    def close(self):
        self.socket.close()


def ask(pid, request):
    """One request, on a session of its own."""
    with contextlib.closing(Session(pid)) as session:
        return session.ask(request)


def wait_until_obeyed(pid):
    """Compiled code runs on uncounted until its counting versions are made."""
    def is_obeyed():
        counts = any(on for name, on in h.semaphores(pid).items() if name.endswith("__count"))
        return ask(pid, "sync")["counting"] == counts
    h.wait_for(is_obeyed, "the VM to obey its probes")
