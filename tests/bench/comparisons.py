"""Every figure that `make bench` takes, one a row, with the most that it may be.

Neighbouring rows that have a set-up in common share its warmed-up processes, so order saves time.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from signal import SIGINT, SIGKILL

from adapted import AS_COMPONENT, AS_MODULE
from attaching import Load, esbuild, failed_requests, first_batch, ruby, service, worst_window
from by_line import first_report_memory, first_report_time
from cold import (ALLOCATING, BARE, CLANG, DPRINT, ESBUILD_MINIFY, ESBUILD_VERSION, TINY, YOSYS,
                  peak_memory, wall_time)
from events import event_cost, shown_call_cost, shown_hostcall_cost
from growth import (larger_module, megabytes, more_functions, more_threads, seconds,
                    short_and_long_run, tenfold, with_and_without_ahead)
from handling import javascript_over_jco, minimal_over_library, traced_javascript, traced_minimal
from lua_host import lua_detached, lua_watched
from pairs import Effort, Figure
from pebble import pebble_detached
from precompiled import (PRECOMPILED, PROFILED, esbuild_compile_time, esbuild_file_size,
                         esbuild_first_batch, profiled_compile_time, profiled_size)
from profiling import esbuild_profile_cost, profile_cost, split_error, unknown_frames, watch_cost
from rewriting import with_counters
from serving import (BRIEF_VMS, FLEET_SIZE, LARGE_FLEET_SIZE, continuous_profile_cost,
                     exporter_memory, memory_under_churn, scrape_growth, service_throughput,
                     slowest_scrape)
from setups import (NODE, SIMD_GUEST, TAPSTAT, TRACEPOINT_GUEST, WASM3, host, tapvm,
                    tapvm_untraced, tapvm_without_llvm, tapvm_without_probes, wasmer)
from symbolizing import symbolize_time
from throwing import THROWING_GUEST, built_by_emscripten
from warm import on_dprint, roughly, two_threads_over_one, warmed_up, worst_guest
from watching import (first_counts_milliseconds, first_event_milliseconds, idle_cpu, longest_wait,
                      recovery_milliseconds, while_busy)


@dataclass(frozen=True)
class Row:
    name: str
    target: float | None  # None for a figure that is only reported
    description: str
    measure: Callable[[Effort], Figure]


INTERPRETED = ("--tier", "interpreted")
HIST = tapvm(tracer=("hist",))
HIST_BY_LINE = tapvm(tracer=("hist", "--by", "line"))
INTERPRETER = tapvm(*INTERPRETED)
INTERPRETED_HIST = tapvm(*INTERPRETED, tracer=("hist",))
NODE_WITH_COUNTERS = replace(NODE, prepare=with_counters)
TIMING_GO = replace(tapvm(),
                    launcher=(TAPSTAT, "calls", "--filter", "=main.main", "-o", "/dev/null", "--"))
SAMPLING_HEAP = replace(tapvm(), launcher=(TAPSTAT, "memory", "-o", "/dev/null", "--"))
SHORT_GUESTS = ("game", "json", "raytrace")  # under --each, a unit of the others takes seconds
BARE_32 = tapvm("--invoke", "work")
BARE_64 = replace(BARE_32, prepare=lambda path: path.with_stem("bare64"))
LOADS: list[tuple[Load, str]] = [(service, "the service"), (ruby, "Ruby"), (esbuild, "esbuild")]
WORST = "… the worst guest"

SECTIONS = {
    "Compiled code": [
        Row("detached", 1.01, "detached over the PROBES=0 build",
            warmed_up(tapvm(), tapvm_without_probes())),
        Row("detached-worst", 1.03, WORST, worst_guest(tapvm(), tapvm_without_probes())),
        Row("hist", 1.04, "with tapstat hist attached over detached", warmed_up(HIST, tapvm())),
        Row("hist-worst", 1.15, WORST, worst_guest(HIST, tapvm())),
        Row("hist-by-line", 1.03, "with tapstat hist --by line attached over plain hist",
            warmed_up(HIST_BY_LINE, HIST)),
        Row("after-hist", 1.01, "after tapstat hist has left over never attached",
            warmed_up(replace(HIST, tracer_leaves=True), tapvm())),
        Row("trace-rare", 1.05, "with tapstat trace on a rarely called function over detached",
            warmed_up(tapvm(tracer=("trace", "--filter", "=note_progress", "--limit", "0")),
                      tapvm())),
        Row("calls-long", 1.10, "with tapstat calls on a long-running function over detached",
            warmed_up(tapvm(tracer=("calls", "--filter", "=run_unit")), tapvm())),
        Row("wasmer", 0.96, "warmed-up code over wasmer's faster back end",
            warmed_up(tapvm(), wasmer("llvm"), wasmer("cranelift"))),
        Row("no-llvm", 2, "warmed-up code without LLVM over that with it",
            warmed_up(tapvm_without_llvm(), tapvm())),
        Row("always-count", 1.04, "with --always-count and no tracer over without",
            warmed_up(tapvm("--always-count"), tapvm())),
        Row("simd", 1.00, "warmed-up SIMD code over wasmer's faster back end",
            warmed_up(tapvm(), wasmer("llvm"), wasmer("cranelift"), guests=[SIMD_GUEST])),
        Row("throwing", 1.00, "warmed-up C++ that throws over node",
            warmed_up(replace(tapvm(), prepare=built_by_emscripten),
                      replace(NODE, prepare=built_by_emscripten), guests=[THROWING_GUEST])),
    ],
    "The interpreter": [
        Row("interpreted-detached", 1.01, "detached over the PROBES=0 build",
            warmed_up(INTERPRETER, tapvm_without_probes(*INTERPRETED))),
        Row("interpreted-detached-worst", 1.03, WORST,
            worst_guest(INTERPRETER, tapvm_without_probes(*INTERPRETED))),
        Row("interpreted-hist", 1.10, "with tapstat hist attached over detached",
            warmed_up(INTERPRETED_HIST, INTERPRETER)),
        Row("interpreted-hist-worst", 1.25, WORST, worst_guest(INTERPRETED_HIST, INTERPRETER)),
        Row("histogram", 1.10, "with --histogram over without",
            warmed_up(tapvm(*INTERPRETED, "--histogram"), INTERPRETER)),
        Row("wasm3", 0.85, "the interpreter over wasm3", warmed_up(INTERPRETER, WASM3)),
        Row("probes", 1.01, "probes with no instruments on all standard sites over none",
            warmed_up(host("-i", "-p"), host("-i"))),
        Row("lite", 1.00, "a lite probe on every branch over an instrument there",
            roughly(warmed_up(host("-i", "-l"), host("-i", "-n"), guests=SHORT_GUESTS), rounds=12)),
    ],
    "tapvm serve": [
        Row("serve-minimal", 2, "a request to a minimal handler over one to libmicrohttpd alone",
            minimal_over_library),
        Row("serve-javascript", 1.00, "a request to a JavaScript handler over one under jco serve",
            javascript_over_jco),
        Row("requests-minimal", 1.10, "a minimal handler under tapstat requests over detached",
            traced_minimal),
        Row("requests-javascript", 1.10, "… the JavaScript handler", traced_javascript),
    ],
    "dprint": [
        Row("dprint-detached", 1.03, "detached over the PROBES=0 build",
            on_dprint(tapvm(), tapvm_without_probes())),
        Row("dprint-hist", 1.25, "with tapstat hist attached over detached",
            on_dprint(HIST, tapvm())),
        Row("dprint-by-line", 1.03, "with tapstat hist --by line attached over plain hist",
            on_dprint(HIST_BY_LINE, HIST)),
        Row("dprint-wasmer", 1.00, "warmed-up code over wasmer's faster back end",
            on_dprint(tapvm(), wasmer("llvm"), wasmer("cranelift"))),
        Row("dprint-interpreted-hist", 1.25, "interpreted: with tapstat hist over detached",
            on_dprint(INTERPRETED_HIST, INTERPRETER)),
        Row("ahead-cpu", 1.10, "the compiler's CPU time over that with --no-counting-ahead",
            seconds(with_and_without_ahead)),
        Row("ahead-memory", None, "resident memory over that with --no-counting-ahead",
            megabytes(with_and_without_ahead)),
    ],
    "tapstat watch": [
        Row("watch", 1.01, "with an address watched and never written over detached", watch_cost),
    ],
    "tapstat profile": [
        Row("profile", 1.02, "with tapstat profile at 99 Hz over detached", profile_cost),
        Row("profile-esbuild", 1.03, "the same for esbuild, with its goroutines' stacks",
            esbuild_profile_cost),
        Row("profile-split", 3, "the largest error on a 60/30/10 split, in either tier",
            split_error),
        Row("profile-unknown", 1, "… its unknown frames", unknown_frames),
    ],
    "Other ways to the same counts": [
        Row("rewritten", None, "a module rewritten with counters over the original, on node",
            roughly(warmed_up(NODE_WITH_COUNTERS, NODE), rounds=12)),
        Row("rewritten-hist", None, "… over tapvm with tapstat hist attached",
            roughly(warmed_up(NODE_WITH_COUNTERS, HIST), rounds=12)),
        Row("each", None, "a USDT hit on each instruction (hist --each) over detached",
            roughly(warmed_up(tapvm(tracer=("hist", "--each")), tapvm(), guests=SHORT_GUESTS),
                    rounds=3)),
        Row("event", None, "… the time of one such hit", event_cost),
        Row("tracepoint", 1.01, "a hot loop with a tracepoint that nobody watches over one without",
            warmed_up(tapvm(), tapvm_untraced(), guests=[TRACEPOINT_GUEST])),
        Row("calls-show", 1.5, "a call shown with one string over a call that is only timed",
            shown_call_cost),
        Row("hostcalls-show", None, "a host call shown with its path over one that is only timed",
            shown_hostcall_cost),
    ],
    "From a cold start": [
        Row("memory64", None, "a compressor built for wasm64 over the same for wasm32",
            wall_time(BARE, BARE_64, BARE_32)),
        Row("tiny", 1.5, "start to exit of a tiny module over wasm3",
            wall_time(TINY, tapvm(), WASM3)),
        Row("esbuild-start", 1.00, "esbuild --version over node",
            roughly(wall_time(ESBUILD_VERSION, tapvm(), NODE), rounds=12)),
        *(row for name, target, work, job in [
            ("esbuild", 0.90, "esbuild --minify", ESBUILD_MINIFY),
            ("clang", 1.00, "clang compiling C++", CLANG),
            ("yosys", 1.00, "Yosys synthesising a processor", YOSYS),
            ("dprint", 1.00, "dprint formatting JavaScript", DPRINT),
        ] for row in [
            Row(f"{name}-time", target, f"{work} over node", wall_time(job, tapvm(), NODE)),
            Row(f"{name}-memory", 1.00, "… its peak memory", peak_memory(job, tapvm(), NODE)),
        ]),
        Row("gc-time", 2, "heavy allocation of structs and arrays over node",
            wall_time(ALLOCATING, tapvm(), NODE)),
        Row("gc-memory", 2, "… its peak memory", peak_memory(ALLOCATING, tapvm(), NODE)),
        Row("gc-observed", None, "… its time under tapstat memory over detached",
            wall_time(ALLOCATING, SAMPLING_HEAP, tapvm())),
        Row("esbuild-calls", None, "esbuild --minify with one Go call timed over detached",
            wall_time(ESBUILD_MINIFY, TIMING_GO, tapvm())),
        Row("esbuild-component", 1.05, "esbuild --minify as a component over the module",
            wall_time(replace(ESBUILD_MINIFY, repeats=5), AS_COMPONENT, AS_MODULE)),
        Row("precompiled-time", 1.00, "precompiled esbuild --minify over node",
            wall_time(ESBUILD_MINIFY, PRECOMPILED, NODE)),
        Row("precompiled-batch", 300, "precompiled esbuild: from starting tapstat hist to counts",
            esbuild_first_batch),
        Row("precompiled-compile", None, "tapvm compile of esbuild", esbuild_compile_time),
        Row("precompiled-size", None, "the file of precompiled esbuild", esbuild_file_size),
        Row("profiled-compile", 0.2, "tapvm compile --profile of esbuild over a full compile",
            profiled_compile_time),
        Row("profiled-size", 0.2, "… the size that it adds", profiled_size),
        Row("profiled-time", 1.00, "esbuild --minify from that file over node",
            wall_time(ESBUILD_MINIFY, PROFILED, NODE)),
    ],
    "Attaching and detaching": [
        Row("first-event", 100, "longest wait from bpftrace's attach to an event",
            longest_wait(while_busy(first_event_milliseconds), tapvm())),
        Row("first-counts", 1000, "longest wait from starting tapstat hist to counts",
            longest_wait(while_busy(first_counts_milliseconds), tapvm())),
        Row("recover-detach", 200, "longest wait from Ctrl-C on the tracer to full speed",
            longest_wait(partial(recovery_milliseconds, SIGINT), tapvm(), copies=2)),
        Row("recover-kill", 200, "longest wait from kill -9 on the tracer to full speed",
            longest_wait(partial(recovery_milliseconds, SIGKILL), tapvm(), copies=2)),
        Row("idle", 0.1, "share of a core that an idle, detached VM uses", idle_cpu(tapvm())),
    ],
    "A visit of tapstat hist to a busy program": [
        row for load, name in LOADS
        for row in [
            Row(f"{load.__name__}-batch", 1000, f"{name}: from starting tapstat to counts",
                first_batch(load)),
            Row(f"{load.__name__}-failed", 0, f"{name}: requests that fail", failed_requests(load)),
            Row(f"{load.__name__}-window", 1.2, f"{name}: usual throughput over the worst 250 ms",
                worst_window(load)),
        ]
    ] + [
        Row("always-count-window", 1.2, "… with --always-count",
            worst_window(partial(esbuild, "--always-count"))),
    ],
    "Two threads over one, where 0.555 is 1.8 times the work": [
        Row("threads", 0.555, "time for the same work", two_threads_over_one()),
        Row("threads-hist", 0.555, "… with tapstat hist attached to both",
            two_threads_over_one("hist")),
    ],
    "tapstat serve": [
        Row("serve", 1.11, "the service: throughput alone over that with the exporter",
            service_throughput),
        Row("serve-profile", 1.02, "… with the exporter, over that with `--profile` too",
            continuous_profile_cost),
        Row("serve-scrape", 100, f"the slowest scrape with {FLEET_SIZE} VMs that are all compiling",
            partial(slowest_scrape, is_settled=False)),
        Row("serve-scrape-settled", 100, "… once they have stopped",
            partial(slowest_scrape, is_settled=True)),
        Row("serve-memory", 64, "… the exporter's peak memory", exporter_memory),
        Row("serve-scrape-growth", 12,
            f"a scrape of {LARGE_FLEET_SIZE} settled VMs, over one of {FLEET_SIZE}", scrape_growth),
        Row("serve-churn", 1.05,
            f"memory after {BRIEF_VMS:,} brief VMs with new labels, over that after a fifth",
            memory_under_churn),
    ],
    "Other languages": [
        Row("pebble", 1.01, "Pebble, detached, over its build without the framework",
            pebble_detached),
        Row("lua", 1.01, "the Lua host, detached, over its build without the framework",
            lua_detached),
        Row("lua-calls", None, "… hooked at each call by tapstat profile, over detached",
            lua_watched("profile")),
        Row("lua-lines", None, "… hooked at each line by tapstat hist, over detached",
            lua_watched("hist")),
    ],
    "tapvm symbolize": [
        Row("symbolize", None, "frames all over Ruby, over llvm-symbolizer", symbolize_time),
    ],
    "The first report of tapstat hist --by line on Ruby": [
        Row("lines-time", 2, "its CPU time over that of llvm-dwarfdump --debug-line",
            first_report_time),
        Row("lines-memory", 300, "tapstat's peak memory", first_report_memory),
    ],
    "Ten times the job": [
        Row("more-functions", 12, "time with ten times the functions", tenfold(more_functions)),
        Row("larger-module", 12, "time with ten times the module's size", tenfold(larger_module)),
        Row("more-threads", 12, "time with ten times the threads", tenfold(more_threads)),
        Row("longer-run", 12, "time with ten times the work, under tapstat hist",
            seconds(short_and_long_run)),
        Row("longer-run-memory", 1.01, "… the memory of the VM and tapstat",
            megabytes(short_and_long_run)),
    ],
}

# What ONLY=speed stands for: the rows by which a change to a compiler is judged.
SPEED_ROWS = ("detached", "hist", "hist-worst", "wasmer", "no-llvm", "ahead-cpu",
              "esbuild-time", "esbuild-memory", "clang-time", "clang-memory", "yosys-time",
              "yosys-memory", "dprint-time", "dprint-memory", "service-window", "ruby-window",
              "esbuild-window", "profiled-compile", "profiled-size")
