"""The example hosts, which link libtapvm as any other program would."""

from pathlib import Path

import pytest

import harness as h

EXAMPLES = h.BUILD / "examples"
EMBEDDERS = ["embed", "embed-shared"]

COVERED = """\
#include <stdlib.h>
int never(void) {
    return 1;
}
int main(int argc, char **argv) {
    int odd = 0;
    for (int i = 0; i < 10; i++)
        if (i % 2)
            odd++;
    if (argc > 1)
        abort();
    if (odd == 0)
        return never();
    exit(odd);
}
"""


def start_histogram(process, *options):
    tracer = h.start([h.TAPSTAT, "hist", *options, "--format", "json", "-p", process.pid])
    tracer.wait_for_line("attached", stream="stderr")
    return tracer


@pytest.mark.parametrize("host", EMBEDDERS)
def test_the_smallest_host_calls_its_guest_and_is_called_back(host):
    result = h.run([EXAMPLES / host], input="7\n-3000000000\n")
    assert result.stdout == "the guest reports 49\nthe guest reports 9000000000000000000\n"


@pytest.mark.parametrize("binary", ["examples/embed", "libtapvm.so"])
def test_either_library_brings_all_the_probes(binary):
    def names(path):
        return sorted(name for name, _, _ in h.probe_notes(path))
    assert "instruction__count" in names(h.BUILD / binary) == names(h.TAPVM)


@pytest.mark.root
@pytest.mark.parametrize("host", EMBEDDERS)
def test_tapstat_finds_a_host_and_counts_its_guest_exactly(host):
    process = h.start([EXAMPLES / host])
    process.send("1\n")
    process.wait_for_line("reports 1$")
    is_shared = "libtapvm.so" in Path(f"/proc/{process.pid}/maps").read_text()
    assert is_shared == (host == "embed-shared")
    listed = h.json_lines(h.run([h.TAPSTAT, "ps", "--format", "json"]).stdout)
    assert process.pid in [row["pid"] for row in listed]

    tracer = start_histogram(process)
    process.send("2\n3\n4\n")
    process.wait_for_line("reports 16$")
    [report] = h.json_lines(tracer.stop(status=0).stdout)
    counts = {row["opcode"]: row["count"] for row in report["rows"]}
    assert counts == {"local.get": 6, "i64.mul": 3, "call": 3, "end": 3}


def cover(tmp_path, *args, status):
    """Returns the lcov file, and its counts by line."""
    module, output = h.c(COVERED, name="covered", flags=["-O0", "-g"]), tmp_path / "out.info"
    h.run([EXAMPLES / "coverage", output, module, *args], status=status)
    first, *lines, last = output.read_text().splitlines()
    assert (first, last) == (f"SF:{module.with_suffix('.c')}", "end_of_record")
    return output, dict(map(int, line.removeprefix("DA:").split(",")) for line in lines)


def test_coverage_counts_each_line_and_lcov_reads_it(tmp_path):
    output, counts = cover(tmp_path, status=5)
    expected = {3: 0, 6: 1, 7: 11, 8: 10, 9: 5, 10: 1, 11: 0, 12: 1, 13: 0, 14: 1}
    assert {line: counts.get(line) for line in expected} == expected
    hit = sum(count > 0 for count in counts.values())
    summary = h.run(["lcov", "--summary", output])
    assert f"({hit} of {len(counts)} lines)" in summary.stdout + summary.stderr
    h.run(["genhtml", "--output-directory", tmp_path / "html", output])
    [page] = (tmp_path / "html").rglob("covered.c.gcov.html")
    assert "odd++" in page.read_text()


def test_coverage_keeps_what_ran_before_a_trap(tmp_path):
    _, counts = cover(tmp_path, "abort", status=134)
    assert (counts[11], counts[12]) == (1, 0)


def test_coverage_of_a_module_without_source_lines_says_what_to_do(tmp_path):
    command = [EXAMPLES / "coverage", tmp_path / "out.info", h.wat("(module (func))")]
    assert "compile with -g" in h.run(command, status=1).stderr


@pytest.mark.workloads
def test_ruby_evaluates_a_file_and_reports_its_exception(tmp_path):
    script = tmp_path / "script.rb"
    script.write_text('require "json"\n'
                      'puts ["é", 2**70, ARGV, local_variables].to_json\n'
                      'raise "on purpose"\n')
    result = h.run([EXAMPLES / "ruby", h.workload("ruby"), script], status=1)
    assert result.stdout == '["é",1180591620717411303424,[],[]]\n'
    assert "script.rb:3" in result.stderr and "on purpose" in result.stderr


@pytest.mark.root
@pytest.mark.workloads
def test_a_histogram_of_ruby_names_its_own_functions():
    script = 'puts "ready"; gets; puts (1..2000).map { |n| n * n }.sum; gets; exit 4'
    process = h.start([EXAMPLES / "ruby", h.workload("ruby"), "-e", script])
    process.wait_for_line("ready")
    tracer = start_histogram(process, "--by", "function")
    process.send("\n")
    process.wait_for_line("^2668667000$")
    [report] = h.json_lines(tracer.stop(status=0).stdout)
    assert {"vm_exec_core", "rb_ary_push"} <= {row["function"] for row in report["rows"]}
    process.close_input()
    process.wait(status=4)
