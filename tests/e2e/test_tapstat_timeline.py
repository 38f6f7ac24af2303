"""`tapstat timeline`: its spans nest, and equal what `calls` reports."""

import json
import signal
from collections import Counter, defaultdict
from decimal import Decimal

import pytest

import harness as h
from live import Vm
from observing import attach, events, launch, with_function_names
from tracepoint_guests import GO_GUEST, build_c

pytestmark = pytest.mark.root

BUSY = """(module
  (func $leaf)
  (func $main (export "_start") (local $n i32)
    (loop $again
      (call $leaf)
      (br_if $again (i32.ne (local.tee $n (i32.add (local.get $n) (i32.const 1)))
                            (i32.const 20000))))))"""


def read(tracer):
    """The trace, in which each event has gained its `parent`, once all are seen to nest."""
    trace = json.loads(tracer.stdout, parse_float=Decimal)
    tracks = defaultdict(list)
    for event in trace["traceEvents"]:
        if event["ph"] != "M" and event["cat"] != "lost":
            tracks[event["pid"], event["tid"]].append(event)
    assert sum(map(len, tracks.values())) == trace["events"]
    for track in tracks.values():
        stack = []
        for event in sorted(track, key=lambda event: (event["ts"], -event.get("dur", 0))):
            event["end"] = event["ts"] + event.get("dur", 0)
            while stack and stack[-1]["end"] <= event["ts"]:
                stack.pop()
            assert not stack or event["end"] <= stack[-1]["end"], (event, stack[-1])
            event["parent"] = stack[-1]["name"] if stack else None
            stack.append(event)
    return trace


def of(trace, category):
    return [event for event in trace["traceEvents"] if event.get("cat") == category]


def names(trace, kind):
    return {event["tid"]: event["args"]["name"]
            for event in trace["traceEvents"] if event["name"] == kind}


def beside_calls(vm, functions, *options, last=""):
    """A trace of three rounds, whose calls are those that `tapstat calls` saw meanwhile."""
    calls = attach("calls", "-p", vm.pid, "--filter", functions, "--min", "0")
    timeline = attach("timeline", "-p", vm.pid, "--filter", functions, *options)
    vm.work(3)
    vm.send(last)
    vm.close_input()
    trace = read(timeline.wait())
    assert trace["lost"] == 0 and not trace["truncated"]
    assert sorted((span["name"], span["dur"] * 1000) for span in of(trace, "call")) == sorted(
        (call["function"], call["duration_ns"]) for call in events(calls.wait()))
    return trace


def test_every_kind_of_event_lies_within_the_call_that_made_it():
    vm = Vm(h.tapvm_run(build_c(), options=["--tier", "compiled"]))
    trace = beside_calls(vm, "=order,=pay", "--values", last="!")
    parents = Counter((event["name"], event["parent"]) for event in trace["traceEvents"]
                      if "parent" in event
                      and event["name"] not in ("fd_read", "fd_write", "compile"))
    assert parents == {("order", None): 3, ("pay", "order"): 3, ("fd_close", "pay"): 3,
                       ("shop:order", "order"): 3, ("shop:kinds", "pay"): 3,
                       ("cart:count", "order"): 3, ("cart:empty", "order"): 3,
                       ("memory.grow", "order"): 3, ("trap", None): 1}
    assert "order" in {span["args"]["function"] for span in of(trace, "compile")}
    assert of(trace, "tracepoint")[1]["args"]["values"]["cart.note"] == '\\x1b[2J"\\xff'
    assert "unreachable" in of(trace, "trap")[0]["args"]["message"]
    assert "tracepoints" in "".join(names(trace, "process_name").values())
    assert names(trace, "thread_name")[vm.pid] == "tapvm"


@pytest.mark.go
def test_each_goroutine_has_a_track():
    trace = beside_calls(Vm(h.tapvm_run(h.go(GO_GUEST))), "=main.ship,=main.wait")
    tracks, ships = names(trace, "thread_name"), defaultdict(list)
    for span in of(trace, "call"):
        ships[tracks[span["tid"]]].append((span["name"], span["parent"]))
    assert list(ships.values()) == [[("main.wait", "main.ship")] * 2 + [("main.ship", None)]] * 9
    assert {tracks[event["tid"]] for event in of(trace, "tracepoint")} == {"goroutine 1"}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_trace_is_whole_and_has_no_values(number):
    vm = Vm(h.tapvm_run(build_c()))
    tracer = attach("timeline", "-p", vm.pid)
    vm.work()
    trace = read(tracer.stop(number))
    assert len(of(trace, "tracepoint")) == 4 and not of(trace, "call")
    assert "ada" not in tracer.stdout


def test_an_empty_trace_is_whole():
    vm = Vm(h.tapvm_run(build_c()))
    assert read(attach("timeline", "-p", vm.pid).stop())["traceEvents"] == []


def test_the_limit_ends_the_trace_and_not_the_command(tmp_path):
    module = with_function_names(h.wat(BUSY, flags=()), [b'a"\n\xff', b"main"], tmp_path)
    tracer = launch("timeline", "--filter", "*", "--limit", "100", argv=h.tapvm_run(module))
    trace = read(tracer)
    assert (trace["events"], trace["truncated"]) == (100, True)
    assert {span["name"] for span in of(trace, "call")} == {'a"\\x0a\\xff'}


def test_lost_events_are_counted_and_marked():
    vm = Vm(h.tapvm_run(build_c(), options=["--tier", "interpreted"]))
    tracer = attach("timeline", "-p", vm.pid, "--buffer", "4K")
    tracer.send_signal(signal.SIGSTOP)
    vm.work(100)
    tracer.send_signal(signal.SIGCONT)
    trace = read(tracer.stop())
    assert sum(mark["args"]["lost"] for mark in of(trace, "lost")) == trace["lost"] > 0
    # A round has four tracepoints, a growth and three host calls, of which the first was open.
    assert trace["events"] + trace["lost"] in (799, 800)
