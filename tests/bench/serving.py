"""What tapstat serve costs a service, and what a host full of VMs costs tapstat serve."""

import re
import resource
import shutil
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache, partial
from itertools import cycle
from pathlib import Path
from statistics import median

from live import PATIENCE_SECONDS, Process, run_round, wait_until_quiet
from pairs import Effort, Figure, compare, take_turns
from rewriting import assemble
from setups import BUILD, TAPSTAT, Failure, find_program, guest, need_root

WARM_UP_SECONDS = 5
MOST_ROUNDS = 16  # of a second each, the shortest run that wrk makes
FLEET_SIZE = 50
LARGE_FLEET_SIZE = 500
BRIEF_VMS = 10_000
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@dataclass(frozen=True)
class Exporter:
    process: Process
    url: str
    tapvm: Path  # the one file that it watches, so that other VMs run detached

    def scrape(self) -> str:
        with DIRECT.open(f"{self.url}metrics") as response:
            return str(response.read(), "utf-8")

    def check(self, module_count: int) -> None:
        metrics = self.scrape()
        counted = set(re.findall(r'^tapvm_instructions_total\{module="(.+?)"', metrics, re.M))
        if len(counted) != module_count or "\ntapstat_lost_events_total 0\n" not in metrics:
            drops = re.findall(r"^tapstat_dropped_updates_total(.+ [1-9]\d*)$", metrics, re.M)
            raise self.process.failure(f"missed some of what ran: it has {len(counted)} modules, "
                                       f"and dropped {drops}")


@contextmanager
def exporting(*options: str) -> Iterator[Exporter]:
    need_root()
    with tempfile.TemporaryDirectory() as directory:
        tapvm = Path(shutil.copy(BUILD / "tapvm", directory))
        command = [TAPSTAT, "serve", "--listen", "127.0.0.1:0", "--binary", str(tapvm)]
        with Process([*command, *options]) as serve:
            yield Exporter(serve, serve.wait_for_error(r"on (http.+)\n.* attached")[1], tapvm)


def microseconds_a_request(url: str, exporter: Exporter | None, seconds: int = 1,
                           connections: int = 8) -> float:
    command = [find_program("wrk"), "-t1", f"-c{connections}", f"-d{seconds}s", "--timeout=1m", url]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as wrk:
        if exporter:
            exporter.scrape()
        report = wrk.communicate()[0]
    rate = re.search(r"Requests/sec: +([1-9][\d.]*)", report)
    if not rate or "Non-2xx" in report or "Socket errors" in report:
        raise Failure(f"requests failed: {report}")
    return 1e6 / float(rate[1])


def compare_services(watchers: Sequence[Exporter | None], effort: Effort) -> Figure:
    with ExitStack() as stack:
        sides = []
        for watcher in watchers:
            tapvm = watcher.tapvm if watcher else BUILD / "tapvm"
            vm = stack.enter_context(Process([str(tapvm), "run", "--listen", "127.0.0.1:0",
                                              str(BUILD / "examples/service.wasm")]))
            url = f"http://{vm.wait_for_error(r'listening on (.+)')[1]}/"
            microseconds_a_request(url, watcher, WARM_UP_SECONDS)
            wait_until_quiet([vm])
            sides.append(partial(microseconds_a_request, url, watcher))
        samples = take_turns(sides, min(effort.rounds, MOST_ROUNDS))
        for exporter in filter(None, watchers):
            exporter.check(module_count=1)
    return compare(samples, "µs a request")


def service_throughput(effort: Effort) -> Figure:
    with exporting() as exporter:
        return compare_services([exporter, None, None], effort)


def continuous_profile_cost(effort: Effort) -> Figure:
    with exporting("--profile") as sampling, exporting() as plain, exporting() as twin:
        return compare_services([sampling, plain, twin], effort)


@dataclass(frozen=True)
class Fleet:
    starting_milliseconds: list[float]  # of each scrape, while the VMs compile their guests
    settled_milliseconds: list[float]
    series: int
    resident_bytes: int
    kernel_bytes: int


def sum_of_field(name: str, files: list[Path]) -> int:
    return sum(int(value) for file in files
               for value in re.findall(rf"^{name}:\s+(\d+)", file.read_text(), re.M))


def scrape_after_work(exporter: Exporter, vms: list[Process], settles: bool) -> float:
    for vm in vms:
        run_round(vm, 1)
    if settles:
        wait_until_quiet(vms)
    start = time.perf_counter()
    exporter.scrape()
    return (time.perf_counter() - start) * 1000


@cache
def fleet(effort: Effort) -> Fleet:
    """Each VM has a module of its own name."""
    with exporting() as exporter, ExitStack() as stack:
        vms = []
        for number, name in zip(range(FLEET_SIZE), cycle(effort.guests)):
            module = shutil.copy(guest(name), exporter.tapvm.with_name(f"{name}-{number}.wasm"))
            vms.append(stack.enter_context(Process([str(exporter.tapvm), "run", str(module)])))
            run_round(vms[-1], 1)
        wait_until_quiet(vms)
        starting = [scrape_after_work(exporter, vms, settles=False) for _ in range(effort.rounds)]
        settled = [scrape_after_work(exporter, vms, settles=True) for _ in range(effort.rounds)]
        series = exporter.scrape().count("\ntap")
        exporter.check(FLEET_SIZE)
        proc = Path(f"/proc/{exporter.process.pid}")
        maps = [info for info in (proc / "fdinfo").iterdir() if is_bpf(proc / "fd" / info.name)]
        resident_bytes = 1024 * sum_of_field("VmHWM", [proc / "status"])
        kernel_bytes = sum_of_field("memlock", maps)
    return Fleet(starting, settled, series, resident_bytes, kernel_bytes)


def is_bpf(descriptor: Path) -> bool:
    try:
        return "anon_inode:bpf" in str(descriptor.readlink())
    except FileNotFoundError:
        return False


def slowest_scrape(effort: Effort, is_settled: bool) -> Figure:
    seen = fleet(effort)
    milliseconds = seen.settled_milliseconds if is_settled else seen.starting_milliseconds
    return Figure(max(milliseconds), " ms",
                  details=(f"median {median(milliseconds):.1f} ms, for {seen.series} series",))


def exporter_memory(effort: Effort) -> Figure:
    seen = fleet(effort)
    return Figure(seen.resident_bytes / 1e6, " MB",
                  details=(f"the kernel holds {seen.kernel_bytes / 1e6:.1f} MB for its maps",))


@cache
def echo() -> Path:
    """Answers each line of one byte with itself, until its input ends."""
    return assemble("echo", """
        (import "wasi_snapshot_preview1" "fd_read" (func $in (param i32 i32 i32 i32) (result i32)))
        (import "wasi_snapshot_preview1" "fd_write"
          (func $out (param i32 i32 i32 i32) (result i32)))
        (memory (export "memory") 1)
        (data (i32.const 0) "\\10\\00\\00\\00\\01\\00\\00\\00")
        (func (export "_start")
          (loop $next
            (drop (call $in (i32.const 0) (i32.const 0) (i32.const 1) (i32.const 8)))
            (if (i32.load (i32.const 8)) (then
              (drop (call $out (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 8)))
              (br $next)))))""")


def tenant_command(exporter: Exporter, number: int) -> list[str]:
    return [str(exporter.tapvm), "run", "--label", f"tenant={number}", str(echo())]


def settled_scrapes(vm_count: int, rounds: int) -> list[float]:
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with exporting("--labels", "tenant") as exporter, ExitStack() as stack:
        for number in range(vm_count):
            vm = stack.enter_context(Process(tenant_command(exporter, number)))
            vm.send("")
            vm.receive()
        deadline = time.monotonic() + PATIENCE_SECONDS
        while exporter.scrape().count("\ntapvm_memory_bytes{") < vm_count:
            if time.monotonic() > deadline:
                raise exporter.process.failure("did not find every VM")
            time.sleep(0.2)
        milliseconds = []
        for _ in range(3 * rounds):
            time.sleep(0.1)
            milliseconds.append(scrape_after_work(exporter, [], settles=False))
        exporter.check(module_count=1)
    return milliseconds


def scrape_growth(effort: Effort) -> Figure:
    many, few = (median(settled_scrapes(count, effort.rounds))
                 for count in (LARGE_FLEET_SIZE, FLEET_SIZE))
    return Figure(many / few, details=(f"{many:.1f} ms against {few:.1f} ms",))


def memory_under_churn(_: Effort) -> Figure:
    """The first fifth fills the exporter's room for labels."""
    megabytes = []
    with exporting("--labels", "tenant") as exporter:
        for number in range(1, BRIEF_VMS + 1):
            subprocess.run(tenant_command(exporter, number), stdin=subprocess.DEVNULL, check=True)
            if number % (BRIEF_VMS // 20) == 0:
                metrics = exporter.scrape()
                megabytes.append(exporter.process.resident_megabytes())
        exits = sum(map(int, re.findall(r'^tapvm_exits_total.*code="0".* (\d+)$', metrics, re.M)))
        if exits != BRIEF_VMS:
            raise exporter.process.failure(f"counted {exits} exits of {BRIEF_VMS}")
    early, late = megabytes[3], megabytes[-1]
    return Figure(late / early, details=(f"{late:.1f} MB against {early:.1f} MB",))
