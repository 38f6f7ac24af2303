"""Histograms by line: from tapstat's copy of a module, and in the VM's own process."""

import json

import pytest

import harness as h
from observing import (XORS, Threads, Worker, attach, counts, launch, private_tapvm, reports,
                       work_function, worker_module)
from sources import C, GO, RUST, lines_of

root = pytest.mark.root

GUESTS = [pytest.param(lambda: h.c(C, "sieve"), id="c"),
          pytest.param(lambda: h.rust(RUST, "sieve"), id="rust"),
          pytest.param(lambda: h.go(GO, "sieve"), id="go", marks=pytest.mark.go)]

TRAPS = """int main(int argc, char **argv) {
    volatile int sum = 0, *wild = (int *)-4;
    for (int i = 0; i < 1000; i++) {
        sum += i;        // before
        if (i == 900)
            sum += *wild; // trap
        sum ^= argc;     // after
    }
    return sum;
}"""


def in_process(module, groups, *options, status=0):
    options = [f"--histogram={groups}", "--format=json", "-o", "-", *options]
    return h.json_lines(h.run(h.tapvm_run(module, options=options), status=status).stdout)


def hist(module, *arguments, status=0, options=()):
    return reports(launch("hist", *arguments, argv=h.tapvm_run(module, options=options),
                          status=status))


@root
@pytest.mark.parametrize("build", GUESTS)
def test_lines_add_up_to_the_plain_histogram_of_the_same_run(build, tier, tmp_path):
    """Go's runs differ from each other, so all three watch one run."""
    own, plain = tmp_path / "own.json", tmp_path / "plain.json"
    groups = ["function", "file", "line", "opcode"]
    run = h.tapvm_run(build(), options=["--histogram=function,line", "--format=json", "-o", own])
    binary = private_tapvm(tmp_path)
    witness = attach("hist", "--by", "function", "-o", plain, "--binary", binary)
    by_line = reports(launch("hist", "--by", "function,line", argv=[binary, *run[1:]]))
    witness.stop(status=0)

    assert counts(by_line, *groups) == counts([json.loads(own.read_text())], *groups)
    assert counts(by_line, "function", "opcode") == counts([json.loads(plain.read_text())],
                                                           "function", "opcode")
    assert sum(counts(by_line, "line").values()) == by_line[0]["total"]
    assert len({line for file, line in counts(by_line, "file", "line") if "sieve." in file}) > 3


@root
@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_a_trap_in_mid_block_counts_as_single_events_do(level, tier):
    module, keys = h.c(TRAPS, "traps", flags=[level, "-g"]), ("file", "line", "opcode")
    each = counts(hist(module, "--by=line", "--each", "--filter=main", status=134), *keys)
    assert counts(hist(module, "--by=line", "--filter=main", status=134), *keys) == each
    assert counts(in_process(module, "line", "--filter=main", status=134), *keys) == each
    at = lines_of(TRAPS)
    assert [count for (_, line, opcode), count in each.items()
            if (line, opcode) == (at["after"], "i32.xor")] == [900]
    assert not any((line, opcode) == (at["trap"], "i32.add") for _, line, opcode in each)


@root
def test_lines_combine_with_every_other_group_and_code_without_any_is_unknown():
    groups = "process,module,line,language,source,thread,tier,function"
    module = h.c(C, "sieve")
    [report] = hist(module, "--by", groups, "--flat")
    assert {frozenset(row) for row in report["rows"]} == {frozenset(
        "pid module file line language source thread tier function id count".split())}
    assert {row["file"] for row in report["rows"] if row["line"] == 0} == {"unknown"}
    assert sum(row["count"] for row in report["rows"]) == hist(module)[0]["total"]


@root
def test_threads_stay_apart(tmp_path):
    module = h.wat(f'(module {work_function()} (export "work" (func $work)))')
    host = Threads(module, tmp_path)
    tracer = attach("hist", "--by", "thread,line", "-p", host.vm_pid)
    host.go()
    assert counts(reports(tracer.wait()), "thread", "line", opcode="i32.xor") == {
        (thread, 0): XORS for thread in host.threads}


@root
def test_modules_that_come_and_go_meanwhile_keep_their_lines(tmp_path):
    host = tmp_path / "reloading"
    h.run(["cc", f"-I{h.ROOT}/include", f"-L{h.BUILD}", f"-Wl,-rpath,{h.BUILD}", "-o", host,
           h.ROOT / "tests/e2e/hosts/reloading_host.c", "-ltapvm"])
    source = 'volatile int x;\n__attribute__((export_name("run"))) void run(void) {\n x ^= 5;\n}'
    worker = Worker(argv=[host, h.c(source, flags=["-g", "-O0", "-nostdlib", "-Wl,--no-entry"])])
    tracer = attach("hist", "--by", "line", "-i", "50ms", "-p", worker.pid)
    worker.work(40)
    assert counts(reports(tracer.stop(status=0)), "line", opcode="i32.xor") == {3: 40}


@root
def test_a_function_with_more_blocks_than_one_hit_or_the_map_holds_keeps_its_total():
    blocks = "(if (local.get 0) (then nop))" * 3000
    module = h.wat(f'(module (func (export "_start") (local i32) {blocks}))')
    assert counts(hist(module, "--by", "line"), "opcode") == counts(hist(module), "opcode")
    cramped = launch("hist", "--by", "line", "--max-keys", 100, argv=h.tapvm_run(module))
    assert reports(cramped)[0]["total"] == hist(module)[0]["total"]
    assert reports(cramped)[0]["rows"][-1]["file"] == "(other)" and "--max-keys" in cramped.stderr


@root
def test_false_blocks_keep_their_total_and_unreadable_ones_are_lost(tmp_path):
    host = tmp_path / "false_blocks"
    h.run(["cc", "-I", h.ROOT, "-I", h.ROOT / "include", h.ROOT / "tests/e2e/hosts/false_blocks.c",
           h.BUILD / "obj/libinternal.a", "-ljansson", "-liberty", "-lm", "-o", host])
    liar = Worker(argv=[host, worker_module()])
    tracers = [attach(*command, "-p", liar.pid)
               for command in (["hist", "--by=line"], ["annotate", "--instructions"])]
    liar.work(1)
    for tracer in tracers:
        [report] = reports(tracer.stop(status=0))
        assert (report["total"], report["lost"]) == (4 * 500 * 1000, 2)


@pytest.mark.parametrize("program", ["tapvm", pytest.param("tapstat", marks=root)])
def test_top_counts_the_lines_of_a_flat_histogram_which_needs_a_group(program):
    module = h.c(C, "sieve", flags=["-O0", "-g"])

    def text(groups, status=0):
        options = ["--flat", "--top=2", "-o", "-"]
        return h.run(h.tapvm_run(module, options=[f"--histogram={groups}", *options])
                     if program == "tapvm" else
                     [h.TAPSTAT, "hist", f"--by={groups}", *options, "--", *h.tapvm_run(module)],
                     status=status)
    _, heading, first, second, rest = text("line").stdout.strip().splitlines()
    assert heading.endswith("  line") and rest.endswith(" more)")
    assert first.endswith(f"/sieve.c:{lines_of(C)['strike']}") and "/sieve.c:" in second
    assert "needs a group" in text("opcode", status=2).stderr
