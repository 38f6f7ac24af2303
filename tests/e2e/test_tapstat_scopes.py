"""Which processes tapstat follows: -p, --binary, --all and a command, across namespaces."""

import os
import shlex
import shutil
import signal
import time

import pytest

import harness as h
from observing import (CONTAINER, XORS, Namespace, Worker, attach, counts, innermost, launch,
                       one_round, private_tapvm, probes_on, reports, with_binary, worker_module,
                       xors)

pytestmark = pytest.mark.root

# Runs the module in argv[1], and then becomes the command that follows it, if any.
EMBEDDER = """
  #include <tapvm/wasi.h>
  #include <unistd.h>
  int main(int argc, char **argv) {
      tapvm_engine *engine; tapvm_module *module; tapvm_store *store;
      tapvm_wasi *wasi; tapvm_instance *instance;
      if (tapvm_engine_new(NULL, &engine) || tapvm_module_load(engine, argv[1], &module) ||
          tapvm_store_new(engine, NULL, &store) || tapvm_wasi_new(&wasi) ||
          tapvm_wasi_set_stdio(wasi, 0, 1, 2) || tapvm_wasi_define(wasi, store) ||
          tapvm_instantiate(store, module, &instance) ||
          tapvm_call(tapvm_instance_function(instance, "_start", 6), NULL, 0, NULL, 0))
          return 1;
      tapvm_store_free(store); tapvm_module_free(module); tapvm_engine_free(engine);
      return argc > 2 && execv(argv[2], argv + 2);
  }"""


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    program = tmp_path_factory.mktemp("embedder") / "host"
    h.run(["cc", "-xc", "-", f"-I{h.ROOT}/include", f"-L{h.BUILD}", "-ltapvm", "-o", program],
          input=EMBEDDER)
    return program


def shell(*commands):
    return ["sh", "-ec", "; ".join(commands)]


def shell_line(module, binary=h.TAPVM):
    return shlex.join(map(str, with_binary(binary, h.tapvm_run(module))))


def stop(tracer):
    os.kill(innermost(tracer), signal.SIGINT)
    return tracer.wait(status=0)


def test_a_pid_is_counted_exactly_and_alone():
    vm, other = Worker(), Worker()
    tracer = attach("hist", "-p", vm.pid)
    vm.work(3)
    other.work(5)
    assert probes_on(vm.pid) == {"instruction__count"} and probes_on(other.pid) == set()
    assert xors(stop(tracer)) == 3 * XORS
    assert probes_on(vm.pid) == set()


def test_a_second_tracer_starts_from_nothing_and_outlives_a_killed_one():
    vm = Worker()
    killed = attach("hist", "-p", vm.pid)
    vm.work(2)
    survivor = attach("hist", "-p", vm.pid)
    vm.work(3)
    killed.stop(signal.SIGKILL)
    vm.work(4)
    assert xors(stop(survivor)) == 7 * XORS
    assert probes_on(vm.pid) == set()
    h.wait_for(lambda: "is not counting" in h.run([h.TAPSTAT, "doctor", "-p", vm.pid]).stdout)


def test_a_binary_covers_its_processes_now_and_later(tmp_path):
    binary = private_tapvm(tmp_path)
    early, stranger = Worker("early", binary=binary), Worker("stranger")
    tracer = attach("hist", "--by", "function", "--binary", binary)
    h.run(with_binary(binary, h.tapvm_run(one_round("brief"))))
    Worker("late", binary=binary)
    early.work(2)
    stranger.work(1)
    assert xors(stop(tracer), "function") == {"early": 2 * XORS, "brief": XORS, "late": XORS}


def test_a_binary_that_nobody_runs_is_said_to_be_idle(tmp_path):
    tracer = attach("hist", "--binary", private_tapvm(tmp_path), "-d", "10ms").wait(status=None)
    assert "no VM ran" in tracer.stderr


def test_names_outlive_a_process_that_exits_long_before_the_report(tmp_path):
    binary = private_tapvm(tmp_path)
    tracer = attach("hist", "--by", "function", "--binary", binary)
    h.run(with_binary(binary, h.tapvm_run(one_round("brief"))))
    time.sleep(2.5)  # tapstat forgets the names of exited processes every 2 s
    assert xors(stop(tracer), "function") == {"brief": XORS}


def test_a_brief_command_is_exact_directly_and_through_a_shell():
    other = Worker()
    line = shell_line(one_round())
    assert xors(launch("hist", argv=h.tapvm_run(one_round()))) == XORS
    tracer = h.start([h.TAPSTAT, "hist", "--format", "json", "--",
                      *shell(line, f"{line} & {line}", "wait", "echo ran >&2", "read x", "exit 3")])
    tracer.wait_for_line("ran", stream="stderr")
    assert probes_on(other.pid) == set()
    other.work(1)
    tracer.send("\n")
    assert xors(tracer.wait(status=3)) == 3 * XORS


def test_each_program_of_a_process_that_calls_exec_counts_once(host):
    argv = [host, one_round("first", 5), host, one_round("second", 7)]
    tracer = launch("hist", "--by", "function", argv=argv, env={"LD_LIBRARY_PATH": h.BUILD})
    assert xors(tracer, "function") == {"first": 5, "second": 7}


def test_a_command_that_starts_no_vm_is_not_an_empty_success():
    assert "started no tapvm" in launch("hist", argv=["true"], status=1).stderr
    assert "cannot run" in launch("hist", argv=["/no/such/program"], status=127).stderr


def test_a_pid_is_enough_for_a_library_in_another_mount_namespace(host, tmp_path):
    hidden = tmp_path / "hidden"
    hidden.mkdir()
    vm = Worker(prefix=CONTAINER, argv=shell(
        f"mount -t tmpfs none {hidden}", f"cp {h.BUILD}/libtapvm.so* {hidden}",
        f"LD_LIBRARY_PATH={hidden} exec {host} {worker_module()}"))
    assert not list(hidden.iterdir())
    tracer = attach("hist", "-p", vm.vm_pid)
    vm.work(2)
    assert xors(stop(tracer)) == 2 * XORS


def test_two_vms_that_are_each_pid_1_stay_apart(tmp_path):
    binary = private_tapvm(tmp_path)
    left, right = (Worker(name, binary=binary, prefix=CONTAINER) for name in ("left", "right"))
    tracer = attach("hist", "--by", "process,thread,function", "--binary", binary)
    left.work(1)
    right.work(2)
    assert counts(reports(stop(tracer)), "pid", "thread", "function", opcode="i32.xor") == {
        (left.vm_pid, 1, "left"): XORS, (right.vm_pid, 1, "right"): 2 * XORS}


def test_a_reused_pid_is_another_process():
    same_pid = "echo 99 > /proc/sys/kernel/ns_last_pid"
    tracer = launch("hist", "--by", "process,function", prefix=CONTAINER, argv=shell(
        same_pid, shell_line(one_round("first", 5)), same_pid, shell_line(one_round("second", 7)),
        "true"))
    assert counts(reports(tracer), "pid", "function", opcode="i32.xor") == {
        (100, "first"): 5, (100, "second"): 7}


def test_a_tracer_in_a_container_says_what_it_cannot_see(tmp_path):
    binary = private_tapvm(tmp_path)
    vm = Worker(binary=binary)
    refusal = h.run([*CONTAINER, h.TAPSTAT, "hist", "-p", vm.pid], status=1)
    assert "PID namespace" in refusal.stderr

    tracer = attach("hist", "--binary", binary, prefix=CONTAINER)
    h.run(with_binary(binary, h.tapvm_run(one_round())))
    os.kill(innermost(tracer), signal.SIGINT)
    assert "outside tapstat's PID namespace" in tracer.wait(status=1).stderr


def test_a_proc_of_another_pid_namespace_is_refused():
    result = h.run(["unshare", "--pid", "--fork", h.TAPSTAT, "hist", "-p", "2"], status=1)
    assert "/proc is not" in result.stderr


def test_a_replaced_binary_is_still_traced_and_all_finds_the_new_one(tmp_path):
    inside = Namespace().enter
    binary = private_tapvm(tmp_path)
    old = Worker("old", binary=binary, prefix=inside)
    private_tapvm(tmp_path, "upgrade").rename(binary)
    by_pid = attach("hist", "-p", old.vm_pid)
    everything = attach("hist", "--by", "function", "--all", prefix=inside)

    new = Worker("new", binary=binary, prefix=[*inside, *CONTAINER])
    everything.wait_until(lambda: probes_on(new.vm_pid), "the new file was attached")
    h.run([*inside, *with_binary(binary, h.tapvm_run(one_round("brief")))])
    old.work(2)
    assert xors(stop(by_pid)) == 2 * XORS
    # A flush shows that the new VM has noticed its semaphore.
    stop(attach("hist", "-p", new.vm_pid))
    new.work(3)
    seen = xors(stop(everything), "function")
    # Its first round raced with the scan.
    assert 3 * XORS <= seen.pop("new") <= 4 * XORS
    assert seen == {"old": 2 * XORS, "brief": XORS}


def test_containers_that_share_an_image_layer_count_once(tmp_path):
    inside = Namespace().enter
    layer = tmp_path / "layer"
    layer.mkdir()
    shutil.copy(h.TAPVM, layer)
    vms = []
    for name in ("left", "right"):
        upper, work, root = (tmp_path / f"{name}-{part}" for part in ("upper", "work", "root"))
        vms.append(Worker(prefix=[*inside, *CONTAINER], argv=shell(
            f"mkdir {upper} {work} {root}",
            f"mount -t overlay none -o lowerdir={layer},upperdir={upper},workdir={work} {root}",
            "exec " + shell_line(worker_module(name), root / "tapvm"))))
    tracer = attach("hist", "--by", "function", "--all", prefix=inside)
    for vm in vms:
        vm.work(2)
    assert xors(stop(tracer), "function") == {"left": 2 * XORS, "right": 2 * XORS}


def test_a_binary_that_is_overwritten_in_place_is_attached_again(tmp_path):
    path = shutil.copy(h.BUILD / "examples/embed", tmp_path / "program")
    tracer = attach("hist", "--binary", path, "-i", "50ms")
    shutil.copyfile(h.TAPVM, path)
    tracer.wait_for_line("has changed", stream="stderr")
    h.wait_for(lambda: h.run(with_binary(path, h.tapvm_run(one_round()))) and xors(tracer))
    tracer.stop(status=0)
    assert xors(tracer) % XORS == 0
