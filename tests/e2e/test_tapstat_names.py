"""Names on their way to tapstat: in bursts, and from modules that come and go."""

import os
import signal

import pytest

import harness as h
from observing import Worker, attach, counts, launch, reports

pytestmark = pytest.mark.root


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    path = tmp_path_factory.mktemp("host") / "reloading"
    h.run(["cc", f"-I{h.ROOT}/include", f"-L{h.BUILD}", f"-Wl,-rpath,{h.BUILD}", "-o", path,
           h.ROOT / "tests/e2e/hosts/reloading_host.c", "-ltapvm"])
    return path


def reloader(host, names):
    """Each round loads a module afresh, and calls each of these functions once."""
    functions = "".join(f"(func ${name} nop)" for name in names)
    calls = "".join(f"(call ${name})" for name in names)
    module = h.wat(f'(module {functions} (func $run (export "run") {calls}))')
    return Worker(argv=[host, module])


def long_names(sizes):
    return [f"f{index}_".ljust(size, "x") for index, size in enumerate(sizes)]


def while_stopped(tracer, action):
    tracer.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, tracer.pid, os.WSTOPPED)
    action()
    tracer.send_signal(signal.SIGCONT)


@pytest.mark.parametrize("command", ["hist --by function", "top", "calls", "calls --min 0",
                                     "trace --opcode nop"])
def test_names_that_overflow_their_ring_arrive_whole(host, command):
    """The first fill the ring. The rest lie around the sizes of pieces, and the limit."""
    names = long_names([2100] * 300 + [1] * 2000 + [414, 415, 416, 829, 830, 831, 16384, 20000])
    vm = reloader(host, names)
    tracer = attach(*command.split(), "-p", vm.pid)
    while_stopped(tracer, lambda: vm.work(1))
    lines = reports(tracer.stop(status=0))
    shown = {row.get("function") for line in lines for row in line.get("rows", [line])}
    assert shown - {"run", None} == {*names[:-1], names[-1][:16381] + "..."}
    assert "warning" not in tracer.stderr


def test_when_names_find_no_room_at_all_the_warning_says_so(host):
    vm = reloader(host, long_names([16000] * 400))
    tracer = attach("hist", "--by", "function", "--top", 1, "-p", vm.pid)
    while_stopped(tracer, lambda: vm.work(10))
    [report] = reports(tracer.stop(status=0))
    assert report["total"] == 10 * (3 * 400 + 1)
    assert "names came faster" in tracer.stderr and "was full" not in tracer.stderr


def names_in_kernel(tracer):
    """How many names its eBPF programs take it to hold."""
    fields = (dict(line.split(":") for line in open(f"/proc/{tracer.pid}/fdinfo/{fd}"))
              for fd in os.listdir(f"/proc/{tracer.pid}/fd")
              if "bpf-map" in os.readlink(f"/proc/{tracer.pid}/fd/{fd}"))
    [sent] = [info["map_id"].strip() for info in fields
              if (int(info["key_size"]), int(info["value_size"])) == (32, 1)]
    return len(h.json_lines(h.run(["bpftool", "--json", "map", "dump", "id", sent]).stdout)[0])


def test_the_names_of_unloaded_modules_are_forgotten_and_those_in_use_are_not(host):
    names = long_names([500] * 1000)
    vm = reloader(host, names)
    tracer = attach("hist", "--by", "function", "-i", "500ms", "-p", vm.pid)
    vm.work(5)
    h.wait_for(lambda: names_in_kernel(tracer) == 0)
    vm.work(1)
    nops = counts(reports(tracer.stop(status=0)), "function", opcode="nop")
    assert nops == dict.fromkeys(names, 6)


def test_a_function_keeps_its_name_through_sweeps():
    names = long_names([500] * 1000)
    module = h.wat("(module" + "".join(f"(func ${name} nop)" for name in names) +
                   '(func $run (export "_start") (loop' +
                   "".join(f"(call ${name})" for name in names) + "(br 0))))")
    result = launch("top", "-i", "500ms", "-d", "4.6s", argv=h.tapvm_run(module))
    assert {row["function"] for report in reports(result) for row in report["rows"]} == {
        "run", *names}


def test_reloading_adds_nothing_to_the_names_that_are_kept(host):
    """They come to over the limit of 64 MiB."""
    vm = reloader(host, long_names([8000] * 100))
    tracer = attach("hist", "--filter", "~unknown", "-p", vm.pid)
    for _ in range(100):
        vm.work(1)
    assert counts(reports(tracer.stop(status=0)), "opcode")["nop"] == 100 * 100
    assert "warning" not in tracer.stderr


@pytest.mark.parametrize("command, key, total", [("hist --by function", "count", 3 * 20 + 1),
                                                 ("calls", "calls", 21)])
def test_a_full_map_is_named_and_the_total_stays_whole(host, command, key, total):
    vm = reloader(host, long_names([1] * 20))
    tracer = attach(*command.split(), "--max-keys", 8, "-p", vm.pid)
    vm.work(1)
    [report] = reports(tracer.stop(status=0))
    assert sum(row[key] for row in report["rows"]) == total
    assert "the map of 8 keys was full" in tracer.stderr


def test_a_report_without_an_interval_stops_growing(host):
    vm = reloader(host, long_names([500] * 1000))
    tracers = {rows: attach(*command, "--max-keys", rows, "-p", vm.pid)
               for rows, command in [(2500, ["hist", "--by", "function"]), (1250, ["calls"])]}
    vm.work(1)
    h.wait_for(lambda: not any(map(names_in_kernel, tracers.values())))
    vm.work(1)
    for (rows, tracer), total in zip(tracers.items(), [2 * 3001, 2 * 1001]):
        [report] = reports(tracer.stop(status=0))
        assert (len(report["rows"]), report["total"]) == (rows + 1, total)
        assert f"reached {rows} rows" in tracer.stderr and "was full" not in tracer.stderr
