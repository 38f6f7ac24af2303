"""The garbage-collected heap, through bpftrace and tapstat."""

import json

import pytest

import harness as h
from exporting import Exporter, allocating
from observing import launch, private_tapvm, reports, with_binary

pytestmark = pytest.mark.root

MIB = 1 << 20
SAMPLE_BYTES = MIB // 2
# In each turn: 96 bytes of pairs, and 32 of another type in the same cells.
TURNS = 4_000_000
GUEST = """(module
  (type $pair (struct (field i64) (field i64) (field i64)))
  (type $link (struct (field (ref null $link)) (field i64) (field i64)))
  (type $bytes (array i8))
  (tag $failure)
  (global $last (mut anyref) (ref.null any))
  (global $kept (mut (ref null $link)) (ref.null none))
  (func $make (param $depth i32)
    (if (local.get $depth) (then (return (call $make (i32.sub (local.get $depth) (i32.const 1))))))
    (global.set $last (struct.new_default $pair)))
  (func $once (param i32) (call $make (i32.and (local.get 0) (i32.const 3))))
  (func $twice (call $make (i32.const 0)))
  (func $mix (export "mix") (param $turns i32)
    (loop $again
      (call $once (local.get $turns))
      (call $twice) (call $twice)
      (global.set $last (struct.new_default $link))
      (br_if $again (local.tee $turns (i32.sub (local.get $turns) (i32.const 1))))))
  (func $large (export "large") (param $turns i32)
    (loop $again
      (global.set $last (array.new_default $bytes (i32.const 1048560)))
      (br_if $again (local.tee $turns (i32.sub (local.get $turns) (i32.const 1))))))
  (func $fail (export "fail") (param $turns i32)
    (loop $again
      (block $caught (try_table (catch_all $caught) (throw $failure)))
      (br_if $again (local.tee $turns (i32.sub (local.get $turns) (i32.const 1))))))
  (func $leak (export "leak") (param i32)
    (loop $again
      (global.set $kept (struct.new $link (global.get $kept) (i64.const 0) (i64.const 0)))
      (br $again))))"""


def guest(name, turns, *options):
    return h.tapvm_run(h.gc_wat(GUEST, "objects"), turns, options=["--invoke", name, *options])


def is_about(estimate, truth):
    """Within seven standard deviations."""
    return abs(estimate - truth) < 7 * (truth * SAMPLE_BYTES) ** 0.5


def test_estimates_tell_apart_types_of_one_size_and_callers_of_one_function(tier):
    [report] = reports(launch("memory", argv=guest("mix", TURNS)))
    allocations = report["allocations"]
    types = {row["type"]: row for row in allocations["types"]}
    assert types.keys() == {"pair", "link"} and report["lost"] == 0
    assert is_about(types["pair"]["estimated_bytes"], 96 * TURNS)
    assert is_about(types["link"]["estimated_bytes"], 32 * TURNS)
    assert types["link"]["estimated_objects"] * 32 == types["link"]["estimated_bytes"]
    stacks = [(" ".join(frame["function"] for frame in row["stack"]), row["estimated_bytes"])
              for row in allocations["stacks"]]
    assert sorted(stack for stack, _ in stacks) == ["make once mix", *["make twice mix"] * 2, "mix"]
    assert all(is_about(estimate, 32 * TURNS) for _, estimate in stacks)

    [heap] = report["heaps"]
    assert 0 <= 128 * TURNS - heap["freed_bytes"] < 5 * MIB
    assert heap["live_bytes"] < 1000 and heap["limit_bytes"] == 4096 * MIB
    assert heap["pauses"]["count"] > 100


def test_skip_filter_and_text_and_every_large_object_is_a_sample():
    [report] = reports(launch("memory", "--skip", "make", "--filter", "twice",
                              argv=guest("mix", TURNS // 4)))
    assert {row["stack"][0]["function"] for row in report["allocations"]["stacks"]} == {"twice"}
    text = h.run([h.TAPSTAT, "memory", "--", *guest("large", 100)]).stdout
    assert "allocated about 100 MiB, as estimated from 100 samples" in text
    assert "bytes in large at 0x" in text and "GC heap" in text


def test_a_leak_shows_up_to_its_trap_and_exceptions_are_a_type(tier):
    [report] = reports(launch("memory", argv=guest("leak", 0, "--max-memory", "32M"), status=134))
    [heap] = report["heaps"]
    assert heap["live_bytes"] == heap["heap_bytes"] == heap["limit_bytes"] == 32 * MIB
    [report] = reports(launch("memory", argv=guest("fail", 50_000)))
    assert [row["type"] for row in report["allocations"]["types"]] == ["(exception)"]


def test_bpftrace_and_the_timeline_see_each_collection(tmp_path):
    vm = private_tapvm(tmp_path)
    command = with_binary(vm, guest("large", 100))
    maps = h.Bpftrace(f"""
        usdt:{vm}:gc__done {{ @collections[str(arg0), str(arg4)] = count(); }}
        usdt:{vm}:gc__allocation {{ @bytes[str(arg1), str(arg4)] = sum(arg3); }}""",
                      options=["-c", " ".join(map(str, command))]).wait().maps
    assert maps["@bytes"] == {"bytes,large": 100 * MIB}
    assert maps["@collections"]["objects.wasm,large"] > 10
    events = json.loads(launch("timeline", argv=guest("large", 100)).stdout)["traceEvents"]
    spans = [event for event in events if event.get("cat") == "gc"]
    assert len(spans) > 10 and all(span["ph"] == "X" and span["dur"] > 0 for span in spans)
    assert {span["args"]["function"] for span in spans} == {"large"}


def test_a_profile_has_the_collector_under_the_function_that_allocates(tier):
    folded = h.run([h.TAPSTAT, "profile", "--hz", 999, "--format", "folded", "--",
                    *guest("leak", 0, "--max-memory", "128M")], status=134).stdout
    assert "leak;[garbage collection] " in folded


def test_the_exporter_has_the_heap_while_its_guest_lives(tmp_path):
    vm = private_tapvm(tmp_path)
    exporter = Exporter("--binary", vm)
    running = allocating(vm)
    scrape = exporter.scrape_until(lambda scrape: scrape.sum("tapvm_gc_live_bytes")).check()
    assert MIB <= scrape.sum("tapvm_gc_live_bytes") <= scrape.sum("tapvm_gc_heap_bytes")
    assert scrape.sum("tapvm_gc_heap_limit_bytes") == 4096 * MIB
    running.close_input()
    running.wait()
    scrape = exporter.scrape_until(lambda scrape: not scrape.select("tapvm_gc_heap_bytes"))
    assert scrape.by("type", "tapvm_gc_allocated_bytes_total") == {"page": 20 * MIB}
    assert scrape.sum("tapvm_gc_pause_seconds_count", module="allocating.wasm") > 1
