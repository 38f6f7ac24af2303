"""Typed references and garbage collection, from the command line."""

import collections
import json

import pytest

import harness as h
from crafting import (END, PREAMBLE, TYPES, UNREACHABLE, body, listed, number, program, repeated,
                      section)
from observing import counts, events, launch, reports

OBJECTS = h.ROOT / "tests/bench/guests/gc/objects.wat"
ALWAYS = {"TAPVM_COLLECT_ALWAYS": 1}


def invoke(source, name, *arguments, options=()):
    return h.tapvm_run(h.gc_wat(source), *arguments, options=["--invoke", name, *options])


@pytest.mark.parametrize("options, env", [
    (["--tier", "interpreted"], {}), (["--tier", "compiled"], {}),
    (["--tier", "compiled"], {"TAPVM_FORCE_LEVEL_2": 1}), ([], {"TAPVM_STRESS_SEED": 1})])
def test_a_program_is_right_with_a_collection_at_every_allocation(options, env):
    h.run(invoke(OBJECTS, "all", 5, options=options), env={**ALWAYS, **env})


def test_a_program_makes_far_more_garbage_than_its_limit(tier):
    h.run(invoke(OBJECTS, "all", 11, options=["--max-memory", "2M"]))


def test_precompiled_code_allocates_and_casts(tmp_path):
    h.run([h.TAPVM, "compile", h.gc_wat(OBJECTS), "-o", tmp_path / "objects.wasm"])
    options = ["--allow-precompiled", "--invoke", "all"]
    assert not h.run(h.tapvm_run(tmp_path / "objects.wasm", 5, options=options), env=ALWAYS).stderr


# Each holder keeps a number that only it leads to, and the sum has a digit for each.
HOLDERS = """(module
  (type $box (struct (field i32))) (type $boxes (array (mut (ref null $box))))
  (tag $carry (param (ref $box)))
  (global $first (ref $box) (struct.new $box (i32.mul (i32.const 1) (i32.const 1))))
  (global $wide (mut (ref null $boxes)) (ref.null none))
  (global $thrown (mut exnref) (ref.null exn))
  (table 2 (ref $box) (struct.new $box (i32.const 20)))
  (elem $items (ref $box) (struct.new $box (i32.const 300)))
  (func $churn (result i32) (drop (struct.new $box (i32.const -1))) (i32.const 0))
  (func $sum (param (ref $box) i32 (ref $box)) (result i32)
    (i32.add (struct.get $box 0 (local.get 0)) (struct.get $box 0 (local.get 2))))
  (func $item (result (ref $box))
    (ref.as_non_null (array.get $boxes (array.new_elem $boxes $items (i32.const 0) (i32.const 1))
                                       (i32.const 0))))
  (func (export "sum") (result i32)
    (if (i32.eqz (ref.eq (call $item) (call $item))) (then (unreachable)))
    (global.set $wide (array.new_default $boxes (i32.const 9000)))
    (array.set $boxes (global.get $wide) (i32.const 8999) (struct.new $box (i32.const 4000)))
    (global.set $thrown (block $caught (result exnref)
      (try_table (catch_all_ref $caught) (throw $carry (struct.new $box (i32.const 50000))))
      (unreachable)))
    (call $sum (struct.new $box (i32.const 600000)) (call $churn) (global.get $first))
    (call $sum (table.get 0 (i32.const 1)) (call $churn) (call $item))
    (call $sum (ref.as_non_null (array.get $boxes (global.get $wide) (i32.const 8999)))
      (call $churn)
      (block $caught (result (ref $box))
        (try_table (catch $carry $caught) (throw_ref (global.get $thrown))) (unreachable)))
    (i32.add) (i32.add)))"""


def test_every_kind_of_root_keeps_its_objects(tier):
    assert h.run(invoke(HOLDERS, "sum"), env=ALWAYS).stdout == "654321\n"


FIELDS = """(module
  (type $base (sub (struct (field (mut i8)) (field (mut i64)))))
  (type $mixed (sub $base (struct (field (mut i8)) (field (mut i64)) (field (mut i16))
                                  (field (mut f32)) (field (mut v128)) (field f64) (field i8))))
  (type $vectors (array (mut v128)))
  (func (export "fields") (param $v v128) (result i32 i64 i32 f32 v128 f64 i32 v128)
    (local $s (ref $mixed))
    (local.set $s (struct.new $mixed (i32.const 1) (i64.const 2) (i32.const 3) (f32.const 4.5)
                                     (local.get $v) (f64.const 6.5) (i32.const 0x187)))
    (struct.set $base 0 (local.get $s) (i32.const 0x1ff))
    (struct.set $mixed 2 (local.get $s) (i32.wrap_i64 (i64.const 0x7ffff8000)))
    (struct.get_u $mixed 0 (local.get $s)) (struct.get $base 1 (local.get $s))
    (struct.get_s $mixed 2 (local.get $s)) (struct.get $mixed 3 (local.get $s))
    (struct.get $mixed 4 (local.get $s)) (struct.get $mixed 5 (local.get $s))
    (struct.get_s $mixed 6 (local.get $s))
    (array.get $vectors (array.new $vectors (local.get $v) (i32.const 3000)) (i32.const 2999))))"""


def test_fields_of_every_size_keep_apart(tier):
    vector = "0x0123456789abcdef0000000000000000"
    assert h.run(invoke(FIELDS, "fields", vector)).stdout.split() == [
        "255", "2", "-32768", "4.5", vector, "6.5", "-121", vector]


def test_a_cast_knows_every_depth_of_a_long_chain(tier):
    depths = [0, 5, 6, 7, 63]
    types = "(type (sub (struct)))" + "".join(f"(type (sub {at} (struct)))" for at in range(63))
    tests = "".join(f"(ref.test (ref {to}) (struct.new {made}))"
                    for made in depths for to in depths)
    source = f'(module {types} (func (export "casts") (result {" i32" * 25}) {tests}))'
    assert h.run(invoke(source, "casts")).stdout.split() == [
        str(int(made >= to)) for made in depths for to in depths]


HOARD = """(module (memory 1)
  (type $bytes (array (mut i8))) (type $link (struct (field anyref) (field anyref)))
  (func $hoard (export "hoard") (param $size i32) (local $list anyref)
    (loop $more
      (local.set $list
        (struct.new $link (local.get $list) (array.new_default $bytes (local.get $size))))
      (br $more)))
  (func (export "share") (param $pages i32) (param $bytes i32) (param $later i32) (result i32)
    (local $held (ref $bytes))
    (drop (memory.grow (local.get $pages)))
    (local.set $held (array.new_default $bytes (local.get $bytes)))
    (i32.add (memory.grow (local.get $later)) (ref.is_null (local.get $held)))
    (drop (array.len (local.get $held)))))"""


@pytest.mark.parametrize("size", [0, 100_000, 2 ** 32 - 1])
def test_a_guest_that_allocates_without_end_traps_in_its_function(tier, size):
    stderr = h.run(invoke(HOARD, "hoard", size, options=["--max-memory", "8M"]), status=134).stderr
    assert "trap: heap exhausted" in stderr and "#0  hoard (" in stderr


def test_the_heap_and_linear_memory_share_the_limit(tier):
    def share(*arguments, status=0):
        return h.run(invoke(HOARD, "share", *arguments, options=["--max-memory", "16M"]),
                     status=status)
    assert share(0, 10 << 20, 64).stdout == "1\n"
    assert share(0, 10 << 20, 128).stdout == "-1\n"
    assert "heap exhausted" in share(128, 10 << 20, 0, status=134).stderr
    assert share(255, 1000, 0).stdout == "256\n"


def test_an_initialiser_that_does_not_fit_is_a_trap():
    source = """(module (type $words (array i64)) (func (export "_start"))
      (global anyref (array.new_default $words (i32.const -1))))"""
    assert "heap exhausted" in h.run(h.tapvm_run(h.gc_wat(source)), status=134).stderr


ENDINGS = {
    "null structure reference": "(struct.get $box 0 (ref.null $box))",
    "out of bounds array access": "(array.get $ints (array.new_fixed $ints 0) (local.get 0))",
    "cast failure": "(ref.is_null (ref.cast (ref $box) (ref.i31 (local.get 0))))",
    "null function reference": "(call_ref $code (ref.null $code))",
    "null array reference": "(array.fill $ints (ref.null $ints) (i32.const 0) (i32.const 0)"
                            " (i32.const 0)) (i32.const 0)",
}


@pytest.mark.parametrize("message", ENDINGS)
def test_counts_are_exact_through_branches_on_references_and_at_a_trap(tier, message):
    source = f"""(module (type $box (struct (field i32))) (type $ints (array (mut i32)))
      (type $code (func (result i32)))
      (func (export "run") (param i32) (result i32) (local $r anyref)
        (loop $again
          (block $null
            (drop (block $boxed (result anyref)
              (local.set $r (br_on_cast $boxed anyref (ref $box) (br_on_null $null (local.get $r))))
              (local.get $r))))
          (local.set $r (if (result anyref) (i32.and (local.get 0) (i32.const 1))
            (then (struct.new_default $box)) (else (ref.i31 (local.get 0)))))
          (br_if $again (local.tee 0 (i32.sub (local.get 0) (i32.const 1)))))
        {ENDINGS[message]} (nop)))"""

    def report(*options):
        stderr = h.run(invoke(source, "run", 9, options=[*options, "--format", "json"]),
                       status=134).stderr
        assert f"trap: {message}" in stderr
        return [json.loads(line) for line in stderr.splitlines() if line.startswith("{")]
    counted = {row["opcode"]: row["count"] for row in report("--histogram")[0]["rows"]}
    assert counted == collections.Counter(line["opcode"] for line in report("--trace")
                                          if "opcode" in line)
    assert (counted["br_on_null"], counted["br_on_cast"], counted.get("nop")) == (9, 8, None)


@pytest.mark.root
def test_tapstat_counts_allocations_and_traces_references(tier):
    argv = invoke(OBJECTS, "lists", 2)
    made = counts(reports(launch("hist", argv=argv)), "opcode")
    assert (made["struct.new"], made["call_ref"]) == (1000 + 2 * (1 + 2000), 2000)
    [first] = events(launch("trace", "--filter", "=add", "--limit", "1", "--opcode", "ref.cast",
                            argv=argv))
    assert first["operands"] == ["anyref:ref"]


@pytest.mark.root
def test_calls_shows_whether_a_reference_is_null(tier):
    calls = events(launch("calls", "--min", "0ns", "--filter", "=with", "--show", "arg0,ret",
                          argv=invoke(OBJECTS, "maps", 1)))
    assert [tuple(call["values"].values()) for call in calls] == \
        [(None, "ref")] + [("ref", "ref")] * 7


def test_dump_lists_the_types_and_writes_them_where_they_are_used():
    lines = [line.split(": ", 1)[-1].strip()
             for line in h.run([h.TAPVM, "dump", h.gc_wat(OBJECTS)]).stdout.splitlines()]
    for line in ["(struct (field (ref null 0)) (field (ref null 0)))",
                 "(sub final 1 (struct (field i32) (field i64)))", "(array (mut i8))",
                 "(func (param (ref 10) anyref) (result anyref)) ;; in the group of 9 to 10",
                 "func[2] <grow> (param i32) (result (ref 0))", "if (result (ref 0))",
                 "br_on_cast 1 (ref null 1) (ref 2)", "local 1..2 (ref 4)"]:
        assert line in lines


def type_section(*types):
    return PREAMBLE + section(TYPES, listed(types))


def chain(length):
    return [b"\x50\0\x5f\0", *(b"\x50\1" + number(at) + b"\x5f\0" for at in range(length))]


# Many blocks give a thousand nullref each, which a branch then takes for anyref.
WIDE = [b"\x60\0" + repeated(b"\x71", 1000), b"\x60\0" + repeated(b"\x6e", 1000)]


@pytest.mark.parametrize("module, message", [
    (lambda: type_section(*chain(64)), "more than 63 supertypes"),
    (lambda: type_section(b"\x5f" + repeated(b"\x7f\0", 10_001)), "more than 10000 fields"),
    (lambda: type_section(*[b"\x4e" + repeated(b"\x5f\0", 500_001)] * 2), "1000000 types"),
    (lambda: type_section(*chain(62), *[b"\x50\1\x3e\x5f\0"] * 160_000), "supertypes in all types"),
    (lambda: program(body(b"\x02\2" + (b"\x02\1" + UNREACHABLE + END + b"\x0c\0") * 30_000 + END +
                          UNREACHABLE), types=WIDE), "compares too many long lists"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_a_module_past_a_limit_on_types_is_refused(tmp_path, module, message):
    (tmp_path / "large.wasm").write_bytes(module())
    assert message in h.run(h.tapvm_run(tmp_path / "large.wasm"), status=1).stderr
