"""The watcher and the control channel among other processes: hosts, forks and launchers."""

import os
import signal
import socket
import struct
from pathlib import Path

import pytest

import harness as h
from live import Session, Tracer, Vm, ask

pytestmark = pytest.mark.root

GUEST = """(module
  (import "host" "pause" (func $pause))
  (func $work (export "work") (call $pause) (drop (i64.mul (i64.const 2) (i64.const 3)))))"""

STATIC = [h.BUILD / "libtapvm.a", "-ljansson", "-liberty", "-lm"]
LINKS = {
    "static": STATIC,
    "stripped": [*STATIC, "-s", "-no-pie", "-Wl,--gc-sections"],
    "lld": [*STATIC, "-fuse-ld=lld", "-Wl,--gc-sections,--icf=all"],
    "shared": [f"-L{h.BUILD}", f"-Wl,-rpath,{h.BUILD}", "-ltapvm", "-s"],
}


def start_host(directory, link="static"):
    host = directory / "host"
    h.run(["cc", "-D_GNU_SOURCE", "-I", h.ROOT / "include", h.ROOT / "tests/e2e/hosts/live_host.c",
           *LINKS[link], "-o", host])
    return Vm([host, h.wat(GUEST)])


def count_products(vm, link="static"):
    where = h.BUILD / "libtapvm.so" if link == "shared" else ""
    return Tracer(f"""usdt:{where}:tapvm:instruction__count /str(arg0) == "i64.mul"/
                      {{ @ = sum(arg2) }}""", vm.pid)


@pytest.mark.parametrize("link", LINKS)
def test_a_host_is_counted_up_to_its_exit_however_it_is_linked(link, tmp_path):
    vm = start_host(tmp_path, link)
    assert ask(vm.pid, "describe")["modules"] == 1
    tracer = count_products(vm, link)
    vm.send("xxxq")
    vm.wait()
    assert tracer.result().maps["@"] == 3


def test_a_string_on_a_page_that_is_not_mapped_is_right_at_the_first_hit(tmp_path):
    vm = start_host(tmp_path)
    tracer = Tracer("usdt::tapvm:instruction__enter { @[str(arg0)] = count() }", vm.pid)
    vm.work(command="x")
    vm.work(command="d")
    vm.finish()
    assert tracer.result().maps["@"] == {"call": 2, "i64.const": 4, "i64.mul": 2, "drop": 2,
                                         "end": 2}


def test_a_forked_child_answers_and_counts_for_itself_alone(tmp_path):
    vm = start_host(tmp_path)
    parent = Session(vm.pid)
    parent.ask("select", calls=True)
    tracer = h.Bpftrace(f"""usdt:{vm.argv[0]}:tapvm:instruction__count /str(arg0) == "i64.mul"/
                            {{ @[pid] = sum(arg2) }}""")
    h.wait_for(lambda: parent.ask("sync")["counting"], "bpftrace to attach")

    # This child exits at once, holding a copy of counts that its parent has yet to report.
    vm.send("fq")
    vm.wait_until(lambda: vm.stdout.count("ready") == 3, "the first child's exit")
    vm.work(command="f")
    child = int(vm.stdout.split()[-2])
    assert Session.anchor(child)[0] == -1
    vm.work(4)
    described = ask(child, "describe")
    assert (described["pid"], described["selections"]) == (child, 0)
    assert parent.ask("describe")["selections"] == 1
    vm.finish()
    assert tracer.stop().maps["@"] == {str(vm.pid): 2, str(child): 4}


def test_the_door_is_made_again_after_the_host_closes_it(tmp_path):
    vm = start_host(tmp_path)
    _, inode = Session.anchor(vm.pid)
    vm.work(command="c")
    h.wait_for(lambda: (door := Session.anchor(vm.pid))[0] >= 0 and door[1] != inode, "a new door")
    assert ask(vm.pid, "describe")["pid"] == vm.pid


def test_the_watcher_takes_none_of_the_hosts_signals(tmp_path):
    vm = start_host(tmp_path)
    ask(vm.pid, "sync")
    [watcher] = [task for task in Path(f"/proc/{vm.pid}/task").iterdir()
                 if (task / "comm").read_text() == "tapvm-watcher\n"]
    blocked = int((watcher / "status").read_text().partition("SigBlk:")[2].split()[0], 16)
    assert {number for number in signal.valid_signals() if not blocked >> (number - 1) & 1} == {
        signal.SIGKILL, signal.SIGSTOP}


def test_each_vm_under_a_launched_shell_waits_and_answers_before_it_loads_a_module():
    listener, inherited = socket.socketpair(type=socket.SOCK_SEQPACKET)
    listener.settimeout(h.LIMIT_SECONDS)
    command = h.tapvm_run(h.wat('(module (func (export "_start")))'))
    launch = f"{inherited.fileno()}:{os.fstat(inherited.fileno()).st_ino}"
    shell = h.start(["sh", "-c", '"$@" && "$@"', "sh", *command], env={"TAPVM_LAUNCH": launch},
                    pass_fds=[inherited.fileno()])
    for _ in range(2):
        _, [waiting], _, _ = socket.recv_fds(listener, 16, 1)
        with socket.socket(fileno=waiting) as hold:
            [pid] = struct.unpack("i", hold.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 4))
            described = ask(pid, "describe")
            assert (described["engine_count"], described["modules"]) == (1, 0)
    shell.wait()
