"""tapstat calls with --show, --where, --key and --stack."""

import json
import re
import urllib.request

import pytest

import harness as h
from observing import Worker, attach, events, launch, reports

pytestmark = pytest.mark.root

MS = 10**6
END = 65536
GO_GUEST = h.ROOT / "tests/e2e/guests/values.go"

# Makes its CALLS for each byte of input, and echoes the byte.
GUEST = r"""(module
  (import "wasi_snapshot_preview1" "fd_read" (func $read (param i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
  (memory (export "memory") 1)
  (data (i32.const 0) "\10\00\00\00\01\00\00\00")
  (data (i32.const 32) "acme\00") (data (i32.const 40) "globex\00")
  (data (i32.const 48) "a.csv\00") (data (i32.const 56) "\1b[2J\ff\"\0a\00")
  (data (i32.const 64) "\fe\ff\ff\ff\ff\ff\ff\ff") (data (i32.const 72) "\cd\cc\cc\3d")
  (data (i32.const 1024) "LONG\c3\a9z\00") (data (i32.const 65532) "tail")
  (func $use (param i32 i64 f32 f64) (result i32) (i32.sub (i32.const 0) (local.get 0)))
  (func $one (param i32) (drop (call $use (local.get 0) (i64.const 0) (f32.const 0) (f64.const 0))))
  (func $fill (param $to i32) (result i32 i64)
    (i32.store (local.get $to) (i32.const 0x77656e)) (local.set $to (i32.const 0))
    (i32.const 3) (i64.const 9))
  (func $down (param $n i32) (result i32)
    (if (i32.eq (local.get $n) (i32.const -1)) (then unreachable))
    (if (result i32) (i32.eqz (local.get $n)) (then (i32.const 0))
      (else (i32.add (call $down (i32.sub (local.get $n) (i32.const 1))) (i32.const 10)))))
  (func $left (call $one (i32.const 32)))
  (func $right (call $one (i32.const 32)) (call $one (i32.const 40)))
  (func $round CALLS)
  (func $main (export "_start")
    (loop $next
      (drop (call $read (i32.const 0) (i32.const 0) (i32.const 1) (i32.const 8)))
      (if (i32.load (i32.const 8)) (then
        (call $round)
        (drop (call $write (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 8)))
        (br $next))))))""".replace("LONG", "x" * 255)

ACME, GLOBEX, CSV, NASTY, LONG, TAIL, BAD = 32, 40, 48, 56, 1024, END - 4, -1
TEXTS = [ACME, GLOBEX, CSV, NASTY, LONG, TAIL, BAD]


def call(function, *arguments):
    return f"(call ${function} {' '.join(f'(i32.const {number})' for number in arguments)})"


def use(i32, i64=0, f32=0, f64=0):
    return (f"(drop (call $use (i32.const {i32}) (i64.const {i64}) (f32.const {f32})"
            f" (f64.const {f64})))")


def command(*calls):
    return h.tapvm_run(h.wat(GUEST.replace("CALLS", " ".join(calls)), "values"))


def once(calls, *arguments, function="use", status=0):
    """One round of a launched guest, whose echo is kept out of the tracer's output."""
    argv = ["sh", "-c", 'exec "$@" >/dev/null', "sh", *command(*calls)]
    return launch("calls", "--filter", f"={function}", *arguments, argv=argv, input=".",
                  status=status)


def shown(tracer):
    return [list(line["values"].values()) for line in events(tracer)]


def rows_of(tracer):
    [report] = reports(tracer)
    assert report["lost"] == 0
    return report["rows"]


def callers(line):
    return tuple(frame["function"] for frame in line["frames"])


def test_show_reads_arguments_results_and_memory_of_a_running_process(tier):
    expected = {"arg0": 64, "arg1": -2**63, "arg2": 0.1, "arg3": "-inf", "arg4": None, "ret": -64,
                "u8(arg0)": 254, "u16(arg0)": 65534, "u32(arg0)": 2**32 - 2, "i32(arg0)": -2,
                "u64(arg0)": str(2**64 - 2), "i64( arg0 )": -2, "f32(arg0 + 8)": 0.1,
                "f64(arg0)": "nan", "str(arg0 - 0x20)": "acme", "str(40, 4)": "glob",
                "hex(arg0, u8(4))": "fe", "str(56)": r'\x1b[2J\xff"\x0a'}
    guest = Worker(argv=command(use(64, -2**63, 0.1, "-inf")))
    tracer = attach("calls", "-p", guest.pid, "--filter", "=use", "--show", ", ".join(expected))
    guest.work(2)
    lines = events(tracer.stop(status=0))
    for line in lines:
        line["values"]["f64(arg0)"] = line["values"]["f64(arg0)"].lstrip("-")[:3]
    assert [line["values"] for line in lines] == [expected] * 2
    assert {"time_ns", "unix_ns", "duration_ns", "pid", "thread", "depth"} <= set(lines[0])


def test_what_lies_outside_the_memory_is_null_and_long_text_is_cut_between_characters():
    tracer = once(map(use, [TAIL, TAIL + 1, BAD, LONG]), "--show",
                  "u32(arg0), str(arg0), str(arg0, 4), u8(arg0 + 40), hex(0, arg0)")
    assert [values[:4] for values in shown(tracer)] == [
        [0x6c696174, None, "tail", None], [None] * 4, [None] * 4,
        [0x78787878, "x" * 255 + "...", "xxxx", 0x78]]
    assert [line.get("cut") for line in events(tracer)] == [
        ["hex(0, arg0)"], ["hex(0, arg0)"], None, ["str(arg0)", "hex(0, arg0)"]]


def test_only_what_depends_on_ret_is_read_at_the_return(tier):
    tracer = once([call("fill", ACME), "drop drop"], "--show", "arg0, str(arg0), str(arg0, ret)",
                  "--show", "ret", function="fill")
    assert shown(tracer) == [[ACME, "acme", "new", 3]]


def test_each_recursive_call_has_its_own_values_and_an_unwound_one_has_no_ret(tier):
    tracer = once([call("down", 2), "drop", call("down", -1), "drop"], "--show", "arg0, ret",
                  function="down", status=134)
    assert shown(tracer) == [[0, 0], [1, 10], [2, 20], [-1, None]]


NUMBERS = [use(-1, -2**63, -0.0, "nan"), use(0, 2**63 - 1, 0.1, -2.5), use(64, 5, 3, "inf")]


@pytest.mark.parametrize("calls, expected", [
    (NUMBERS, {
        ("arg0 == -1",): [-1], ("arg0==0xffffffff",): [-1], ("arg0 != 0",): [-1, 64],
        ("arg0 < 0",): [-1], ("arg0 <= 0",): [-1, 0], ("arg0 > -0.5",): [0, 64],
        ("ret >= 0",): [-1, 0], ("arg1 > 9223372036854775806",): [0], ("arg1 < -1e30",): [],
        ("u64(arg0) > 9223372036854775807",): [64], ("u8(arg0) > -1",): [0, 64],
        ("arg2 == 0",): [-1], ("arg2 == 0.1",): [0], ("arg3 < 0",): [0], ("arg3 > -3",): [0, 64],
        ("arg3 != -2.5",): [-1, 64], ("arg0 >= 0", "arg1 < 6"): [64]}),
    ([use(address) for address in TEXTS], {
        ("str(arg0) == acme",): [ACME], ("str(arg0) == 'acm'",): [],
        ('str(arg0) != "acme"',): [GLOBEX, CSV, NASTY, LONG],
        (r'str(arg0) == "\x1b[2J\xff\"\n"',): [NASTY], ("str(arg0) ~ lob",): [GLOBEX],
        ("str(arg0) ~ *.csv, =acme",): [ACME, CSV], ("str(arg0) ~ a*, ~*.*",): [ACME],
        ("str(arg0) ~ ~x",): [ACME, CSV, NASTY], (r"str(arg0) ~ \x1b",): [NASTY],
        (f"str(arg0) ~ {'x' * 255}*",): [LONG], (r"str(arg0) ~ *x\xc3",): [],
        ("hex(arg0, 2) == 1B5b",): [NASTY], ("str(arg0) == null",): [TAIL, BAD],
        ("str(arg0, 4) != null", "arg0 > 1024"): [TAIL]})], ids=["numbers", "texts"])
def test_each_of_many_tracers_gets_the_calls_that_pass_its_own_conditions(calls, expected):
    guest = Worker(argv=command(*calls))
    tracers = {conditions: h.start([h.TAPSTAT, "calls", "-p", guest.pid, "--format", "json",
                                    "--filter", "=use", "--show", "arg0",
                                    *(f"--where={condition}" for condition in conditions)])
               for conditions in expected}
    for tracer in tracers.values():
        tracer.wait_for_line("^tapstat: attached", stream="stderr")
    guest.work(1)
    guest.close_input()
    assert {conditions: [values[0] for values in shown(tracer.wait())]
            for conditions, tracer in tracers.items()} == expected


def test_key_sums_by_the_text_and_not_by_its_address():
    calls = [use(ACME), use(GLOBEX), use(CSV), use(BAD), use(ACME), use(NASTY)]
    rows = rows_of(once(calls, "--key", "str(arg0, 1)", "--where", "arg0 != 56", "--by", "thread"))
    assert {row["key"]: (row["calls"], row["latency"]["count"]) for row in rows} == {
        "a": (3, 3), "g": (1, 1), None: (1, 1)}
    assert all(row["thread"] for row in rows)


def test_keys_past_the_limit_go_to_other():
    tracer = once(map(use, [1, 2, 3, 4, 1]), "--key", "ret", "--max-keys", "2")
    assert {(row["function"], row.get("key")): row["calls"] for row in rows_of(tracer)} == {
        ("use", -1): 2, ("use", -2): 1, ("(other)", None): 2}
    assert "--max-keys" in tracer.stderr


def test_stack_gives_a_row_for_each_stack_and_key_even_after_the_process_has_gone(tier):
    rows = rows_of(once(["(call $left) (call $right)"], "--stack", "--key", "str(arg0)"))
    assert sorted((row["key"], callers(row), row["calls"]) for row in rows) == [
        (key, ("use", "one", caller, "round", "main"), 1)
        for key, caller in [("acme", "left"), ("acme", "right"), ("globex", "right")]]
    assert {row["frames"][0]["tier"] for row in rows} == {tier}


def test_a_line_has_its_key_and_stack_and_a_deep_stack_is_marked():
    lines = events(once([call("down", 70), "drop"], "--min", "0", "--stack", "--key", "arg0",
                        function="down"))
    assert [line["key"] for line in lines] == list(range(71)) and "values" not in lines[0]
    assert callers(lines[0]) == ("down",) * 64 and lines[0]["truncated"]
    assert callers(lines[-1]) == ("down", "round", "main") and "truncated" not in lines[-1]


def test_each_interval_has_its_own_keys_and_stacks():
    guest = Worker(argv=command("(call $left)"))
    tracer = attach("calls", "-p", guest.pid, "--filter", "=use", "--stack", "-i", "50ms")

    def rows():
        return [row for report in reports(tracer) for row in report["rows"]]
    for rounds in 1, 2:
        guest.work(1)
        tracer.wait_until(lambda: len(rows()) == rounds)
    assert [(callers(row)[2], row["calls"]) for row in rows()] == [("left", 1)] * 2


@pytest.mark.parametrize("option", ["--show", "--key"])
def test_guest_text_stays_text_in_a_terminal(option):
    tracer = once([use(NASTY), use(LONG)], option, "str(arg0)", "--stack", "--format", "text")
    assert r'use  str(arg0)="\x1b[2J\xff\"\x0a"' in tracer.stdout
    assert f'str(arg0)="{"x" * 255}"...' in tracer.stdout
    assert "#1    round" in tracer.stdout and "\x1b" not in tracer.stdout


def test_no_value_appears_unless_it_is_shown():
    tracer = once([use(ACME)], "--where", "str(arg0) ~ ac", "--min", "0", "--stack")
    assert len(events(tracer)) == 1 and "acme" not in tracer.stdout


@pytest.mark.parametrize("option, text, complaint", [
    ("--show", "arg0,str(arg0", "expected ')', at column 14"),
    ("--show", "", "expected an expression"), ("--show", "arg0 arg1", "at column 6"),
    ("--show", "u33(arg0)", "unknown function"), ("--show", "hex(arg0)", "a length"),
    ("--show", "arg0 + arg1", "whole number, such as 8 or 0x10, at column 8"),
    ("--show", "u8(str(arg0))", "a number is needed, at column 4"),
    ("--show", "arg0 + 99999999999999999999", "too large"),
    ("--show", "(" * 17 + "arg0" + ")" * 17, "nested over 16 deep"),
    ("--show", "arg0" + "+1" * 16, "nested over 16 deep"),
    ("--show", "a" * 1025, "longer than 1024 bytes"),
    ("--show", "arg0," * 33, "at most 32 values"), ("--show", "\x1b", r"of '\x1b'"),
    ("--key", "arg0, arg1", "at column 5"), ("--key", "args", "only --show"),
    ("--where", "arg0 = 1", "expected ==, !=, <, <=, >, >= or ~, at column 6"),
    ("--where", "arg0 == acme", "gives a number"), ("--where", "ret <", "expected a number"),
    ("--where", "str(arg0) < 5", "only with ==, != and ~"),
    ("--where", "str(arg0) == 'a", "never closed, at column 14"),
    ("--where", "ret > 0 && ret < 9", "repeat --where"),
    ("--where", "hex(arg0, 1) == f", "pairs of hexadecimal digits"),
    ("--where", "str(arg0) ~ " + "x" * 320, "longer than")], ids=lambda text: text[:20])
def test_a_bad_expression_is_refused_before_the_command_runs(option, text, complaint, tmp_path):
    tracer = h.run([h.TAPSTAT, "calls", option, text, "--", "touch", tmp_path / "ran"], status=None)
    assert tracer.returncode and complaint in tracer.stderr and not (tmp_path / "ran").exists()


@pytest.mark.go
@pytest.mark.parametrize("tier, release", indirect=["tier"], argvalues=[
    ("compiled", None), *(("interpreted", release) for release in h.GO_RELEASES)])
def test_go_arguments_are_frame_words_and_ret_is_the_first_result(tier, release):
    guest = Worker(argv=h.tapvm_run(h.go(GO_GUEST, release=release)))
    numbers = attach("calls", "-p", guest.pid, "--filter", "main.do*,~Yield,~func", "--show",
                     "arg0, arg1, ret")
    texts = attach("calls", "-p", guest.pid, "--filter", "=main.doYield", "--show",
                   "str(arg0, arg1), arg2, ret", "--stack")
    guest.work(1)
    guest.close_input()
    assert {line["function"]: list(line["values"].values()) for line in events(numbers.wait())} == {
        "main.doSum": [40, -42, -2], "main.doSmall": [-7, None, 1], "main.doNarrow": [21, None, -7],
        "main.doHalf": [5, None, 2.5], "main.doNothing": [9, None, None],
        "main.doPanic": [3, None, None], "main.doRecover": [3, None, 1],
        "main.doMany": [1, 2, None]}
    assert sorted(shown(texts.wait())) == [["a", 0, 1], ["bb", 1, 12], ["ccc", 2, 23]]
    assert {callers(line)[:2] for line in events(texts)} == {("main.doYield", "main.main.func1")}


@pytest.mark.go
def test_the_arguments_of_an_unknown_go_release_are_null_and_not_where_to_resume(tmp_path):
    module = tmp_path / "future.wasm"
    module.write_bytes(re.sub(rb"go1\.\d\d", b"go1.99", h.go(GO_GUEST).read_bytes()))
    guest = Worker(argv=h.tapvm_run(module))
    tracer = attach("calls", "-p", guest.pid, "--filter", "=main.doSum", "--show", "arg0, ret")
    guest.work(1)
    assert shown(tracer.stop(status=0)) == [[None, None]] and "warning" in tracer.stderr


@pytest.mark.go
def test_the_tenant_whose_requests_are_slow_in_a_running_go_service_is_named():
    module = h.go(h.ROOT / "docs/examples/guests/shop.go")
    shop = h.start(h.tapvm_run(module, options=["--listen", "127.0.0.1:0"]))
    port = shop.wait_for_line(r"127\.0\.0\.1:(\d+)", stream="stderr")[1]
    client = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def ask(tenant):
        return json.load(client.open(f"http://127.0.0.1:{port}/orders/{tenant}"))
    ask("acme")
    orders = ["-p", shop.pid, "--filter", "=main.(*Shop).Orders"]
    sums = attach("calls", *orders, "--key", "str(arg1, arg2)")
    slow = attach("calls", *orders, "--show", "str(arg1, arg2), ret", "--min", "30ms", "--where",
                  "ret > 10")
    answers = {tenant: ask(tenant) for tenant in ["acme", "globex", "initech"] * 3}
    rows = {row["key"]: row for row in rows_of(sums.stop(status=0))}
    assert {key: row["calls"] for key, row in rows.items()} == dict.fromkeys(answers, 3)
    assert next(iter(rows)) == "globex" and rows["globex"]["latency"]["sum_ns"] >= 3 * 30 * MS
    assert shown(slow.stop(status=0)) == [["globex", answers["globex"]]] * 3
