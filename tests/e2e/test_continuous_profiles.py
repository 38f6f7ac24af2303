"""Profiles by label, from the exporter's route and as a file for each interval."""

import concurrent.futures
import gzip
import re
import urllib.error

import pytest

import harness as h
from exporting import DIRECT, Exporter
from observing import Worker, attach, reports
from sampling import HZ, go_tool_pprof, names

pytestmark = pytest.mark.root

ROUTE = "/debug/pprof/profile"
ODD = 'a "b" \\ 漢'

# Each turn goes down a path of 200 calls that it has never taken before.
WANDERER = """(module (global $seed (mut i32) (i32.const 1))
  (func $step (param $depth i32)
    (global.set $seed (i32.add (i32.mul (global.get $seed) (i32.const 1664525)) (i32.const 12345)))
    (if (local.get $depth) (then
      (local.set $depth (i32.sub (local.get $depth) (i32.const 1)))
      (if (i32.lt_s (global.get $seed) (i32.const 0))
        (then (call $step (local.get $depth))) (else (call $step (local.get $depth)))))))
  (func $wander (export "_start") (loop $again (call $step (i32.const 200)) (br $again))))"""


def wait_until_loaded(vm):
    def modules():
        listing = h.run([h.TAPSTAT, "ps", "--format", "json", "-p", vm.pid], status=None).stdout
        return listing and h.json_lines(listing)[0].get("modules")
    vm.wait_until(modules, "it had a module")


def spinner(function, tenant):
    module = h.wat(f'(module (func ${function} (export "_start") (loop (br 0))))', "app")
    labels = ["--label", f"tenant={tenant}"] if tenant else []
    vm = h.start(h.tapvm_run(module, options=[*labels, "--label", "secret=hidden"]))
    wait_until_loaded(vm)
    return vm


def fetch(exporter, query):
    """The status and the body."""
    try:
        with DIRECT.open(f"{exporter.url}{ROUTE}?{query}", timeout=h.LIMIT_SECONDS) as response:
            return response.status, response.read()
    except urllib.error.HTTPError as error:
        return error.code, error.read()


def traces_of(*arguments):
    """For each stack that pprof lists, its innermost function and its labels."""
    blocks = re.split(r"^-+\+-+\n", go_tool_pprof("-traces", *arguments), flags=re.M)[1:-1]
    return [(re.search(r"^ +[\d.]+\w*s +(.*)", block, re.M)[1],
             dict(re.findall(r"^ *(\w+):  (.*)", block, re.M))) for block in blocks]


@pytest.mark.parametrize("options", [[], ["--wall"]])
def test_a_profile_by_label_starts_each_stack_with_its_tenant(options):
    vms = [spinner("first", ODD), spinner("second", None)]
    tracer = attach("profile", "--by", "tenant", "--hz", HZ, "-i", "100ms", *options,
                    "-p", f"{vms[0].pid},{vms[1].pid}")

    def owners():
        return {names(row)[:2] for report in reports(tracer) for row in report["rows"]
                if not names(row)[1].startswith("[")}
    tracer.wait_until(lambda: len(owners()) >= 2, "both guests had samples")
    assert owners() == {(f"[tenant {ODD}]", "first"), ("[no tenant]", "second")}
    refusal = h.run([h.TAPSTAT, "profile", "--by", "tennant", "-p", vms[0].pid], status=2)
    assert "'tennant' is not a group" in refusal.stderr


@pytest.mark.go
@pytest.mark.time_limit(400)  # Go builds the tool at its first use
def test_go_tool_pprof_fetches_samples_with_their_labels(tmp_path, monkeypatch):
    monkeypatch.setenv("PPROF_TMPDIR", str(tmp_path))
    vms = [spinner("first", ODD), spinner("second", "b")]
    exporter = Exporter("--profile", "--labels", "tenant", "-p", f"{vms[0].pid},{vms[1].pid}")
    traces = traces_of(f"{exporter.url}{ROUTE}?seconds=2")
    for function, tenant in ("first", ODD), ("second", "b"):
        wanted = {"activity": "guest", "module": "app.wasm", "tenant": tenant}
        labels = [labels for innermost, labels in traces if innermost == function]
        assert labels and all(found == wanted for found in labels)


@pytest.mark.go
@pytest.mark.time_limit(400)
def test_the_compilers_time_is_the_tenants_but_not_the_guests(tmp_path, monkeypatch):
    monkeypatch.setenv("PPROF_TMPDIR", str(tmp_path))
    command = h.tapvm_run(h.BUILD / "bench/json.wasm", options=["--label", "tenant=a"])
    vm = h.start(command)
    wait_until_loaded(vm)
    exporter = Exporter("--profile", "--hz", HZ, "--labels", "tenant", "-p", vm.pid)
    with concurrent.futures.ThreadPoolExecutor() as pool:
        answer = pool.submit(fetch, exporter, "seconds=3")
        vm.send("1000000\n")
        (tmp_path / "profile").write_bytes(answer.result()[1])
    kinds = {tuple(sorted(labels.items())) for _, labels in traces_of(tmp_path / "profile")}
    assert (("activity", "compiler"), ("tenant", "a")) in kinds
    assert (("activity", "guest"), ("module", "json.wasm"), ("tenant", "a")) in kinds
    assert all(("activity", "guest") in kind for kind in kinds if "module" in dict(kind))


def test_the_route_refuses_what_it_cannot_give_and_delays_no_other_client():
    vm = Worker()
    status, text = fetch(Exporter("-p", vm.pid), "seconds=1")
    assert status == 400 and b"--profile" in text
    exporter = Exporter("--profile", "-p", vm.pid)
    for query in "seconds=0", "seconds=301", "seconds=1.5", "seconds", "seconds=-1":
        status, text = fetch(exporter, query)
        assert status == 400 and text.startswith(b"seconds: "), query
    with concurrent.futures.ThreadPoolExecutor(9) as pool:
        answers = [pool.submit(fetch, exporter, "seconds=300") for _ in range(9)]
        assert next(concurrent.futures.as_completed(answers)).result()[0] == 503
        assert exporter.scrape().sum("tapstat_http_errors_total", reason="busy") == 1
        exporter.stop(status=0)


def test_stacks_that_never_repeat_fill_no_memory_and_are_counted():
    vm = h.start(h.tapvm_run(h.wat(WANDERER), options=["--tier", "interpreted"]))
    wait_until_loaded(vm)
    exporter = Exporter("--profile", "--hz", 2000, "-p", vm.pid)

    def has_kept_some_and_lost_some():
        profile = gzip.decompress(fetch(exporter, "seconds=3")[1])
        summary = re.search(rb"([\d,]+) samples? at .*; ([\d,]+) lost, .* ([\d,]+) of", profile)
        assert summary[3] == b"0"
        return b"0" not in summary.groups()[:2] and b"wander" in profile
    exporter.wait_until(has_kept_some_and_lost_some, "the tree was rebuilt")
    exporter.stop(status=0)


@pytest.mark.parametrize("command, suffix, is_whole", [
    ("profile", "pprof", lambda data: b"samples" in gzip.decompress(data)),
    ("hist", "json", lambda data: len(h.json_lines(data.decode())) == 1)])
def test_each_interval_gets_a_whole_file_that_is_named_for_its_time(tmp_path, command, suffix,
                                                                    is_whole):
    tracer = h.start([h.TAPSTAT, command, "--format", suffix, "-i", "50ms", "-p", Worker().pid,
                      "-o", tmp_path / f"100%-%t.{suffix}"])
    tracer.wait_until(lambda: len(list(tmp_path.iterdir())) >= 3, "three files")
    tracer.stop(status=0)
    for path in tmp_path.iterdir():
        assert re.fullmatch(rf"100%-\d{{8}}T\d{{6}}\.\d{{3}}Z\.{suffix}", path.name)
        assert is_whole(path.read_bytes())
