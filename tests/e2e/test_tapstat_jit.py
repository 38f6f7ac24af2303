"""The compiler as tracers see it: the compile probes, tapstat jit, and attaching to hot code."""

import collections
import os
import re
import signal
from pathlib import Path

import pytest

import harness as h
from compiling import (COMPILED, GIANT, LOG, STRESS, check_jobs, events_in, having, many_functions,
                       spinning, wait_for_event)
from live import COUNT_OPCODES, SERVER, SQUARES, Tracer, Vm, serve
from observing import (CONTAINER, Namespace, attach, counts, innermost, launch, private_tapvm,
                       probes_on, reports, with_binary)

pytestmark = pytest.mark.root

EVERY_EVENT = {"queued", "unqueued", "start", "done", "failed", "deopt", "invalidated"}


def eventful(log):
    """A command that has all seven events, and writes its own log."""
    module = h.wat(f"""(module {GIANT} (func $long {" nop" * 60_000})
        (func $main (export "_start") (local $n i32)
          (drop (call $giant))
          (call $long)
          (loop $again (br_if $again (i32.ne (i32.const 500)
            (local.tee $n (i32.add (local.get $n) (i32.const 1))))))))""")
    return h.tapvm_run(module, options=[*COMPILED, *LOG, "-o", log])


def test_the_stream_has_what_the_vms_own_log_has(tmp_path):
    log = tmp_path / "log"
    *streamed, last = reports(launch("jit", "--details", argv=eventful(log), env=STRESS))
    logged = events_in(log.read_text())
    assert last == {"events": len(logged), "lost": 0}
    assert {event["event"] for event in streamed} >= EVERY_EVENT - {"unqueued"}
    check_jobs(streamed)
    for theirs, ours in zip(sorted(streamed, key=lambda event: event["job"]),
                            sorted(logged, key=lambda event: event["job"])):
        assert theirs.pop("pid") > 0 and theirs.pop("time_ns") > 0
        assert theirs.pop("unix_ns") > 0 and ours.pop("unix_ns") > 0
        assert theirs.items() <= ours.items()
        assert set(ours) - set(theirs) <= {"time_ns", "configuration", "level"}
        assert ours["event"] != "done" or set(ours) - set(theirs) == {"time_ns"}


def test_the_summary_adds_up_to_the_events(tmp_path):
    log = tmp_path / "log"
    [summary] = reports(launch("jit", "--summary", argv=eventful(log), env=STRESS))
    events = events_in(log.read_text())
    assert summary["lost"] == 0
    assert summary["counts"] == {kind: len(having(events, event=kind)) for kind in EVERY_EVENT}
    assert {(row["event"], row["reason"]): row["count"] for row in summary["reasons"]} == (
        collections.Counter((event["event"], event["reason"]) for event in events
                            if "reason" in event))
    for histogram, kind, key, unit in [("compile_time", "done", "duration_ns", "ns"),
                                       ("queue_wait", "start", "waited_ns", "ns"),
                                       ("code_size", "done", "code_bytes", "bytes")]:
        values = [event[key] for event in having(events, event=kind)]
        found = summary[histogram]
        assert (found[f"sum_{unit}"], found[f"max_{unit}"]) == (sum(values), max(values))
        assert {row[f"from_{unit}"]: row["count"] for row in found["buckets"]} == (
            collections.Counter(1 << value.bit_length() - 1 for value in values))


def test_text_has_lines_histograms_and_reasons(tmp_path):
    text = h.run([h.TAPSTAT, "jit", "--summary", "--details", "--filter", "main", "--",
                  *eventful(tmp_path / "log")], env=STRESS).stdout
    assert re.search(r"^ +[\d.]+ +\d+ done +job \d+ +main +L\d plain +body", text, re.M)
    assert re.search(r"^ +\d+  deopt\n(.*\n)? +\d+    stress test$", text, re.M)
    assert re.search(r"^ +0  failed$", text, re.M) and "giant" not in text
    for title in "compile time", "queue wait", "code size":
        assert re.search(rf"^{title}: .*\n.* \.\. .* #+$", text, re.M)


def test_each_probe_has_its_arguments_in_bpftrace():
    vm = serve(f"""{GIANT} (func $long {" nop" * 60_000})
        (func $work (drop (call $giant)) (call $long))""", options=[*COMPILED, *LOG])
    before = len(events_in(vm.stderr))
    tracer = Tracer(r"""
        usdt::tapvm:compile__queued {
            printf("event queued|%s|%lx|%d|%d|%d|%s\n", str(arg0), arg1, arg2, arg3, arg4,
                   str(arg5))
        }
        usdt::tapvm:compile__unqueued {
            printf("event unqueued|%s|%lx|%d|%s|%s\n", str(arg0), arg1, arg2, str(arg3), str(arg4))
        }
        usdt::tapvm:compile__start {
            printf("event start|%s|%lx|%d|%lu\n", str(arg0), arg1, arg2, arg3)
        }
        usdt::tapvm:compile__done {
            $d = (struct tapvm_usdt_compilation *)arg5;
            printf("event done|%s|%lx|%d|%lu|%d|%s\n", str(arg0), arg1, arg2, arg3, arg4,
                   str($d->configuration))
        }
        usdt::tapvm:compile__failed {
            printf("event failed|%s|%lx|%d|%s\n", str(arg0), arg1, arg2, str(arg3))
        }
        usdt::tapvm:compile__deopt {
            printf("event deopt|%s|%lx|%d|%s|%d\n", str(arg0), arg1, arg2, str(arg3), arg4)
        }
        usdt::tapvm:compile__invalidated {
            printf("event invalidated|%s|%lx|%d|%s|%s\n", str(arg0), arg1, arg2, str(arg3),
                   str(arg4))
        }""", vm.pid)
    h.start([h.TAPSTAT, "trace", "-p", vm.pid, "--filter", "=long,=main", "--limit", 0,
             "--opcode", "nop,br"]).wait_for_line("attached", stream="stderr")
    vm.work()
    events = events_in(vm.finish().stderr)[before:]
    assert {event["event"] for event in events} == EVERY_EVENT
    assert having(events, event="invalidated", cause="selected__instruction__enter")

    keys = {"queued": "hotness queue_length configuration", "unqueued": "reason cause",
            "start": "waited_ns", "done": "duration_ns code_bytes configuration",
            "failed": "reason", "deopt": "reason offset", "invalidated": "reason cause"}
    heard = {" ".join(words) for words in tracer.result().lines("event")}
    for event in events:
        words = [event["event"], event["function"], event["id"][2:], event["job"],
                 *(event[key] for key in keys[event["event"]].split())]
        # Counting versions may be compiled ahead while bpftrace is still attaching.
        assert "|".join(map(str, words)) in heard or event["configuration"] == "counting"


def test_delivered_and_lost_add_up_when_the_reader_is_paused():
    vm = Vm(h.tapvm_run(many_functions(60), options=[*COMPILED, *LOG, "--no-counting-ahead"]))
    tracer = attach("jit", "-p", vm.pid, "--details", "--buffer", "4K")
    before = len(events_in(vm.stderr))
    tracer.send_signal(signal.SIGSTOP)
    vm.work()
    tracer.send_signal(signal.SIGCONT)
    *streamed, last = reports(tracer.stop(status=0))
    assert last["events"] == len(streamed) > 0 and last["lost"] > 0 and "lost" in tracer.stderr
    assert last["events"] + last["lost"] == len(events_in(vm.stderr)) - before


@pytest.mark.parametrize("scope", ["binary", "all"])
def test_every_job_of_several_processes_ends_exactly_once(scope, tmp_path):
    binary = private_tapvm(tmp_path)
    inside = Namespace().enter
    command = with_binary(binary, h.tapvm_run(h.BUILD / "bench/json.wasm"))
    first = h.start([*inside, *with_binary(binary, h.tapvm_run(h.wat(SERVER % SQUARES)))])
    first.wait_for_line("ready")
    tracer = attach("jit", "--details", *(["--all"] if scope == "all" else ["--binary", binary]),
                    prefix=inside)
    vms = [h.start([*inside, *command]) for _ in range(2)]
    for vm in vms:
        vm.send("4000000000\n")

    def optimising():
        return {event["pid"] for event in having(events_in(tracer.stdout), level=2)}
    tracer.wait_until(lambda: len(optimising()) == 2, "both had optimised code")
    for vm in vms:
        os.kill(innermost(vm), signal.SIGTERM)
        vm.wait(None)
    os.kill(innermost(tracer), signal.SIGINT)
    *events, last = reports(tracer.wait())
    assert last == {"events": len(events), "lost": 0}
    check_jobs(events)


@pytest.mark.parametrize("options", [[], COMPILED], ids=["auto", "compiled"])
def test_a_one_liner_hears_an_endless_loop_that_is_already_compiled(options):
    vm = spinning(*options)
    one_liner = h.Bpftrace(COUNT_OPCODES, vm.pid)
    witness = Tracer(r'usdt::tapvm:instruction__count { printf("tier %s\n", str(arg4)) }', vm.pid)
    witness.wait_until(lambda: ["compiled"] in witness.lines("tier"), "counts of compiled code")
    assert one_liner.stop().maps["@"]["i32.xor"] > 0
    assert having(events_in(vm.stderr), event="invalidated", function="spin",
                  configuration="plain", cause="instruction__count")


def test_counting_starts_only_once_its_code_exists_and_leaving_compiles_nothing():
    vm = spinning(*COMPILED, "--no-counting-ahead")
    for _ in range(2):
        tracer = attach("hist", "-p", vm.pid, "--by", "tier", "-i", "50ms")
        tracer.wait_until(lambda: "compiled" in counts(reports(tracer), "tier"))
        tracer.stop(status=0)
        assert probes_on(vm.pid) == set()
    vm.wait_until(lambda: len(having(events_in(vm.stderr), function="spin", event="invalidated",
                                     cause="instruction__count")) == 4, "two round trips")
    events = having(events_in(vm.stderr), function="spin")
    switch = events.index(having(events, cause="instruction__count")[0])
    assert having(events[:switch], event="done", configuration="counting")
    assert not having(events[switch:], event="queued")


def test_with_always_count_a_histogram_changes_no_code_and_counts_only_its_own_time():
    vm = Vm(h.tapvm_run(many_functions(3), options=[*COMPILED, *LOG, "--always-count"]))
    for scope in [], ["--filter", "=f1"]:
        vm.work(2)
        before = len(events_in(vm.stderr))
        tracer = attach("hist", "-p", vm.pid, "--by", "function,tier", *scope)
        vm.work(5)
        tracer.stop(status=0)
        assert counts(reports(tracer), "function")["f1"] == 5
        assert set(counts(reports(tracer), "tier")) == {"compiled"}
        vm.work(1)
        assert not having(events_in(vm.stderr), cause="instruction__count")
        assert not having(events_in(vm.stderr)[before:], event="queued")
    assert {event["configuration"] for event in events_in(vm.stderr)} == {"counting"}


@pytest.mark.parametrize("probe, name", [("instruction__enter", "arg1"),
                                         ("function__entry", "arg0")])
def test_a_slow_probe_reaches_an_inlined_call_in_an_endless_loop(probe, name):
    vm = h.start(h.tapvm_run(h.wat("""(module (func $inlined (drop (i32.const 1)))
        (func $main (export "_start") (loop $again (call $inlined) (br $again))))"""), options=LOG))
    assert wait_for_event(vm, event="done", function="main", level=2)["inlined_calls"] == 1
    program = f'usdt::tapvm:{probe} /str({name}) == "inlined"/ {{ @ = count(); exit() }}'
    assert h.Bpftrace(program, vm.pid).wait().maps["@"] > 0
    wait_for_event(vm, event="invalidated", function="main", cause=probe)


@pytest.fixture
def perf_maps():
    """Gives a process's map, and removes it after the test."""
    paths = []

    def path_of(vm):
        paths.append(Path(f"/tmp/perf-{vm.pid}.map"))
        return paths[-1]
    yield path_of
    for path in paths:
        path.unlink(missing_ok=True)


def test_perf_report_names_guest_functions(perf_maps, tmp_path):
    vm = spinning(*COMPILED, "--perf-map")
    perf_maps(vm)
    data = tmp_path / "perf.data"
    h.run(["perf", "record", "-e", "cpu-clock:u", "-g", "-N", "-o", data, "-t", vm.pid, "--",
           "sleep", "0.3"])
    report = h.run(["perf", "report", "-i", data, "--stdio", "--no-children", "-g", "none",
                    "--sort", "symbol", "-q"]).stdout
    assert re.match(r"\s*[\d.]+% +\[\.\] spin\s", report), report


def test_ustack_names_guest_functions_once_tapstat_turns_the_map_on(perf_maps):
    vm = spinning(*COMPILED)
    path = perf_maps(vm)
    [answer] = reports(h.run([h.TAPSTAT, "perf-map", "--format", "json", "-p", vm.pid]))
    assert (answer["pid"], answer["path"]) == (vm.pid, str(path))
    sampler = h.Bpftrace(f"""profile:hz:99 /tid == {vm.pid}/ {{ @[ustack] = count(); @n++;
                               if (@n == 20) {{ exit() }} }}""")
    stacks = sampler.wait().maps["@"]
    # The VM's own frames lie between the two, since spin's loop was entered while it ran.
    assert any(re.match(r"\s*spin\+\d+\s.*\s__original_main\+\d+", stack, re.DOTALL)
               for stack in stacks), stacks


def test_a_contained_process_writes_its_map_under_its_own_pid():
    private_tmp = ["sh", "-c", 'mount -t tmpfs none /tmp && exec "$@"', "sh"]
    # The build directory may be under /tmp, so both files are opened before it is hidden.
    with open(h.TAPVM) as binary, open(h.wat(SERVER % SQUARES)) as module:
        files = [binary.fileno(), module.fileno()]
        argv = with_binary(f"/proc/self/fd/{files[0]}",
                           h.tapvm_run(f"/proc/self/fd/{files[1]}", options=COMPILED))
        vm = h.start([*CONTAINER, *private_tmp, *argv], pass_fds=files)
    vm.wait_for_line("ready")
    pid = innermost(vm)
    path = Path(f"/proc/{pid}/root/tmp/perf-1.map")
    path.mkdir()
    assert "cannot create /tmp/perf-1.map" in h.run([h.TAPSTAT, "perf-map", "-p", pid],
                                                    status=1).stderr
    path.rmdir()
    assert h.run([h.TAPSTAT, "perf-map", "-p", pid]).stdout.endswith(" in /tmp/perf-1.map\n")
    assert [line.split()[2] for line in sorted(path.read_text().splitlines())][:2] == [
        "main", "wait"]
