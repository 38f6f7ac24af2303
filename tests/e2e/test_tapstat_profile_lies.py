"""tapstat profile and stacks against a target that lies, in its memory and in its replies."""

import re
import signal
import sys
from pathlib import Path

import pytest

import harness as h

pytestmark = pytest.mark.root

ANCHOR = """
    .data
    .globl anchor
    .protected anchor
    anchor: .quad 0, 0
    .section .note.tapvm, "a", @note
    .balign 4
    .long 6, 8, 1
    .asciz "tapvm"
    .balign 4
    .quad anchor - .
    .section .note.GNU-stack, "", @progbits
"""
# Its address space, which also holds the kernel's rings, twice each.
MOST_BYTES = 768 << 20


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    path = tmp_path_factory.mktemp("liar") / "libtapvm.so"
    h.run(["cc", "-shared", "-xassembler", "-", "-o", path], input=ANCHOR)
    return path


@pytest.fixture(scope="module")
def liar(library):
    def start(stack, replies):
        vm = h.start([sys.executable, h.ROOT / "tests/e2e/hosts/lying_vm.py", library, stack,
                      replies])
        vm.wait_for_line("^ready$")
        return vm
    return start


def limited(*arguments):
    return h.start(["prlimit", f"--as={MOST_BYTES}", h.TAPSTAT, *arguments])


def check_end(process, status):
    process.wait(status)
    assert "out of memory" not in process.stderr and "\x1b" not in process.stdout + process.stderr
    return process


@pytest.mark.parametrize("stack, replies", [("cycle", "nonsense"), ("random", "nonsense"),
                                            ("random", "wide")])
def test_a_profile_cuts_endless_chains_of_frames_and_ends_with_a_report(liar, stack, replies):
    tracer = limited("profile", "--wall", "-i", "100ms", "-p", liar(stack, replies).pid)
    tracer.wait_for_line(r"[1-9][\d,]* truncated", stream="stderr")
    tracer.send_signal(signal.SIGINT)
    check_end(tracer, status=0)


def test_the_names_kept_for_all_processes_together_are_limited(liar, library):
    vms = [liar("asleep", "bulky") for _ in range(16)]
    tracer = limited("profile", "--wall", "--hz", 5, "--filter", "x", "--binary", library)
    for vm in vms:
        vm.wait_for_line("^named$")
    peak_kib = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{tracer.pid}/status").read_text())[1]
    assert int(peak_kib) < 90 << 10


def test_a_list_of_stacks_that_never_ends_is_refused(liar):
    result = check_end(limited("stacks", "-p", liar("cycle", "endless").pid), status=1)
    assert re.search("it answers too slowly|it has over", result.stderr)


@pytest.mark.parametrize("replies", ["nonsense", "wide"])
def test_stacks_shows_what_it_can_of_lies(liar, replies):
    result = check_end(limited("stacks", "--format", "json", "-p", liar("cycle", replies).pid), 0)
    assert max(len(thread["frames"]) for thread in h.json_lines(result.stdout)) <= 1024


@pytest.mark.parametrize("form", ["folded", "json", "svg"])
def test_a_report_keeps_to_its_size_and_says_what_was_cut(liar, form, tmp_path):
    vm, report = liar("asleep", "tangled"), tmp_path / "report"
    tracer = limited("profile", "--wall", "--hz", 50, "--format", form, "-o", report, "-p", vm.pid)
    vm.wait_for_line("^enough$")
    tracer.send_signal(signal.SIGINT)
    check_end(tracer, status=0)
    assert 0 < report.stat().st_size <= 64 << 20 and "would pass 64 MiB" in tracer.stderr
    total = int(re.search(r"(\d+) samples at", tracer.stderr.replace(",", ""))[1])
    if form == "folded":
        lines = [line.rsplit(" ", 1) for line in report.read_text().splitlines()]
        assert lines[-1][0] == "[cut]" and sum(int(count) for _, count in lines) == total
    elif form == "json":
        [profile] = h.json_lines(report.read_text())
        assert sum(row["samples"] for row in profile["rows"]) == total > profile["cut"] > 0


@pytest.mark.parametrize("form", ["folded", "table", "svg"])
def test_inlined_calls_past_the_limit_count_for_their_callers(liar, form):
    vm = liar("asleep", "nested")
    tracer = limited("profile", "--wall", "--format", form, "-o", "/dev/null", "-p", vm.pid)
    vm.wait_for_line("^enough$")
    tracer.send_signal(signal.SIGINT)
    assert "inlined functions count for their callers" in check_end(tracer, status=0).stderr


def test_a_full_tree_cuts_stacks_short_and_loses_no_sample(liar):
    tracer = limited("profile", "--wall", "--hz", 1000, "-i", "3s", "-o", "/dev/null", "-p",
                     liar("asleep", "branching").pid)
    tracer.wait_for_line(r"samples end in \[cut\]", stream="stderr")
    tracer.wait_for_line("; 0 lost", stream="stderr")
    peak_kib = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{tracer.pid}/status").read_text())[1]
    assert int(peak_kib) < 160 << 10


@pytest.mark.parametrize("replies, reasons", [
    ("misplaced", ["m1 .*Bad address", "m2 .*not a WebAssembly module", "m3 .*1024 MiB in all",
                   "m4 .*too old"]),
    ("dated", ["a VM of the first release needs an upgrade"])])
def test_a_module_that_cannot_be_copied_gets_a_warning(liar, tmp_path, replies, reasons):
    vm = liar("asleep", replies)
    messages = limited("stacks", "-p", vm.pid, "--symbols", tmp_path).wait().stderr
    assert [reason for reason in reasons if not re.search(reason, messages)] == []
