"""What a busy, warmed-up program feels when tapstat hist comes and goes."""

import re
import sys
import time
from bisect import bisect_left
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cache

from cold import ESBUILD
from live import Process
from pairs import Effort, Figure
from setups import BUILD, HERE, find_program, need_root, tapvm, workload
from watching import counting

WINDOW_SECONDS = 0.25
BATCH_PERIOD = "100ms"  # the VM's own, since each report asks for a batch
# Longer than an engine waits before it compiles counting versions ahead.
QUIET_SECONDS = 3
# A large program's rarer functions go on turning hot, one now and then, for many minutes.
MOST_COMPILER_SHARE = 0.05


@dataclass(frozen=True)
class Busy:
    vm: Process
    client: Process  # its standard error has a line "TIME ok" or "TIME failed" for each request


Load = Callable[[], AbstractContextManager[Busy]]


@contextmanager
def service() -> Iterator[Busy]:
    wrk = find_program("wrk")
    module = BUILD / "examples/service.wasm"
    with Process(tapvm("--listen", "127.0.0.1:0").command(module)) as vm:
        url = f"http://{vm.wait_for_error(r'listening on (.+)')[1]}/"
        with Process([wrk, "-t1", "-c8", "-d1h", "-s", str(HERE / "replies.lua"), url]) as client:
            yield Busy(vm, client)


@contextmanager
def ruby() -> Iterator[Busy]:
    module = workload("@ruby/3.4-wasm-wasi/dist/ruby.debug+stdlib.wasm")
    with Process([str(BUILD / "examples/ruby"), str(module),
                  str(HERE / "guests/requests.rb")]) as vm:
        yield Busy(vm, vm)


@contextmanager
def esbuild(*options: str) -> Iterator[Busy]:
    source = workload("typescript/lib/_typingsInstaller.js")
    with (Process(tapvm(*options).command(workload(ESBUILD), "--service=0.27.2")) as vm,
          Process([sys.executable, str(HERE / "esbuild_client.py"), f"/proc/{vm.pid}/fd/0",
                   f"/proc/{vm.pid}/fd/1", str(source)]) as client):
        yield Busy(vm, client)


def warm_up(busy: Busy, effort: Effort) -> str:
    """Waits until the compiler has no work, and says how that went."""
    busy.client.wait_for_error(" ok")
    start = time.monotonic()
    while (seconds := time.monotonic() - start) < effort.most_warm_up_seconds:
        before = busy.vm.compiler_seconds()
        time.sleep(QUIET_SECONDS)
        used = busy.vm.compiler_seconds()
        if used - before < MOST_COMPILER_SHARE * QUIET_SECONDS and not busy.vm.is_compiling():
            return f"warm after {seconds:.0f} s, with {used:.1f} s of compiling"
    return f"NOT WARM: still compiling after {seconds:.0f} s"


@dataclass(frozen=True)
class Period:
    """The times of the right replies, and a part of them."""
    replies: list[float]
    start: float
    end: float

    def rate(self) -> float:
        count = bisect_left(self.replies, self.end) - bisect_left(self.replies, self.start)
        return count / (self.end - self.start)

    def worst_rate(self) -> float:
        """The emptiest window starts at the period's start or just after a reply."""
        starts = [self.start, *(reply + 1e-6 for reply in self.replies
                                if self.start <= reply <= self.end - WINDOW_SECONDS)]
        return min(Period(self.replies, start, start + WINDOW_SECONDS).rate() for start in starts)


@dataclass(frozen=True)
class Visit:
    warm_up: str
    first_batch_milliseconds: float
    failed: int
    before: Period
    during: Period  # from tapstat's start until after its end
    attached: Period
    after: Period


@cache
def visit(load: Load, effort: Effort) -> Visit:
    def mark_and_wait() -> float:
        mark = time.time()
        time.sleep(effort.busy_seconds)
        return mark

    need_root()
    with load() as busy:
        warmth = warm_up(busy, effort)
        began = mark_and_wait()
        arrived = time.time()
        with counting(busy.vm, BATCH_PERIOD) as first_batch_milliseconds:
            counted = mark_and_wait()
        left = mark_and_wait()
        settled = mark_and_wait()
        ended = time.time()
        if busy.vm.popen.poll() is not None:
            raise busy.vm.failure("ended early")
        busy.client.stop()  # wrk tells of its socket errors only at its end
        lines = re.findall(r"^([\d.]+) (ok|failed)$", busy.client.error_text(), re.MULTILINE)
    replies = [float(stamp) for stamp, outcome in lines if outcome == "ok"]
    return Visit(warmth, first_batch_milliseconds, len(lines) - len(replies),
                 Period(replies, began, arrived), Period(replies, arrived, settled),
                 Period(replies, counted, left), Period(replies, settled, ended))


def first_batch(load: Load) -> Callable[[Effort], Figure]:
    def measure(effort: Effort) -> Figure:
        seen = visit(load, effort)
        return Figure(seen.first_batch_milliseconds, " ms", details=(seen.warm_up,))
    return measure


def failed_requests(load: Load) -> Callable[[Effort], Figure]:
    def measure(effort: Effort) -> Figure:
        seen = visit(load, effort)
        return Figure(seen.failed, "", details=(f"beside {len(seen.before.replies)} right ones",))
    return measure


def worst_window(load: Load) -> Callable[[Effort], Figure]:
    def measure(effort: Effort) -> Figure:
        seen = visit(load, effort)
        usual = seen.before.rate()
        rates = (f"requests a second: {usual:.0f} before, {seen.attached.rate():.0f} attached, "
                 f"{seen.after.rate():.0f} after")
        # An empty window counts as one with a single reply, so that the ratio exists.
        worst, noise = (usual / max(period.worst_rate(), 1 / WINDOW_SECONDS)
                        for period in (seen.during, seen.before))
        return Figure(worst, noise=noise, details=(rates,))
    return measure
