"""The example service under load, while tracers of every kind come, go and are killed at random.

This is the short form. `make soak` sets SOAK_SECONDS, and SOAK_SEED picks another sequence.
"""

import collections
import itertools
import os
import random
import re
import signal
import statistics
import subprocess
import time
import urllib.request
from pathlib import Path

import pytest

import harness as h
from observing import probes_on
from wasi_guests import listen

SECONDS = int(os.environ.get("SOAK_SECONDS", 15))
SEED = int(os.environ.get("SOAK_SEED", 1))
ROUNDS = min(max(SECONDS // 60, 2), 20)
AT_ONCE = 4
IS_SHORT = SECONDS < 300
LONGEST_STAY_SECONDS = 2 if IS_SHORT else 6

# What the later half of the rounds may add to the earlier half, by their medians. A short run is
# still compiling the first probed version of each function then.
MEMORY_SLACK_BYTES = (48 if IS_SHORT else 16) << 20
CODE_SLACK_BYTES = (2048 if IS_SHORT else 512) << 10
MAPPINGS_SLACK = 16

TAPSTAT = [
    "hist --by function,tier -i 200ms", "hist --each", "trace --limit 0",
    "trace --limit 0 --filter sort", "trace --opcode store --sample 7 --limit 0", "calls",
    "calls --filter report --min 0", "hostcalls", "jit --details", "memory -i 200ms",
    "top -i 200ms --format json", "profile --hz 999", "profile --wall", "stacks", "perf-map",
    "doctor", "serve --listen 127.0.0.1:0 --hostcalls --functions 10",
    "select --filter crc -- sleep 60",
]
BPFTRACE = [
    "usdt::tapvm:instruction__count { @[str(arg0)] = sum(arg2) }",
    "usdt::tapvm:function__entry { @[str(arg0)] = count() }",
    "usdt::tapvm:thread__state, usdt::tapvm:hostcall__return { @ = count() }",
]
# A tracer that gets SIGSTOP stays attached and deaf for another stay, and is then killed.
ENDINGS = [signal.SIGINT, signal.SIGTERM, signal.SIGKILL, signal.SIGKILL, signal.SIGSTOP]

LOAD = """
function setup(thread) worker = thread end
function init(arguments) expected, right, wrong = arguments[1], 0, 0 end
function delay() return 5 end
function response(status, _, body)
    if status == 200 and body == expected then right = right + 1 else wrong = wrong + 1 end
end
function done(summary)
    local errors = summary.errors
    print(string.format("right %d failed %d", worker:get("right"), worker:get("wrong") +
                        errors.connect + errors.read + errors.write + errors.timeout))
end
"""

Usage = collections.namedtuple("Usage", "memory_bytes code_bytes descriptors mappings")


class Visitors:
    def __init__(self, pid):
        self.chance = random.Random(SEED)
        self.kinds = [["bpftrace", "-p", pid, "-e", program] for program in BPFTRACE]
        self.kinds += [[h.TAPSTAT, name, "-p", pid, *options]
                       for name, *options in map(str.split, TAPSTAT)]
        self.upcoming = itertools.chain.from_iterable(
            self.chance.sample(self.kinds, len(self.kinds)) for _ in itertools.count())
        self.plans = {}
        self.endings = collections.Counter()
        self.count = 0

    def next_stay(self):
        return time.monotonic() + self.chance.uniform(0, LONGEST_STAY_SECONDS)

    def admit(self):
        tracer = h.start(next(self.upcoming), stdout=subprocess.DEVNULL)
        self.plans[tracer] = self.next_stay(), self.chance.choice(ENDINGS)
        self.count += 1

    def tend(self):
        for tracer, (due, ending) in list(self.plans.items()):
            if tracer.returncode is not None:
                # bpftrace 0.17 can crash when it is interrupted as it starts.
                assert tracer.argv[0] == "bpftrace" or tracer.returncode in (
                    0, *(-number for number in ENDINGS), *(128 + number for number in ENDINGS)
                ) or "did not answer" in tracer.stderr or "not answer;" in tracer.stderr, tracer
                tracer.close()
                del self.plans[tracer]
            elif time.monotonic() >= due:
                tracer.send_signal(ending)
                self.endings[ending.name] += 1
                self.plans[tracer] = due + LONGEST_STAY_SECONDS, signal.SIGKILL

    def swarm(self, seconds, at_least):
        end = time.monotonic() + seconds
        while (is_open := time.monotonic() < end or self.count < at_least) or self.plans:
            if is_open and len(self.plans) < AT_ONCE:
                self.admit()
            self.tend()
            time.sleep(0.02)


def descriptors(pid):
    return len(os.listdir(f"/proc/{pid}/fd"))


def is_compiling(pid):
    states = [path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/stat")]
    return any(re.search(r"\(tapvm-(compile|optimise)\) [^S]", state) for state in states)


def usage_at_rest(vm, usual_descriptors):
    [report] = h.json_lines(
        h.run([h.TAPSTAT, "memory", "-p", vm.pid, "-d", "100ms", "--format", "json"]).stdout)
    vm.wait_until(lambda: not probes_on(vm.pid), "every probe was off")
    vm.wait_until(lambda: descriptors(vm.pid) == usual_descriptors, "every session had ended")
    # A large compilation takes 100 MB while it lasts.
    vm.wait_until(lambda: not is_compiling(vm.pid), "the compiler was idle", timeout=240)
    status = Path(f"/proc/{vm.pid}/status").read_text()
    return Usage(int(re.search(r"RssAnon:\s*(\d+)", status)[1]) << 10,
                 report["modules"][0]["code_bytes"], usual_descriptors,
                 Path(f"/proc/{vm.pid}/maps").read_text().count("\n"))


def start_load(vm, address, directory):
    """Returns once its connections are open, with the number of descriptors that the VM has."""
    url = "http://%s:%d/?orders=200" % address
    idle = descriptors(vm.pid)
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as reply:
        body = reply.read().decode()
    (directory / "load.lua").write_text(LOAD)
    load = h.start(["wrk", "-t1", "-c4", "-d10h", "--timeout=2m", "-s", directory / "load.lua", url,
                    "--", body])
    vm.wait_until(lambda: "tapvm-optimise\n" in [
        name.read_text() for name in Path(f"/proc/{vm.pid}/task").glob("*/comm")], "it was hot")
    vm.wait_until(lambda: descriptors(vm.pid) == idle + 4, "wrk had connected")
    return load, idle + 4


@pytest.mark.root
@pytest.mark.time_limit(2 * SECONDS + 300)
def test_no_request_fails_and_nothing_grows_while_tracers_come_and_go(tmp_path, request):
    vm, address = listen(h.BUILD / "examples/service.wasm")
    request.addfinalizer(lambda: Path(f"/tmp/perf-{vm.pid}.map").unlink(missing_ok=True))
    load, usual_descriptors = start_load(vm, address, tmp_path)
    # The perf map keeps one file open for good.
    h.run([h.TAPSTAT, "perf-map", "-p", vm.pid])
    visitors = Visitors(vm.pid)
    rounds = []
    for number in range(1, ROUNDS + 1):
        visitors.swarm(SECONDS / ROUNDS, at_least=len(visitors.kinds))
        rounds.append(usage_at_rest(vm, usual_descriptors + 1))
        print(f"round {number}: {visitors.count} tracers so far; {rounds[-1]}", flush=True)

    right, failed = map(int, re.search(r"right (\d+) failed (\d+)", load.stop().stdout).groups())
    print(f"seed {SEED}: {right} right replies, {failed} failed; sent {dict(visitors.endings)}")
    assert right > 0 and failed == 0 and vm.returncode is None
    earlier, later = (Usage(*map(statistics.median, zip(*half)))
                      for half in (rounds[:ROUNDS // 2], rounds[ROUNDS // 2:]))
    assert later.memory_bytes <= earlier.memory_bytes + MEMORY_SLACK_BYTES
    assert later.code_bytes <= earlier.code_bytes + CODE_SLACK_BYTES
    assert later.mappings <= earlier.mappings + MAPPINGS_SLACK
