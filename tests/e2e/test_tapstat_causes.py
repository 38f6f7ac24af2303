"""When tapstat cannot see or do something, it names the cause, and harms nothing."""

import os
import re
import resource
import shutil
import signal
import sys
from pathlib import Path

import pytest

import harness as h
from exporting import Exporter
from observing import (NOBODY, SPIN, XORS, Namespace, Worker, attach, innermost, one_round,
                       private_tapvm, reports, with_binary, worker_module, xors)

pytestmark = pytest.mark.root

# Runs a command in which one system call fails with EPERM, as under Yama or Docker's profiles.
DENY = r"""
  #include <linux/filter.h>
  #include <linux/seccomp.h>
  #include <sys/prctl.h>
  #include <sys/syscall.h>
  #include <unistd.h>
  int main(int argc, char **argv) {
      struct sock_filter steps[] = {
          BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, CALL, 0, 1),
          BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | 1),
          BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
      return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, steps}) ||
             execvp(argv[1], argv + 1);
  }"""


def denying(call, directory):
    h.run(["cc", "-xc", "-", f"-DCALL=SYS_{call}", "-o", directory / call], input=DENY)
    return directory / call


def preloading(source, directory):
    h.run(["cc", "-xc", "-", "-D_GNU_SOURCE", "-shared", "-fPIC", "-o", directory / "preload.so"],
          input=source)
    return {"LD_PRELOAD": directory / "preload.so", "ASAN_OPTIONS": "verify_asan_link_order=0"}


def findings(*arguments, prefix=(), status=1, **options):
    result = h.run([*prefix, h.TAPSTAT, "doctor", "--format", "json", *arguments], status=status,
                   **options)
    return {line["check"]: line["detail"] for line in reports(result) if line["status"] != "ok"}


# Bans on ptrace


def test_where_memory_cannot_be_read_the_host_does_not_pass_for_empty(tmp_path):
    inside = Namespace().enter
    vm = Worker(prefix=inside)
    healthy = h.run([*inside, h.TAPSTAT, "ps", "--format", "json"])
    assert (len(reports(healthy)), healthy.stderr) == (1, "")
    assert "ptrace" not in findings(prefix=inside, status=0)

    denied = [*inside, denying("process_vm_readv", tmp_path)]
    cause = "2 processes are left out.*Operation not permitted.*seccomp filter may deny ptrace"
    assert re.search("warning: " + cause, h.run([*denied, h.TAPSTAT, "ps"]).stderr)
    assert re.search(cause, findings(prefix=denied)["ptrace"])
    everything = h.run([*denied, h.TAPSTAT, "hist", "--all", "-d", "1ms"], status=1)
    assert re.search("no VM was attached: " + cause, everything.stderr)
    assert "deny ptrace" in h.run([denied[-1], h.TAPSTAT, "hist", "-p", vm.vm_pid], status=1).stderr
    exporter = Exporter(prefix=denied)
    assert len(re.findall(cause, exporter.stderr)) == 1
    assert exporter.scrape().sum("tapstat_attach_errors_total") == 2


def test_where_only_the_control_channel_is_denied_that_is_named(tmp_path):
    vm, denied = Worker(), [denying("pidfd_getfd", tmp_path)]
    listing = h.run([*denied, h.TAPSTAT, "ps", "--format", "json", "-p", vm.pid])
    assert reports(listing)[0]["state"] == "no-answer" and "deny ptrace" in listing.stderr
    assert "pidfd_getfd" in findings(prefix=denied)["ptrace"]


def test_a_root_without_the_capability_is_told_of_the_processes_that_it_misses():
    inside = Namespace().enter
    h.start([*inside, *NOBODY, "sh", "-c", "echo up; read line"]).wait_for_line("up")
    listing = h.run([*inside, "setpriv", "--bounding-set=-sys_ptrace", h.TAPSTAT, "ps"])
    assert re.search("2 processes are left out.*without CAP_SYS_PTRACE", listing.stderr)


# Limits


def test_a_target_without_a_free_descriptor_is_named_and_runs_on():
    vm = Worker()
    limits = resource.prlimit(vm.pid, resource.RLIMIT_NOFILE)
    lowest_free = min(set(range(100)) - set(map(int, os.listdir(f"/proc/{vm.pid}/fd"))))
    resource.prlimit(vm.pid, resource.RLIMIT_NOFILE, (lowest_free, limits[1]))
    cause = f"limit of {lowest_free} open files"
    for command in (["stacks"], ["hist", "-d", "1ms"], ["calls", "--filter", "work"], ["perf-map"]):
        assert cause in h.run([h.TAPSTAT, *command, "-p", vm.pid], status=1).stderr
    assert cause in h.run([h.TAPSTAT, "ps", "-p", vm.pid]).stderr
    assert cause in findings("-p", vm.pid)["control"]

    resource.prlimit(vm.pid, resource.RLIMIT_NOFILE, limits)
    tracer = attach("hist", "-p", vm.pid)
    vm.work(2)
    assert xors(tracer.stop(status=0)) == 2 * XORS


@pytest.mark.parametrize("scope", ["pid", "binary", "launch"])
def test_each_limit_on_descriptors_is_enough_or_is_named(scope, tmp_path):
    binary = private_tapvm(tmp_path)
    words = {"pid": ["-d", "1ms", "-p", Worker(binary=binary).pid],
             "binary": ["-d", "1ms", "--binary", binary],
             "launch": ["--", *h.tapvm_run(one_round())]}[scope]
    for limit in range(4, 64):
        result = h.run(["prlimit", f"--nofile={limit}", h.TAPSTAT, "hist", *words], status=None)
        if result.returncode == 0:
            break
        assert f"Too many open files; tapstat may have {limit} descriptors" in result.stderr
        assert "refused" not in result.stderr
    assert limit > 8 and result.returncode == 0


def test_a_small_address_space_is_named():
    vm = Worker()
    causes = []
    for mib in range(8, 256, 3):
        result = h.run(["prlimit", f"--as={mib << 20}", h.TAPSTAT, "hist", "-d", "1ms", "-p",
                        vm.pid], status=None)
        if result.returncode == 0:
            break
        if result.stderr.startswith("tapstat:"):  # else the loader failed
            causes.append(result.stderr)
    assert result.returncode == 0 and any("(ulimit -v)" in cause for cause in causes)
    assert all(re.search("out of memory|Cannot allocate memory", cause) for cause in causes)


def test_a_failure_that_ends_the_command_says_so():
    line = [h.TAPSTAT, "hist", "-o", "/dev/full", "-i", "10ms", "--", *h.tapvm_run(h.wat(SPIN))]
    assert re.search(r"No space left on device; the command, process \d+, was ended with SIGTERM",
                     h.run(line, status=1).stderr)
    line = [h.TAPSTAT, "hist", "-o", "/dev/full", "--", *h.tapvm_run(one_round())]
    assert h.run(line, status=1).stderr.endswith("No space left on device\n")


# Inputs


def test_the_output_never_replaces_an_input(tmp_path):
    binary, module = private_tapvm(tmp_path), Path(shutil.copy(worker_module(), tmp_path))
    script, data, link = tmp_path / "run", tmp_path / "data", tmp_path / "link"
    script.write_text(f"#!/bin/sh\nexec {binary} run {module}\n")
    data.write_text("rows")
    link.hardlink_to(data)
    run = with_binary(binary, h.tapvm_run(module))
    vm = Worker(argv=[*run, "data"], prefix=["env", "-C", tmp_path])
    for victim, scope in [(module, ["--", *run]), (module, ["--", script]), (module, ["--all"]),
                          (binary, ["--binary", binary]), (script, ["--", script]),
                          (link, ["--", *run, data]), (data, ["--", *run, f"--input={data}"]),
                          (data, ["--", "sh", "-c", f"cat <{data}"]), (data, ["-p", vm.pid])]:
        before = victim.read_bytes()
        result = h.run([h.TAPSTAT, "hist", "-d", "1ms", "-o", victim, *scope], status=2)
        assert f"-o {victim} would overwrite" in result.stderr and victim.read_bytes() == before
    with data.open() as stdin:
        h.run([h.TAPSTAT, "hist", "-o", data, "--", *run], stdin=stdin, status=2)
    h.run([h.TAPSTAT, "hist", "-o", data, "--", *run])
    assert "instructions" in data.read_text()


# File systems

# Answers as NFSv4 does without a delegation, and SMB without an oplock.
NO_LEASES = r"""
  #include <errno.h>
  #include <stdlib.h>
  #include <sys/syscall.h>
  #include <sys/vfs.h>
  #include <unistd.h>
  enum { SETLEASE = 1024 };
  int fcntl(int fd, int command, long argument) {
      return command == SETLEASE ? errno = EAGAIN, -1 : syscall(SYS_fcntl, fd, command, argument);
  }
  int fstatfs(int fd, struct statfs *system) {
      int result = syscall(SYS_fstatfs, fd, system);
      system->f_type = strtol(getenv("MAGIC"), NULL, 16);
      return result;
  }"""


def test_a_refused_lease_means_a_writer_only_on_a_local_file_system(tmp_path):
    vm, env = Worker(), preloading(NO_LEASES, tmp_path)
    for nfs_or_smb in ("6969", "ff534d42", "fe534d42"):
        tracer = attach("hist", "-p", vm.pid, env={**env, "MAGIC": nfs_or_smb})
        vm.work(1)
        assert xors(tracer.stop(status=0)) == XORS
    ext4 = h.run([h.TAPSTAT, "hist", "-p", vm.pid], env={**env, "MAGIC": "ef53"}, status=1)
    assert "open for writing" in ext4.stderr


class Mount(h.Process):
    def __init__(self, inside, directory):
        super().__init__([*inside, sys.executable, h.ROOT / "tests/e2e/hosts/one_file_fuse.py",
                          directory, h.TAPVM])
        self.wait_for_line("mounted")
        self.server = innermost(self)

    def stall(self):
        os.kill(self.server, signal.SIGSTOP)
        h.wait_for(lambda: "T (stopped)" in Path(f"/proc/{self.server}/status").read_text())


def mapper(inside, path, protection):
    """A process that maps the file, and touches none of it."""
    program = (f"import mmap; file = open('{path}'); "
               f"kept = mmap.mmap(file.fileno(), 0, mmap.MAP_PRIVATE, {protection}); "
               "print('up', flush=True); input()")
    h.start([*inside, sys.executable, "-c", program]).wait_for_line("up")


def test_a_stalled_mount_leaves_out_only_the_processes_that_run_code_from_it(tmp_path):
    inside = Namespace().enter
    mount = Mount(inside, tmp_path)
    mapper(inside, tmp_path / "data", "mmap.PROT_READ")
    for _ in range(2):
        mapper(inside, tmp_path / "code", "mmap.PROT_READ | mmap.PROT_EXEC")
    Worker(prefix=inside)
    mount.stall()
    listing = h.run([*inside, h.TAPSTAT, "ps", "--format", "json"])
    assert [row["modules"] for row in reports(listing)] == [["worker.wasm"]]
    assert re.search("2 processes are left out.*has stalled", listing.stderr)


def test_the_exporter_outlasts_the_stalled_mount_of_a_vm(tmp_path):
    inside = Namespace().enter
    mount = Mount(inside, tmp_path)
    Worker(binary=tmp_path / "tapvm", prefix=inside)
    early = Exporter(prefix=inside)
    mount.stall()
    late = Exporter(prefix=inside)
    assert re.search("1 process is left out.*has stalled", late.stderr)
    Worker(prefix=inside)
    early.scrape_until(lambda scrape: scrape.sum("tapvm_processes") == 2)
    late.scrape_until(lambda scrape: scrape.sum("tapvm_processes") == 1)
    os.kill(mount.server, signal.SIGCONT)
    late.scrape_until(lambda scrape: scrape.sum("tapvm_processes") == 2)


# libbpf

RELEASES = r"""
  #include <stdlib.h>
  #include <string.h>
  #include <sys/utsname.h>
  unsigned libbpf_minor_version(void) { return atoi(getenv("MINOR")); }
  const char *libbpf_version_string(void) { return "v1"; }
  int uname(struct utsname *system) { return !strcpy(system->release, getenv("KERNEL")); }"""


def test_doctor_knows_which_libbpf_loses_threads_on_which_kernel(tmp_path):
    env = preloading(RELEASES, tmp_path)
    inside = Namespace().enter
    for libbpf, kernel, loses in [
            ("1.3.0", "6.8.0-31", True), ("1.3.1", "6.6.0", True), ("1.4.4", "6.9.12", True),
            ("1.3.2", "6.8.0", False), ("1.4.5", "6.8.0", False), ("1.2.2", "6.8.0", False),
            ("1.5.0", "6.8.0", False), ("1.3.0", "6.5.13", False), ("1.3.0", "6.10.0", False)]:
        library = shutil.copy(tmp_path / "preload.so", tmp_path / f"libbpf.so.{libbpf}")
        found = findings(prefix=inside, status=0,
                         env={**env, "LD_PRELOAD": library, "MINOR": libbpf[2], "KERNEL": kernel})
        assert (f"libbpf {libbpf} delivers only" in found.get("libbpf", "")) == loses, kernel


def test_a_libbpf_that_is_kept_from_multi_uprobes_still_attaches(tmp_path):
    vm = Worker()
    tracer = attach("hist", "-p", vm.pid, env={
        **preloading(RELEASES, tmp_path), "MINOR": 3, "KERNEL": os.uname().release})
    vm.work(2)
    assert xors(tracer.stop(status=0)) == 2 * XORS
