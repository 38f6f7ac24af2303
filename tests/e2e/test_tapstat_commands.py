"""What holds for each of tapstat's commands alike: scopes, odd names, and every way to end."""

import collections
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

import harness as h
from live import ask
from observing import (CONTAINER, Namespace, Worker, innermost, private_tapvm, probes_on, reports,
                       with_binary, with_function_names)

pytestmark = pytest.mark.root

# For each byte of input it calls $NAME, which grows its memory once and echoes the byte.
GUEST = r"""(module
  (import "wasi_snapshot_preview1" "fd_read" (func $read (param i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
  (memory (export "memory") 1)
  (data (i32.const 0) "\10\00\00\00\01\00\00\00")
  (func $NAME (drop (memory.grow (i32.const 1))) (drop (call $read (i32.const -1) (i32.const 0)
                                                                  (i32.const 0) (i32.const 8))))
  (func $main (export "_start")
    (loop $next
      (drop (call $read (i32.const 0) (i32.const 0) (i32.const 1) (i32.const 8)))
      (if (i32.load (i32.const 8)) (then
        (call $NAME)
        (drop (call $write (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 8)))
        (br $next))))))"""

# Commands that count rounds: their options, a row's key for the function, and that for the count.
COUNTERS = {
    "trace": (["--opcode", "memory.grow"], "function", None),
    "calls": (["--filter", "~main", "--by", "process"], "function", "calls"),
    "hostcalls": (["--by", "process,caller"], "caller", "errors"),
    "memory": ([], "function", "grows"),
    "top": (["--filter", "~main"], "function", "calls"),
}


def guest(name="work", **options):
    return h.wat(GUEST.replace("NAME", name), **options)


def vm_of(name="work", binary=h.TAPVM, prefix=()):
    return Worker(argv=with_binary(binary, h.tapvm_run(guest(name))), prefix=prefix)


def start(command, *arguments, prefix=(), **popen):
    tracer = h.start([*prefix, h.TAPSTAT, command, *arguments], **popen)
    tracer.wait_for_line("^tapstat: attached", stream="stderr")
    return tracer


def start_counters(*scope, prefix=()):
    return {command: start(command, *options, "--format", "json", *scope, prefix=prefix)
            for command, (options, _, _) in COUNTERS.items()}


def rounds_seen(command, tracer):
    """By pid and function."""
    _, name, count = COUNTERS[command]
    rounds = collections.Counter()
    for line in reports(tracer):
        assert line.get("lost", 0) == 0
        for row in line.get("rows", [line] if name in line else []):
            rounds[row["pid"], row[name]] += row[count] if count else 1
    return dict(+rounds)


def stop_all(tracers):
    for tracer in tracers.values():
        os.kill(innermost(tracer), signal.SIGINT)
    return {command: rounds_seen(command, tracer.wait()) for command, tracer in tracers.items()}


def from_all(expected):
    return {command: expected for command in COUNTERS}


# Scopes


def test_a_pid_is_enough_for_a_program_in_another_mount_namespace(tmp_path):
    line = " ".join(with_binary(f"{tmp_path}/tapvm", h.tapvm_run(guest())))
    vm = Worker(prefix=CONTAINER, argv=["sh", "-ec", f"mount -t tmpfs none {tmp_path}; "
                                        f"cp {h.TAPVM} {tmp_path}; exec {line}"])
    assert not list(tmp_path.iterdir())
    tracers = start_counters("-p", vm.vm_pid)
    vm.work(3)
    assert stop_all(tracers) == from_all({(vm.vm_pid, "work"): 3})


def test_two_vms_that_are_each_pid_1_stay_apart(tmp_path):
    binary = private_tapvm(tmp_path)
    left, right = (vm_of(name, binary, CONTAINER) for name in ("left", "right"))
    # The selections' bits then differ between the two.
    start("trace", "--filter", "main", "-p", left.vm_pid)
    tracers = start_counters("--binary", binary)
    left.work(1)
    right.work(2)
    assert stop_all(tracers) == from_all({(left.vm_pid, "left"): 1, (right.vm_pid, "right"): 2})


@pytest.mark.parametrize("command", COUNTERS)
def test_inside_a_container_a_vm_outside_is_never_an_empty_success(command, tmp_path):
    binary = private_tapvm(tmp_path)
    vm = vm_of(binary=binary)
    for scope in (["-p", vm.pid], ["--binary", binary]):
        result = h.run([*CONTAINER, h.TAPSTAT, command, "-d", "1ms", *scope], status=1)
        assert "PID namespace" in result.stderr


def test_a_replaced_binary_is_still_traced_and_all_finds_the_new_one(tmp_path):
    inside = Namespace().enter
    binary = private_tapvm(tmp_path)
    old = vm_of("old", binary, inside)
    private_tapvm(tmp_path, "upgrade").rename(binary)
    tracers = start_counters("--all", "-d", "1h", prefix=inside)
    old.work(2)

    new = vm_of("new", binary, [*inside, *CONTAINER])
    wanted = {"selected__instruction__enter", "selected__function__return", "hostcall__return",
              "memory__grow__stack", "function__count"}
    h.wait_for(lambda: wanted <= probes_on(new.vm_pid), "the new file was attached")
    h.wait_for(lambda: ask(new.vm_pid, "describe")["selections"] == 2, "both selections")
    h.wait_for(lambda: ask(new.vm_pid, "flush")["counting"], "counting")
    new.work(3)
    for command, rounds in stop_all(tracers).items():
        seen = {name: count for (_, name), count in rounds.items()}
        # Its first round raced with the scan.
        assert seen in ({"old": 2, "new": 3}, {"old": 2, "new": 4}), command


# Names


@pytest.mark.parametrize("command", COUNTERS)
def test_odd_and_long_names_are_whole_and_harmless_in_json_and_text(command, tmp_path):
    name = 'q"\n\0\x1b[2J'.encode() + "\u6f22".encode() * 200
    shown = 'q"\\x0a\\x00\\x1b[2J' + "\u6f22" * 200
    module = with_function_names(guest(flags=()), [b"read", b"write", name, b"main"], tmp_path)
    command_line = [h.TAPSTAT, command, *COUNTERS[command][0], "-o", tmp_path / "report"]
    for form in ("json", "text"):
        h.run([*command_line, "--format", form, "--", *h.tapvm_run(module)], input=".")
        report = h.run(["cat", tmp_path / "report"])
        if form == "json":
            assert [name for _, name in rounds_seen(command, report)] == [shown]
        else:
            text = report.stdout_bytes.decode()
            assert shown in text and not re.search(r"[\0-\t\v-\x1f]", text)


# Endings

# Each command that follows a process: its options, and what its output holds after two rounds.
FOLLOWERS = {
    "hist": ([], r"^ *2 .* memory\.grow$"),
    "annotate": (["--filter", "work"], r"^work in .*: 2 calls, "),
    "trace": (["--opcode", "memory.grow"], r"^2 events, 0 lost$"),
    "calls": (["--filter", "work"], r"^2 calls in "),
    "hostcalls": ([], r"fd_read  \(2 EBADF\)$"),
    "events": ([], r"^0 events, 0 lost$"),
    "requests": ([], r"^0 requests in "),
    "timeline": ([], r'("memory\.grow".*){2}"lost":0,.*}$'),
    "jit": ([], r"^\d+ events?, 0 lost$"),
    "memory": ([], r"^grew by 128 KiB in "),
    "top": (["-i", "1h"], r" work$"),
    "traps": (["--last", "4", "--filter", "work"], r"^0 events, 0 lost$"),
    "watch": (["--address", "16+1"], r"^2 events, 0 lost$"),
}
# These print at once and end.
BRIEF = {"ps": [], "doctor": ["-p"], "perf-map": ["-p"]}
# These write no report.
SILENT = {"select", "serve"}
# These gather nothing from a round; test_tapstat_profile_output.py has their endings.
SAMPLERS = {"profile", "stacks"}
# These read files, and follow no process.
READERS = {"diff"}


def test_no_command_is_left_out_of_the_endings():
    overview = h.run([h.TAPSTAT, "--help"]).stdout.split("Commands:")[1].split("\n\n")[0]
    assert set(re.findall(r"^  (\S+)", overview, re.M)) == {
        *FOLLOWERS, *BRIEF, *SILENT, *SAMPLERS, *READERS}


@pytest.mark.parametrize("ending", ["ctrl-c", "closed pipe", "full disk", "death"])
@pytest.mark.parametrize("command", FOLLOWERS)
def test_each_ending_is_clean_with_what_was_gathered_and_a_true_status(command, ending):
    options, gathered = FOLLOWERS[command]
    vm = vm_of()
    with open("/dev/full", "wb") as full:
        outputs = {"closed pipe": {"stdout": subprocess.PIPE}, "full disk": {"stdout": full}}
        tracer = start(command, *options, "-p", vm.pid, **outputs.get(ending, {}))
    vm.work(2)
    if ending == "closed pipe":
        tracer.popen.stdout.close()
        last_line = tracer.wait(status=128 + signal.SIGPIPE).stderr.splitlines()[-1]
        assert last_line.startswith("tapstat: attached")
    elif ending == "full disk":
        assert "No space left" in tracer.stop(status=1).stderr
    else:
        if ending == "death":
            ask(vm.pid, "flush")  # a killed VM cannot send its last batch
            vm.send_signal(signal.SIGKILL)
        else:
            tracer.send_signal(signal.SIGINT)
        assert re.search(gathered, tracer.wait(status=0).stdout, re.M)
    if ending != "death":
        assert probes_on(vm.pid) == set()
        vm.work(1)


@pytest.mark.parametrize("command", BRIEF)
def test_a_brief_command_fails_on_a_full_disk_or_a_closed_pipe(command):
    vm = vm_of()
    line = [h.TAPSTAT, command, *(word for option in BRIEF[command] for word in (option, vm.pid))]
    with open("/dev/full", "wb") as full:
        assert "No space left" in h.run(line, stdout=full, status=1).stderr
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as pipe:
        result = h.run(line, stdout=pipe, status=None)
    assert result.returncode in (-signal.SIGPIPE, 128 + signal.SIGPIPE) and result.stderr == ""
    Path(f"/tmp/perf-{vm.pid}.map").unlink(missing_ok=True)


def is_cat(pid):
    return h.run(["readlink", f"/proc/{pid}/exe"], status=None).stdout.endswith("/cat\n")


@pytest.mark.parametrize("ending, status", [("ctrl-c", 130), ("death", 0)])
def test_select_ends_its_command_and_that_ones_children_when_it_ends(ending, status):
    vm = vm_of()
    tracer = start("select", "--filter", "work", "-p", vm.pid, "--", "sh", "-c",
                   "cat; true")
    command = h.wait_for(lambda: is_cat(innermost(tracer)) and innermost(tracer))
    if ending == "death":
        vm.send_signal(signal.SIGKILL)
    else:
        tracer.send_signal(signal.SIGINT)
    tracer.wait(status=status)
    assert not is_cat(command)
