"""Modules that `tapvm compile` has written: what that took, and how soon they give counts."""

import resource
import subprocess
import time
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from statistics import median

from cold import ESBUILD, ESBUILD_MINIFY, run_job
from growth import ratio
from live import Process
from pairs import Effort, Figure
from setups import BUILD, Failure, need_root, tapvm, workload
from watching import first_counts_milliseconds

# Of esbuild's CPU time: it is past its start, and far from its end.
BUSY_SECONDS = 0.5


@dataclass(frozen=True)
class Compiled:
    path: Path
    seconds: float
    cpu_seconds: float


def children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


@cache
def compiled(module: Path, profile: Path | None = None) -> Compiled:
    path = BUILD / "bench" / f"{module.stem}.{'profiled' if profile else 'precompiled'}.wasm"
    options = ["--profile", str(profile)] if profile else []
    start, cpu_start = time.perf_counter(), children_cpu_seconds()
    if subprocess.run([BUILD / "tapvm", "compile", *options, module, "-o", path]).returncode != 0:
        raise Failure(f"tapvm compile {module} failed")
    return Compiled(path, time.perf_counter() - start, children_cpu_seconds() - cpu_start)


@cache
def profiled_esbuild() -> Compiled:
    profile = BUILD / "bench/esbuild.json"
    counting = tapvm("--histogram=function", "--format", "json", "-o", str(profile))
    run_job(ESBUILD_MINIFY.command(counting), ESBUILD_MINIFY)
    return compiled(workload(ESBUILD), profile)


PRECOMPILED = replace(tapvm("--allow-precompiled"), prepare=lambda module: compiled(module).path)
PROFILED = replace(PRECOMPILED, prepare=lambda _: profiled_esbuild().path)


def profiled_compile_time(_: Effort) -> Figure:
    return ratio(profiled_esbuild().seconds, compiled(workload(ESBUILD)).seconds, unit="s")


def profiled_size(_: Effort) -> Figure:
    module = workload(ESBUILD)
    return ratio(*((result.path.stat().st_size - module.stat().st_size) / 1e6
                   for result in (profiled_esbuild(), compiled(module))), unit="MB")


def esbuild_compile_time(_: Effort) -> Figure:
    result = compiled(workload(ESBUILD))
    return Figure(result.seconds, " s", details=(f"{result.cpu_seconds:.0f} s of CPU time",))


def esbuild_file_size(_: Effort) -> Figure:
    module = workload(ESBUILD)
    return Figure(compiled(module).path.stat().st_size / 1e6, " MB",
                  details=(f"from {module.stat().st_size / 1e6:.1f} MB",))


def wait_for_batch() -> float:
    job = ESBUILD_MINIFY
    # Nobody reads its output, so it stays alive at its end.
    with Process(job.command(PRECOMPILED)) as vm:
        assert vm.popen.stdin
        with vm.popen.stdin as source:
            source.write(job.input().read_bytes())
        while vm.cpu_seconds() < BUSY_SECONDS:
            if vm.popen.poll() is not None:
                raise vm.failure("ended early")
            time.sleep(0.01)
        return first_counts_milliseconds(vm)


def esbuild_first_batch(effort: Effort) -> Figure:
    need_root()
    waits = [wait_for_batch() for _ in range(effort.long_runs)]
    return Figure(max(waits), " ms", details=(f"median {median(waits):.1f} ms",))
