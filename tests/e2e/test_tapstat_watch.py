"""`tapstat watch`: every kind of write, with the instruction that made it."""

import re

import pytest

import compiling
import harness as h
import observing as o
import stripping

pytestmark = pytest.mark.root

TIERS = ["interpreted", "compiled"]

# A line of input longer than `name` overruns into `quota`.
OVERRUN = r"""#include <stdio.h>
#include <string.h>
struct { char name[16]; int quota; int level : 4; float ratio; } settings = {"", 100, -1, 0.5};
__attribute__((noinline)) void rename_tenant(const char *line) {
    memcpy(settings.name, line, strlen(line) - 1);
}
int main(void) {
    char line[64];
    while (printf("quota %d\n", settings.quota), fflush(stdout), fgets(line, sizeof line, stdin)) {
        rename_tenant(line);
        if (*line == '!')
            settings.level = -3, settings.ratio = 1.25;
    }
}"""

# Each write is followed by another to the next word, which a late frame would name instead.
WRITER = """(module
  (import "wasi_snapshot_preview1" "fd_read" (func $read (param i32 i32 i32 i32) (result i32)))
  (memory (export "memory") 1)
  (data (i32.const 0) "\\40\\00\\00\\00\\04\\00\\00\\00")
  (data (i32.const 64) "\\07")
  (data $passive "\\09\\00\\00\\00")
  (func $writes (param $at i32) (param $four i32)
    (i32.store (local.get $at) (i32.const 1))
    (i32.store offset=4 (local.get $at) (i32.const 0))
    (i32.store8 offset=1 (local.get $at) (local.get $four))
    (i32.store offset=4 (local.get $at) (i32.const 0))
    (i64.store (i32.const 60) (i64.const 0x200000000))
    (v128.store (i32.const 56) (v128.const i32x4 0 0 3 0))
    (f32.store (local.get $at) (f32.const 0x1p-147))
    (memory.fill (local.get $at) (i32.const 0) (i32.const 1))
    (memory.copy (local.get $at) (i32.const 0) (i32.const 1))
    (memory.init $passive (local.get $at) (i32.const 0) (i32.const 1))
    (drop (call $read (i32.const 0) (i32.const 0) (i32.const 1) (i32.const 8))))
  (func $main (export "_start") (call $writes (i32.const 64) (i32.const 4))))"""


def serve(module, *options):
    vm = h.start(h.tapvm_run(module, options=options))
    vm.wait_for_line("quota")
    return vm


def say(vm, line):
    """The quota that the guest has afterwards."""
    count = vm.stdout.count("\n")
    vm.send(line + "\n")
    vm.wait_until(lambda: vm.stdout.count("\n") > count)
    return int(vm.stdout.split()[-1])


def functions(event):
    return [frame["function"] for frame in event["frames"]]


@pytest.mark.parametrize("tier", TIERS)
def test_it_finds_the_memcpy_that_overruns_into_a_global(tier):
    vm = serve(h.c(OVERRUN), "--tier", tier)
    tracer = o.attach("watch", "--address", "settings.quota", "-p", vm.pid)
    assert say(vm, "short") == 100
    quota = say(vm, "sixteen-letters-OVER")
    writes = o.events(tracer.stop(status=0))
    assert (writes[0]["old"], writes[-1]["new"]) == (100, quota) != (100, 100)
    for write in writes:
        assert functions(write)[:2] == ["memcpy", "rename_tenant"]
        assert write["frames"][1]["line"] == 5


@pytest.mark.parametrize("tier", TIERS)
def test_each_kind_of_write_names_its_instruction_and_data_segments_are_none(tier):
    module = h.wat(WRITER)
    listing = h.run(["wasm-objdump", "-d", module]).stdout
    opcodes = {int(at, 16): name
               for at, name in re.findall(r"^ (\w+):[^|]*\| (\S+)", listing, re.M)}
    writes = o.events(o.launch("watch", "--address", "0x40+4", input="A",
                               argv=h.tapvm_run(module, options=["--tier", tier])))
    seen = [(opcodes[write["frames"][0]["offset"]], write["old"], write["new"])
            for write in writes if write["old"] != write["new"]]
    assert seen == [("i32.store", 7, 1), ("i32.store8", 1, 0x401), ("i64.store", 0x401, 2),
                    ("v128.store", 2, 3), ("f32.store", 3, 4), ("memory.fill", 4, 0),
                    ("memory.copy", 0, 64), ("memory.init", 64, 9), ("call", 9, ord("A"))]
    assert writes[-1]["host_call"] == "fd_read"
    assert {(write["address"], *functions(write), write["frames"][0]["tier"])
            for write in writes} == {(64, "writes", "main", tier)}


def test_one_instruction_is_one_write_however_many_breakpoints_it_hits():
    module = h.wat("""(module (memory 1) (func (export "_start")
                        (v128.store (i32.const 64) (v128.const i64x2 0x11 0x22))))""")
    [write] = o.events(o.launch("watch", "--address", " 0X40 + 12", argv=h.tapvm_run(module)))
    assert (write["old"], write["new"]) == ("00" * 12, "110000000000000022000000")


def test_values_have_their_types_also_from_symbols_kept_aside(tmp_path):
    whole = h.c(OVERRUN)
    vm = serve(stripping.put(tmp_path / "app.wasm", stripping.strip(whole.read_bytes())))
    tracer = o.attach("watch", "--address", "settings.level", "--address", "settings.ratio",
                      "--symbols", whole, "-p", vm.pid)
    say(vm, "!")
    writes = o.events(tracer.stop(status=0))
    assert sorted((write["watch"], write["old"], write["new"], write["frames"][0]["line"])
                  for write in writes) == [("settings.level", -1, -3, 12),
                                           ("settings.ratio", 0.5, 1.25, 12)]


def test_optimised_code_keeps_each_store_and_its_line():
    module = h.c("""volatile unsigned state; volatile int quota;
        __attribute__((noinline)) void spin(void) {
            for (unsigned i = 0;; i++, state++)
                if (i % (1 << 24) == 0) {
                    quota = 1;
                    quota = 2;
                }
        }
        int main(void) { spin(); }""")
    vm = h.start(h.tapvm_run(module, options=compiling.LOG))
    compiling.wait_for_event(vm, event="done", function="spin", level=2)
    tracer = o.attach("watch", "--address", "quota", "-p", vm.pid)
    tracer.wait_until(lambda: len(o.reports(tracer)) >= 6)
    writes = o.events(tracer.stop(status=0))
    assert {(write["old"], write["new"], write["frames"][0]["line"])
            for write in writes} == {(2, 1, 5), (1, 2, 6)}


def test_text_has_the_change_and_the_stack():
    run = h.run([h.TAPSTAT, "watch", "--address", "64", "--", *h.tapvm_run(h.wat(WRITER))],
                input="A")
    assert re.search(r"64 at 0x40: 9 -> 65  by fd_read\n +#0 +writes .*\n +#1 +main ", run.stdout)


STORES = """(module (memory 1) (data (i32.const 8) "\\05")
              (func $work (export "work") (i32.store (i32.const 8) (i32.const 6))))"""


def test_it_covers_each_thread_and_instance(tmp_path):
    host = o.Threads(h.wat(STORES), tmp_path)
    refused = h.run([h.TAPSTAT, "watch", "--address", "8+16", "-p", host.vm_pid], status=1)
    assert "the CPU has 4 breakpoints" in refused.stderr
    tracer = o.attach("watch", "--address", "8+4", "-p", host.vm_pid)
    host.go()
    writes = o.events(tracer.wait())
    seen = [(write["old"], write["new"], *functions(write)) for write in writes]
    assert seen == [(5, 6, "work")] * 3
    assert len({write["thread"] for write in writes}) == 3


def test_it_covers_threads_and_instances_that_come_and_go(tmp_path):
    host = tmp_path / "host"
    h.run(["cc", f"-I{h.ROOT}/include", "-o", host, h.ROOT / "tests/e2e/hosts/relay_host.c",
           f"-L{h.BUILD}", f"-Wl,-rpath,{h.BUILD}", "-ltapvm"])
    vm = h.start([host, h.wat(STORES)])
    vm.wait_for_line("ready")
    tracer = o.attach("watch", "--address", "8+4", "-p", vm.pid)
    vm.send("." * 6)
    vm.close_input()
    writes = o.events(tracer.wait())
    assert [(write["old"], write["new"]) for write in writes] == [(5, 6), (6, 6)] * 6
    assert len({write["thread"] for write in writes}) == 12 and "warning" not in tracer.stderr


def test_writes_that_find_no_room_are_counted():
    module = h.wat("""(module (memory 1) (func (export "_start") (local $n i32)
        (loop (i32.store (i32.const 8) (local.tee $n (i32.add (local.get $n) (i32.const 1))))
              (br_if 0 (i32.lt_u (local.get $n) (i32.const 5000))))))""")
    *writes, end = o.reports(o.launch("watch", "--address", "8", "--buffer", "4K",
                                      argv=h.tapvm_run(module)))
    assert end["events"] == len(writes) == 5000 - end["lost"]
    assert all(write["new"] == write["old"] + 1 for write in writes)


@pytest.mark.parametrize("modules, count", [("writer", 1), ("other", 0)])
def test_the_module_filter_chooses_instances(modules, count):
    run = o.launch("watch", "--address", "8", "--module-filter", modules,
                   argv=h.tapvm_run(h.wat(STORES, "writer"), options=["--invoke", "work"]))
    assert len(o.events(run)) == count


def test_a_write_in_go_has_the_stack_of_its_goroutine():
    vm = h.start(h.tapvm_run(h.go("""package main
        import ("fmt"; "unsafe")
        var quota int64
        //go:noinline
        func set() { quota = 5 }
        func main() {
            fmt.Println(uintptr(unsafe.Pointer(&quota)))
            fmt.Scanln()
            set()
        }""")))
    address = vm.wait_for_line(r"^\d+$")[0]
    tracer = o.attach("watch", "--address", f"{address}+8", "-p", vm.pid)
    vm.send("\n")
    [write] = o.events(tracer.wait())
    assert (write["new"], *functions(write)[:3]) == (5, "main.set", "main.main", "runtime.main")


@pytest.mark.parametrize("what, complaint", [
    ("0x40+40", "more than the CPU's 4 breakpoints"), ("0x41+31", "more than the CPU's 4"),
    ("0xfffffffff+2", "at 64 GiB"), ("0x40+", "such as 0xdc0+4"), ("0x40+0", "such as 0xdc0+4"),
    ("u32(8)", "column 1"), ("setings", "globals: settings"),
    ("settings.qota", "it has name, quota, level, ratio")])
def test_what_cannot_be_watched_is_refused(what, complaint):
    vm = serve(h.c(OVERRUN))
    run = h.run([h.TAPSTAT, "watch", "--address", what, "-p", vm.pid], status=None)
    assert run.returncode > 0 and complaint in run.stderr and not run.stdout


def test_a_loop_that_could_be_vectorised_shows_each_store(monkeypatch):
    monkeypatch.setenv("TAPVM_FORCE_LEVEL_2", "1")
    module = h.wat("""(module (memory 1) (func (export "_start") (local $at i32)
      (loop $next
        (i32.store8 (local.get $at) (i32.const 1))
        (br_if $next (i32.ne (local.tee $at (i32.add (local.get $at) (i32.const 1)))
                             (i32.const 4000))))))""")
    writes = o.events(o.launch("watch", "--address", "0x400+4",
                               argv=h.tapvm_run(module, options=["--tier", "compiled"])))
    assert [write["new"] for write in writes] == [0x1, 0x101, 0x10101, 0x1010101]
