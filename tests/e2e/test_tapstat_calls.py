"""tapstat calls and hostcalls: counts, errors and latency."""

import re

import pytest

import harness as h
from observing import Threads, Worker, attach, events, launch, reports

pytestmark = pytest.mark.root

MS = 10**6

# $down calls itself, and at the bottom sleeps and, if told to, traps.
SLEEPER = """(module
  (import "wasi_snapshot_preview1" "poll_oneoff" (func $poll (param i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "fd_close" (func $close (param i32) (result i32)))
  (memory (export "memory") 1)
  (func $nap
    (i32.store (i32.const 16) (i32.const 1))
    (i64.store (i32.const 24) (i64.const %d))
    (drop (call $poll (i32.const 0) (i32.const 64) (i32.const 1) (i32.const 128))))
  (func $quick)
  (func $down (param $n i32) (param $traps i32)
    (call $quick)
    (if (local.get $n)
      (then (call $down (i32.sub (local.get $n) (i32.const 1)) (local.get $traps)))
      (else (call $nap) (if (local.get $traps) (then unreachable)))))
  (func $closer
    (drop (call $close (i32.const 99))) (drop (call $close (i32.const 98)))
    (drop (call $close (i32.const 0))))
  (func $main (export "_start")
    (call $closer) (drop (call $close (i32.const 97)))
    (call $down (i32.const 3) (i32.const 0))
    (call $down (i32.const 2) (i32.const 1))))"""

ASKER = """(module
  (import "host" "answer" (func $answer (result i32)))
  (func $down (param $n i32)
    (drop (call $answer))
    (if (i32.eqz (local.get $n)) (then unreachable))
    (call $down (i32.sub (local.get $n) (i32.const 1))))
  (func $work (export "work") (call $down (i32.const 499))))"""


def run(command, *arguments, nap_ns=20 * MS, options=()):
    argv = h.tapvm_run(h.wat(SLEEPER % nap_ns, "sleeper"), options=options)
    return launch(command, *arguments, argv=argv, status=134)


def rows(tracer, *keys):
    [report] = reports(tracer)
    assert report["lost"] == 0 and report["total"] == sum(row["calls"] for row in report["rows"])
    return {tuple(row[key] for key in ("function", *keys)) if keys else row["function"]: row
            for row in report["rows"]}


def tally(table):
    return {key: (row["calls"], row["errors"]) for key, row in table.items()}


@pytest.mark.parametrize("tier", ["interpreted", "compiled"])
@pytest.mark.parametrize("arguments", [[], ["--filter", "down,nap,quick"]])
def test_each_recursive_call_is_timed_by_itself_and_a_trap_is_an_error(arguments, tier):
    table = rows(run("calls", *arguments, options=["--tier", tier]))
    others = {} if arguments else {"main": (1, 1), "closer": (1, 0)}
    assert tally(table) == {"down": (7, 3), "nap": (2, 0), "quick": (7, 0), **others}
    # Every call of $down holds a whole nap, which one start time for each thread would miss.
    latency = table["down"]["latency"]
    assert latency["buckets"][0]["below_ns"] > 20 * MS and latency["sum_ns"] >= 7 * 20 * MS
    assert sum(bucket["count"] for bucket in latency["buckets"]) == 7
    assert latency["buckets"][-1]["from_ns"] <= latency["max_ns"]
    assert latency["max_ns"] < latency["buckets"][-1]["below_ns"]


def test_min_prints_only_the_slow_calls_innermost_first():
    lines = events(run("calls", "--min", "300ms", nap_ns=300 * MS))
    assert [(line["function"], line["depth"], line["unwound"]) for line in lines] == [
        ("nap", 6, False), *[("down", depth, False) for depth in (5, 4, 3, 2)],
        ("nap", 5, False), *[("down", depth, True) for depth in (4, 3, 2)], ("main", 1, True)]
    assert all(line["duration_ns"] >= 300 * MS for line in lines)


def test_a_full_map_spills_into_other_and_keeps_the_totals():
    tracer = run("calls", "--max-keys", "1")
    assert tally(rows(tracer)) == {"closer": (1, 0), "(other)": (17, 4)}
    assert "--max-keys" in tracer.stderr


def test_wasi_errors_have_names_and_callers():
    table = rows(run("hostcalls"))
    assert tally(table) == {"fd_close": (4, 3), "poll_oneoff": (2, 0)}
    assert table["fd_close"]["errors_by_name"] == {"EBADF": 3}
    assert table["poll_oneoff"]["latency"]["sum_ns"] >= 40 * MS
    assert tally(rows(run("hostcalls", "--by", "caller", "--filter", "close"), "caller")) == {
        ("fd_close", "closer"): (3, 2), ("fd_close", "main"): (1, 1)}


def test_the_errors_of_wasi_preview_0_have_names_too():
    module = h.wat("""(module
      (import "wasi_unstable" "fd_close" (func $close (param i32) (result i32)))
      (memory (export "memory") 1)
      (func (export "_start") (drop (call $close (i32.const 99)))))""")
    table = rows(launch("hostcalls", argv=h.tapvm_run(module)))
    assert table["fd_close"]["errors_by_name"] == {"EBADF": 1}


def test_hostcalls_filters_by_the_calling_module_and_warns_of_no_match():
    assert len(rows(run("hostcalls", "--module-filter", "sleeper"))) == 2
    tracer = run("hostcalls", "--module-filter", "sleper")
    assert rows(tracer) == {} and "near names: 'sleeper.wasm'" in tracer.stderr


def test_text_has_a_table_and_a_histogram_for_each_row():
    argv = h.tapvm_run(h.wat(SLEEPER % MS, "sleeper"))
    text = h.run([h.TAPSTAT, "hostcalls", "--", *argv], status=134).stdout
    assert text.startswith("6 host calls in ")
    assert re.search(r"^ +4 +3 .* fd_close  \(3 EBADF\)$", text, re.M)
    bars = re.findall(r" \.\. .* (\d+)  #+$", text.split("\npoll_oneoff\n")[1].split("\n\n")[0],
                      re.M)
    assert sum(map(int, bars)) == 2
    text = h.run([h.TAPSTAT, "hostcalls", "--min", "0", "--", *argv], status=134).stdout
    assert "fd_close from main  (EBADF)\n" in text and text.endswith("6 events, 0 lost\n")


def test_threads_and_an_embedders_functions_are_counted_apart(tmp_path):
    host = Threads(h.wat(ASKER), tmp_path)
    calls = attach("calls", "--filter", "down", "--by", "thread", "-p", host.vm_pid)
    hostcalls = attach("hostcalls", "--by", "thread", "-p", host.vm_pid)
    each = attach("hostcalls", "--min", "0", "-p", host.vm_pid)
    host.go()
    assert tally(rows(calls.wait(), "thread")) == {
        ("down", thread): (500, 500) for thread in host.threads}
    assert tally(rows(hostcalls.wait(), "import_module", "thread")) == {
        ("answer", "host", thread): (500, 0) for thread in host.threads}
    assert [line["result"] for line in events(each.wait())] == [-42] * 1500


def test_nothing_is_lost_between_intervals():
    vm = Worker()
    tracer = attach("calls", "--filter", "work", "-i", "10ms", "-p", vm.pid)
    while sum(report["total"] > 0 for report in reports(tracer)) < 3:
        vm.work(20)
    assert sum(report["total"] for report in reports(tracer.stop(status=0))) == vm.rounds - 1


@pytest.mark.parametrize("groups, cause", [("colour", "'colour'"), ("caller", "only hostcalls")])
def test_a_group_that_calls_lacks_is_bad_usage(groups, cause):
    assert cause in launch("calls", "--by", groups, argv=["true"], status=2).stderr
