"""Inlined frames, lines and Go's names in tapstat profile, stacks and memory."""

import os
import pty
import re
import select
from xml.etree import ElementTree

import pytest

import harness as h
from observing import launch, reports
from sampling import HZ, go_tool_pprof, stacks_now

pytestmark = pytest.mark.root

# It blocks in a recursion, so every sample of --wall has the same stack.
WAITER = """#include <wasi/api.h>
#define INLINE static inline __attribute__((always_inline))
volatile int kept; uint8_t byte; __wasi_size_t size;
INLINE void take(void) { kept = __wasi_fd_read(0, &(__wasi_iovec_t){&byte, 1}, 1, &size); }
INLINE void await(void) { take(); kept++; }
__attribute__((noinline)) void descend(int n);
INLINE void step(int n) { descend(n - 1); kept++; }
void descend(int n) {
    if (n) step(n);
    else await();
}
int main(int argc, char **argv) { descend(argc + 1); return kept; }
"""
STACK = ["descend", "step", "descend", "step", "descend", "await", "take"]
LINES = [9, 7, 9, 7, 10, 5, 4]


@pytest.fixture
def waiter():
    vm = h.start(h.tapvm_run(h.c(WAITER, "waiter")))
    h.wait_for(lambda: "blocked" in h.run([h.TAPSTAT, "stacks", "-p", vm.pid], status=None).stdout)
    return vm


def profile(vm, *arguments, **options):
    return h.run([h.TAPSTAT, "profile", "--wall", "-d", "200ms", "-p", vm.pid, *arguments],
                 **options)


def places(frame):
    return [(level["function"], level["line"]) for level in frame["inlined"]]


def rows_of(table):
    rows = re.findall(r"^ +([\d.]+)% +[\d,]+ +([\d.]+)% +[\d,]+  (.*)$", table, re.M)
    return {title: (float(own), float(total)) for own, total, title in rows}


def test_stacks_has_a_line_for_each_inlined_call_and_one_json_frame_for_them_all(waiter):
    text = h.run([h.TAPSTAT, "stacks", "-p", waiter.pid]).stdout
    shown = re.findall(r"^  #(\d+) +(\S+) +0x\w+ +(\w+) +\S*waiter\.c:(\d+)$", text, re.M)[:7]
    assert [(name, int(line)) for _, name, _, line in reversed(shown)] == list(zip(STACK, LINES))
    assert all((tier == "inlined") == (name != "descend") for _, name, tier, _ in shown)
    assert [int(number) for number, *_ in shown] == list(range(1, 8))
    [thread] = stacks_now("-p", waiter.pid)
    wasi, inner, outer, *_ = thread["frames"]
    assert "inlined" not in wasi and (inner["function"], inner["line"]) == ("descend", 4)
    assert places(inner) == [("take", 4), ("await", 5), ("descend", 10)]
    assert places(outer) == [("step", 7), ("descend", 9)]


def test_folded_stacks_and_flame_graphs_have_inlined_frames_which_filters_match(waiter):
    assert ";" + ";".join(STACK) + ";" in profile(waiter, "--filter", "=await").stdout
    assert profile(waiter, "--filter", "=awake").stdout == ""
    graph = ElementTree.fromstring(profile(waiter, "--filter", "=take", "--format", "svg").stdout)
    drawn = [frame.findtext("{*}text") for frame in graph.findall("{*}svg/{*}svg")]
    assert [name for name in drawn if name in STACK] == STACK


def test_by_line_splits_each_frame_and_gives_a_json_row_its_innermost_line(waiter):
    folded = profile(waiter, "--by", "line,thread", "--filter", "=take").stdout
    assert folded.startswith(f"[thread {waiter.pid}];")
    shown = re.findall(r";(\w+) at [^;]*waiter\.c:(\d+)", folded)[-7:]
    assert [(name, int(line)) for name, line in shown] == list(zip(STACK, LINES))
    [report] = h.json_lines(profile(waiter, "--by", "line", "--format", "json").stdout)
    row = max(report["rows"], key=lambda row: row["samples"])
    host, wasi, inner, *_ = row["frames"]
    assert host == {"function": "fd_read [host]"}
    assert (row["file"], row["line"]) == (wasi["file"], wasi["line"])
    assert inner["function"] == "descend" and places(inner)[0] == ("take", 4)


def test_by_line_without_lines_is_unknown_and_0():
    spin = h.wat("""(module (func (export "_start") (local $n i32) (loop (br_if 0
      (i32.lt_u (local.tee $n (i32.add (local.get $n) (i32.const 1))) (i32.const 30000000))))))""")
    [report] = h.json_lines(h.run([h.TAPSTAT, "profile", "--hz", HZ, "--by", "line", "--format",
                                   "json", "--", *h.tapvm_run(spin)]).stdout)
    assert {(row["file"], row["line"]) for row in report["rows"]} == {("unknown", 0)}


def test_a_table_counts_a_recursion_once_and_is_split_by_groups(waiter):
    table = ["--format", "table", "--filter", "=take"]
    rows = rows_of(profile(waiter, *table).stdout)
    assert next(iter(rows.items())) == ("fd_read [host]", (100, 100))
    assert rows["descend"] == rows["step"] == rows["take"] == (0, 100)
    rows = rows_of(profile(waiter, *table, "--by", "line").stdout)
    assert sorted(title.rpartition(":")[2] for title in rows if "descend" in title) == ["10", "9"]
    text = profile(waiter, *table, "--by", "process,thread", "--top", 1).stdout
    assert text.startswith(f"[process {waiter.pid}] [thread {waiter.pid}]\n")
    assert list(rows_of(text)) == ["fd_read [host]"] and re.search(r"\(\d+ more\)", text)
    assert "add --format table" in profile(waiter, "--top", 1, status=2).stderr


def test_only_folded_text_on_a_terminal_ends_with_a_hint(waiter):
    controller, terminal = pty.openpty()
    try:
        profile(waiter, "--filter", "=take", "-o", os.ttyname(terminal))
        shown = b""
        while not shown.endswith(b"--format table.\r\n"):
            assert select.select([controller], [], [], h.LIMIT_SECONDS)[0]
            shown += os.read(controller, 4096)
    finally:
        os.close(terminal)
        os.close(controller)
    piped = profile(waiter)
    assert b";take;" in shown and "--format table" not in piped.stdout + piped.stderr


@pytest.mark.go
def test_a_profile_of_go_has_gos_names_in_text_and_both_in_json():
    vm = h.start(h.tapvm_run(h.go(h.ROOT / "tests/e2e/guests/goroutines.go"), "block"))
    vm.wait_for_line("^ready$")
    lock, linked = "internal/sync.(*Mutex).lockSlow", "internal_sync.__Mutex_.lockSlow"
    folded = profile(vm, "--filter", "=sync.(*Mutex).Lock").stdout
    assert f";sync.(*Mutex).Lock;internal/sync.(*Mutex).Lock;{lock};" in folded
    for spelling in (lock, linked):
        [report] = h.json_lines(profile(vm, "--filter", spelling, "--format", "json").stdout)
        assert (linked, lock) in [(frame["function"], frame.get("source_name"))
                                  for frame in report["rows"][0]["frames"]]


@pytest.mark.go
@pytest.mark.time_limit(400)  # Go builds the tool at its first use
def test_pprof_has_inlined_calls_as_the_lines_of_one_location(waiter, tmp_path):
    profile(waiter, "--filter", "=take", "--by", "line", "-o", tmp_path / "out.pprof")
    traces = go_tool_pprof("-traces", tmp_path / "out.pprof")
    shown = re.findall(r"^ +(\w+)( \(inline\))?$", traces, re.M)
    assert [(name, bool(mark)) for name, mark in reversed(shown) if name in STACK] == [
        (name, name != "descend") for name in STACK]


HOARDER = """#include <vector>
#define INLINE static inline __attribute__((always_inline))
std::vector<char> *volatile kept;
INLINE void cache() { kept = new std::vector<char>(3 << 20); }
INLINE void journal() { kept = new std::vector<char>(1 << 20); }
__attribute__((noinline)) void serve() {
    cache();
    journal();
}
int main() { for (int i = 0; i < 4; i++) serve(); }
"""


def test_memory_tells_apart_functions_that_were_inlined_into_one():
    argv = h.tapvm_run(h.cxx(HOARDER, "hoarder"))
    text = h.run([h.TAPSTAT, "memory", "--", *argv]).stdout
    assert re.findall(r"(\w+)\(\) at \S*hoarder\.cpp:(\d+)", text) == [
        ("cache", "4"), ("serve", "7"), ("journal", "5"), ("serve", "8")]
    [report] = reports(launch("memory", "--filter", "journal", argv=argv))
    [row] = report["rows"]
    assert (row["function"], row["line"]) == ("serve()", 5)
    assert places(row) == [("journal()", 5), ("serve()", 8)]
    [frame] = [frame for frame in row["stack"] if frame["id"] == row["id"]]
    assert places(frame)[-2:] == places(row) and "std::" in places(frame)[0][0]
    [report] = reports(launch("memory", "--skip", "cache,journal", argv=argv))
    assert (report["rows"][0]["line"], report["rows"][0].get("inlined")) == (7, None)


def test_memory_of_a_stripped_module_has_its_lines_from_symbols(tmp_path):
    whole, stripped = h.cxx(HOARDER, "hoarder"), tmp_path / "stripped.wasm"
    h.run(["wasm-strip", whole, "-o", stripped])
    [report] = reports(launch("memory", "--symbols", whole, argv=h.tapvm_run(stripped)))
    assert [places(row) for row in report["rows"][:2]] == [[("cache()", 4), ("serve()", 7)],
                                                           [("journal()", 5), ("serve()", 8)]]
