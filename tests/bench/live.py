"""Processes that stay alive while they are measured: guests, and the tracers attached to them."""

import ctypes
import json
import re
import select
import shlex
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from setups import TAPSTAT, Failure

PATIENCE_SECONDS = 600
COMPILER_THREADS = ("tapvm-compile", "tapvm-optimise")


class Process:
    """A program that is spoken to in lines. It is killed when its `with` block ends."""

    def __init__(self, command: Sequence[str]) -> None:
        self.command = shlex.join(command)
        self.errors = tempfile.TemporaryFile()
        self.popen = subprocess.Popen(command, bufsize=0, stdin=subprocess.PIPE,
                                      stdout=subprocess.PIPE, stderr=self.errors)
        self.pid = self.popen.pid

    def __enter__(self) -> "Process":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with self.popen:
            self.popen.kill()
        self.errors.close()

    def error_text(self) -> str:
        with open(f"/proc/self/fd/{self.errors.fileno()}", errors="replace") as errors:
            return errors.read().strip()

    def failure(self, what: str) -> Failure:
        return Failure(f"{self.command} {what}: {self.error_text()[-500:]}")

    def wait_for_error(self, pattern: str) -> re.Match[str]:
        """Waits until its standard error has the pattern."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (match := re.search(pattern, self.error_text())):
            if self.popen.poll() is not None or time.monotonic() > deadline:
                raise self.failure(f"did not say '{pattern}'")
            time.sleep(0.01)
        return match

    def stop(self) -> bytes:
        """Ends it as Ctrl-C does, and returns the rest of its output."""
        if self.popen.poll() is not None:
            raise self.failure("ended early")
        self.popen.send_signal(signal.SIGINT)
        return self.popen.communicate(timeout=PATIENCE_SECONDS)[0]

    def send(self, line: str) -> None:
        assert self.popen.stdin
        try:
            self.popen.stdin.write(f"{line}\n".encode())
        except BrokenPipeError:
            raise self.failure("ended early") from None

    def receive(self) -> str:
        assert self.popen.stdout
        # A large fleet has descriptors that are too high for select().
        poll = select.poll()
        poll.register(self.popen.stdout, select.POLLIN)
        if not poll.poll(PATIENCE_SECONDS * 1000):
            raise self.failure(f"said nothing for {PATIENCE_SECONDS} s")
        if not (line := self.popen.stdout.readline()):
            raise self.failure("ended early")
        return line.decode()

    def cpu_seconds(self) -> float:
        """What all its threads have used so far."""
        clock = ctypes.c_int()
        if ctypes.CDLL(None).clock_getcpuclockid(self.pid, ctypes.byref(clock)) != 0:
            raise self.failure("ended early")
        return time.clock_gettime(clock.value)

    def compiler_threads(self) -> list[Path]:
        return [task for task in Path(f"/proc/{self.pid}/task").iterdir()
                if read_task(task, "comm").strip() in COMPILER_THREADS]

    def compiler_seconds(self) -> float:
        """The CPU time of tapvm's compiler. For any other program it is 0."""
        return sum(int(read_task(task, "schedstat").split()[0])
                   for task in self.compiler_threads()) / 1e9

    def is_compiling(self) -> bool:
        """A compiler thread with work is runnable, even while its low priority starves it."""
        return any(") S " not in read_task(task, "stat") for task in self.compiler_threads())

    def resident_megabytes(self) -> float:
        totals = Path(f"/proc/{self.pid}/smaps_rollup").read_text()
        return int(totals.partition("Rss:")[2].split()[0]) / 1024


def read_task(task: Path, file: str) -> str:
    """Empty if the thread has ended."""
    try:
        return (task / file).read_text()
    except (FileNotFoundError, ProcessLookupError):
        return ""


@dataclass(frozen=True)
class Round:
    checksum: str
    milliseconds: float


def run_round(guest: Process, units: int) -> Round:
    """See guests/rounds.c for the other end."""
    guest.send(str(units))
    return finish_round(guest)


def finish_round(guest: Process) -> Round:
    checksum, nanoseconds = guest.receive().split()
    return Round(checksum, int(nanoseconds) / 1e6)


def wait_until_quiet(processes: Sequence[Process]) -> None:
    """An engine that uses no CPU between rounds has no more code to compile."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < deadline:
        before = [process.cpu_seconds() for process in processes]
        time.sleep(0.05)
        if all(process.cpu_seconds() - used < 0.005 and not process.is_compiling()
               for process, used in zip(processes, before)):
            return
    raise Failure(f"an idle guest's engine was still busy after {PATIENCE_SECONDS} s")


@contextmanager
def attached(guest: Process, arguments: Sequence[str], is_quiet: bool = False) -> Iterator[Process]:
    """Holds tapstat on a guest. At the end, it must still be there and have a report to give."""
    with (tempfile.NamedTemporaryFile() as output,
          Process([TAPSTAT, *arguments, "--format", "json", "-o", output.name,
                   "-p", str(guest.pid)]) as tapstat):
        tapstat.wait_for_error("tapstat: attached")
        yield tapstat
        tapstat.stop()
        reports = map(json.loads, Path(output.name).read_text().splitlines())
        if any(report.get("total", report.get("events")) for report in reports) == is_quiet:
            raise tapstat.failure("saw events" if is_quiet else "saw nothing")
