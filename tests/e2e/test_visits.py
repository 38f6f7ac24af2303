"""Programs give the same answers in every tier while tracers come and go.

VISITS=100 in the environment is the long form, which takes esbuild through every tier too.
"""

import hashlib
import itertools
import os

import pytest

import harness as h
from compiling import COMPILED, STRESS
from observing import probes_on

pytestmark = pytest.mark.root

VISITS = int(os.environ.get("VISITS", 4))
WAYS = {"auto": ([], {}), "compiled": (COMPILED, {}), "stress": ([], STRESS)}
ESBUILD_TIERS = ["auto", "interpreted", "compiled"] if "VISITS" in os.environ else ["auto"]
ESBUILD_SHA256 = "6c335d9a7f9b4a4d236c88159798c5e12ab3edaebb9ffd0df6c3e5fbba27bf50"

# Each needs other code: counting, probes on calls, and probes on some instructions.
VISITORS = [["hist"], ["calls"], ["hist"], ["trace", "--opcode", "store", "--limit", "1000"]]


def visit(vm, visitor):
    """Whether the tracer reported anything. It may find the VM gone, or not yet there."""
    tracer = h.run([h.TAPSTAT, *visitor, "-p", vm.pid, "-d", "30ms", "--format", "json"],
                   status=None, timeout=120)
    last = h.json_lines(tracer.stdout)[-1] if tracer.returncode == 0 else {}
    return bool(last.get("rows") or last.get("events"))


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.time_limit(60 * VISITS)
def test_a_busy_guest_keeps_its_checksum(way):
    options, env = WAYS[way]
    vm = h.start(h.tapvm_run(h.BUILD / "bench/json.wasm", options=options), env=env)
    vm.send("100\n" * 10_000)
    vm.wait_for_line(r"\w")
    for visitor in itertools.islice(itertools.cycle(VISITORS), VISITS):
        vm.wait_until(lambda: visit(vm, visitor), f"{visitor} saw something")
    assert probes_on(vm.pid) == set()
    rounds = vm.stdout.count("\n")
    vm.wait_until(lambda: vm.stdout.count("\n") > rounds, "the last visited round ended")
    vm.close()
    assert {line.split()[0] for line in vm.stdout.splitlines()} == {"8bce48b457eff030"}


@pytest.mark.workloads
@pytest.mark.parametrize("name", ESBUILD_TIERS)
@pytest.mark.time_limit(150 * VISITS)
def test_esbuild_keeps_its_hash(name):
    visitors = itertools.cycle(VISITORS)
    visits = 0
    while visits < VISITS:
        with open(h.workload("tsc"), "rb") as source:
            vm = h.start(h.tapvm_run(h.workload("esbuild"), "--minify", options=["--tier", name]),
                         stdin=source)
        while vm.returncode is None and visits < VISITS:
            visits += visit(vm, next(visitors))
        assert hashlib.sha256(vm.wait(timeout=500).stdout_bytes).hexdigest() == ESBUILD_SHA256
