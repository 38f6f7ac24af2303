"""`tapstat serve` finds VMs, exports exact and bounded metrics, and outlasts what it watches."""

import http.client
import json
import os
import re
import shutil
import signal
import socket
import sys
import time

import pytest

import harness as h
from exporting import DASHBOARDS, Exporter, get, with_names
from observing import (CONTAINER, XORS, Namespace, Worker, one_round, private_tapvm, probes_on,
                       with_binary, work_function)

pytestmark = pytest.mark.root

CHEAP_PROBES = {"instruction__count", "function__count", "batch__done", "module__state",
                "module__load", "memory__grow", "trap", "compile__done", "compile__failed",
                "compile__unqueued", "compile__deopt", "compile__invalidated", "guest__exit",
                "hostcall__failed", "module__cpu", "thread__state", "guest__backtrace",
                "gc__done", "gc__state", "gc__allocation"}
PAGE_BYTES = 65536
WITH_LOOPBACK_UP = """import fcntl, os, socket, struct, sys
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
fcntl.ioctl(socket.socket(), SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
os.execv(sys.argv[1], sys.argv[1:])"""


@pytest.fixture(scope="module")
def tapvm(tmp_path_factory):
    return private_tapvm(tmp_path_factory.mktemp("serve"))


@pytest.fixture(scope="module")
def exporter(tapvm):
    return Exporter("--binary", tapvm, "--functions", 1000, "--hostcalls",
                    "--module-filter", "~hidden")


def run(tapvm, module, *args, options=(), status=0):
    return h.run(with_binary(tapvm, h.tapvm_run(module, *args, options=options)), status=status)


def ask(exporter, method, path, **request):
    connection = http.client.HTTPConnection(exporter.address, timeout=h.LIMIT_SECONDS)
    connection.request(method, path, **request)
    return connection.getresponse()


def test_the_reference_lists_every_metric_with_its_type_and_labels(exporter):
    table = (h.ROOT / "bpf/tapstat/commands/serve/metrics.def").read_text()
    labels = {name: re.findall(r"(?:OPEN|CLOSED)\((\w+)\)", rest)
              for name, rest in re.findall(r'^METRIC\(\w+, "(\w+)"(.*?\))$', table, re.M | re.S)}
    served = re.findall(r"^# TYPE (\w+) (\w+)$", exporter.scrape().check().text, re.M)
    rows = re.findall(r"^\| `(tap\w+)` \| (\w+) \|(.*?)\|",
                      (h.ROOT / "docs/dashboards.md").read_text(), re.M)
    assert len(served) == len(labels) > 10
    assert ([(name, kind, re.findall(r"`(\w+)`", cell)) for name, kind, cell in rows]
            == [(name, kind, labels[name]) for name, kind in served])


def test_gauges_follow_a_vm_from_its_start_to_its_end(exporter, tapvm):
    worker = Worker(name="gauged", binary=tapvm)
    module = {"module": "gauged.wasm"}
    scrape = exporter.scrape_until(lambda scrape: scrape.select("tapvm_memory_bytes", **module))
    assert scrape.sum("tapvm_memory_bytes", **module) == PAGE_BYTES
    assert scrape.sum("tapvm_memory_limit_bytes", **module) == 65536 * PAGE_BYTES
    assert scrape.sum("tapvm_processes") == 1
    worker.close_input()
    worker.wait()
    scrape = exporter.scrape_until(lambda scrape: scrape.sum("tapvm_processes") == 0).check()
    assert not scrape.select("tapvm_memory_bytes")
    assert scrape.xors(**module) == XORS
    calls = "tapvm_hostcall_duration_seconds"
    assert scrape.by("import", f"{calls}_count", **module) == {"fd_read": 2, "fd_write": 1}
    assert scrape.sum(f"{calls}_bucket", le="+Inf", **module) == 3


def test_a_module_that_the_filter_excludes_is_in_no_metric(exporter, tapvm):
    for name in ("hidden", "shown"):
        run(tapvm, one_round(name=name))
    scrape = exporter.scrape()
    assert scrape.xors(module="shown.wasm") == XORS and "hidden" not in scrape.text


def test_a_duration_is_in_seconds_and_in_the_bucket_that_holds_it(exporter, tapvm):
    run(tapvm, h.c("int usleep(unsigned); int main() { usleep(40000); }", "sleeper"))
    scrape, name = exporter.scrape(), "tapvm_hostcall_duration_seconds"
    labels = {"module": "sleeper.wasm", "import": "poll_oneoff"}
    seconds = scrape.sum(f"{name}_sum", **labels)
    assert 0.04 <= seconds < h.LIMIT_SECONDS
    buckets = scrape.by("le", f"{name}_bucket", **labels)
    assert len(buckets) == 17
    assert buckets == {bound: int(seconds <= float(bound)) for bound in buckets}


def test_compilations_growth_and_traps_are_counted(exporter, tapvm):
    module = h.wat("""(module (memory 1 2) (table 1 funcref)
      (func (export "fail") (param $element i32)
        (drop (memory.grow (i32.const 1)))
        (drop (memory.grow (i32.const 1)))
        (call_indirect (local.get $element))))""", "failing")
    for element in (7, 8):
        run(tapvm, module, element, options=["--tier", "compiled", "--invoke", "fail"], status=134)
    scrape, labels = exporter.scrape().check(), {"module": "failing.wasm"}
    assert scrape.by("reason", "tapvm_traps_total", **labels) == {"undefined element": 2}
    assert scrape.by("outcome", "tapvm_memory_growths_total", **labels) == {
        "granted": 2, "refused": 2}
    assert scrape.sum("tapvm_compilations_total", outcome="done", **labels) == 2
    assert scrape.sum("tapvm_compile_duration_seconds_count", **labels) == 2
    assert scrape.sum("tapvm_module_loads_total", **labels) == 2
    assert scrape.by("tier", "tapvm_instructions_total", **labels) == {"compiled": 2 * 8}


def test_uncaught_exceptions_are_counted_by_their_tag_and_not_their_payload(exporter, tapvm):
    module = h.wat("""(module (tag $oops (export "oops") (param i32))
      (func (export "fail") (param i32) (throw $oops (local.get 0))))""", "throwing",
                   ["--enable-exceptions"])
    for payload in (7, 8):
        run(tapvm, module, payload, options=["--invoke", "fail"], status=134)
    assert exporter.scrape().by("reason", "tapvm_traps_total", module="throwing.wasm") == {
        "uncaught exception: oops": 2}


def test_odd_names_stay_whole_and_apart_in_the_metrics_and_the_page(exporter, tapvm, tmp_path):
    shown = {b'say "hi"': 'say "hi"', b"back\\slash": "back\\slash", b"a\nb": "a\\x0ab",
             b"nul\0end": "nul\\x00end", b"\x1b[2J": "\\x1b[2J", "名前".encode(): "名前",
             b"half\xe5\x90": "half\\xe5\\x90"}
    names = [*shown, ("名" * 100 + "a").encode(), ("名" * 100 + "b").encode()]
    # Enough work to lead the page's list, whatever ran before.
    functions = "".join(work_function(f"f{i}", 500 * XORS) for i in range(len(names)))
    bare = h.wat(f"""(module {functions} (func (export "_start")
                       {"".join(f"(call {i})" for i in range(len(names)))}))""", flags=())
    odd = with_names(bare, tmp_path / "odd.wasm", b'm"\n\xff', dict(enumerate(names)))
    run(tapvm, odd)
    calls = exporter.scrape().check().by("function", "tapvm_function_calls_total",
                                         module='m"\\x0a\\xff')
    cut = [name for name in calls if re.fullmatch(r"名{81}\.\.\.[0-9a-f]{8}", name)]
    assert len(cut) == 2
    assert calls == dict.fromkeys([*shown.values(), *cut, "_start"], 1)

    def is_on_the_page():
        run(tapvm, odd)
        hot = json.loads(get(f"{exporter.url}/page/data.json"))["activity"]["functions"]
        return {row["name"] for row in hot} >= {*shown.values(), *cut}
    h.wait_for(is_on_the_page)


def kernel_entries(exporter, name):
    """How many keys one of the exporter's eBPF maps holds."""
    infos = h.run(["grep", "-rs", "map_id", f"/proc/{exporter.pid}/fdinfo"], status=None).stdout
    maps = json.loads(h.run(["bpftool", "--json", "map", "show", "name", name]).stdout)
    own, = [one["id"] for one in (maps if isinstance(maps, list) else [maps])
            if f"map_id:\t{one['id']}\n" in infos]
    return len(json.loads(h.run(["bpftool", "--json", "map", "dump", "id", own]).stdout))


def test_200_short_runs_are_all_counted_and_leave_nothing_behind(exporter, tapvm):
    def descriptors():
        return len(os.listdir(f"/proc/{exporter.pid}/fd"))

    before = descriptors()
    module = one_round(name="short")
    for _ in range(200):
        run(tapvm, module)
    h.wait_for(lambda: descriptors() <= before, "the descriptors were closed")
    h.wait_for(lambda: kernel_entries(exporter, "names_sent") == 0, "the names were forgotten")
    scrape = exporter.scrape()
    assert scrape.xors(module="short.wasm") == 200 * XORS
    assert scrape.sum("tapstat_lost_events_total") == 0


def test_10000_functions_and_100_restarts_keep_series_bounded_and_counters_rising(tmp_path):
    tapvm = private_tapvm(tmp_path)
    exporter = Exporter("--binary", tapvm, "--functions", 50, "--max-series", 100)
    module = h.wat(f"""(module
      {"".join(f"(func $f{i})" for i in range(10000))} {work_function()}
      (table funcref (elem {" ".join(f"$f{i}" for i in range(10000))}))
      (func (export "hundred") (param $next i32)
        (call $work)
        (loop $again
          (call_indirect (local.get $next))
          (local.set $next (i32.add (local.get $next) (i32.const 1)))
          (br_if $again (i32.rem_u (local.get $next) (i32.const 100))))))""")
    counters = {}
    for restart in range(100):
        renamed = shutil.copy(module, tmp_path / f"release-{restart}.wasm")
        vm = h.start(with_binary(tapvm, h.tapvm_run(renamed, 100 * restart,
                                                    options=["--invoke", "hundred"])))
        if restart % 4 == 0:
            scrape = exporter.scrape()
            now = {(sample.name, *sample.labels.items()): sample.value
                   for sample in scrape.samples if sample.name.endswith("_total")}
            assert all(now[series] >= value for series, value in counters.items())
            counters = now
        vm.wait().close()
    scrape = exporter.scrape().check()
    calls = "tapvm_function_calls_total"
    assert len(scrape.select(calls)) == 50 + 1
    assert scrape.sum(calls) == 10000 + 2 * 100 > scrape.sum(calls, function="(other)") > 9000
    assert scrape.sum("tapvm_module_loads_total") == 100
    assert (scrape.sum("tapvm_instructions_total")
            == scrape.sum("tapvm_function_instructions_total"))
    assert scrape.sum("tapvm_instructions_total", module="(other)") > 0
    assert max(len(family.samples) for family in scrape.families) <= 100 + 19
    assert not any("pid" in sample.labels for sample in scrape.samples)


def test_functions_that_find_no_room_in_the_kernel_still_count(exporter, tapvm):
    def calls():
        return exporter.scrape().sum("tapvm_function_calls_total")
    module = h.wat(f"""(module {"(func)" * 40000}
      (func (export "_start") {"".join(f"(call {i})" for i in range(40000))}))""", "wide")
    before = calls()
    run(tapvm, module)
    assert calls() - before == 40000 + 1


def test_with_the_units_privileges_it_finds_vms_of_a_new_file_and_in_a_container(tmp_path):
    unit = (DASHBOARDS / "tapstat.service").read_text()
    capabilities = "".join(f",+{name.lower()}" for name in re.findall(r"\bCAP_(\w+)", unit))
    host = Namespace()
    exporter = Exporter(prefix=[*host.enter, "setpriv", "--no-new-privs",
                                f"--bounding-set=-all{capabilities}"])
    assert exporter.scrape().check().sum("tapvm_processes") == 0
    tapvm = private_tapvm(tmp_path)
    plain = Worker(name="plain", binary=tapvm, prefix=host.enter)
    exporter.scrape_until(lambda scrape: scrape.select("tapvm_memory_bytes"))
    boxed = Worker(name="boxed", binary=tapvm, prefix=[*host.enter, *CONTAINER])
    scrape = exporter.scrape_until(lambda scrape: scrape.xors(module="boxed.wasm") == XORS
                                   and scrape.sum("tapvm_processes") == 2)
    assert not scrape.select("tapvm_function_calls_total")
    assert not scrape.select("tapvm_hostcall_duration_seconds_count")
    assert probes_on(plain.vm_pid) == probes_on(boxed.vm_pid) == CHEAP_PROBES
    assert max(h.semaphores(boxed.vm_pid).values()) == 1


def test_files_with_broken_notes_or_thousands_of_sites_are_attach_errors(tmp_path):
    host = Namespace()
    exporter = Exporter(prefix=host.enter)
    section = tmp_path / "section"
    h.run(["objcopy", f"--dump-section=.note.stapsdt={section}", h.TAPVM, tmp_path / "copy"])
    notes = section.read_bytes()
    causes = {0: "Invalid argument", 200: "several sites", 2000: "more than 1 MiB"}
    for copies, cause in causes.items():
        section.write_bytes(notes * copies or bytes(12))
        crafted = tmp_path / f"crafted-{copies}"
        h.run(["objcopy", f"--update-section=.note.stapsdt={section}", h.TAPVM, crafted])
        worker = Worker(binary=crafted, prefix=host.enter)
        exporter.wait_for_line(f"{crafted}.*{cause}", stream="stderr")
        assert not probes_on(worker.vm_pid)
    scrape = exporter.scrape()
    assert (scrape.sum("tapstat_attach_errors_total"), scrape.sum("tapvm_processes")) == (3, 0)
    assert scrape.by("reason", "tapstat_skipped_processes") == {
        "refused": 3, "denied": 0, "stalled": 0, "no_resources": 0, "unreadable": 0, "foreign": 0}
    worker.close_input()
    exporter.scrape_until(lambda scrape: scrape.sum("tapstat_skipped_processes") == 2)


def test_a_file_that_could_change_under_libbpf_is_refused(tmp_path):
    tapvm = private_tapvm(tmp_path)
    with open(tapvm, "ab"):
        assert "open for writing" in h.run([h.TAPSTAT, "serve", "--listen", "127.0.0.1:0",
                                            "--binary", tapvm], status=1).stderr


def test_killing_and_restarting_the_exporter_harms_no_vm():
    worker, address, calls = Worker(), "127.0.0.1:0", "tapvm_function_calls_total"
    for ending, status in [(signal.SIGKILL, -signal.SIGKILL), (signal.SIGTERM, 0)]:
        exporter = Exporter("-p", worker.pid, "--functions", 5, "--filter", "work", address=address)
        address = exporter.address
        worker.work(3)
        scrape = exporter.scrape_until(lambda scrape: scrape.xors() == 3 * XORS
                                       and scrape.sum(calls, function="work") == 3)
        assert scrape.by("function", calls).keys() <= {"work", "(other)"}
        worker.send("." * 500)
        worker.rounds += 500
        exporter.stop(ending, status)
        h.wait_for(lambda: not probes_on(worker.pid), "the probes were off")
        worker.work(1)
    worker.close_input()
    assert (worker.wait().stdout, worker.stderr) == ("." * worker.rounds, "")


def test_a_process_that_fakes_the_probes_neither_stops_nor_swells_the_exporter(tmp_path):
    impostor = tmp_path / "impostor"
    h.run(["cc", "-D_GNU_SOURCE", "-I", h.ROOT, "-I", h.ROOT / "include",
           h.ROOT / "tests/e2e/hosts/impostor.c", h.BUILD / "obj/libinternal.a", "-ljansson",
           "-liberty", "-lm", "-o", impostor])
    exporter = Exporter("--binary", impostor, "--hostcalls", "--functions", 20, "--max-series", 40)
    liar = h.start([impostor])
    liar.wait_until(lambda: liar.stdout.count("round") >= 10)
    scrape = exporter.scrape_until(lambda scrape: scrape.sum("tapvm_processes") == 1)
    assert json.loads(get(f"{exporter.url}/page/data.json"))["lost"] > 0
    assert exporter.scrape().sum("tapstat_dropped_updates_total", reason="unreadable") > 0
    liar.close()
    assert max(len(family.samples) for family in scrape.check().families) <= 40 + 19
    assert scrape.sum("tapvm_traps_total", module="(other)") > 0
    assert max(map(len, scrape.text.splitlines())) < 2000


def test_no_request_changes_anything(exporter, tapvm):
    worker = Worker(binary=tapvm)
    for method in ("POST", "PUT", "DELETE"):
        assert ask(exporter, method, "/metrics").status == 405
    assert ask(exporter, "GET", "/page/../../etc/passwd").status == 404
    assert ask(exporter, "GET", "/metrics?trace=1").status == 200
    assert ask(exporter, "HEAD", "/").getheader("Content-Security-Policy").startswith(
        "default-src 'self'")
    assert get(f"{exporter.url}/healthz") == "ok\n"
    assert probes_on(worker.pid) == CHEAP_PROBES | {"hostcall__return"}


def status_for(exporter, host, path="/page/data.json"):
    return ask(exporter, "GET", path, headers={"Host": host}).status


def test_on_loopback_the_pages_data_is_refused_to_a_strange_name_and_a_scrape_is_not(exporter):
    def refusals():
        return exporter.scrape().sum("tapstat_http_errors_total", reason="host_refused")
    before = refusals()
    for host in ("localhost", "LocalHost.:8080", "127.0.0.1:1", "192.0.2.7", "[::1]", "[::1]:80"):
        assert status_for(exporter, host) == 200, host
    strangers = ["other.example", "localhost.other.example:80", "127.0.0.1.other.example", "[]",
                 "[::1].other.example", "localhost:80@a.example", "notlocalhost", "[", "a" * 300]
    for host in strangers:
        assert status_for(exporter, host) == 403, host
    assert refusals() - before == len(strangers)
    for path in ("/metrics", "/healthz", "/"):
        assert status_for(exporter, "node7.example:19435", path) == 200


def test_allow_host_adds_names(tapvm):
    exporter = Exporter("--binary", tapvm, "--allow-host", "A.example, b.example:443",
                        "--allow-host", "c.example.\r")
    hosts = ["a.example:8080", "B.EXAMPLE", "c.example", "localhost", "x.a.example", "a.exampl"]
    assert [status_for(exporter, host) for host in hosts] == [200] * 4 + [403] * 2
    for name in ("", "*", "http://a.example/", "a,,b", "a," * 64 + "a"):
        refused = h.run([h.TAPSTAT, "serve", "--allow-host", name], status=2)
        assert re.search("not a host name|the limit is 64 names", refused.stderr)


@pytest.mark.parametrize("address, options, status", [
    ("0.0.0.0", [], 200), ("0.0.0.0", ["--allow-host", "a.example"], 403), ("127.0.0.2", [], 403)])
def test_beyond_loopback_names_are_checked_once_some_are_given(tapvm, address, options, status):
    lone = ["unshare", "--net", sys.executable, "-c", WITH_LOOPBACK_UP]
    exporter = Exporter("--binary", tapvm, *options, address=f"{address}:0", prefix=lone)
    answer = h.run(["nsenter", f"--net=/proc/{exporter.pid}/ns/net", "curl", "-si", "--noproxy",
                    "*", "-H", "Host: node7.example", f"{exporter.url}/page/data.json"])
    assert answer.stdout.split()[1] == str(status)


def test_the_pages_data_and_each_sample_have_the_unix_time(tapvm):
    def data_with_a_sample():
        data = json.loads(get(f"{exporter.url}/page/data.json"))
        return data["activity"]["samples"] and data
    start_ns = time.time_ns()
    exporter = Exporter("--binary", tapvm)
    data = h.wait_for(data_with_a_sample)
    assert start_ns < data["activity"]["samples"][0]["unix_ns"] < data["unix_ns"] < time.time_ns()


def test_a_huge_request_is_refused(exporter):
    try:
        assert ask(exporter, "GET", "/", headers={"Padding": "x" * 33000}).status == 431
    except ConnectionResetError:
        pass  # closing with the rest unread may overtake the answer
    assert ask(exporter, "GET", "/", headers={"Padding": "x" * 8000}).status == 200


def test_clients_that_idle_or_trickle_lose_their_places(exporter):
    host, port = exporter.address.split(":")
    *idle, trickling = [socket.create_connection((host, port), h.LIMIT_SECONDS) for _ in range(64)]

    def is_cut_off():
        try:
            trickling.send(b"G")
        except ConnectionError:
            return True
    waiting = http.client.HTTPConnection(exporter.address, timeout=h.LIMIT_SECONDS)
    waiting.request("GET", "/healthz")
    h.wait_for(is_cut_off)
    assert waiting.getresponse().status == 200
    assert [client.recv(1) for client in idle] == [b""] * 63
    assert exporter.scrape().sum("tapstat_http_errors_total", reason="timed_out") == 64


def test_it_listens_on_loopback_by_default():
    boxed = h.start([*CONTAINER, "--net", h.TAPSTAT, "serve"])
    boxed.wait_for_line(r"listening on http://127\.0\.0\.1:19435/$", stream="stderr")


def test_bad_options_and_a_taken_port_are_refused_with_the_cause(exporter, tapvm):
    def refusal(*options, status):
        return h.run([h.TAPSTAT, "serve", "--binary", tapvm, *options], status=status).stderr
    assert "in use" in refusal("--listen", exporter.address, status=1)
    assert "19435" in refusal("--listen", "19435", status=2)
    assert "--functions" in refusal("--filter", "main", status=2)
