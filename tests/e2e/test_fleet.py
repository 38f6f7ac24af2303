"""Names and labels, from the command line and from real cgroups, and the metrics for alerts."""

import os
import signal
from collections import Counter
from pathlib import Path

import pytest

import harness as h
from exporting import Exporter, query, start_prometheus
from observing import (SPIN, XORS, Worker, counts, launch, one_round, private_tapvm, reports,
                       with_binary, work_function, worker_module)

ID, OUTER_ID = "0123456789abcdef" * 4, "f" * 64
POD = "1f0c6c5e-93a1-4b57-8d2e-0a1b2c3d4e5f"
POD_SLICE = f"kubepods-burstable-pod{POD.replace('-', '_')}.slice"
POD_PATH = f"kubepods.slice/kubepods-burstable.slice/{POD_SLICE}"
CGROUP_KEYS = ("container", "pod_uid", "unit")
# A path, and its container, pod and unit.
CGROUPS = [
    ("system.slice/shop.service", "", "", "shop.service"),
    ("system.slice/system-a.slice/a@b\\x2dc.service/worker", "", "", "a@b\\x2dc.service"),
    ("user.slice/user@1000.service/app.slice/run-r1.scope", "", "", "run-r1.scope"),
    ("system.slice/_cpu.service", "", "", "cpu.service"),
    (f"docker/{ID}", ID, "", ""),
    (f"system.slice/docker-{ID}.scope", ID, "", f"docker-{ID}.scope"),
    (f"libpod_parent/libpod-{ID}", ID, "", ""),
    (f"machine.slice/libpod-{ID}.scope/container", ID, "", f"libpod-{ID}.scope"),
    (f"libpod_parent/libpod-conmon-{ID}", "", "", ""),
    (f"default/{ID}", ID, "", ""),
    (f"kubepods/burstable/pod{POD}/{ID}", ID, POD, ""),
    (f"kubepods/pod{POD}/crio-{ID}", ID, POD, ""),
    (f"kubepods/pod{'a' * 32}/{ID}", ID, "a" * 32, ""),
    (f"{POD_PATH}/cri-containerd-{ID}.scope", ID, POD, f"cri-containerd-{ID}.scope"),
    (f"{POD_PATH}/crio-{ID}.scope/container", ID, POD, f"crio-{ID}.scope"),
    (f"containerd.service/{POD_SLICE}:cri-containerd:{ID}", ID, POD, "containerd.service"),
    (f"docker/{OUTER_ID}/kubelet/kubepods/pod{POD}/{ID}", ID, POD, ""),
    (f"podcasts/{ID[1:]}/docker-{ID}0.scope.d", "", "", ""),
    ('a"b\033é.service', "", "", 'a"b\\x1bé.service'),
]


def hierarchy(version):
    for line in Path("/proc/mounts").read_text().splitlines():
        _, path, kind, options, *_ = line.split()
        if kind == "cgroup2" if version == 2 else kind == "cgroup" and "name=" in options:
            return Path(path), False
    return None, True


@pytest.fixture(params=[1, 2], ids=["v1", "v2"])
def top(request, tmp_path):
    """A cgroup of the test's own. Without a version 1 hierarchy, it mounts a named one."""
    root, is_missing = hierarchy(request.param)
    if is_missing:
        root = tmp_path / "cgroups"
        root.mkdir()
        h.run(["mount", "-t", "cgroup", "-o", f"none,name=tapvm{os.getpid()}", "cgroup", root])
    made = root / f"tapvm-labels-{os.getpid()}"
    made.mkdir()
    yield made
    for process in list(h.Process.running):
        process.close()
    for directory, _, _ in os.walk(made, topdown=False):
        h.wait_for(lambda: not Path(directory, "cgroup.procs").read_text(), "it was empty")
        os.rmdir(directory)
    if is_missing:
        h.run(["umount", root])


def into(cgroup):
    cgroup.mkdir(parents=True, exist_ok=True)
    return ["sh", "-c", 'echo $$ > "$0/cgroup.procs" && exec "$@"', cgroup]


def labelled(tapvm, module, *options, **labels):
    pairs = [f"--label={key}={value}" for key, value in labels.items()]
    return with_binary(tapvm, h.tapvm_run(module, options=[*options, *pairs]))


def exiting(code):
    return h.wat(f"""(module (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
        (memory (export "memory") 1) (func (export "_start") (call $exit (i32.const {code}))))""",
                 "app")


def ps(*pids):
    return reports(h.run([h.TAPSTAT, "ps", "--format", "json", "-p", ",".join(map(str, pids))]))


def exits(scrape, *keys):
    found = Counter()
    for sample in scrape.select("tapvm_exits_total"):
        found[tuple(sample.labels[key] for key in (*keys, "cause", "code"))] += sample.value
    return +found


@pytest.fixture
def tapvm(tmp_path):
    return private_tapvm(tmp_path)


@pytest.mark.parametrize("options, cause", [
    (["--label", "tenant"], "not KEY=VALUE"), (["--label", "=x"], "not a valid key"),
    (["--label", "a-b=x"], "not a valid key"), (["--label", "1a=x"], "not a valid key"),
    (["--label", "__name__=x"], "reserves"), (["--label", "module=x"], "built in"),
    (["--label", "pod_uid=x"], "built in"), (["--label", "le=x"], "built in"),
    (["--label", "k" * 64 + "=x"], "63 bytes"), (["--label", "a=1", "--label", "a=2"], "twice"),
    ([f"--label=k{n}=x" for n in range(17)], "at most 16"), (["--name", ""], "empty")])
def test_a_bad_name_or_label_is_refused(options, cause):
    assert cause in h.run(h.tapvm_run(one_round(), options=options), status=2).stderr


def test_every_label_of_a_modules_series_is_built_in():
    table = (h.ROOT / "bpf/tapstat/commands/serve/metrics.def").read_text()
    rows = [row for row in table.split("METRIC(") if "OPEN(module)" in row]
    keys = {part.partition(")")[0] for row in rows for part in row.replace("CLOSED(", "OPEN(")
            .split("OPEN(")[1:]}
    assert {"module", "code", "state"} < keys
    for key in keys:
        h.run(h.tapvm_run(one_round(), options=["--label", f"{key}=x"]), status=2)


def test_the_name_replaces_the_modules_own():
    module = h.wat('(module $app-d1ebdae4 (func (export "_start") unreachable))')
    errors = h.run(h.tapvm_run(module, options=["--name", "shop\033"]), status=134).stderr
    assert "(shop\\x1b, " in errors and "d1ebdae4" not in errors


@pytest.mark.root
def test_cgroups_give_the_same_labels_to_ps_and_to_the_exit_of_a_brief_vm(top, tapvm):
    exporter = Exporter("--binary", tapvm, "--labels", "container, pod_uid", "--labels", "unit")
    workers = [Worker(prefix=into(top / path)) for path, *_ in CGROUPS]
    outside = ps(Worker().pid)[0]["labels"]
    listed = [[row["labels"].get(key, "") for key in CGROUP_KEYS]
              for row in ps(*(worker.pid for worker in workers))]
    for found, (path, *expected) in zip(listed, CGROUPS, strict=True):
        # The tests may run in a unit or a container, which the other hierarchies still name.
        for key, value, wanted in zip(CGROUP_KEYS, found, expected):
            assert value in (wanted, outside.get(key, wanted)), path
    for worker in workers:
        worker.close_input()
        worker.wait()
    for number, (path, *_) in enumerate(CGROUPS):
        h.run([*into(top / path), *labelled(tapvm, exiting(3), "--name", str(number))], status=3)
    assert exits(exporter.scrape().check(), "module", *CGROUP_KEYS) == {
        (str(number), *labels, "exit", "3"): 1 for number, labels in enumerate(listed)}


@pytest.mark.root
def test_a_process_that_is_moved_takes_its_new_labels(top, tapvm):
    exporter = Exporter("--binary", tapvm, "--labels", "unit")
    worker = Worker(binary=tapvm, prefix=into(top / "old.service"))
    exporter.scrape_until(lambda scrape: scrape.xors(unit="old.service") == XORS)
    into(top / "new.service")
    (top / "new.service/cgroup.procs").write_text(str(worker.pid))
    worker.work(2)
    exporter.scrape_until(lambda scrape: scrape.xors(unit="new.service") == 2 * XORS
                          and scrape.by("unit", "tapvm_memory_bytes") == {"new.service": 65536})


@pytest.mark.root
def test_ps_shows_labels_age_and_command():
    argv = labelled(h.TAPVM, worker_module(), "--name", "shop", tenant="a\nb", empty="")
    worker = Worker(argv=argv)
    [row] = ps(worker.pid)
    assert (row["modules"], row["module_labels"]) == (["shop"], [{"tenant": "a\\x0ab"}])
    assert row["labels"]["tenant"] == "a\\x0ab" and 0 < row["age_ns"] < 60e9
    assert row["command"] == [str(word).replace("\n", "\\x0a") for word in argv]
    heading, line = h.run([h.TAPSTAT, "ps", "-p", worker.pid]).stdout.splitlines()
    assert heading.split()[-3:] == ["AGE", "LABELS", "COMMAND"]
    assert "s tenant=a\\x0ab" in line and line.endswith(" ".join(row["command"]))


@pytest.mark.root
def test_labels_are_groups_of_hist(top):
    runs = [[*into(top / f"{unit}.service"), *labelled(h.TAPVM, one_round(), tenant=tenant)]
            for unit, tenant in [("a", "acme"), ("a", "acme"), ("b", "acme"), ("b", "")]]
    script = "; ".join(" ".join(f"'{word}'" for word in run) for run in runs)
    hist = launch("hist", "--by", "tenant,unit,colour", argv=["sh", "-c", script])
    assert counts(reports(hist), "tenant", "unit", opcode="i32.xor") == {
        ("acme", "a.service"): 2 * XORS, ("acme", "b.service"): XORS, ("", "b.service"): XORS}
    assert hist.stderr.count("is not a group") == 1 and "'colour'" in hist.stderr
    assert "'functon' is not a group" in h.run(
        [h.TAPSTAT, "hist", "--by", "functon", "-p", Worker().pid], status=2).stderr


@pytest.mark.root
def test_values_stay_text_and_apart_and_without_the_option_series_add_up(tapvm, tmp_path):
    exporter = Exporter("--binary", tapvm, "--labels", "tenant,build_id", "--functions", 20)
    plain = Exporter("--binary", tapvm)
    module = tmp_path / "app.wasm"
    module.write_bytes(one_round().read_bytes() + b"\0\x0c\x08build_id\x02\xab\xcd")
    for value in ['",x="\\', "a\n\udcff", "é" * 5000 + "1", "é" * 5000 + "2", ""]:
        h.run(labelled(tapvm, module, tenant=value, unchosen="x"))
    scrape = exporter.scrape().check()
    seen = scrape.by("tenant", "tapvm_instructions_total", opcode="i32.xor", build_id="abcd")
    assert list(seen.values()) == [XORS] * 5 and {'",x="\\', "a\\x0a\\xff", ""} < seen.keys()
    assert max(len(value.encode()) for value in seen) <= 256 and "unchosen" not in scrape.text
    assert all("tenant" in sample.labels for sample in scrape.samples if "module" in sample.labels)
    [merged] = plain.scrape().select("tapvm_instructions_total", opcode="i32.xor")
    assert (merged.value, merged.labels.keys()) == (5 * XORS, {"module", "opcode", "tier"})


@pytest.mark.root
def test_combinations_past_the_limit_are_other_and_keep_their_cause(tapvm):
    exporter = Exporter("--binary", tapvm, "--labels", "job_id", "--max-label-sets", 3)
    for number in range(8):
        h.run(labelled(tapvm, exiting(number % 2), job_id=number), status=number % 2)
        scrape = exporter.scrape()
    assert exits(scrape, "job_id") == {
        ("0", "exit", "0"): 1, ("1", "exit", "1"): 1, ("2", "exit", "0"): 1,
        ("(other)", "exit", "0"): 2, ("(other)", "exit", "1"): 3}
    assert scrape.sum("tapstat_dropped_updates_total", reason="labels_full") > 0
    for keys, cause in [("module", "built in"), ("a b", "not a valid key"), (",", "empty"),
                        ("a,b,c,d,e,f,g,h,i", "at most 8")]:
        assert cause in h.run([h.TAPSTAT, "serve", "--labels", keys], status=2).stderr


@pytest.mark.root
def test_each_way_to_end_is_counted_once(tapvm):
    exporter = Exporter("--binary", tapvm)
    h.run(labelled(tapvm, one_round()))
    h.run(labelled(tapvm, exiting(0)))
    h.run(labelled(tapvm, exiting(2)), status=2)
    h.start(labelled(tapvm, exiting(70000))).wait(status=None)
    h.run(labelled(tapvm, h.wat('(module (func (export "_start") unreachable))')), status=134)
    h.run(labelled(tapvm, h.wat(SPIN), "--timeout", "10ms"), status=1)
    Worker(binary=tapvm).stop(signal.SIGTERM)
    scrape = exporter.scrape().check()
    assert exits(scrape) == {
        ("exit", "0"): 2, ("exit", "2"): 1, ("exit", "(other)"): 1, ("trap", "0"): 1,
        ("timeout", "0"): 1, ("signal", "0"): 1}


@pytest.mark.root
def test_the_alert_fires_on_the_very_first_exit_of_a_series(tapvm, tmp_path):
    exporter = Exporter("--binary", tapvm, "--labels", "tenant")
    h.run(labelled(tapvm, exiting(0), tenant="fine"))
    h.run(labelled(tapvm, exiting(2), tenant="before"), status=2)
    prometheus = start_prometheus(tmp_path, [exporter])

    def firing():
        found = query(prometheus, 'ALERTS{alertname="TapvmGuestFailed", alertstate="firing"}')
        return {(labels["tenant"], labels["cause"], labels["code"]) for labels, _ in found}
    h.wait_for(firing, "the exit before the first scrape fired")
    h.run(labelled(tapvm, h.wat(SPIN), "--timeout", "10ms", tenant="after"), status=1)
    h.wait_for(lambda: len(firing()) > 1, "the timeout fired")
    assert firing() == {("before", "exit", "2"), ("after", "timeout", "0")}


@pytest.mark.root
def test_failed_host_calls_are_counted_by_their_error(tapvm):
    exporter = Exporter("--binary", tapvm)
    module = h.c("""#include <unistd.h>
        int main() { for (int i = 0; i < 7; i++) close(99); lseek(99, 0, SEEK_END); close(0); }""")
    h.run(labelled(tapvm, module))
    scrape = exporter.scrape()
    errors = scrape.by("import", "tapvm_hostcall_errors_total", error="EBADF")
    assert (errors["fd_close"], errors["fd_seek"]) == (7, 1)


@pytest.mark.root
def test_a_spinning_thread_shows_in_its_state_its_age_and_the_cpu_time(tapvm):
    Worker(binary=tapvm)
    spinner = h.start(labelled(tapvm, h.wat(SPIN, "spin")))
    schedule = Path(f"/proc/{spinner.pid}/schedstat")

    def used():
        return int(schedule.read_text().split()[0]) / 1e9
    h.wait_for(lambda: used() > 0.1)
    before = used()
    exporter = Exporter("--binary", tapvm)
    scrape = exporter.scrape_until(
        lambda scrape: scrape.sum("tapvm_cpu_seconds_total", module="spin.wasm") > 0.1
        and scrape.sum("tapvm_threads") == 2)
    assert scrape.sum("tapvm_cpu_seconds_total") < used() - before + 0.02
    assert scrape.by("state", "tapvm_threads", module="spin.wasm") == {"running": 1}
    assert scrape.by("state", "tapvm_threads", module="worker.wasm") == {"blocked": 1}
    assert 0.15 < scrape.sum("tapvm_thread_longest_state_seconds", state="running") < 100
    spinner.stop(signal.SIGKILL)
    exporter.scrape_until(lambda scrape: not scrape.select("tapvm_threads", state="running"))


@pytest.mark.root
def test_an_embedders_tenants_have_their_own_labels_and_cpu_time(tmp_path):
    host = tmp_path / "host"
    h.run(["cc", "-I", h.ROOT / "include", h.ROOT / "tests/e2e/hosts/tenants_host.c", "-o", host,
           h.BUILD / "obj/libinternal.a", "-ljansson", "-liberty", "-lm"])
    exporter = Exporter("--binary", host, "--labels", "tenant")
    module = h.wat(f"""(module {work_function(xors=10**6)} (export "work" (func 0)))""")
    process = h.start([host, module])
    measured = map(float, process.wait_for_line(r"(\S+) (\S+)\n?").groups())
    [row] = ps(process.pid)
    assert row["module_labels"] == [{"tenant": "busy"}, {"tenant": "calm"}]
    assert "tenant" not in row["labels"]
    process.close_input()
    process.wait()
    scrape = exporter.scrape()
    assert scrape.by("tenant", "tapvm_instructions_total", opcode="i32.xor", module="shop") == {
        "busy": 30 * 10**6, "calm": 10 * 10**6}
    for tenant, seconds in zip(["busy", "calm"], measured):
        assert seconds / 2 < scrape.sum("tapvm_cpu_seconds_total", tenant=tenant) <= seconds + 1e-6


@pytest.mark.root
def test_latency_times_only_the_chosen_functions(tapvm):
    worker = Worker(argv=labelled(tapvm, worker_module(), tenant="acme"))
    exporter = Exporter("--binary", tapvm, "--latency", "=work", "--labels", "tenant")
    other = Exporter("--binary", tapvm, "--latency", "=main")
    worker.work(25)
    worker.close_input()
    worker.wait()
    scrape = exporter.scrape().check()
    name = "tapvm_call_duration_seconds"
    assert scrape.by("function", f"{name}_count", tenant="acme") == {"work": 25}
    assert 0 < scrape.sum(f"{name}_sum") < 60
    assert not other.scrape().select(f"{name}_count", function="work")
    exporter.stop(status=0)


@pytest.mark.root
@pytest.mark.go
def test_a_go_panic_is_an_exit_with_code_2(tapvm):
    exporter = Exporter("--binary", tapvm)
    h.run(labelled(tapvm, h.go(h.ROOT / "tests/e2e/guests/crashing.go")), status=2)
    assert exits(exporter.scrape()) == {("exit", "2"): 1}


@pytest.mark.root
def test_a_guest_with_threads_has_their_states_and_one_exit(tapvm):
    module = h.wat("""(module
      (import "env" "memory" (memory 1 1 shared)) (export "memory" (memory 0))
      (import "wasi" "thread-spawn" (func $spawn (param i32) (result i32)))
      (import "wasi_snapshot_preview1" "fd_read" (func $read (param i32 i32 i32 i32) (result i32)))
      (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
      (func (export "wasi_thread_start") (param i32 i32) (loop $again (br $again)))
      (func (export "_start")
        (i64.store (i32.const 0) (i64.const 0x100000010))
        (drop (call $spawn (i32.const 0))) (drop (call $spawn (i32.const 0)))
        (drop (call $read (i32.const 0) (i32.const 0) (i32.const 1) (i32.const 8)))
        (call $exit (i32.const 3))))""", flags=["--enable-threads"])
    exporter = Exporter("--binary", tapvm, "--labels", "tenant")
    guest = h.start(labelled(tapvm, module, tenant="acme"))
    exporter.scrape_until(
        lambda scrape: scrape.sum("tapvm_cpu_seconds_total", tenant="acme") > 0.05
        and scrape.by("state", "tapvm_threads", tenant="acme") == {"running": 2, "blocked": 1})
    guest.close_input()
    guest.wait(3)
    assert exits(exporter.scrape()) == {("exit", "3"): 1}
