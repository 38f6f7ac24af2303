"""What the tests of tapstat's commands share: a guest that works on demand, and namespaces."""

import collections
import shutil
from pathlib import Path

import harness as h
from crafting import name_section

# Runs a command as pid 1 of new PID and mount namespaces, as a container would.
CONTAINER = ["unshare", "--pid", "--fork", "--mount-proc", "--kill-child"]
NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]

# Each round of a worker executes this many `i32.xor`, and nothing else in it executes any.
XORS = 1000

SPIN = """(module (func $spin (export "_start") (loop $again (br $again))))"""


def work_function(name="work", xors=XORS):
    return f"""
      (func ${name} (local $n i32)
        (loop $again
          (drop (i32.xor (local.get $n) (i32.const 1)))
          (br_if $again (i32.ne (local.tee $n (i32.add (local.get $n) (i32.const 1)))
                                (i32.const {xors})))))"""


def one_round(function="work", xors=XORS, name="once"):
    """A module that does one round and exits."""
    return h.wat(f"""(module {work_function(function, xors)}
                       (func $main (export "_start") (call ${function})))""", name)


def worker_module(function="work", name="worker"):
    """For each byte of input it does a round and echoes the byte."""
    return h.wat(f"""(module
      (import "wasi_snapshot_preview1" "fd_read" (func $read (param i32 i32 i32 i32) (result i32)))
      (import "wasi_snapshot_preview1" "fd_write"
        (func $write (param i32 i32 i32 i32) (result i32)))
      (memory (export "memory") 1)
      (data (i32.const 0) "\\10\\00\\00\\00\\01\\00\\00\\00")
      {work_function(function)}
      (func $main (export "_start")
        (loop $next
          (drop (call $read (i32.const 0) (i32.const 0) (i32.const 1) (i32.const 8)))
          (if (i32.load (i32.const 8)) (then
            (call ${function})
            (drop (call $write (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 8)))
            (br $next))))))""", name)


def with_function_names(module, names, directory):
    """A copy of a module that has no name section, with one for names that WAT cannot spell."""
    named = directory / "named.wasm"
    named.write_bytes(module.read_bytes() + name_section(names))
    return named


def innermost(process):
    """The pid of the program that wrappers such as unshare and nsenter have forked."""
    pid = process.pid
    while children := Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
        pid = int(children[0])
    return pid


def with_binary(binary, argv):
    return [binary, *argv[1:]]


def private_tapvm(directory, name="tapvm"):
    """A copy whose probes are its own: attaching to a file reaches all of its processes."""
    return Path(shutil.copy(h.TAPVM, directory / name))


class Worker(h.Process):
    """A VM that has done one round when the constructor returns, and then waits for more."""

    def __init__(self, function="work", name="worker", binary=h.TAPVM, prefix=(), argv=None):
        argv = argv or with_binary(binary, h.tapvm_run(worker_module(function, name)))
        super().__init__([*prefix, *argv])
        self.rounds = 0
        self.work(1)
        self.vm_pid = innermost(self)

    def work(self, rounds):
        self.rounds += rounds
        self.send("." * rounds)
        self.wait_until(lambda: len(self.stdout) == self.rounds, "the rounds were done")


class Threads(h.Process):
    """A host in a container, whose three threads each call the module's "work" on go()."""

    def __init__(self, module, directory):
        host = directory / "threads"
        h.run(["cc", "-D_GNU_SOURCE", f"-I{h.ROOT}/include", f"-L{h.BUILD}", "-o", host,
               h.ROOT / "tests/e2e/hosts/threads_host.c", "-ltapvm"])
        super().__init__([*CONTAINER, host, module], env={"LD_LIBRARY_PATH": h.BUILD})
        self.wait_for_line("ready")
        self.threads = [int(word) for word in self.stdout.split()[:-1]]
        self.vm_pid = innermost(self)

    def go(self):
        self.send(".")
        self.wait()


class Namespace:
    """PID and mount namespaces of a test's own, in which --all sees no other test's VMs."""

    def __init__(self):
        keeper = h.start([*CONTAINER, "sh", "-c", "echo up; read line"])
        keeper.wait_for_line("up")
        self.enter = ["nsenter", "--target", innermost(keeper), "--pid", "--mount"]


def attach(command, *arguments, prefix=(), **popen):
    """Starts tapstat with JSON output, and returns once its window is open."""
    tracer = h.start([*prefix, h.TAPSTAT, command, "--format", "json", *arguments], **popen)
    tracer.wait_for_line("^tapstat: attached", stream="stderr")
    return tracer


def reports(process):
    return h.json_lines(process.stdout.rpartition("\n")[0])


def launch(command, *arguments, argv, status=0, prefix=(), **options):
    """Runs `tapstat COMMAND … -- ARGV`, whose ARGV prints nothing, with JSON output."""
    return h.run([*prefix, h.TAPSTAT, command, "--format", "json", *arguments, "--", *argv],
                 status=status, **options)


def events(process):
    """The lines of a stream that has ended with none lost."""
    *lines, end = reports(process)
    assert end == {"events": len(lines), "lost": 0}
    return lines


def counts(report_list, *keys, opcode=None):
    """Sums histograms' rows by one key, or by a tuple of several."""
    sums = collections.Counter()
    for report in report_list:
        assert report["lost"] == 0
        for row in report["rows"]:
            if opcode in (None, row["opcode"]):
                values = tuple(row[key] for key in keys)
                sums[values[0] if len(keys) == 1 else values] += row["count"]
    return dict(sums)


def xors(process, key="opcode"):
    """The `i32.xor` that a histogram has printed so far: their number, or a dict by `key`."""
    sums = counts(reports(process), key, opcode="i32.xor")
    return sums.get("i32.xor", 0) if key == "opcode" else sums


def probes_on(pid):
    return {name for name, tracers in h.semaphores(pid).items() if tracers}
