"""What the end-to-end tests share: guest compilers, programs under a time limit, and tracers."""

import contextlib
import fcntl
import hashlib
import json
import os
import re
import shlex
import shutil
import signal
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("TAPVM_BUILD", ROOT / "build")).resolve()
TAPVM = BUILD / "tapvm"
TAPSTAT = BUILD / "tapstat"

# --all attaches to the file of each VM that it finds, and so would reach other workers' VMs.
if _worker := os.environ.get("PYTEST_XDIST_WORKER"):
    _copy = BUILD / "tests/workers" / _worker / "tapvm"
    _copy.parent.mkdir(parents=True, exist_ok=True)
    TAPVM = Path(shutil.copy(TAPVM, _copy.with_suffix(".new"))).replace(_copy)

# Generous, because no test may depend on the machine's speed.
LIMIT_SECONDS = 60

# The fixture `tier` sets these for its test.
TIER_OPTIONS = ()

CLANG_OPTIONS = ("--target=wasm32-wasi", f"-B{ROOT}/scripts/no-wasm-opt")

WORKLOAD_FILES = {
    "esbuild": "@esbuild/wasi-preview1/esbuild.wasm",
    "tsc": "typescript/lib/_tsc.js",
    "ruby": "@ruby/3.4-wasm-wasi/dist/ruby.debug+stdlib.wasm",
    "dprint": "@dprint/typescript/plugin.wasm",
}


def workload(name):
    """The path of an outside program, for a test that is marked `workloads`."""
    return Path(os.environ["WORKLOADS"]).resolve() / "node_modules" / WORKLOAD_FILES[name]


# Running programs


def tapvm_run(module, *args, options=()):
    """The command line that runs a module. Every `tapvm run` in a test comes from here."""
    return [str(word) for word in (TAPVM, "run", *TIER_OPTIONS, *options, module, *args)]


def make(*arguments, **options):
    """Runs the project's make, clear of the variables of the one that runs the tests."""
    return run(["make", "-C", ROOT, *arguments], env={"MAKEFLAGS": "", **options.pop("env", {})},
               **options)


def wait_for(condition, what="the condition", timeout=LIMIT_SECONDS):
    """Polls until condition() gives something true, and returns that."""
    deadline = time.monotonic() + timeout
    pause = 0.002
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {timeout} s for {what}"
        time.sleep(pause)
        pause = min(2 * pause, 0.05)
    return value


@contextlib.contextmanager
def alone_in(directory):
    """Makes the directory, and keeps out the other workers that run tests."""
    directory.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def json_lines(text):
    return [json.loads(line) for line in text.splitlines() if line.strip()]


def _contents(file):
    # pread leaves alone the offset that the child writes at.
    return os.pread(file.fileno(), os.fstat(file.fileno()).st_size, 0)


def _has_living_tracer(group):
    try:
        os.killpg(group, 0)
    except ProcessLookupError:
        return False
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            text = stat.read_text("latin-1")
            if re.match(rf"\d+ \((tapstat|bpftrace)\) [^Z] \d+ {group} ", text):
                return True
    return False


class Process:
    """A program in a process group of its own. Its output goes to files, so it never blocks."""

    running = []

    def __init__(self, argv, env=None, **popen):
        self.argv = [str(word) for word in argv]
        self._stdout, self._stderr = tempfile.TemporaryFile(), tempfile.TemporaryFile()
        popen = {"stdin": subprocess.PIPE, "stdout": self._stdout, "stderr": self._stderr, **popen}
        env = {**os.environ, **{key: str(value) for key, value in (env or {}).items()}}
        self.popen = subprocess.Popen(self.argv, env=env, start_new_session=True, **popen)
        self.pid = self.popen.pid
        Process.running.append(self)

    @property
    def stdout_bytes(self):
        return _contents(self._stdout)

    @property
    def stdout(self):
        return self.stdout_bytes.decode(errors="backslashreplace")

    @property
    def stderr(self):
        return _contents(self._stderr).decode(errors="backslashreplace")

    @property
    def returncode(self):
        """None while it runs. It is not reaped before close(), so its id stays its own."""
        if self.popen.returncode is not None:
            return self.popen.returncode
        end = os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        if end is None:
            return None
        return end.si_status if end.si_code == os.CLD_EXITED else -end.si_status

    def __repr__(self):
        return (f"{shlex.join(self.argv)}\nstatus: {self.returncode}\n"
                f"stdout: {self.stdout[-2000:]}\nstderr: {self.stderr[-2000:]}")

    def send(self, text):
        self.popen.stdin.write(text if isinstance(text, bytes) else text.encode())
        self.popen.stdin.flush()

    def close_input(self):
        self.popen.stdin.close()

    def send_signal(self, number):
        if self.returncode is None:
            os.kill(self.pid, number)

    def wait_until(self, condition, what="the condition", timeout=LIMIT_SECONDS):
        """wait_for(), which gives up as soon as this process ends."""
        def check():
            ended = self.returncode is not None
            value = condition()
            assert value or not ended, f"ended before {what}: {self!r}"
            return value
        return wait_for(check, f"{what} ({shlex.join(self.argv)})", timeout)

    def wait_for_line(self, pattern, stream="stdout", timeout=LIMIT_SECONDS):
        """Waits until a whole line of "stdout" or "stderr" has the pattern; returns the match."""
        def search():
            whole_lines = getattr(self, stream).rpartition("\n")[0]
            return re.search(pattern, whole_lines, re.MULTILINE)
        return self.wait_until(search, f"a line with {pattern!r}", timeout)

    def wait(self, status=0, timeout=LIMIT_SECONDS):
        """Waits for the end. Checks the status (negative for a signal) unless that is None."""
        self.wait_until(lambda: self.returncode is not None, "the exit", timeout)
        assert status is None or self.returncode == status, f"expected status {status}: {self!r}"
        return self

    def stop(self, number=signal.SIGINT, status=None):
        self.send_signal(number)
        return self.wait(status)

    def close(self):
        """Kills what is left of the group and reaps the process. Its output stays readable."""
        if self.popen.returncode is None:
            os.killpg(self.pid, signal.SIGKILL)
            self.popen.wait()
            # A tracer under nsenter is a grandchild, and its probes stay on until it has gone.
            wait_for(lambda: not _has_living_tracer(self.pid), "the group ended")
        if self in Process.running:
            Process.running.remove(self)


def start(argv, **options):
    """Starts a program that is killed, at the latest, when the test ends."""
    return Process(argv, **options)


def run(argv, input=b"", status=0, timeout=LIMIT_SECONDS, **options):
    """Runs a program to its end and checks its status. `env` adds to the environment."""
    with tempfile.TemporaryFile() as stdin:
        stdin.write(input if isinstance(input, bytes) else input.encode())
        stdin.seek(0)
        process = Process(argv, **{"stdin": stdin, **options})
    try:
        return process.wait(status, timeout)
    finally:
        process.close()


# Compiling guests. A source is text or a Path; the result is cached under the build directory.


def _compile(source, name, suffix, command, env=None):
    if isinstance(source, Path):
        name, source = name or source.stem, source.read_text()
    name = name or "guest"
    key = hashlib.sha256(repr((source, name, command, env)).encode()).hexdigest()[:16]
    directory = BUILD / "tests/guests" / key
    module = directory / f"{name}.wasm"
    with alone_in(directory):
        if not module.exists():
            (directory / f"{name}{suffix}").write_text(source)
            run([*command, "-o", "partial", f"{name}{suffix}"], cwd=directory, env=env, timeout=300)
            (directory / "partial").rename(module)
    return module


def wat(source, name=None, flags=("--debug-names",)):
    return _compile(source, name, ".wat", ["wat2wasm", *flags])


def gc_wat(source, name=None):
    """For the text that wabt cannot read."""
    assembler = Path(__file__).with_name("assembling.py")
    # Its text is part of the key, so that a change to it makes the modules anew.
    version = hashlib.sha256(assembler.read_bytes()).hexdigest()
    return _compile(source, name, ".wat", [sys.executable, "-B", assembler], {"VERSION": version})


def c(source, name=None, flags=("-O2", "-g")):
    return _compile(source, name, ".c", ["clang", *CLANG_OPTIONS, *flags])


def cxx(source, name=None, flags=("-O2", "-g")):
    command = ["clang++", *CLANG_OPTIONS, "-fno-exceptions", *flags]
    return _compile(source, name, ".cpp", command)


def rust(source, name=None, flags=("-O", "-g")):
    # Debian's own compiler matches Debian's WASI library; the first on PATH may be another.
    command = [os.environ.get("RUSTC", "/usr/bin/rustc"), "--target=wasm32-wasi", "--edition=2021"]
    return _compile(source, name, ".rs", [*command, *flags])


def find_go():
    """A Go compiler that can target WASI (1.21 and later), from GO or PATH, or None."""
    compiler = shutil.which(os.environ.get("GO", "go"))
    if compiler and "wasip1/wasm" in run([compiler, "tool", "dist", "list"], status=None).stdout:
        return compiler
    return None


# For a test's parameter: None is the usual compiler, and the others are those named in OLDER_GO.
GO_RELEASES = [None, *os.environ.get("OLDER_GO", "").split()]


def go(source, name=None, release=None, flags=()):
    """For a test that is marked `go`. `release` is one of GO_RELEASES."""
    env = {"GOOS": "wasip1", "GOARCH": "wasm", "GOCACHE": str(BUILD / "tests/go-cache")}
    return _compile(source, name, ".go", [release or find_go(), "build", *flags], env)


# Probes


def probe_notes(binary):
    """Each tapvm probe site in an ELF file, as (name, semaphore address, operands)."""
    notes = run(["readelf", "--notes", binary], env={"LC_ALL": "C"}).stdout
    pattern = r"Provider: tapvm\s+Name: (\w+)\s+.*Semaphore: (\w+)\s+Arguments:(.*)"
    return [(name, int(address, 16), operands.split())
            for name, address, operands in re.findall(pattern, notes)]


def _vm_image(pid):
    """The file that holds a process's probes, and the address where it is mapped."""
    mappings = [line.split(maxsplit=5) for line in
                Path(f"/proc/{pid}/maps").read_text().splitlines()]
    starts = {fields[5]: int(fields[0].partition("-")[0], 16)
              for fields in reversed(mappings) if len(fields) == 6}
    for path, address in starts.items():
        if re.search(r"/libtapvm(-instrument)?\.so", path):
            return f"/proc/{pid}/root{path}", address
    return f"/proc/{pid}/exe", starts[os.readlink(f"/proc/{pid}/exe")]


def semaphores(pid):
    """Each probe's semaphore in a live process. It is above 0 while any tracer is attached."""
    binary, address = _vm_image(pid)
    with open(binary, "rb") as file:
        is_position_independent = struct.unpack_from("<H", file.read(18), 16) == (3,)
    bias = address if is_position_independent else 0
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        return {name: struct.unpack("<H", os.pread(memory.fileno(), 2, bias + semaphore))[0]
                for name, semaphore, _ in probe_notes(binary)}


class Bpftrace(Process):
    """bpftrace with JSON output. Given a pid, it is attached when the constructor returns."""

    def __init__(self, program, pid=None, options=(), **popen):
        if pid:
            # bpftrace prints no event until all its probes are attached, so one tick tells.
            program += '\ninterval:ms:50 { time("%s") }'
            options = ["-p", pid, *options]
        super().__init__(["bpftrace", "-f", "json", "-B", "line", *options, "-e", program], **popen)
        if pid:
            self.wait_until(lambda: self._records("time") or self.returncode == 0, "it attached")

    def _records(self, kind):
        lines = self.stdout.rpartition("\n")[0].splitlines()
        records = [json.loads(line) for line in lines if line.startswith('{"type"')]
        return [record["data"] for record in records if record["type"] == kind]

    @property
    def printed(self):
        """What each printf has printed so far."""
        return self._records("printf")

    @property
    def maps(self):
        """The maps printed so far, by name, as in {"@": {"i32.add": 5}}."""
        return {name: value for data in self._records("map") for name, value in data.items()}
