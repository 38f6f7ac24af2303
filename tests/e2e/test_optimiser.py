"""What level 2 inlines, and that its guesses and its shortcuts change nothing."""

import pytest

import harness as h
from compiling import COMPILED, LEVEL_2, LOG, wait_for_level_2

# It calls element 0 until a byte can be read. Then it calls the element that the byte's digit
# names, in the same loop, and exits with the result.
GUESSED = """(module
    (import "wasi_snapshot_preview1" "poll_oneoff"
      (func $poll (param i32 i32 i32 i32) (result i32)))
    (import "wasi_snapshot_preview1" "fd_read" (func $read (param i32 i32 i32 i32) (result i32)))
    (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
    (memory (export "memory") 1)
    (data (i32.const 8) "\\01") (data (i32.const 300) "\\40\\01\\00\\00\\01")
    (table 4 funcref) (elem (i32.const 0) $usual $other $mistyped)
    (func $usual (param i32) (result i32) (i32.add (local.get 0) (i32.const 10)))
    (func $other (param i32) (result i32) (i32.add (local.get 0) (i32.const 20)))
    (func $mistyped)
    (func $never (param i32) (result i32) (local.get 0))
    (func $work (param $element i32) (result i32) (local $turns i32) (local $result i32)
      (loop $again
        (if (i32.lt_s (local.get $element) (i32.const 0))
          (then (drop (call $never (i32.const 0)))))
        (local.set $result (i32.sub (i32.const 100)
          (call_indirect (param i32) (result i32) (i32.const 1) (local.get $element))))
        (br_if $again (i32.ne (local.tee $turns (i32.add (local.get $turns) (i32.const 1)))
                              (i32.const 10))))
      (local.get $result) (return_call $never))
    (func (export "_start") (local $turns i32)
      (loop $again
        (drop (call $work (i32.const 0)))
        (br_if $again (i32.and (local.tee $turns (i32.add (local.get $turns) (i32.const 1)))
                               (i32.const 1023)))
        (drop (call $poll (i32.const 0) (i32.const 128) (i32.const 2) (i32.const 256)))
        (br_if $again (i32.ne (i32.load (i32.const 256)) (i32.const 2))))
      (drop (call $read (i32.const 0) (i32.const 300) (i32.const 1) (i32.const 256)))
      (call $exit (call $work (i32.and (i32.load8_u (i32.const 320)) (i32.const 15))))))"""


@pytest.mark.parametrize("element, status, message", [
    ("0", 89, ""), ("1", 79, ""), ("2", 134, "type mismatch"), ("3", 134, "uninitialized element"),
    ("4", 134, "undefined element")])
def test_the_usual_callee_is_inlined_and_any_other_is_still_called(element, status, message):
    vm = h.start(h.tapvm_run(h.wat(GUESSED, flags=["--debug-names", "--enable-tail-call"]),
                             options=[*LOG, "-o", "-"]))
    done = wait_for_level_2(vm, "stdout", "work")
    # What remains: the guard's other way, the call that never ran, and the tail call.
    assert (done["inlined_calls"], done["dispatched_calls"]) == (1, 3)
    vm.send(element)
    assert message in vm.wait(status).stderr


@pytest.mark.parametrize("count", [512, 513, 1024, 1300])
def test_a_long_br_table_goes_to_the_label_of_each_index(count):
    labels = [n * n % 7 for n in range(count)]
    indices = [*range(count + 600), 2**31, 2**32 - 1]
    data = "".join(f"\\{byte:02x}" for index in indices for byte in index.to_bytes(4, "little"))
    arms = "".join(f"end (return (i32.const {n}))" for n in range(8))
    module = h.wat(f"""(module (memory 1)
        (data (i32.const 0) "{data}")
        (func $pick (param i32) (result i32)
          {"block " * 8} (br_table {" ".join(map(str, labels))} 7 (local.get 0)) {arms})
        (func (export "hash") (result i32) (local $at i32) (local $hash i32)
          (loop $again
            (local.set $hash (i32.add (i32.mul (local.get $hash) (i32.const 31))
                                      (call $pick (i32.load (local.get $at)))))
            (br_if $again (i32.ne (local.tee $at (i32.add (local.get $at) (i32.const 4)))
                                  (i32.const {4 * len(indices)}))))
          (i32.shr_u (local.get $hash) (i32.const 1))))""")
    expected = 0
    for index in indices:
        expected = (expected * 31 + (labels[index] if index < count else 7)) % 2**32
    result = h.run(h.tapvm_run(module, options=[*COMPILED, "--invoke", "hash"]), env=LEVEL_2)
    assert int(result.stdout) == expected >> 1
