"""Whole commands, from start to exit: wall time and peak memory."""

import hashlib
import os
import shlex
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from pairs import Effort, Figure, compare, take_turns
from rewriting import dprint
from setups import HERE, Failure, Setup, Unavailable, guest, workload

ESBUILD = "@esbuild/wasi-preview1/esbuild.wasm"
INPUTS = HERE / "inputs"


@dataclass(frozen=True)
class Job:
    module: Callable[[], Path]
    arguments: tuple[str, ...]
    output_sha256: str
    input: Callable[[], Path] = partial(Path, os.devnull)
    is_long: bool = False
    repeats: int = 1  # of the long runs, where the two sides are close
    directory: Callable[[], str] = str  # HOST::GUEST, if it reads files
    result: Callable[[bytes], bytes] = bytes  # the part of its output that is always the same

    def command(self, setup: Setup) -> list[str]:
        return setup.command(self.module(), *self.arguments, directory=self.directory())


def sha256(output: bytes) -> str:
    return hashlib.sha256(output).hexdigest()


ALLOCATING = Job(partial(guest, "objects"), (), sha256(b""), is_long=True)
BARE = Job(partial(guest, "bare32"), ("15000",), sha256(b"7455100795525534848\n"), is_long=True)
TINY = Job(partial(guest, "tiny"), (), sha256(b"hello\n"))
ESBUILD_VERSION = Job(partial(workload, ESBUILD), ("--version",), sha256(b"0.27.2\n"))
ESBUILD_MINIFY = Job(partial(workload, ESBUILD), ("--minify",),
                     "6c335d9a7f9b4a4d236c88159798c5e12ab3edaebb9ffd0df6c3e5fbba27bf50",
                     partial(workload, "typescript/lib/_tsc.js"), is_long=True)
CLANG = Job(partial(workload, "@yowasp/clang/gen/llvm.core.wasm"),
            ("clang++", "--sysroot=/usr", "-resource-dir=/usr", "-fno-exceptions", "-O2", "-S",
             "-x", "c++", "-", "-o", "-"),
            "7bc80500b88a470c0f6d42a6a6521d9918de8288666b7f95b9d8a8faa8046d60",
            partial(Path, INPUTS / "words.cpp"), is_long=True,
            directory=lambda: f"{workload('@yowasp/clang/gen/usr')}::/usr")
YOSYS = Job(partial(workload, "@yowasp/yosys/gen/yosys.core.wasm"),
            ("-q", "-p", "read_verilog /in/processor.v; synth -run :fine; memory_map; opt -full; "
             "simplemap; aigmap; opt; write_verilog -noattr"),
            "f74ce0cb510ce70b84621caf93d37f16ddf2a28ca75e07f78de8ffc56b7c0e4d", is_long=True,
            repeats=3, directory=lambda: f"{INPUTS}::/in")
# It prints a checksum, and then its own time.
DPRINT = Job(dprint, (), sha256(b"11677616957560137216"),
             partial(Path, INPUTS / "dprint-units.txt"), is_long=True, repeats=5,
             result=lambda output: output.partition(b" ")[0])


@dataclass(frozen=True)
class Cost:
    milliseconds: float
    peak_megabytes: float
    floor_megabytes: float  # the benchmark's own, which hides any peak below it


def run_job(command: list[str], job: Job) -> Cost:
    # Output goes to a file, because node cuts it short on a pipe. posix_spawn, because the
    # subprocess module's own time would hide a difference between runs of a millisecond.
    with open(job.input(), "rb") as source, tempfile.TemporaryFile() as output:
        redirections = [(os.POSIX_SPAWN_DUP2, source.fileno(), 0),
                        (os.POSIX_SPAWN_DUP2, output.fileno(), 1)]
        environment = dict(os.environb)
        # A child starts with its parent's peak memory, so bring that down to what we have now.
        Path("/proc/self/clear_refs").write_text("5")
        start = time.perf_counter()
        pid = os.posix_spawnp(command[0], command, environment, file_actions=redirections)
        _, status, usage = os.wait4(pid, 0)
        seconds = time.perf_counter() - start
        output.seek(0)
        if status != 0:
            raise Failure(f"{shlex.join(command)} ended with {os.waitstatus_to_exitcode(status)}")
        if sha256(job.result(output.read())) != job.output_sha256:
            raise Failure(f"{shlex.join(command)} printed the wrong output")
    own_peak = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
    return Cost(seconds * 1000, usage.ru_maxrss / 1024, int(own_peak) / 1024)


@cache
def costs(job: Job, subject: Setup, baseline: Setup, effort: Effort) -> list[list[Cost]]:
    sides = [partial(run_job, job.command(setup), job) for setup in (subject, baseline, baseline)]
    return take_turns(sides, effort.long_runs * job.repeats if job.is_long else effort.rounds)


def wall_time(job: Job, subject: Setup, baseline: Setup) -> Callable[[Effort], Figure]:
    return lambda effort: compare(
        [[cost.milliseconds for cost in side] for side in costs(job, subject, baseline, effort)],
        "ms")


def peak_memory(job: Job, subject: Setup, baseline: Setup) -> Callable[[Effort], Figure]:
    def measure(effort: Effort) -> Figure:
        sides = costs(job, subject, baseline, effort)
        if any(cost.peak_megabytes <= cost.floor_megabytes for side in sides for cost in side):
            raise Unavailable("the benchmark's own memory hides the peak; take this row alone")
        return compare([[cost.peak_megabytes for cost in side] for side in sides], "MB")
    return measure
