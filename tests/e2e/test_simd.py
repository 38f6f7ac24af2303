"""SIMD as a user meets it: arguments, listings, traces and counts."""

import re
from collections import Counter

import pytest

import harness as h
import observing

TIERS = ["interpreted", "compiled"]

ADD = """(func (export "add") (param v128) (result v128)
  (i32x4.add (local.get 0) (v128.const i32x4 1 2 3 4)))"""
GIVEN = "0xffffffff000000300000002000000010"
CONSTANT = "0x00000004000000030000000200000001"
SUM = "0x00000003000000330000002200000011"


def add(*options):
    return h.tapvm_run(h.wat(ADD), GIVEN, options=["--invoke", "add", *options])


def operands_of_the_addition(events):
    return [event["operands"] for event in events if event.get("opcode") == "i32x4.add"]


@pytest.mark.parametrize("tier", TIERS)
def test_a_vector_is_given_traced_and_printed_as_one_number(tier):
    process = h.run(add("--tier", tier, "--trace", "--format", "json"))
    assert process.stdout == f"{SUM}\n"
    assert operands_of_the_addition(h.json_lines(process.stderr)) == [
        [f"v128:{GIVEN}", f"v128:{CONSTANT}"]]


@pytest.mark.root
def test_tapstat_traces_all_128_bits(tmp_path):
    observing.launch("trace", "-o", tmp_path / "events", argv=add())
    assert operands_of_the_addition(h.json_lines((tmp_path / "events").read_text())) == [
        [f"v128:{GIVEN}", f"v128:{CONSTANT}"]]


def test_a_lane_that_does_not_exist_is_named():
    module = h.wat("(func (param v128) (drop (i64x2.extract_lane 2 (local.get 0))))",
                   flags=["--no-check"])
    process = h.run([h.TAPVM, "dump", module], status=None)
    assert process.returncode != 0
    assert "invalid lane index 2: the last is 1" in process.stderr


def guest_that_runs_each_vector_instruction():
    """Once each but the relaxed ones, as `dump` describes them. Returns the module and names."""
    table = h.run([h.TAPVM, "dump", "--instructions"]).stdout
    rows = re.findall(r"^0xfd00\w{2} +(\S+) +(.+?) +\[(.*)\] ->", table, re.MULTILINE)
    written = {"lane": "0", "align offset lane": "0", "low high": "i64x2 0 0",
               "lanes lanes": "0 " * 16}
    code = "".join(
        f"(block {''.join(f'local.get ${kind} ' for kind in inputs.split())}"
        f"{name} {written.get(immediates, '')} br 0)" for name, immediates, inputs in rows)
    variables = "".join(f"(local ${kind} {kind})" for kind in "i32 i64 f32 f64 v128".split())
    module = h.wat(f'(memory 1) (func (export "_start") {variables} {code})')
    return module, [name for name, _, _ in rows]


@pytest.mark.root
@pytest.mark.parametrize("tier", TIERS)
def test_tapstat_counts_each_vector_instruction_under_its_own_name(tier):
    module, names = guest_that_runs_each_vector_instruction()
    process = observing.launch("hist", argv=h.tapvm_run(module, options=["--tier", tier]))
    counts = observing.counts(h.json_lines(process.stdout), "opcode")
    assert len(names) == 236
    assert {name: counts.get(name) for name in names} == dict.fromkeys(names, 1)


def counts_of_the_simd_guest(tier):
    """Leaves out the C library, whose printing of the time takes a different path each run."""
    options = ["--tier", tier, "--histogram=tier", "--filter", "run_unit", "--format", "json"]
    process = h.run(h.tapvm_run(h.BUILD / "bench/vision.wasm", 3, options=options))
    [histogram] = h.json_lines(process.stderr)
    assert {row["tier"] for row in histogram["rows"]} == {tier}
    return Counter({row["opcode"]: row["count"] for row in histogram["rows"]})


def test_a_guest_built_with_simd_has_equal_counts_in_both_tiers():
    counts = counts_of_the_simd_guest("interpreted")
    assert counts == counts_of_the_simd_guest("compiled")
    # Three frames, through 96 filters of 1,024 inputs, eight at a time.
    assert counts["i32x4.dot_i16x8_s"] == 3 * 96 * 1024 // 8
