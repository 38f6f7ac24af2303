"""Every figure that `make bench` takes, one a row, with the most that it may be."""

from collections.abc import Callable
from dataclasses import dataclass

from attaching import failed_requests, first_batch, ruby, service, worst_window
from cold import ESBUILD_MINIFY, ESBUILD_VERSION, TINY, peak_memory, wall_time
from pairs import Effort, Figure
from precompiled import PRECOMPILED, esbuild_compile_time, esbuild_file_size, esbuild_first_batch
from setups import NODE, SIMD_GUEST, WASM3, probe_host, tapvm, tapvm_without_probes, wasmer
from warm import warmed_up
from watching import first_counts_milliseconds, first_event_milliseconds, idle_cpu, longest_wait


@dataclass(frozen=True)
class Row:
    name: str
    target: float | None
    description: str
    measure: Callable[[Effort], Figure]


INTERPRETED = ("--tier", "interpreted")

ROWS = [
    Row("detached", 1.02, "detached over the PROBES=0 build",
        warmed_up(tapvm(), tapvm_without_probes())),
    Row("hist", 1.25, "with tapstat hist attached over detached",
        warmed_up(tapvm(tracer=("hist",)), tapvm())),
    Row("after-hist", 1.02, "after tapstat hist has left over never attached",
        warmed_up(tapvm(tracer=("hist",), tracer_leaves=True), tapvm())),
    Row("trace", 1.05, "with tapstat trace on a rarely called function over detached",
        warmed_up(tapvm(tracer=("trace", "--filter", "clock_gettime", "--limit", "0")), tapvm())),
    Row("interpreted-detached", 1.02, "interpreted: detached over the PROBES=0 build",
        warmed_up(tapvm(*INTERPRETED), tapvm_without_probes(*INTERPRETED))),
    Row("interpreted-hist", 1.15, "interpreted: with tapstat hist attached over detached",
        warmed_up(tapvm(*INTERPRETED, tracer=("hist",)), tapvm(*INTERPRETED))),
    Row("histogram", 1.15, "interpreted: with --histogram over without",
        warmed_up(tapvm(*INTERPRETED, "--histogram"), tapvm(*INTERPRETED))),
    Row("probes", 1.01, "interpreted: probes with no instruments on all standard sites over none",
        warmed_up(probe_host("--probes"), probe_host())),
    Row("wasm3", 1.00, "the interpreter over wasm3",
        warmed_up(tapvm(*INTERPRETED), WASM3)),
    Row("wasmer", 1.10, "warmed-up code over wasmer's faster back end",
        warmed_up(tapvm(), wasmer("llvm"), wasmer("cranelift"))),
    Row("simd", 1.10, "warmed-up SIMD code over wasmer --llvm",
        warmed_up(tapvm(), wasmer("llvm"), guests=[SIMD_GUEST])),
    Row("tiny", 1.5, "start to exit of a tiny module over wasm3",
        wall_time(TINY, tapvm(), WASM3)),
    Row("esbuild-start", 1.00, "esbuild --version over node",
        wall_time(ESBUILD_VERSION, tapvm(), NODE)),
    Row("esbuild-time", 2.5, "esbuild --minify from a cold start over node",
        wall_time(ESBUILD_MINIFY, tapvm(), NODE)),
    Row("esbuild-memory", 1.5, "peak memory of esbuild --minify over node",
        peak_memory(ESBUILD_MINIFY, tapvm(), NODE)),
    Row("precompiled-time", 1.00, "precompiled esbuild --minify over node",
        wall_time(ESBUILD_MINIFY, PRECOMPILED, NODE)),
    Row("precompiled-batch", 300, "precompiled esbuild: from starting tapstat hist to counts",
        esbuild_first_batch),
    Row("precompiled-compile", None, "tapvm compile of esbuild", esbuild_compile_time),
    Row("precompiled-size", None, "the file of precompiled esbuild", esbuild_file_size),
    Row("first-event", 100, "longest wait from bpftrace's attach to an event",
        longest_wait(first_event_milliseconds, tapvm())),
    Row("first-counts", 1000, "longest wait from starting tapstat hist to counts",
        longest_wait(first_counts_milliseconds, tapvm())),
    Row("service-batch", 1000, "the service under wrk: from starting tapstat hist to counts",
        first_batch(service)),
    Row("service-failed", 0, "the service under wrk: requests that fail",
        failed_requests(service)),
    Row("service-window", 2.0, "the service under wrk: usual throughput over the worst 250 ms",
        worst_window(service)),
    Row("ruby-batch", 1000, "a busy Ruby: from starting tapstat hist to counts",
        first_batch(ruby)),
    Row("ruby-failed", 0, "a busy Ruby: requests that fail",
        failed_requests(ruby)),
    Row("ruby-window", 2.0, "a busy Ruby: usual throughput over the worst 250 ms",
        worst_window(ruby)),
    Row("idle", 0.1, "share of a core that an idle, detached VM uses",
        idle_cpu(tapvm())),
]
