"""A PROBES=0 build runs guests, and holds nothing that a tracer could attach to."""

import os
from pathlib import Path

import pytest

import harness as h
from observing import Worker

pytestmark = pytest.mark.no_probes


def built(name):
    return Path(os.environ["NO_PROBES_BUILD"]).resolve() / name


@pytest.mark.parametrize("name", ["tapvm", "libtapvm.so", "libtapvm.a"])
def test_it_has_no_probe_notes_and_no_control_channel(name):
    assert h.probe_notes(h.BUILD / name) and not h.probe_notes(built(name))
    assert " control_send\n" in h.run(["nm", h.BUILD / name]).stdout
    assert " control_send\n" not in h.run(["nm", built(name)]).stdout


@pytest.mark.root
def test_tracers_are_refused_and_the_guest_runs_on():
    vm = Worker(binary=built("tapvm"))
    for scope in (["-p", vm.pid], ["--binary", built("tapvm")]):
        [cause] = h.run([h.TAPSTAT, "hist", *scope], status=1).stderr.splitlines()
        assert "without probes" in cause
    bpftrace = h.run(["bpftrace", "-p", vm.pid, "-e", "usdt::tapvm:trap { exit() }"], status=None)
    assert bpftrace.returncode != 0 and "Attaching" not in bpftrace.stdout
    vm.work(1)
