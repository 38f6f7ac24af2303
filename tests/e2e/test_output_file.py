"""What -o does to the file that it names, when a run succeeds, fails or is killed."""

import os
import resource
import signal
import stat

import pytest

import harness as h

OLD = "the last good report\n"
# Its histogram by function takes several pages.
WIDE = "(module {} (func (export \"_start\") {}))".format(
    " ".join(f"(func $function_{n} nop)" for n in range(300)),
    " ".join(f"(call $function_{n})" for n in range(300)))
WIDE_TOTAL = 901
WAITS = '#include <unistd.h>\nint main(void) { char c; write(1, "up\\n", 3); read(0, &c, 1); }'


@pytest.fixture
def report(tmp_path):
    path = tmp_path / "report"
    path.write_text(OLD)
    return path


def histogram_to(path, *options, module=None):
    return h.tapvm_run(module or h.wat(WIDE),
                       options=["--histogram=function", "--format=json", "-o", path, *options])


def totals(text):
    return [part["total"] for part in h.json_lines(text)]


def contents_of(directory):
    return {path.name: path.read_text() for path in directory.iterdir()}


@pytest.mark.parametrize("name", ["report", "new"])
def test_a_killed_run_changes_nothing(report, name):
    vm = h.start(histogram_to(report.parent / name, module=h.c(WAITS)))
    vm.wait_for_line("up")
    vm.stop(signal.SIGKILL)
    assert contents_of(report.parent) == {"report": OLD}


@pytest.mark.parametrize("link", [None, os.symlink, os.link])
def test_a_report_that_finds_no_room_changes_nothing(report, link):
    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    path = report.parent / "link" if link else report
    if link:
        link(report, path)
    result = h.run(histogram_to(path), status=1, preexec_fn=limit_files)
    assert f"cannot write to {path}: File too large" in result.stderr
    assert contents_of(report.parent) == {"report": OLD, path.name: OLD}


@pytest.mark.root
def test_a_full_disk_keeps_the_old_report(tmp_path):
    script = """mount -t tmpfs -o size=8k none "$0" && cd "$0" && echo old > report &&
                ! "$@" && ln report link && ! "$@" && ls -A && cat report"""
    result = h.run(["unshare", "-m", "sh", "-c", script, tmp_path, *histogram_to("report")])
    assert result.stderr.count("cannot write to report: No space left") == 2
    assert result.stdout == "link\nreport\nold\n"


@pytest.mark.parametrize("old", [OLD, OLD * 10000], ids=["shorter", "longer"])
@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_a_link_still_leads_to_the_report(report, link, old):
    report.write_text(old)
    link(report, report.parent / "link")
    h.run(histogram_to(report.parent / "link"))
    assert report.samefile(report.parent / "link")
    assert totals(report.read_text()) == [WIDE_TOTAL]


@pytest.mark.root
def test_a_replaced_file_keeps_its_owner_and_mode_and_a_new_one_obeys_the_umask(report):
    os.chown(report, 12, 34)
    report.chmod(0o604)
    for path in (report, report.parent / "new"):
        h.run(histogram_to(path), umask=0o027)
        assert totals(path.read_text()) == [WIDE_TOTAL]
    status = report.stat()
    assert (status.st_uid, status.st_gid, stat.S_IMODE(status.st_mode)) == (12, 34, 0o604)
    assert stat.S_IMODE((report.parent / "new").stat().st_mode) == 0o640
    assert sorted(contents_of(report.parent)) == ["new", "report"]


def test_a_reader_of_the_old_report_reads_it_to_its_end(report):
    with report.open() as reader:
        h.run(histogram_to(report))
        assert reader.read() == OLD


def test_a_fifo_is_written_to_and_stays(tmp_path):
    fifo = tmp_path / "fifo"
    os.mkfifo(fifo)
    reader = h.start(["cat", fifo])
    h.run(histogram_to(fifo))
    assert totals(reader.wait().stdout) == [WIDE_TOTAL]
    assert fifo.is_fifo()


def test_intervals_reach_the_file_while_the_guest_runs(report):
    vm = h.start(histogram_to(report, "--histogram-interval=10ms", module=h.c(WAITS)))
    vm.wait_until(lambda: report.read_text().count("\n") > 2, "three reports")
    vm.close_input()
    vm.wait()
    assert sum(totals(report.read_text())) > 0


@pytest.mark.root
@pytest.mark.parametrize("command", ["profile", "hist", "calls", "hostcalls"])
def test_a_killed_tracer_keeps_the_old_report(report, command):
    vm = h.start(h.tapvm_run(h.c(WAITS)))
    vm.wait_for_line("up")
    options = ["--filter", "main"] if command == "calls" else []
    tracer = h.start([h.TAPSTAT, command, "-p", vm.pid, *options, "-o", report])
    tracer.wait_for_line("^tapstat: attached", stream="stderr")
    tracer.stop(signal.SIGKILL)
    assert contents_of(report.parent) == {"report": OLD}


@pytest.mark.root
@pytest.mark.parametrize("command", ["profile", "hist", "trace"])
@pytest.mark.parametrize("name", ["report", "new"])
def test_a_launch_that_starts_no_vm_changes_nothing(report, command, name):
    h.run([h.TAPSTAT, command, "-o", report.parent / name, "--", "true"], status=1)
    assert contents_of(report.parent) == {"report": OLD}


@pytest.mark.root
@pytest.mark.parametrize("command", [
    "hist", "trace", "calls", "hostcalls", "jit", "memory", "top", "profile", "profile --wall",
    "stacks -d 1m", "hist -i 1ms", "top -i 1ms"])
def test_a_launch_that_fails_before_any_guest_code_changes_nothing(report, command):
    unlinkable = h.wat('(module (import "no" "such" (func)) (func (export "_start")))')
    result = h.run([h.TAPSTAT, *command.split(), "-o", report, "--", *h.tapvm_run(unlinkable)],
                   status=1)
    assert "such" in result.stderr and contents_of(report.parent) == {"report": OLD}


@pytest.mark.root
@pytest.mark.parametrize("command, word", [
    ("hist", "memory.grow"), ("trace", "memory.grow"), ("calls", "doomed"), ("top", "doomed"),
    ("hostcalls", "sched_yield"), ("jit", "doomed"), ("memory", "doomed"),
    ("hist -i 1ms", "memory.grow")])
def test_a_launch_that_fails_later_has_its_report(report, command, word):
    traps = h.wat("""(module
      (import "wasi_snapshot_preview1" "sched_yield" (func $yield (result i32)))
      (memory (export "memory") 1)
      (func $doomed (export "_start") (drop (memory.grow (call $yield)))
        (drop (memory.grow (i32.const 1))) unreachable))""")
    options = ["--tier", "compiled"] if command == "jit" else []
    h.run([h.TAPSTAT, *command.split(), "-o", report, "--", *h.tapvm_run(traps, options=options)],
          status=134)
    assert word in report.read_text()


@pytest.mark.root
def test_a_launch_of_a_module_that_is_not_there_changes_nothing(report):
    h.run([h.TAPSTAT, "hist", "-o", report, "--", *h.tapvm_run(report.parent / "typo")], status=1)
    assert contents_of(report.parent) == {"report": OLD}


@pytest.mark.root
def test_a_tracer_that_finds_no_room_keeps_the_old_report(report):
    argv = [h.TAPSTAT, "hist", "--by", "function", "--format", "json", "-o", report, "--"]
    result = h.run(["prlimit", "--fsize=4096", *argv, *h.tapvm_run(h.wat(WIDE))], status=1)
    assert "File too large" in result.stderr
    assert contents_of(report.parent) == {"report": OLD}
