"""However the VM is compiled and linked, tracers get the same counts and do it no harm.

A variant goes through the project's own rules. To save time it starts from this build's objects,
and compiles again only the files that lean on the toolchain. With WHOLE_BUILDS=1 it compiles all.
"""

import os
import re
import shutil

import pytest

import harness as h
from observing import XORS, Worker, attach, counts, launch, probes_on, reports, with_binary, xors

pytestmark = [pytest.mark.root, pytest.mark.time_limit(1200)]

SECTIONS = "-ffunction-sections -fdata-sections"
VARIANTS = {
    # name: compiler, CFLAGS (None to relink), LDFLAGS
    "relink-fixed-stripped": ("gcc", None, "-no-pie -s -Wl,--gc-sections"),
    "relink-lld": ("gcc", None, "-fuse-ld=lld -Wl,--gc-sections,--icf=all"),
    "gcc-lto": ("gcc", f"-flto {SECTIONS}", "-Wl,--gc-sections"),
    "clang-lto-lld-fixed-stripped":
        ("clang", f"-flto=thin {SECTIONS}", "-fuse-ld=lld -no-pie -s -Wl,--gc-sections,--icf=all"),
}

# Probe sites, the control channel's note, and both sides of the stubs in assembly.
LEANS_ON_TOOLCHAIN = re.compile(r"^__asm__|sys/sdt\.h|jit/stubs\.h|usdt_fire_\w+__count", re.M)

# It goes through every stub, and ends in a fault that the VM must know as the guest's.
GUEST = """(module (memory 1) (type $step (func (param i32) (result i32)))
  (table funcref (elem $triple))
  (func $triple (type $step) (i32.mul (local.get 0) (i32.const 3)))
  (func $main (export "_start") (local $n i32)
    (loop $again
      (i32.store (i32.const 8) (call_indirect (type $step) (local.get $n) (i32.const 0)))
      (br_if $again (i32.ne (local.tee $n (i32.add (local.get $n) (i32.const 1)))
                            (i32.const 50000))))
    (drop (i32.load (i32.const 70000)))))"""


def reuse_objects(build, compiles):
    for source in [*h.ROOT.glob("vm/**/*.c"), *h.ROOT.glob("probes/**/*.c")]:
        if not (compiles and LEANS_ON_TOOLCHAIN.search(source.read_text())):
            name = "obj" / source.relative_to(h.ROOT).with_suffix(".o")
            (build / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(h.BUILD / name, build / name)


@pytest.fixture(scope="module", params=VARIANTS)
def variant(request, tmp_path_factory):
    compiler, compile_flags, link_flags = VARIANTS[request.param]
    build = tmp_path_factory.mktemp(request.param)
    (build / "flags").touch()
    if not (compile_flags and os.environ.get("WHOLE_BUILDS")):
        reuse_objects(build, compile_flags)
    h.make("-j2", f"BUILD={build}", "--assume-old=FORCE", f"CC={compiler}",
           f"CFLAGS=-O2 {compile_flags or ''}", f"LDFLAGS={link_flags}",
           build / "tapvm", build / "examples/embed", timeout=1200)
    yield build
    shutil.rmtree(build)


@pytest.mark.parametrize("tier", ["interpreted", "compiled"])
def test_a_launch_has_the_same_counts_and_the_same_trap(variant, tier):
    in_process = ["--histogram", "--format=json", "-o", "-"]
    reference = h.run(h.tapvm_run(h.wat(GUEST), options=in_process), status=134)
    argv = with_binary(variant / "tapvm", h.tapvm_run(h.wat(GUEST), options=["--tier", tier]))
    traced = launch("hist", "--by", "tier", argv=argv, status=134)
    assert counts(reports(traced), "opcode") == counts(reports(reference), "opcode")
    assert counts(reports(traced), "tier", opcode="i32.mul") == {tier: 50000}
    assert traced.stderr == reference.stderr


def test_tapstat_by_path_and_bpftrace_by_pid_agree_and_leave_no_trace(variant):
    tapstat = attach("hist", "--binary", variant / "tapvm")
    vm = Worker(binary=variant / "tapvm")
    bpftrace = h.Bpftrace("""usdt::tapvm:function__entry /str(arg0) == "work"/
                             { printf("%d", arg2) }""", vm.pid)
    h.wait_for(lambda: vm.work(1) or "2" in bpftrace.printed, "bpftrace saw a call")
    assert xors(tapstat.stop(status=0)) == vm.rounds * XORS
    bpftrace.stop(status=0)
    assert not probes_on(vm.pid)
    vm.work(1)
    vm.close_input()
    vm.wait(status=0)


def test_a_host_of_the_static_library_is_counted(variant):
    report = variant / "report.json"
    host = launch("hist", "-o", report, argv=[variant / "examples/embed"], input="7\n")
    assert host.stdout == "the guest reports 49\n"
    assert counts(h.json_lines(report.read_text()), "opcode") == {
        "local.get": 2, "i64.mul": 1, "call": 1, "end": 1}
    assert "tapvm_call" in h.run(["nm", "--extern-only", variant / "libtapvm.a"]).stdout
    assert "usdt_fire" not in h.run(["nm", "--extern-only", variant / "libtapvm.a"]).stdout
