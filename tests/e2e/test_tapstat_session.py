"""How a tapstat command starts and ends, and what it says when it cannot."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

import harness as h
import manual
from observing import (CONTAINER, NOBODY, SPIN, XORS, Namespace, Worker, attach, innermost, launch,
                       private_tapvm, probes_on, reports, xors)

root = pytest.mark.root

# Carries tapvm's ELF note, which leads to an anchor with a version from the future.
FUTURE_VM = r"""
  #include <stdio.h>
  struct { unsigned version; int descriptor; unsigned long inode; } anchor = {999, -1, 0};
  __asm__(".pushsection .note.tapvm, \"a\", @note; .balign 4; .long 6, 8, 1;"
          ".asciz \"tapvm\"; .balign 4; .quad anchor - .; .popsection");
  int main(void) { puts("up"); fflush(stdout); return getchar(); }"""


def one_line_cause(*arguments, status=1, program=(h.TAPSTAT,)):
    result = h.run([*program, *arguments], status=status)
    assert result.stdout == "" and re.fullmatch("tapstat: .+\n", result.stderr), result
    return result.stderr


def listed(*prefix):
    return h.json_lines(h.run([*prefix, h.TAPSTAT, "ps", "--format", "json"]).stdout)


def checks(*arguments, status=0, program=(h.TAPSTAT,)):
    result = h.run([*program, "doctor", "--format", "json", *arguments], status=status)
    return h.json_lines(result.stdout)


@pytest.fixture
def unprivileged_tapstat():
    """Its command line. The build directory may be closed to other users."""
    with tempfile.TemporaryDirectory() as directory:
        os.chmod(directory, 0o755)
        yield [*(NOBODY if os.geteuid() == 0 else []), shutil.copy(h.TAPSTAT, directory)]


# Usage


def test_every_command_has_help_with_examples_and_a_section_in_the_manual():
    overview = h.run([h.TAPSTAT, "--help"]).stdout
    commands = re.findall(r"^  (\S+)", overview.split("Commands:")[1].split("\n\n")[0], re.M)
    assert {"ps", "hist", "doctor"} <= set(commands)
    pages = manual.text_of("tapstat")
    for command in commands:
        text = h.run([h.TAPSTAT, command, "--help"]).stdout
        assert f"tapstat {command}" in text.split("Examples:")[1]
        assert f"\n## {command}\n" in pages
        assert all(option in pages for option in re.findall(r"^  .{4}(--[\w-]+)", text, re.M))


def test_version():
    assert re.fullmatch(r"tapstat \d+\.\d+\.\d+\n", h.run([h.TAPSTAT, "--version"]).stdout)


@pytest.mark.parametrize("line, cause", [
    ("histogram", "no command 'histogram'"),
    ("hist", "say what to observe"),
    ("hist --", "say what to observe"),
    ("hist 4242", "unexpected argument '4242'"),
    ("hist -p 5 --all", "only one of"),
    ("hist -p", "needs a value"),
    ("hist -p 0", "'0'"),
    ("hist -p 99999999999", "'99999999999'"),
    ("hist -p abc", "'abc'"),
    ("hist -p 5 --bogus", "no option '--bogus'"),
    ("hist -p 5 -d 0", "above 0"),
    ("hist -p 5 -i soon", "'soon'"),
    ("hist -p 5 --by by-colour", "'by-colour'"),
    ("hist -p 5 --format xml", "'xml'"),
    ("hist -p 5,abc", "'abc'"),
    ("hist -p ,", "is empty"),
    ("hist --cgroup /no/such", "no cgroup '/no/such'"),
    ("hist --cgroup /tmp", "no cgroup '/tmp'"),
    ("ps -p 5 --all", "only one of"),
    ("ps -d 1", "no option '-d'"),
])
def test_bad_usage_names_the_cause(line, cause):
    assert cause in one_line_cause(*line.split(), status=2)


# Targets that cannot be observed


def test_without_root_the_cause_is_root(unprivileged_tapstat):
    assert "needs root" in one_line_cause("hist", "-p", os.getpid(), program=unprivileged_tapstat)


@root
def test_a_wrong_pid_names_the_cause_and_keeps_an_old_report(tmp_path):
    report = tmp_path / "report"
    report.write_text("old")
    assert "no process 2147483647" in one_line_cause("hist", "-p", 2**31 - 1, "-o", report)
    assert "not a tapvm" in one_line_cause("hist", "-p", os.getpid(), "-o", report)
    assert "has exited" in one_line_cause("hist", "-p", h.start(["true"]).wait().pid)
    assert report.read_text() == "old"


@root
def test_a_thread_id_points_to_its_process():
    vm = Worker()
    thread = max(set(map(int, os.listdir(f"/proc/{vm.pid}/task"))) - {vm.pid})
    assert f"use -p {vm.pid}" in one_line_cause("hist", "-p", thread)


@root
def test_a_file_without_probes_is_refused(tmp_path):
    bare, fifo = tmp_path / "tapvm", tmp_path / "fifo"
    h.run(["objcopy", "--remove-section=.note.stapsdt", h.TAPVM, bare])
    os.mkfifo(fifo)
    assert "without probes" in one_line_cause("hist", "--binary", bare)
    assert "no probe" in one_line_cause("hist", "-p", Worker(binary=bare).pid)
    assert "not a regular file" in one_line_cause("hist", "--binary", fifo)
    assert "No such file" in one_line_cause("hist", "--binary", tmp_path / "missing")


@root
def test_another_protocol_version_is_refused(tmp_path):
    inside = Namespace().enter
    h.run(["cc", "-xc", "-", "-o", tmp_path / "future"], input=FUTURE_VM)
    vm = h.start([*inside, tmp_path / "future"])
    vm.wait_for_line("up")
    assert "version 999" in one_line_cause("hist", "-p", innermost(vm))
    assert [row["state"] for row in listed(*inside)] == ["incompatible"]


# Endings


@root
@pytest.mark.parametrize("ending", ["SIGINT", "SIGTERM", "exit"])
def test_each_ending_gives_the_whole_report(ending):
    vm = Worker()
    tracer = attach("hist", "-p", vm.pid)
    vm.work(2)
    if ending == "exit":
        vm.close_input()
    else:
        tracer.send_signal(getattr(signal, ending))
    assert xors(tracer.wait(status=0)) == 2 * XORS


@root
def test_a_killed_target_leaves_what_it_had_sent():
    vm = Worker()
    tracer = attach("hist", "-p", vm.pid)
    vm.work(2)
    attach("hist", "-p", vm.pid, "-d", "1ms").wait()  # which flushes
    vm.send_signal(signal.SIGKILL)
    assert xors(tracer.wait(status=0)) == 2 * XORS


@root
def test_a_duration_ends_an_endless_command_and_its_children():
    line = shlex.join(h.tapvm_run(h.wat(SPIN)))
    for ms in (300, 3000, 30000):  # until the VM has had time to start
        tracer = launch("hist", "--by", "process", "-d", f"{ms}ms", status=None,
                        argv=["sh", "-c", f"{line}; true"])
        [report] = reports(tracer)
        if report["total"] > 0:
            break
    assert tracer.returncode == 0 and report["duration_ns"] >= ms * 10**6
    h.wait_for(lambda: not os.path.exists(f"/proc/{report['rows'][0]['pid']}/exe"))


@root
def test_a_signal_reaches_the_command_and_its_status_comes_back():
    tracer = h.start([h.TAPSTAT, "hist", "--format", "json", "-i", "50ms", "--",
                      *h.tapvm_run(h.wat(SPIN))])
    tracer.wait_until(lambda: any(report["total"] for report in reports(tracer)))
    tracer.stop(signal.SIGTERM, status=128 + signal.SIGTERM)


@root
def test_a_command_is_not_left_ignoring_signals():
    result = launch("hist", argv=["sh", "-c", "kill -PIPE $$"], status=None)
    assert result.returncode == 128 + signal.SIGPIPE


@root
def test_a_closed_pipe_ends_it_quietly():
    vm = Worker()
    tracer = attach("hist", "-p", vm.pid, stdout=subprocess.PIPE)
    tracer.popen.stdout.close()
    assert len(tracer.wait(status=128 + signal.SIGPIPE).stderr.splitlines()) == 1
    assert probes_on(vm.pid) == set()


@root
def test_a_full_disk_ends_it_with_the_cause():
    tracer = attach("hist", "-p", Worker().pid, "-i", "10ms", "-o", "/dev/full")
    assert "No space left" in tracer.wait(status=1).stderr


@root
def test_a_stopped_target_is_reported_and_not_waited_for():
    vm = Worker()
    vm.send_signal(signal.SIGSTOP)
    h.wait_for(lambda: "T (stopped)" in Path(f"/proc/{vm.pid}/status").read_text())
    assert "is stopped" in attach("hist", "-p", vm.pid, "-d", "10ms").wait(status=1).stderr

    tracer = attach("hist", "-p", vm.pid, "-i", "10ms")
    vm.send_signal(signal.SIGCONT)
    while xors(tracer) == 0:
        vm.work(1)
    tracer.stop(status=0)


# ps and doctor


@root
def test_ps_lists_vms_with_their_modules_and_states(tmp_path):
    inside = Namespace().enter
    binary = private_tapvm(tmp_path, "odd\x1bname")
    Worker(name="plain", prefix=inside)
    contained = Worker(name="contained", binary=binary, prefix=[*inside, *CONTAINER])
    attach("hist", "-p", contained.vm_pid)
    first, second = listed(*inside)
    assert (first["modules"], first["state"]) == (["plain.wasm"], "running")
    assert (first["file"], first["namespace_pid"]) == (str(h.TAPVM), first["pid"])
    assert (second["modules"], second["state"]) == (["contained.wasm"], "counting")
    assert (second["file"], second["namespace_pid"]) == (f"{tmp_path}/odd\\x1bname", 1)

    lines = h.run([*inside, h.TAPSTAT, "ps"]).stdout.splitlines()
    assert lines[2].split()[:6] == [str(second["pid"]), "1", "root", "counting", "contained.wasm",
                                    second["file"]]


def test_doctor_without_root_checks_the_kernel_and_asks_for_root(unprivileged_tapstat):
    results = checks(status=1, program=unprivileged_tapstat)
    assert [line["check"] for line in results if line["status"] == "failed"] == ["privileges"]
    assert {"kernel", "btf", "uprobes"} <= {line["check"] for line in results}


@root
@pytest.mark.parametrize("case", ["plain", "replaced", "contained"])
def test_the_bpftrace_line_that_doctor_prints_works(case, tmp_path):
    binary = private_tapvm(tmp_path)
    vm = Worker(binary=binary, prefix=CONTAINER if case == "contained" else [])
    if case == "replaced":
        private_tapvm(tmp_path, "upgrade").rename(binary)
    [line] = [line["detail"] for line in checks("-p", vm.vm_pid) if line["check"] == "bpftrace"]
    bpftrace = h.start(["sh", "-c", f"exec {line}"])
    bpftrace.wait_until(lambda: "is counting" in str(checks("-p", vm.vm_pid)))
    vm.work(2)
    attach("hist", "-p", vm.vm_pid, "-d", "1ms").wait()  # which flushes
    assert f"@[i32.xor]: {2 * XORS}" in bpftrace.stop().stdout


@pytest.mark.root
def test_inside_a_container_doctors_line_for_a_replaced_file_counts(tmp_path):
    inside, binary = Namespace().enter, private_tapvm(tmp_path)
    vm = Worker(binary=binary, prefix=inside)
    private_tapvm(tmp_path, "upgrade").rename(binary)
    [row] = h.json_lines(h.run([*inside, h.TAPSTAT, "ps", "--format", "json"]).stdout)
    advice = h.run([*inside, h.TAPSTAT, "doctor", "-p", row["pid"]]).stdout
    line = re.search(r"bpftrace -e .*", advice)[0].replace("sum(arg2)", "sum(arg2); exit()")
    bpftrace = h.start([*inside, "sh", "-c", f"exec {line}"])
    h.wait_for(lambda: vm.work(1) or bpftrace.returncode is not None, "bpftrace saw a count")
    assert "@[" in bpftrace.stdout
