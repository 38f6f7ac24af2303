"""tapstat hist: what it counts, and how it groups, filters and names."""

import hashlib
import json
import re

import pytest

import harness as h
from observing import (XORS, Worker, attach, counts, launch, one_round, probes_on, reports,
                       with_function_names, work_function, xors)

pytestmark = pytest.mark.root

WORKED_EXAMPLE = h.ROOT.parent / "shared/counts"

NESTED = """(module
  (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
  (memory (export "memory") 1)
  (table funcref (elem $inner))
  (func $inner (param $n i32) (result i32)
    (if (i32.eqz (local.get $n)) (then %s))
    (block $odd (block $even (br_table $even $odd (i32.and (local.get $n) (i32.const 1))))
      (return (select (i32.const 1) (i32.const 2) (local.get $n))))
    (i32.mul (local.get $n) (i32.const 3)))
  (func $middle (param $n i32) (result i32)
    (i32.add (call_indirect (param i32) (result i32) (local.get $n) (i32.const 0)) (i32.const 1)))
  (func $main (export "_start") (local $n i32)
    (local.set $n (i32.const 50))
    (loop $again
      (drop (call $middle (local.get $n)))
      (br_if $again (i32.ge_s (local.tee $n (i32.sub (local.get $n) (i32.const 1)))
                              (i32.const 0))))))"""

THREE_FUNCTIONS = f"""(module $shop
  {work_function("parse", 10)} {work_function("parse_header", 20)} {work_function("render", 40)}
  (func $main (export "_start") (call $parse) (call $parse_header) (call $render)))"""


def hist(module, *arguments, status=0, options=()):
    return launch("hist", *arguments, argv=h.tapvm_run(module, options=options), status=status)


def module_of_workers(count):
    """Function N executes N + 1 `i32.xor`. It has no names."""
    functions = "".join(work_function(f"f{n}", n + 1) for n in range(count))
    calls = "".join(f"(call $f{n})" for n in range(count))
    return h.wat(f'(module {functions} (func (export "_start") {calls}))', flags=())


@pytest.mark.parametrize("ending, status", [
    ("nop", 0),
    ("(drop (i32.div_u (i32.const 1) (local.get $n))) nop", 134),
    ("(drop (i32.load (i32.const -1))) nop", 134),
    ("(call $exit (i32.const 7)) nop", 7),
], ids=["return", "division", "memory", "proc_exit"])
def test_batches_equal_single_events_however_nested_calls_end(ending, status, tier):
    module = h.wat(NESTED % ending)
    batched, each = (counts(reports(hist(module, "--by", "function", *more, status=status)),
                            "function", "opcode") for more in ([], ["--each"]))
    assert batched == each
    assert batched["middle", "call_indirect"] == 51
    assert batched["middle", "i32.add"] == (50 if status else 51)


if WORKED_EXAMPLE.is_dir():
    @pytest.mark.parametrize("more", [[], ["--each"]], ids=["batches", "each"])
    def test_the_worked_example_gives_its_counts(more, tier):
        tracer = hist(h.wat(WORKED_EXAMPLE / "control.wat"), *more, status=134,
                      options=["--invoke", "main"])
        expected = json.loads((WORKED_EXAMPLE / "control.json").read_text())
        assert counts(reports(tracer), "opcode") == expected


def test_every_group_is_a_key_of_each_row(tier):
    source = """
      __attribute__((noinline)) int mix(volatile int *x) { return *x ^ 12345; }
      int main(void) { volatile int x = 12345; return mix(&x); }"""
    groups = "process,module,language,source,thread,tier,function"
    [report] = reports(hist(h.c(source, "mixer"), "--by", groups, "--filter", "=mix"))
    [row] = [row for row in report["rows"] if row["opcode"] == "i32.xor"]
    assert (row["function"], row["module"], row["count"]) == ("mix", "mixer.wasm", 1)
    assert row["source"].endswith("mixer.c") and row["language"] == "C"
    assert row["tier"] == tier and row["thread"] > 0 and row["pid"] > 0


@pytest.mark.parametrize("arguments, expected", [
    (["--filter", "parse"], 30),
    (["--filter", "parse,~header"], 10),
    (["--module-filter", "shop"], 70),
    (["--module-filter", "~shop"], 0),
])
def test_filters_apply_without_grouping(arguments, expected):
    assert xors(hist(h.wat(THREE_FUNCTIONS), *arguments)) == expected


def test_a_filter_that_matches_nothing_shows_near_names():
    tracer = hist(h.wat(THREE_FUNCTIONS), "--filter", "rendre")
    assert reports(tracer)[0]["total"] == 0
    assert re.search("warning: .*'rendre'.*'render'", tracer.stderr)


def test_the_total_is_taken_before_top():
    module = h.wat(THREE_FUNCTIONS)
    [whole], [top] = reports(hist(module)), reports(hist(module, "--top", "2"))
    assert top["rows"] == whole["rows"][:2]
    assert top["total"] == whole["total"] == sum(row["count"] for row in whole["rows"])


def test_text_has_counts_and_percentages():
    text = h.run([h.TAPSTAT, "hist", "--", *h.tapvm_run(one_round())]).stdout
    assert re.search(r"^(?=.*i32\.xor)(?=.* 1,000 )(?=.*\d%)", text, re.MULTILINE), text


def test_long_duplicate_and_odd_names_are_whole_and_apart(tmp_path):
    names = [b"a" * 250 + b"b" * 50, b"a" * 250 + b"c" * 50, b"twin", b"twin", b"x" * 63,
             b"y" * 511, b"z" * 16384, 'q"\n\x1b\u6f22'.encode(), "\u6f22".encode() * 9000]
    module = with_function_names(module_of_workers(len(names)), names, tmp_path)
    rows = counts(reports(hist(module, "--by", "function")), "function", "id", opcode="i32.xor")
    shown = {count: name for (name, _), count in rows.items()}
    assert [shown[n + 1] for n in range(7)] == [name.decode() for name in names[:7]]
    assert shown[8] == 'q"\\x0a\\x1b\u6f22'
    assert re.fullmatch("\u6f22{5000,}\\.\\.\\.", shown[9])


def test_a_name_on_a_page_that_was_never_touched_is_right_at_the_first_hit(tmp_path):
    names = [b"f%d_" % n + b"." * 8000 for n in range(40)]
    module = with_function_names(module_of_workers(len(names)), names, tmp_path)
    tracer = hist(module, "--by", "function", "--each")
    assert xors(tracer, "function") == {name.decode(): n + 1 for n, name in enumerate(names)}


@pytest.mark.parametrize("flags, name", [(("--debug-names",), "work"), ((), "func[2]")])
def test_function_numbers_count_imports(flags, name):
    module = h.wat(f"""(module
      (import "wasi_snapshot_preview1" "proc_exit" (func (param i32)))
      (import "wasi_snapshot_preview1" "sched_yield" (func (result i32)))
      (memory (export "memory") 1)
      {work_function()} (func (export "_start") (call $work)))""", flags=flags)
    rows = counts(reports(hist(module, "--by", "function")), "function", "id", opcode="i32.xor")
    assert [(shown, int(id, 16) & 0xFFFFFFFF) for shown, id in rows] == [(name, 2)]


def test_a_full_map_spills_into_other_and_keeps_the_total():
    module = module_of_workers(40)
    [whole] = reports(hist(module, "--by", "function"))
    tracer = hist(module, "--by", "function", "--max-keys", "16")
    [spilled] = reports(tracer)
    assert spilled["total"] == whole["total"] == sum(row["count"] for row in spilled["rows"])
    assert len(spilled["rows"]) == 17 and spilled["rows"][-1]["function"] == "(other)"
    assert all(row in whole["rows"] for row in spilled["rows"][:-1])
    assert re.search("warning: .*full.*--max-keys", tracer.stderr)


@pytest.mark.parametrize("more", [[], ["--each"]], ids=["batches", "each"])
def test_nothing_is_lost_between_intervals(more, tier):
    vm = Worker()
    tracer = attach("hist", "-p", vm.pid, "-i", "10ms", *more)
    while sum(report["total"] > 0 for report in reports(tracer)) < 10:
        vm.work(5)
    assert xors(tracer.stop(status=0)) == (vm.rounds - 1) * XORS


def test_attaching_and_detaching_leave_the_result_alone(tier):
    source = """
      #include <poll.h>
      #include <stdio.h>
      __attribute__((noinline)) unsigned step(unsigned x) { return (x * 1103515245u + 1) ^ 5; }
      int main(void) {
          struct pollfd input = {0, POLLIN, 0};
          volatile unsigned seed = 1;
          unsigned first = 0;
          do {
              unsigned x = seed;
              for (int i = 0; i < 100000; i++) x = step(x);
              if (!first) printf("%u\\n", first = x), fflush(stdout);
              if (x != first) return 1;
          } while (poll(&input, 1, 0) == 0);
      }"""
    vm = h.start(h.tapvm_run(h.c(source)))
    vm.wait_for_line(r"\d")
    for more in ([], ["--each"], ["--by", "function"], []):
        tracer = attach("hist", "-p", vm.pid, "-i", "50ms", *more)
        tracer.wait_until(lambda: xors(tracer) > 0)
        tracer.stop(status=0)
        assert probes_on(vm.pid) == set()
    vm.send("\n")
    vm.wait(status=0)


@pytest.mark.workloads
@pytest.mark.time_limit(600)
def test_esbuild_minifies_alike_while_hist_comes_and_goes():
    with open(h.workload("tsc"), "rb") as source:
        vm = h.start(h.tapvm_run(h.workload("esbuild"), "--minify"), stdin=source)
    vm.wait_until(lambda: h.run([h.TAPSTAT, "doctor", "-p", vm.pid], status=None).returncode == 0)
    totals = []
    while vm.returncode is None and len(totals) < 6:
        tracer = h.run([h.TAPSTAT, "hist", "--by", "function", "--top", "1", "--format", "json",
                        "-d", "300ms", "-p", vm.pid], status=None)
        assert "(other)" not in tracer.stderr
        totals += [report["total"] for report in reports(tracer)]
    assert sum(total > 0 for total in totals) >= 3
    assert hashlib.sha256(vm.wait(timeout=500).stdout_bytes).hexdigest() == (
        "6c335d9a7f9b4a4d236c88159798c5e12ab3edaebb9ffd0df6c3e5fbba27bf50")


def test_repeated_groups_add_up():
    result = launch("hist", "--by", "function", "--by", "module", argv=h.tapvm_run(one_round()))
    assert counts(reports(result), "function", "module", opcode="i32.xor") == {
        ("work", "once.wasm"): XORS}
    vm = Worker()
    result = h.run([h.TAPSTAT, "profile", "--wall", "--by", "process", "--by", "thread", "-d",
                    "300ms", "-p", vm.pid])
    assert f"[process {vm.pid}];[thread {vm.pid}];main" in result.stdout
