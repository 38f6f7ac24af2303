"""tapstat memory: sizes, limits, and who made a memory grow."""

import re

import pytest

import harness as h
from capping import capped
from observing import launch, reports

pytestmark = pytest.mark.root

PAGE = 65536

GROWER = """(module (memory 1 10)
  (func $sbrk (param i32) (drop (memory.grow (local.get 0))))
  (func $xmalloc (param i32) (call $sbrk (local.get 0)))
  (func $leak (call $sbrk (i32.const 2)) (call $sbrk (i32.const 3)) (call $sbrk (i32.const 0)))
  (func $wrapped (call $xmalloc (i32.const 1)))
  (func $greedy (drop (memory.grow (i32.const 100))))
  (func $main (export "_start") (call $leak) (call $wrapped) (call $greedy)))"""

LEAKS = {
    "c": (h.c, """#include <stdlib.h>
        void *volatile kept;
        __attribute__((noinline)) void remember(void) { kept = calloc(1, 100000); }
        int main(void) { for (int i = 0; i < 100; i++) remember(); }"""),
    "cxx": (h.cxx, """#include <vector>
        std::vector<long> kept;
        __attribute__((noinline)) void remember(long n) { kept.push_back(n); }
        int main() { for (long i = 0; i < 1000000; i++) remember(i); }"""),
    "rust": (h.rust, """#[inline(never)]
        fn remember(kept: &mut Vec<u64>, n: u64) { kept.push(n) }
        fn main() { let mut kept = Vec::new(); for n in 0..1000000 { remember(&mut kept, n) } }"""),
    "go": (h.go, """package main
        var kept [][]byte
        //go:noinline
        func remember() { kept = append(kept, make([]byte, 1000000)) }
        func main() { for i := 0; i < 40; i++ { remember() } }"""),
}


def memory(module, *arguments, options=()):
    [report] = reports(launch("memory", *arguments, argv=h.tapvm_run(module, options=options)))
    assert report["lost"] == 0
    return report


def growth(report):
    return [(row["function"], row["grown_bytes"] // PAGE, row["grows"], row["refused"])
            for row in report["rows"]]


@pytest.mark.parametrize("tier", ["interpreted", "compiled"])
def test_growth_counts_for_the_allocators_caller(tier):
    report = memory(h.wat(GROWER, "grower"), options=["--tier", tier])
    assert growth(report) == [("leak", 5, 2, 0), ("xmalloc", 1, 1, 0), ("greedy", 0, 0, 1)]
    assert [frame["function"] for frame in report["rows"][1]["stack"]] == [
        "sbrk", "xmalloc", "wrapped", "main"]
    assert (report["grown_bytes"], report["refused"]) == (6 * PAGE, 1)
    [module] = report["modules"]
    assert (module["module"], module["memory_bytes"], module["limit_bytes"]) == (
        "grower.wasm", 7 * PAGE, 10 * PAGE)


def test_skip_names_more_allocators_and_a_filter_picks_among_the_callers():
    report = memory(h.wat(GROWER), "--skip", "xmalloc", "--filter", "~leak", "--top", "1")
    assert growth(report) == [("wrapped", 1, 1, 0)]
    assert (report["grown_bytes"], report["refused"]) == (PAGE, 1)


@pytest.mark.parametrize("language", ["c", "cxx", "rust", pytest.param("go", marks=pytest.mark.go)])
def test_a_leak_is_found_past_each_languages_allocator(language):
    compiler, source = LEAKS[language]
    report = memory(compiler(source))
    assert "remember" in report["rows"][0]["function"]
    assert report["rows"][0]["grown_bytes"] > report["grown_bytes"] * 0.8


def test_text_leads_to_the_source_line():
    argv = h.tapvm_run(h.c(LEAKS["c"][1], "leak"), options=["--max-memory", "4M"])
    text = h.run([h.TAPSTAT, "memory", "--", *argv]).stdout
    assert re.search(r" 4 MiB +[\d.]+% .* leak\.wasm$", text, re.M)
    assert re.search(r"MiB +\d+ +[1-9]\d* +remember at \S*leak\.c:3\n +from \w+ at \S*leak\.c:4",
                     text)


def test_a_stack_deeper_than_the_probe_carries_keeps_its_innermost_frames():
    module = h.wat("""(module (memory 0)
      (func $deep (param $n i32)
        (if (local.get $n) (then (call $deep (i32.sub (local.get $n) (i32.const 1)))))
        (drop (memory.grow (i32.const 1))))
      (func (export "_start") (call $deep (i32.const 99))))""")
    report = memory(module)
    assert growth(report) == [("deep", 100, 100, 0)] and len(report["rows"][0]["stack"]) == 32


@pytest.mark.parametrize("form", ["text", "json"])
def test_a_long_name_in_many_stacks_takes_memory_once(form):
    count, name = 300, "n" * 16000
    grow = "(func (drop (memory.grow (i32.const 1))))"
    calls = "".join(f"(call {index})" for index in range(count))
    module = h.wat(f"""(module (memory 1) {grow * count}
      (func ${name} (param $depth i32)
        (if (local.get $depth)
          (then (call {count} (i32.sub (local.get $depth) (i32.const 1))))
          (else {calls})))
      (func (export "_start") (call {count} (i32.const 30))))""", "long")
    argv = [h.TAPSTAT, "memory", "--format", form, "-o", "/dev/null", "--",
            *h.tapvm_run(module)]
    h.run(capped(argv, megabytes=128, cpu_seconds=30))
