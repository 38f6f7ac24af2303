"""Guests with threads."""

import harness as h
from sampling import stacks_now

GUESTS = h.ROOT / "tests/e2e/guests"
# Unless the constructors are exported, the linker has each thread run them and the destructors.
FLAGS = ["-O1", "-g", "-matomics", "-mbulk-memory", f"-I{GUESTS}", "-Wl,--export=__wasm_call_ctors",
         "-Wl,--shared-memory,--import-memory,--max-memory=16777216,--no-check-features"]


def contending():
    return h.c(GUESTS / "contending.c", flags=FLAGS)


def waiters(pid):
    return [thread for thread in stacks_now("-p", pid) if "wait" in thread]


def start_contending():
    """Once both of its spawned threads wait."""
    vm = h.start(h.tapvm_run(contending()))
    vm.wait_for_line("^ready$")
    h.wait_for(lambda: len(waiters(vm.pid)) == 2, "both threads wait")
    return vm


def module(thread, main, more=""):
    return h.wat(f"""(module (import "env" "memory" (memory 1 2 shared))
        (import "wasi" "thread-spawn" (func $spawn (param i32) (result i32)))
        (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
        (import "wasi_snapshot_preview1" "fd_read"
          (func $read (param i32 i32 i32 i32) (result i32)))
        (global $own (mut i32) (i32.const 0)) {more}
        (func $sleep (drop (memory.atomic.wait32 (i32.const 8) (i32.const 0) (i64.const -1))))
        (func $thread (export "wasi_thread_start") (param i32 i32) {thread})
        (func $main (export "_start") {main}))""", flags=["--debug-names", "--enable-all"])


def wait_until_blocked(vm):
    command = [h.TAPSTAT, "stacks", "-p", vm.pid]
    h.wait_for(lambda: ": blocked" in h.run(command, status=None).stdout, "it blocks")


def start_timed_wait():
    """It has every key that a wait can have."""
    source = """#include "spawn.h"
        int word; int main(void) { __builtin_wasm_memory_atomic_wait32(&word, 0, 600e9); }"""
    vm = h.start(h.tapvm_run(h.c(source, flags=FLAGS)))
    wait_until_blocked(vm)
    return vm
