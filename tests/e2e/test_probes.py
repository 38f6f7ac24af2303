"""The USDT probes, as Debian's bpftrace sees them."""

import re
import shutil
import signal
from pathlib import Path

import pytest

import harness as h
from live import COUNT_OPCODES, HEADER, SERVER, Tracer, Vm, ask, serve

pytestmark = [pytest.mark.root, pytest.mark.usefixtures("tier")]

ENDLESS = """(module
  (import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
  (memory (export "memory") 1)
  (data (i32.const 0) "\\08\\00\\00\\00\\06\\00\\00\\00ready\\n")
  (func $spin (export "_start") (local $turns i64)
    (drop (call $write (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 16)))
    (loop $again (local.set $turns (i64.add (local.get $turns) (i64.const 1))) (br $again))))"""


def offset_of(module, opcode):
    listing = h.run(["wasm-objdump", "-d", module]).stdout
    return int(re.search(rf"^ (\w+):.*\| +{re.escape(opcode)}\b", listing, re.M)[1], 16)


def test_the_one_liner_hears_a_loop_that_never_ends():
    assert COUNT_OPCODES in (h.ROOT / "docs/probes.md").read_text()
    vm = Vm(h.tapvm_run(h.wat(ENDLESS)))
    one_liner = h.Bpftrace(COUNT_OPCODES, vm.pid)
    witness = Tracer(r'usdt::tapvm:function__count { printf("at %s\n", str(arg0)) }', vm.pid)
    witness.wait_until(lambda: ["spin"] in witness.lines("at"), "a count")
    counts = one_liner.stop().maps["@"]
    assert set(counts) == {"local.get", "i64.const", "i64.add", "local.set", "br"}
    assert vm.returncode is None


def test_each_instruction_is_heard_inside_a_loop_that_never_ends():
    vm = Vm(h.tapvm_run(h.wat(ENDLESS)))
    tracer = h.Bpftrace("usdt::tapvm:instruction__enter { @[str(arg1)] = count(); exit() }", vm.pid)
    assert set(tracer.wait().maps["@"]) == {"spin"}


def test_counts_have_their_arguments_and_details(tier):
    vm = serve()
    tracer = Tracer(r"""
        usdt::tapvm:instruction__count /str(arg0) == "i64.mul"/ {
            $d = (struct tapvm_usdt_count *)arg5;
            printf("count %s %d %d %s\n", str(arg1), arg2, arg3 & 0xffffffff, str(arg4));
            printf("detail %d %d %d %d %s\n", $d->size, $d->opcode, $d->thread, $d->name_length,
                   str($d->name));
            printf("origin %s %s %s\n", str($d->module), str($d->source), str($d->language));
        }
        usdt::tapvm:function__count /str(arg0) == "square"/ {
            printf("function %d %d %d %d\n", arg1 & 0xffffffff, arg2, arg3,
                   ((struct tapvm_usdt_count *)arg4)->thread);
        }""", vm.pid)
    vm.work(5)
    # The guest is now blocked, and its counts come all the same.
    tracer.wait_until(lambda: sum(int(row[1]) for row in tracer.lines("count")) == 10, "the counts")
    vm.finish()
    tracer.result()

    counts, functions = tracer.lines("count"), tracer.lines("function")
    assert {(name, index) for name, _, index, _ in counts} == {("square", "5")}
    assert {row[-1] for row in counts} == {tier}
    assert sum(int(row[1]) for row in counts) == 10
    assert tracer.lines("detail")[0] == ["56", str(0x7e), str(vm.pid), "6", "square"]
    assert tracer.lines("origin")[0] == ["server", "unknown", "unknown"]
    assert {(row[0], row[3]) for row in functions} == {("5", str(vm.pid))}
    assert [sum(int(row[column]) for row in functions) for column in (1, 2)] == [10, 40]
    sequence = [int(row[0]) for row in tracer.lines("batch")]
    assert sorted(sequence) == list(range(min(sequence), max(sequence) + 1))
    assert ["1", "0"] in [row[1:] for row in tracer.lines("batch")]


def test_an_instruction_has_its_operands_and_immediates():
    vm = serve("""(func $work (i64.store offset=72 (i32.const 8) (i64.const -2)))""")
    tracer = Tracer(r"""
        usdt::tapvm:instruction__enter /str(arg0) == "i64.store"/ {
            $d = (struct tapvm_usdt_instruction *)arg5;
            printf("at %s %d %d %d\n", str(arg1), arg2, arg3 & 0xffffffff, arg4);
            printf("detail %d %d %d %d\n", $d->size == sizeof(struct tapvm_usdt_instruction),
                   $d->thread, $d->input_count, $d->operand_count);
            printf("operands %d %ld %d %ld\n", $d->operands[0].type, $d->operands[0].low,
                   $d->operands[1].type, $d->operands[1].low);
            printf("immediates %s\n", str(arg5 + 88));
        }""", vm.pid)
    vm.work()
    vm.finish()
    tracer.result()
    assert tracer.lines("at") == [["work", str(offset_of(vm.argv[-1], "i64.store")), "4", "55"]]
    assert tracer.lines("detail") == [["1", str(vm.pid), "2", "2"]]
    assert tracer.lines("operands") == [["1", "-2", "0", "8"]]
    assert "72" in " ".join(tracer.lines("immediates")[0])
    assert {row[1] for row in tracer.lines("batch")} == {"0"}


def test_the_documented_detail_one_liner_shows_divisors():
    page = (h.ROOT / "docs/probes.md").read_text()
    program = re.search(r"--include tapvm/usdt.h -e '(.*)'", page)[1]
    vm = serve("(func $work (drop (i32.div_u (i32.const 84) (i32.const 7))))")
    tracer = Tracer(program, vm.pid)
    vm.work(2)
    vm.finish()
    assert tracer.result().maps["@"] == {"7": 2}


def test_calls_host_calls_growth_and_a_trap_have_their_arguments():
    vm = serve("""
        (func $work (call $grow) (call $grow) (drop (call $wait)) (call $fail))
        (func $grow (drop (memory.grow (i32.const 1))))
        (func $fail unreachable)""")
    tracer = Tracer(r"""
        usdt::tapvm:function__entry {
            printf("call enter %s %d %d\n", str(arg0), arg1 & 0xffffffff, arg2);
        }
        usdt::tapvm:function__return {
            printf("call leave %s %d %d %d %d\n", str(arg0), arg1 & 0xffffffff, arg2, arg3,
                   arg4 > 0);
        }
        usdt::tapvm:hostcall__entry {
            $d = (struct tapvm_usdt_hostcall *)arg4;
            printf("host %s %s %s %d\n", str(arg0), str(arg1), str(arg2), arg3 & 0xffffffff);
            printf("arguments %d %d %d %d\n", $d->thread, $d->argument_count, $d->arguments[0].low,
                   $d->arguments[3].low);
        }
        usdt::tapvm:hostcall__return {
            printf("back %s %s %s %d %d %d\n", str(arg0), str(arg1), str(arg2), arg3 & 0xffffffff,
                   arg4, arg5 > 0);
        }
        usdt::tapvm:memory__grow {
            printf("grow %s %d %d %d %s %d\n", str(arg0), arg1, arg2, arg3, str(arg4),
                   arg5 & 0xffffffff);
        }
        usdt::tapvm:trap {
            printf("trap %s %d %d [%s] %s\n", str(arg1), arg2 & 0xffffffff, arg3, str(arg4),
                   str(arg0));
        }""", vm.pid)
    vm.send("xx")
    vm.wait(134)
    tracer.result()

    def rows(first_word):
        # Each CPU has a buffer of its own, so bpftrace may print out of order.
        return sorted(" ".join(row) for row in tracer.lines(first_word))
    # $main and the first $wait began before the attach, so their returns are not heard.
    assert rows("call") == sorted([
        "enter work 4 2", *["enter grow 5 3", "leave grow 5 3 0 1"] * 2, "enter wait 2 3",
        "leave wait 2 3 0 1", "enter fail 6 3", "leave fail 6 3 1 1", "leave work 4 2 1 1"])
    wasi = "wasi_snapshot_preview1"
    assert rows("host") == [f"fd_read {wasi} wait 2", f"fd_write {wasi} wait 2"]
    assert rows("arguments") == [f"{vm.pid} 4 0 16", f"{vm.pid} 4 1 16"]
    assert rows("back") == [f"fd_read {wasi} wait 2 0 1", f"fd_write {wasi} wait 2 0 1"]
    assert rows("grow") == ["server 131072 196608 0 grow 5", "server 65536 131072 1 grow 5"]
    [trap] = tracer.lines("trap")
    assert trap[:4] == ["fail", "6", str(offset_of(vm.argv[-1], "unreachable")), "[]"]
    assert "unreachable" in trap[4:]


def trace_by_path(binary, program):
    """Attaches to a file that no process runs yet. bpftrace starts its timers last."""
    tracer = h.Bpftrace(program.replace("usdt::", f"usdt:{binary}:") +
                        r' interval:ms:20 { printf("tick\n") }', options=HEADER)
    tracer.wait_until(lambda: tracer.printed.count("tick\n") >= 3, "bpftrace had attached")
    return tracer


def test_a_tracer_that_came_first_sees_everything_and_changes_nothing(tmp_path):
    module = h.c("""#include <stdio.h>
        int main(void) {
            printf("%d\\n", 6 * 7);
            fflush(stdout);
            __builtin_trap();
        }""", name="answer")
    plain = h.run(h.tapvm_run(module), status=134)
    # A copy, so that no other VM on the host is traced.
    binary = shutil.copy(h.TAPVM, tmp_path)
    tracer = trace_by_path(binary, r"""
        usdt::tapvm:module__load { @load[str(arg0), arg1, arg2 > 10, arg3 > 0] = count() }
        usdt::tapvm:instruction__enter { @each[str(arg0)] = count() }
        usdt::tapvm:instruction__enter /str(arg0) == "unreachable"/ {
            $d = (struct tapvm_usdt_instruction *)arg5;
            @line[str($d->file), $d->line] = count();
            @origin[str($d->source), str($d->language)] = count();
        }
        usdt::tapvm:instruction__count { @batched[str(arg0)] = sum(arg2) }
        usdt::tapvm:function__entry { @entered[str(arg0)] = count() }
        usdt::tapvm:function__return { @left[str(arg0)] = count() }
        usdt::tapvm:function__count { @calls[str(arg0)] = sum(arg2) }
        usdt::tapvm:trap { @trap[str(arg4)] = count() }""")
    traced = h.run([binary, *h.tapvm_run(module)[1:]], status=134)
    maps = tracer.stop().maps

    assert (traced.stdout, traced.stderr) == ("42\n", plain.stderr)
    assert maps["@load"] == {f"answer.wasm,{module.stat().st_size},1,1": 1}
    assert maps["@each"] == maps["@batched"] and maps["@each"]["unreachable"] == 1
    assert maps["@entered"] == maps["@left"] == maps["@calls"] and maps["@calls"]["_start"] == 1
    assert [Path(key).name for key in (*maps["@trap"], *maps["@line"], *maps["@origin"])] == [
        "answer.c:5", "answer.c,5", "answer.c,C"]


def test_one_tracer_counts_on_while_others_come_and_are_killed():
    vm = serve()
    vm.work(1)
    first = Tracer(COUNT_OPCODES, vm.pid)
    vm.work(2)
    second = Tracer(COUNT_OPCODES + " usdt::tapvm:function__entry { @calls = count() }", vm.pid)
    vm.work(4)
    second.stop(signal.SIGKILL)
    vm.work(8)
    by_function = Tracer("usdt::tapvm:function__count { @[str(arg0)] = sum(arg2) }", vm.pid)
    vm.work(16)
    ask(vm.pid, "flush")
    assert first.stop().maps["@"]["i64.mul"] == 2 * (2 + 4 + 8 + 16)
    assert by_function.stop().maps["@"]["square"] == 2 * 16
    h.wait_for(lambda: not any(h.semaphores(vm.pid).values()), "every semaphore to be 0")

    ask(vm.pid, "sync")
    vm.work(32)
    last = Tracer(COUNT_OPCODES, vm.pid)
    vm.work(64)
    vm.finish()
    assert last.result().maps["@"]["i64.mul"] == 2 * 64


def test_long_and_duplicate_names_have_rows_of_their_own(tmp_path):
    shared = "n" * 250
    names = [shared + "a" * 50, shared + "b" * 50, "twin_1", "twin_2"]
    calls = "".join(f"(call ${name})" * (i + 1) for i, name in enumerate(names))
    functions = f"(func $work {calls})" + "".join(f"(func ${name})" for name in names)
    module = tmp_path / "names.wasm"
    module.write_bytes(h.wat(SERVER % functions).read_bytes().replace(b"twin_2", b"twin_1"))
    vm = Vm(h.tapvm_run(module))
    tracer = Tracer("""usdt::tapvm:function__entry {
        $f = (struct tapvm_usdt_function *)(arg0 - TAPVM_USDT_NAME_OFFSET);
        @[str(arg0)] = count();
        if ($f->name_length == 300 && $f->id == arg1) { @ends[str($f->name + 297)] = count() }
    }""", vm.pid)
    vm.work()
    vm.finish()
    maps = tracer.result().maps
    assert maps["@"] == {"work": 1, "wait": 1, "n" * 58 + "...#5": 1, "n" * 58 + "...#6": 2,
                         "twin_1#7": 3, "twin_1#8": 4}
    assert maps["@ends"] == {"aaa": 1, "bbb": 2}


@pytest.mark.parametrize("ending", ["exit", "trap", "timeout", "SIGTERM"])
def test_the_last_batch_fires_however_the_guest_ends(ending, tmp_path):
    last = {"exit": "(call $exit (i32.const 7))", "trap": "unreachable"}.get(ending, "")
    module = h.wat(ENDLESS.replace("(memory", """
        (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32))) (memory""", 1)
                   .replace("(loop $again", f"{last} (loop $again"))
    binary = shutil.copy(h.TAPVM, tmp_path)
    tracer = trace_by_path(binary, COUNT_OPCODES + """
        usdt::tapvm:instruction__enter { @each[str(arg0)] = count() }
        usdt::tapvm:batch__done { @batches = count() }""")
    options = ["--timeout", "1s"] if ending == "timeout" else []
    vm = Vm([binary, *h.tapvm_run(module, options=options)[1:]])
    if ending == "SIGTERM":
        vm.send_signal(signal.SIGTERM)
    assert vm.wait(None).returncode != 0
    maps = tracer.stop().maps
    assert maps["@"]["call"] >= 1 and maps["@batches"] >= 1
    assert maps["@"] == maps["@each"]
