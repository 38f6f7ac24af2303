"""Whole commands, from start to exit: wall time and peak memory."""

import hashlib
import os
import shlex
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from pairs import Effort, Figure, compare, take_turns
from setups import Failure, Setup, Unavailable, find_program, guest, workload

ESBUILD = "@esbuild/wasi-preview1/esbuild.wasm"


@dataclass(frozen=True)
class Job:
    module: Callable[[], Path]
    arguments: tuple[str, ...]
    output_sha256: str
    input: Callable[[], Path] = partial(Path, os.devnull)
    is_long: bool = False


def sha256(output: bytes) -> str:
    return hashlib.sha256(output).hexdigest()


def gc_guest() -> Path:
    version = subprocess.check_output([find_program("node"), "--version"], text=True).strip()
    if int(version[1:].partition(".")[0]) < 22:
        raise Unavailable(f"node {version} has no GC; set NODE to version 22 or later")
    return guest("objects")


ALLOCATING = Job(cache(gc_guest), (), sha256(b""), is_long=True)
BARE = Job(partial(guest, "bare32"), ("15000",), sha256(b"7455100795525534848\n"), is_long=True)
TINY = Job(partial(guest, "tiny"), (), sha256(b"hello\n"))
ESBUILD_VERSION = Job(partial(workload, ESBUILD), ("--version",), sha256(b"0.27.2\n"))
ESBUILD_MINIFY = Job(partial(workload, ESBUILD), ("--minify",),
                     "6c335d9a7f9b4a4d236c88159798c5e12ab3edaebb9ffd0df6c3e5fbba27bf50",
                     partial(workload, "typescript/lib/_tsc.js"), is_long=True)


@dataclass(frozen=True)
class Cost:
    milliseconds: float
    peak_megabytes: float


def run_job(command: list[str], job: Job) -> Cost:
    # Output goes to a file, because node cuts it short on a pipe. posix_spawn, because the
    # subprocess module's own time would hide a difference between runs of a millisecond.
    with open(job.input(), "rb") as source, tempfile.TemporaryFile() as output:
        redirections = [(os.POSIX_SPAWN_DUP2, source.fileno(), 0),
                        (os.POSIX_SPAWN_DUP2, output.fileno(), 1)]
        environment = dict(os.environb)
        start = time.perf_counter()
        pid = os.posix_spawnp(command[0], command, environment, file_actions=redirections)
        _, status, usage = os.wait4(pid, 0)
        seconds = time.perf_counter() - start
        output.seek(0)
        if status != 0:
            raise Failure(f"{shlex.join(command)} ended with {os.waitstatus_to_exitcode(status)}")
        if sha256(output.read()) != job.output_sha256:
            raise Failure(f"{shlex.join(command)} printed the wrong output")
    return Cost(seconds * 1000, usage.ru_maxrss / 1024)


@cache
def costs(job: Job, subject: Setup, baseline: Setup, effort: Effort) -> list[list[Cost]]:
    sides = [partial(run_job, setup.command(job.module(), *job.arguments), job)
             for setup in (subject, baseline, baseline)]
    return take_turns(sides, effort.long_runs if job.is_long else effort.rounds)


def wall_time(job: Job, subject: Setup, baseline: Setup) -> Callable[[Effort], Figure]:
    return lambda effort: compare(
        [[cost.milliseconds for cost in side] for side in costs(job, subject, baseline, effort)],
        "ms")


def peak_memory(job: Job, subject: Setup, baseline: Setup) -> Callable[[Effort], Figure]:
    return lambda effort: compare(
        [[cost.peak_megabytes for cost in side] for side in costs(job, subject, baseline, effort)],
        "MB")
