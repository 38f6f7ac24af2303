"""tapstat with symbols kept aside. The VMs here have only a stripped module."""

import gzip
import os
import shutil
import tempfile
from pathlib import Path

import pytest

import harness as h
import live
import observing as o
import stripping as s
from exporting import DIRECT, Exporter
from sampling import go_tool_pprof

pytestmark = pytest.mark.root


@pytest.fixture
def full():
    return h.c(s.SOURCE, name="app")


@pytest.fixture
def app(tmp_path):
    return s.put(tmp_path / "app.wasm", s.with_id(s.strip(s.unstripped())))


def launch(command, *arguments, module, input="xx", status=0):
    return o.launch(command, *arguments, input=input, status=status,
                    argv=["sh", "-c", '"$@" >/dev/null', "sh", *h.tapvm_run(module)])


def functions(tracer):
    return {row["function"] for report in o.reports(tracer) for row in report["rows"]}


def named_by_hist(vm, *options):
    tracer = o.attach("hist", "--by", "function", "-p", o.innermost(vm), *options)
    vm.work()
    return "hot_loop" in functions(tracer.stop(status=0)), tracer.stderr


def test_counts_of_a_brief_command_are_those_of_the_unstripped_module(app, full):
    options = ["--by", "language,source,function", "--filter", "hot_loop,handle"]
    ours = launch("hist", *options, "--symbols", full, module=app)
    keys = "language", "source", "function", "opcode"
    assert functions(ours) == {"hot_loop", "handle"} and "warning" not in ours.stderr
    assert o.counts(o.reports(ours), *keys) == \
        o.counts(o.reports(launch("hist", *options, module=full)), *keys)


def test_a_selection_goes_by_the_names_that_only_the_tracer_has(app, full):
    calls = launch("calls", "--filter", "h*,~handle", "--symbols", full, module=app)
    rows = o.reports(calls)[0]["rows"]
    assert [(row["function"], row["calls"]) for row in rows] == [("hot_loop", 2)]
    assert "warning" not in calls.stderr

    vm = live.Vm(h.tapvm_run(app))
    tracer = o.attach("trace", "-p", vm.pid, "--filter", "=handle", "--symbols", full)
    vm.work()
    lines = o.events(tracer.stop(status=0))
    assert {line["function"] for line in lines} == {"handle"} and "warning" not in tracer.stderr
    assert {6, 11, 15} <= {line.get("line") for line in lines}


def test_the_exporter_has_those_names_in_its_metrics_and_profiles(app, full):
    vm = live.Vm(h.tapvm_run(app))
    exporter = Exporter("-p", vm.pid, "--symbols", full, "--functions", 20, "--profile",
                        "--latency", "=hot_loop")
    vm.work(3)
    scrape = exporter.scrape_until(
        lambda scrape: scrape.sum("tapvm_function_calls_total", function="handle") == 3)
    assert scrape.by("function", "tapvm_call_duration_seconds_count") == {"hot_loop": 3}
    vm.send("L" * 1000)

    def is_profiled():
        with DIRECT.open(f"{exporter.url}/debug/pprof/profile?seconds=1", timeout=30) as response:
            return b"hot_loop" in gzip.decompress(response.read())
    exporter.wait_until(is_profiled, "a sample had the name")
    assert "warning" not in exporter.stop(status=0).stderr


def test_a_filter_that_misses_is_explained_by_those_names(app, full):
    for word, hint in [("hot_lop", "near names: 'hot_loop'"), ("insist", "inlined into handle")]:
        assert hint in launch("calls", "--filter", word, "--symbols", full, module=app).stderr


def test_stacks_profiles_and_growth_have_names_and_lines(app, full, tmp_path):
    vm = live.Vm(h.tapvm_run(app))
    stacks = h.run([h.TAPSTAT, "stacks", "-p", vm.pid, "--symbols", full]).stdout
    assert "app.c:19" in stacks and "func[" not in stacks
    growth = launch("memory", "--symbols", full, module=app, input="m").stdout
    assert '"handle"' in growth and "app.c" in growth
    path = tmp_path / "out.pprof"
    h.run([h.TAPSTAT, "profile", "--format", "pprof", "-o", path, "--symbols", full, "--",
           *h.tapvm_run(app)], input="L")
    profile = gzip.decompress(path.read_bytes())
    assert all(text in profile for text in (b"hot_loop", b"app.c", s.BUILD_ID.encode()))


@pytest.mark.go
@pytest.mark.time_limit(400)
def test_pprof_finds_the_build_id_in_the_mapping(app, tmp_path):
    path = tmp_path / "out.pprof"
    h.run([h.TAPSTAT, "profile", "--format", "pprof", "-o", path, "--", *h.tapvm_run(app)],
          input="L")
    raw = go_tool_pprof("-raw", path)
    assert f"app.wasm {s.BUILD_ID}" in raw.partition("Mappings")[2]


def test_each_file_applies_to_the_processes_that_it_matches(app, full, tmp_path):
    other_full = s.put(tmp_path / "full", s.unstripped(
        s.SOURCE.replace("hot_loop", "other_loop").replace("+ 7", "+ 9")))
    other = s.put(tmp_path / "other.wasm", s.strip(other_full.read_bytes()))
    vms = [live.Vm(h.tapvm_run(module)) for module in (app, app, other)]
    tracer = o.attach("calls", "-p", ",".join(str(vm.pid) for vm in vms), "--filter", "_loop",
                      "--symbols", other_full, "--symbols", full)
    for vm in vms:
        vm.work()
    rows = o.reports(tracer.stop(status=0))[0]["rows"]
    calls = {name: sum(row["calls"] for row in rows if row["function"] == name)
             for name in functions(tracer)}
    assert calls == {"hot_loop": 2, "other_loop": 1}

    refusal = "does not match other.wasm: its code differs"
    attached = h.run([h.TAPSTAT, "hist", "-p", vms[2].pid, "--symbols", full], status=1)
    assert refusal in attached.stderr and not attached.stdout
    assert refusal in launch("hist", "--symbols", full, module=other, status=1).stderr


def test_a_module_that_comes_and_goes_later_is_selected_from_its_first_call(tmp_path):
    host = tmp_path / "host"
    h.run(["cc", f"-I{h.ROOT}/include", f"-L{h.BUILD}", f"-Wl,-rpath,{h.BUILD}", "-o", host,
           h.ROOT / "tests/e2e/hosts/reloading_host.c", "-ltapvm"])
    full = h.wat("""(module (func $brief) (func $other)
                      (func (export "run") (call $brief) (call $other) (call $brief)))""")
    vm = o.Worker(argv=[host, s.put(tmp_path / "plugin.wasm", s.strip(full.read_bytes()))])
    tracer = o.attach("calls", "-p", vm.pid, "--filter", "brief", "--symbols", full)
    vm.work(20)
    rows = o.reports(tracer.stop(status=0))[0]["rows"]
    assert functions(tracer) == {"brief"} and sum(row["calls"] for row in rows) == 40
    assert "warning" not in tracer.stderr


def test_a_link_is_followed_where_the_vm_will_not(app, full):
    s.put(app, s.linked(app.read_bytes(), full))
    calls = launch("calls", "--filter", "hot_loop", module=app)
    assert functions(calls) == {"hot_loop"} and "warning" not in calls.stderr


def test_a_link_is_read_in_the_root_of_the_target(app, full, tmp_path):
    """The target has an empty file system over one directory, and its own copy in another."""
    hidden, private = tmp_path / "hidden", tmp_path / "private"
    secret = s.put(hidden / "debug.wasm", full.read_bytes())
    private.mkdir()
    (tmp_path / "sym").symlink_to(secret)
    script = (f"mount -t tmpfs none {hidden} && mount -t tmpfs none {private} && "
              f'cp {full} {private}/debug.wasm && exec "$@"')
    for url, is_found in [(private / "debug.wasm", True), (secret, False), ("sym", False),
                          ("../" * 20 + str(secret), False),
                          (f"/proc/{os.getpid()}/root{secret}", False)]:
        module = s.put(tmp_path / "run/linked.wasm", s.linked(
            app.read_bytes(), "../sym" if url == "sym" else url))
        vm = live.Vm(["unshare", "--mount", "sh", "-c", script, "sh", *h.tapvm_run(module)])
        is_named, messages = named_by_hist(vm)
        assert is_named == is_found and ("is not used" in messages) != is_found, url


def test_a_link_is_read_with_the_rights_of_the_target(app, full):
    with tempfile.TemporaryDirectory() as name:
        home = Path(name)
        home.chmod(0o755)
        debug = Path(shutil.copy(full, home / "debug.wasm"))
        module = s.put(home / "run/app.wasm", s.linked(app.read_bytes(), debug))
        vm = live.Vm([*o.NOBODY, *o.with_binary(o.private_tapvm(home), h.tapvm_run(module))])
        debug.chmod(0o640)
        is_named, messages = named_by_hist(vm)
        assert not is_named and "Permission denied" in messages
        debug.chmod(0o644)
        assert named_by_hist(vm)[0]
        debug.unlink()
        os.mkfifo(debug)
        assert "no regular file" in named_by_hist(vm)[1]
