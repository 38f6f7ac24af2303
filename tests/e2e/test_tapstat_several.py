"""Scopes and filters that name several things: lists of pids, cgroups, and repeated options."""

import os
import re
import time
from pathlib import Path

import pytest

import harness as h
from live import ask
from observing import (CONTAINER, XORS, Worker, attach, counts, events, private_tapvm, probes_on,
                       reports, worker_module, xors)

pytestmark = pytest.mark.root


class Cgroups:
    """Makes cgroups below one of its own, in the version 2 hierarchy."""

    def __init__(self, name):
        mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
        self.root = Path(next(mount[1] for mount in mounts if mount[2] == "cgroup2"))
        self.top = self.root / name
        self.top.mkdir()

    def make(self, name):
        (self.top / name).mkdir(parents=True)
        return self.top / name

    def remove(self):
        for procs in sorted(self.top.glob("**/cgroup.procs"), key=lambda path: -len(path.parts)):
            h.wait_for(lambda: not procs.read_text(), "the cgroup was empty")
            procs.parent.rmdir()


@pytest.fixture
def cgroups():
    made = Cgroups(f"tapvm-test-{os.getpid()}")
    yield made
    for process in list(h.Process.running):
        process.close()
    made.remove()


def into(cgroup):
    return ["sh", "-c", f'echo $$ > {cgroup}/cgroup.procs && exec "$@"', "sh"]


def listed(*scope, **options):
    return [row["pid"] for row in
            reports(h.run([h.TAPSTAT, "ps", "--format", "json", *scope], **options))]


def await_counting(vm):
    h.wait_for(lambda: probes_on(vm.pid) and ask(vm.pid, "flush")["counting"], "counting")


@pytest.mark.parametrize("form", ["-p {0} -p {1}", "-p {0},{1}", "--pid={1},{0}, -p {0}"])
def test_each_of_several_pids_is_counted_once_until_the_last_exits(form):
    left, right, other = Worker(), Worker(), Worker()
    tracer = attach("hist", "--by", "process", *form.format(left.pid, right.pid).split())
    left.work(1)
    other.work(5)
    left.close_input()
    left.wait()
    right.work(2)
    right.close_input()
    assert xors(tracer.wait(status=0), "pid") == {left.pid: XORS, right.pid: 2 * XORS}


def test_one_wrong_pid_among_several_is_an_error():
    vm = Worker()
    pids = f"{vm.pid},{os.getpid()}"
    result = h.run([h.TAPSTAT, "hist", "-p", pids], status=1)
    assert f"process {os.getpid()} is not a tapvm" in result.stderr
    assert listed("-p", pids, status=1) == [vm.pid]


def test_lines_of_several_pids_name_their_process():
    vms = [Worker(), Worker()]
    pids = f"{vms[0].pid}\r\n{vms[1].pid}\n"
    tracer = attach("calls", "--min", "0", "--filter", "work", "-p", pids)
    for vm in vms:
        vm.work(1)
    assert [event["pid"] for event in events(tracer.stop(status=0))] == [vm.pid for vm in vms]
    stacks = reports(h.run([h.TAPSTAT, "stacks", "--format", "json", "-p", pids]))
    assert {thread["pid"] for thread in stacks} == {vm.pid for vm in vms}
    doctor = h.run([h.TAPSTAT, "doctor", "-p", pids]).stdout
    assert re.findall(r"process (\d+) has its VM", doctor) == [str(vm.pid) for vm in vms]


def test_select_gives_its_command_the_mask_of_each_pid():
    free, taken = Worker(), Worker()
    attach("calls", "--filter", "work", "-p", taken.pid)
    result = h.run([h.TAPSTAT, "select", "-p", free.pid, "-p", taken.pid, "--", "printenv",
                    "TAPVM_SELECTION", *(f"TAPVM_SELECTION_{vm.pid}" for vm in (free, taken))])
    assert result.stdout.split() == ["1", "1", "2"]
    assert f"the mask is 2 in process {taken.pid}" in result.stderr


def test_repeated_filters_add_up():
    vms = [Worker(name, name) for name in ("alpha", "beta", "gamma", "delta")]
    tracer = attach("hist", "--by", "function", "-p", ",".join(str(vm.pid) for vm in vms),
                    *"--filter alpha --filter beta --filter gamma".split(),
                    *"--module-filter beta --module-filter gamma --module-filter delta".split())
    for vm in vms:
        vm.work(1)
    assert xors(tracer.stop(status=0), "function") == {"beta": XORS, "gamma": XORS}


def test_a_cgroup_covers_the_vms_in_and_under_it_and_touches_no_other(cgroups):
    service, sibling = cgroups.make("service"), cgroups.make("service2")
    early = Worker("early", prefix=into(service))
    other = Worker("other", prefix=into(sibling))
    tracer = attach("hist", "--by", "function", "--cgroup", service)
    late = Worker("late", prefix=into(cgroups.make("service/new/deep")))
    await_counting(late)
    early.work(2)
    late.work(3)
    other.work(1)
    assert probes_on(other.pid) == set()
    seen = xors(tracer.stop(status=0), "function")
    # Its first round raced with the scan.
    assert 3 * XORS <= seen.pop("late") <= 4 * XORS
    assert seen == {"early": 2 * XORS} and "1 VM came meanwhile" in tracer.stderr


def test_a_vm_counts_only_while_it_is_in_the_cgroup(cgroups):
    inside, outside = cgroups.make("inside"), cgroups.make("outside")
    vm = Worker(prefix=into(inside))
    tracer = attach("hist", "--cgroup", inside)
    vm.work(1)
    (outside / "cgroup.procs").write_text(str(vm.pid))
    h.wait_for(lambda: not probes_on(vm.pid) and not ask(vm.pid, "flush")["counting"])
    vm.work(10)
    inside.rmdir()
    (cgroups.make("inside") / "cgroup.procs").write_text(str(vm.pid))
    await_counting(vm)
    vm.work(2)
    assert xors(tracer.stop(status=0)) == 3 * XORS


def test_a_process_that_becomes_a_vm_in_the_cgroup_is_found(cgroups):
    shell = h.start([*into(cgroups.top), "sh", "-c", 'echo up >&2; read line; exec "$@"', "sh",
                     *h.tapvm_run(worker_module())])
    shell.wait_for_line("up", stream="stderr")
    tracer = attach("hist", "--cgroup", cgroups.top)
    shell.send("\n")
    h.wait_for(lambda: listed("--cgroup", cgroups.top) and "counting" in
               h.run([h.TAPSTAT, "ps", "-p", shell.pid]).stdout)
    shell.send("..")
    shell.close_input()
    shell.wait()
    assert xors(tracer.stop(status=0)) == 2 * XORS


def test_a_cgroup_holds_selections_too(cgroups):
    vm = Worker(prefix=into(cgroups.top))
    tracer = attach("calls", "--filter", "work", "--cgroup", cgroups.top)
    vm.work(3)
    [report] = reports(tracer.stop(status=0))
    assert [(row["function"], row["calls"]) for row in report["rows"]] == [("work", 3)]


def test_a_cgroup_without_a_vm_that_can_be_seen_says_why(cgroups, tmp_path):
    line = [h.TAPSTAT, "hist", "--format", "json", "-d", "50ms", "--cgroup", cgroups.top]
    assert "no scan found a VM" in h.run(line).stderr
    bare = tmp_path / "tapvm"
    h.run(["objcopy", "--remove-section=.note.stapsdt", h.TAPVM, bare])
    Worker(binary=bare, prefix=into(cgroups.top))
    refused = h.run(line, status=1)
    assert refused.stderr.count("has no probe") == 1 and not counts(reports(refused), "opcode")
    assert "beyond its PID namespace" in h.run([*CONTAINER, *line], status=1).stderr


def test_ps_takes_the_scopes(cgroups, tmp_path):
    binary = private_tapvm(tmp_path)
    left, right = cgroups.make("left"), cgroups.make("right")
    first, second = Worker(prefix=into(left)).pid, Worker(binary=binary, prefix=into(right)).pid
    assert listed("--cgroup", f"{left}/") == [first]
    assert listed("--cgroup", f"/{right.relative_to(cgroups.root)}") == [second]
    assert listed("--cgroup", left, "--cgroup", cgroups.top) == sorted([first, second])
    assert listed("--binary", binary) == [second]
    assert listed("-p", second, "-p", first) == [second, first]
    assert {first, second} <= set(listed("--all"))


@pytest.mark.parametrize("command", ["ps", "doctor", "perf-map"])
def test_each_json_line_has_the_unix_time(command):
    vm = Worker()
    before = time.time_ns()
    lines = reports(h.run([h.TAPSTAT, command, "--format", "json", "-p", vm.pid]))
    Path(f"/tmp/perf-{vm.pid}.map").unlink(missing_ok=True)
    assert lines and all(before <= line["unix_ns"] <= time.time_ns() for line in lines)
