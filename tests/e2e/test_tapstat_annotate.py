"""tapstat annotate: executions by line, the source beside them, and coverage as lcov."""

import json
import os
import re

import pytest

import harness as h
from observing import CONTAINER, NOBODY, Worker, attach, launch, reports
from sources import C, GO, RUST, lines_of

pytestmark = pytest.mark.root

O0 = ["-O0", "-g"]

COVERED = """#include <stdlib.h>
#define TWICE(x) do { x; x; } while (0)
int total;

static int fib(int n) {
    if (n < 2)
        return n;
    return fib(n - 1) + fib(n - 2);
}

static int kind(int n) {
    switch (n % 7) {
    case 0:
        total += 1;
        break;
    case 1:
    case 2:
        total += 2;
    case 3:
        total += 3;
        break;
    case 9:
        total += 9;
        break;
    default:
        return -1;
    }
    return total;
}

static void loops(int n) {
    for (int i = 0; i < n; i++) total += i;
    for (int i = 0; i < 3; i++) for (int j = 0; j < n; j++) if (j & 1) total++;
    for (int i = 0; i < n; i++) {
        if (i % 3 == 0)
            continue;
        if (i > 7 && total > 0)
            break;
        TWICE(total++);
    }
    while (n > 0)
        n -= 2;
    do {
        n++;
    } while (n < 5);
    while (n--) total += fib(2);
}

static int
jumps(int n)
{
    int steps = 0;
again:
    if (n == 1) goto done;
    n = n & 1 ? 3 * n + 1 : n / 2;
    steps++;
    goto again;
done:
    switch (steps & 3) { case 0: total++; break; case 1: total--; break; case 2: total += 2; }
    return steps;
}

int never(int n) {
    return n + 1;
}

static void leave(void) {
    exit(0);
    total++;
}

int main(int argc, char **argv) {
    for (int i = 1; i < 30; i++) {
        if (kind(i) < 0 || jumps(i) > 20) {
            loops(i);
        } else if (i & 1) {
            total += fib(i % 9);
        }
    }
    if (argc > 5)
        total = never(argc);
    leave();
    return 1;
}
"""

# Echoes each byte of its input. Its source file has the name that a test gives it.
ECHO = """#include <unistd.h>
#line 1 "%s"
int main(void) {
    for (char c; read(0, &c, 1) == 1;)
        write(1, &c, 1);
}"""


def annotate(module, *arguments, status=0):
    [report] = reports(launch("annotate", *arguments, argv=h.tapvm_run(module), status=status))
    return report


def text(module, *arguments, status=0):
    return h.run([h.TAPSTAT, "annotate", *arguments, "--", *h.tapvm_run(module)], status=status)


def executions(report, suffix):
    return {line["line"]: line["executions"] for row in report["rows"] for line in row["lines"]
            if line["file"].endswith(suffix)}


def record(tracefile, suffix):
    """The lines and the functions of one source file, each with its count."""
    [part] = [part for part in tracefile.split("end_of_record\n") if f"{suffix}\n" in part]
    lines = {int(line): int(count) for line, count in re.findall(r"^DA:(\d+),(\d+)$", part, re.M)}
    assert f"LF:{len(lines)}\nLH:{sum(map(bool, lines.values()))}\n" in part
    return lines, {name: int(count) for count, name in re.findall(r"^FNDA:(\d+),(.*)", part, re.M)}


def test_coverage_agrees_with_gcov_and_genhtml_takes_it(tier, tmp_path):
    (tmp_path / "covered.c").write_text(COVERED)
    h.run(["sh", "-ec", "gcc -O0 --coverage -o covered covered.c; ./covered"], cwd=tmp_path)
    [theirs] = json.loads(h.run(["gcov", "-jt", "covered.c"], cwd=tmp_path).stdout)["files"]
    gcov = {line["line_number"]: line["count"] for line in theirs["lines"]}
    tracefile = tmp_path / "covered.info"
    text(h.c(COVERED, "covered", O0), "--format=lcov", "-o", tracefile)
    lines, functions = record(tracefile.read_text(), "/covered.c")

    source = dict(enumerate(map(str.strip, COVERED.splitlines()), 1))
    shared = lines.keys() & gcov.keys()
    assert len(shared) > 40 and 0 in {lines[n] for n in shared}
    assert {n: lines[n] for n in shared} == {n: gcov[n] for n in shared}
    # The manual lists the kinds of line that have code for only one of the two compilers.
    assert all(source[n].endswith(":") for n in gcov.keys() - shared)
    assert {source[n] for n in lines.keys() - shared} <= {"{", "}"}
    functions["main"] = functions.pop("__main_argc_argv", functions.get("main"))
    assert functions.items() >= {(f["name"], f["execution_count"]) for f in theirs["functions"]}

    h.run(["lcov", "--extract", tracefile, "*/covered.c", "-o", tmp_path / "own.info"])
    page = h.run(["genhtml", "-o", tmp_path / "html", tmp_path / "own.info"])
    assert f"({sum(map(bool, lines.values()))} of {len(lines)} lines)" in page.stdout
    assert not page.stderr


def test_coverage_of_a_live_process_has_what_ran_since_attaching():
    worker = Worker(argv=h.tapvm_run(h.c(ECHO % "/src/echo.c", flags=O0)))
    tracer = attach("annotate", "--format=lcov", "--source-dir=/src=/tmp/", "-p", worker.pid)
    worker.work(7)
    lines, functions = record(tracer.stop(status=0).stdout, "SF:/tmp/echo.c")
    assert (lines[1], lines[3], lines[4]) == (0, 7, 0) and set(functions.values()) == {1}


@pytest.mark.parametrize("flags", [O0, ["-O1", "-g"]], ids=["plain", "inlined"])
def test_a_line_has_its_executions_instructions_and_text(flags, tier):
    module, at = h.c(C, "sieve", flags), lines_of(C)
    report = annotate(module, "--instructions")
    counted = executions(report, "/sieve.c")
    assert (counted[at["call"]], counted[at["test"]], counted[at["found"]]) == (998, 998, 168)
    assert at["never"] not in counted
    lines = [line for row in report["rows"] for line in row["lines"]]
    assert all(line["text"] == C.splitlines()[line["line"] - 1]
               for line in lines if line["file"].endswith("/sieve.c"))
    assert all(line["instructions"] == sum(step["count"] for step in line["code"])
               for line in lines)
    [plain] = reports(launch("hist", argv=h.tapvm_run(module)))
    assert sum(line["instructions"] for line in lines) == report["total"] == plain["total"]


def test_release_rust_counts_the_line_of_an_inlined_call_once_for_each_pass():
    report = annotate(h.rust(RUST, "sieve"), "--filter", "sieve::sieve")
    assert executions(report, "/sieve.rs")[lines_of(RUST)["found"]] == 168


@pytest.mark.go
def test_go_lines_and_calls_count_once_across_yields_and_stack_growth():
    report = annotate(h.go(GO, "sieve"), "--filter", "=main.sieve,=main.deep")
    counted = executions(report, "/sieve.go")
    assert {name: counted[line] for name, line in lines_of(GO).items()} == {
        "deep": 501, "recurse": 500, "sieve": 1, "test": 998, "found": 168, "yield": 168,
        "close": 1}
    assert {row["source_name"]: row["calls"] for row in report["rows"]} == {
        "main.sieve": 1, "main.deep": 501}


def test_text_shows_the_source_and_the_listing_and_what_never_ran():
    module, at = h.c(C, "sieve", O0), lines_of(C)
    shown = text(module, "--filter", "=sieve,=unused", "--instructions").stdout
    assert re.search(r"^sieve in sieve.wasm: 1 call, [\d,]+ instructions", shown, re.M)
    assert re.search(rf"^ +2,124 +[\d,]+ +(\S+% +)?{at['strike']} +for \(int m", shown, re.M)
    assert re.search(r"^ +998 +(\S+% +)?[0-9a-f]{6}: call \d+ <is_prime>$", shown, re.M)
    assert re.search(rf"^ +0 +0 +{at['never']} +return n \* 3;", shown, re.M)
    assert len(re.findall(" in sieve.wasm: ", text(module, "--top=1").stdout)) == 1


def test_samples_fall_on_the_busy_line():
    source = """int main(void) {
        volatile unsigned x = 1;
        for (;;) x = x * x / 7 + 3; // busy
    }"""
    vm = h.start(h.tapvm_run(h.c(source, flags=O0)))
    h.wait_for(lambda: h.run([h.TAPSTAT, "stacks", "-p", vm.pid], status=None).stdout.count("main"))
    tracer = attach("annotate", "--top=1", "-i", "100ms", "-p", vm.pid)
    report = tracer.wait_until(lambda: next((r for r in reports(tracer) if r["samples"] > 9), None))
    samples = {line["line"]: line["samples"] for line in report["rows"][0]["lines"]}
    assert samples[lines_of(source)["busy"]] > report["samples"] / 2


def test_a_stripped_module_gets_its_lines_from_symbols(tmp_path):
    module, stripped = h.c(C, "sieve", O0), tmp_path / "stripped.wasm"
    h.run(["wasm-strip", module, "-o", stripped])
    report = annotate(stripped, "--symbols", module, "--filter", "=sieve")
    assert executions(report, "/sieve.c")[lines_of(C)["found"]] == 168


def test_a_trap_leaves_the_rest_of_its_block_uncovered(tier):
    source = """int main(int argc, char **argv) {
        volatile int x = 1; // before
        x = x / (argc - 1); // trap
        return x; // after
    }"""
    counted = executions(annotate(h.c(source, flags=O0), status=134), "/guest.c")
    assert [counted[line] for line in lines_of(source).values()] == [1, 1, 0]


def test_a_filter_for_an_inlined_function_says_where_it_went():
    assert "inlined into" in text(h.c(C, "sieve"), "--filter", "=is_prime").stderr


def test_a_module_without_lines_still_has_its_counts_and_a_hint():
    module = h.wat('(module (func $main (export "_start") nop nop))')
    result = text(module)
    assert re.search(r"^ +3 .* \(no line\)$", result.stdout, re.M) and "--symbols" in result.stderr


def first_line(path, *arguments, prefix=(), command=None):
    """What annotate shows of the source of a guest that says it was compiled from `path`."""
    argv = h.tapvm_run(h.c(ECHO % path, flags=O0))
    worker = Worker(prefix=prefix, argv=command(argv) if command else argv)
    tracer = attach("annotate", "--filter=main", *arguments, "-p", worker.vm_pid)
    worker.work(3)
    lines = {line["line"]: line for row in reports(tracer.stop(status=0))[0]["rows"]
             for line in row["lines"] if line["file"] == str(path)}
    assert lines[3]["executions"] == 3
    return lines[1].get("text")


def test_source_text_stays_text(tmp_path):
    (tmp_path / "a.c").write_bytes(b"\xef\xbb\xbfa\tb \x1b[2J\xff\r\nsecond\n")
    assert first_line(tmp_path / "a.c") == r"a   b \x1b[2J\xff"


def test_only_a_regular_file_of_bounded_size_is_read(tmp_path):
    os.mkfifo(tmp_path / "pipe.c")
    with open(tmp_path / "huge.c", "w") as huge:
        huge.truncate(17 << 20)
    for path in (tmp_path / "pipe.c", tmp_path / "huge.c", tmp_path / "gone.c", "/dev/zero"):
        assert first_line(path) is None


def test_moved_sources_are_found_but_nothing_outside_their_directory(tmp_path):
    (tmp_path / "new").mkdir()
    (tmp_path / "new/a.c").write_text("moved\n")
    (tmp_path / "secret").write_text("secret\n")
    (tmp_path / "new/link.c").symlink_to(tmp_path / "secret")
    moves = ["--source-dir", f"/=/{tmp_path}/new", "--source-dir", f"/old/={tmp_path}/new"]
    assert [first_line(path, *moves) for path in ("/old/a.c", "/old/../secret", "/old/link.c")] == [
        "moved", None, None]


@pytest.mark.parametrize("arguments, status, cause", [
    (["--source-dir=old"], 2, "OLD=NEW"), (["--source-dir=/a=/no/such"], 1, "/no/such"),
    (["--format=lcov", "--top=3"], 2, "--top"), (["--format=svg"], 2, "lcov")])
def test_bad_options_are_refused(arguments, status, cause):
    assert cause in text(h.c(C, "sieve"), *arguments, status=status).stderr


def test_a_source_is_read_in_the_targets_root_and_with_its_rights(tmp_path):
    def in_container(mode):
        """Its /mnt is its own, and has the source, the VM and the module."""
        script = (f"mount -t tmpfs none /mnt; echo inside > /mnt/a.c; chmod {mode} /mnt/a.c; "
                  f'cp "$0" /mnt/tapvm; cp "$1" /mnt/m.wasm; '
                  f"exec {' '.join(NOBODY)} /mnt/tapvm run /mnt/m.wasm")
        return lambda argv: ["sh", "-ec", script, argv[0], argv[-1]]
    assert first_line("/mnt/a.c", prefix=CONTAINER, command=in_container(644)) == "inside"
    assert first_line("/mnt/a.c", prefix=CONTAINER, command=in_container(640)) is None
