"""The benchmark guests compute the right thing, and the benchmark refuses what does not."""

import json
import re
import sys
from xml.etree import ElementTree

import pytest

import harness as h

SOURCES = h.ROOT / "tests/bench/guests"
GUESTS = sorted(path.stem for path in SOURCES.glob("*.c") if path.stem != "rounds")


def checksums(process):
    return [line.split()[0] for line in process.stdout.splitlines()]


def bench(only, *options, status=0, **env):
    command = [sys.executable, "-B", h.ROOT / "tests/bench/main.py", "--quick", "--guests", "json"]
    return h.run([*command, "--only", only, *options], status=status,
                 env={"TAPVM_BUILD": h.BUILD, **env})


@pytest.mark.parametrize("name", GUESTS)
def test_a_guest_gives_the_checksums_of_its_native_build(name, tmp_path):
    native = tmp_path / name
    h.run(["gcc", "-ffp-contract=off", SOURCES / f"{name}.c", SOURCES / "rounds.c", "-lm",
           f"-I{h.ROOT}/include", "-o", native])
    sizes = "3\n40\n3\n"
    first, second, third = checksums(h.run([native], input=sizes))
    assert first == third != second
    guest = h.run(h.tapvm_run(h.BUILD / f"bench/{name}.wasm"), input=sizes)
    assert checksums(guest) == [first, second, third]


def test_the_parallel_guest_gives_the_same_checksum_on_any_number_of_threads():
    module = h.BUILD / "bench/parallel.wasm"
    one, three = (checksums(h.run(h.tapvm_run(module, 9, 40, options=["--env", f"THREADS={n}"])))
                  for n in (1, 3))
    assert one == three and len(set(one)) == 2


def test_a_comparison_is_printed_beside_its_noise_and_target_and_is_listed_and_drawn(tmp_path):
    result = bench("probes", "--chart", tmp_path / "chart.svg", "--table", tmp_path / "figures.md")
    result.wait_for_line(r"^  [\d.]+x \(itself [\d.]+x\), target [\d.]+x: (met|missed)$")
    drawn = "".join(ElementTree.parse(tmp_path / "chart.svg").getroot().itertext())
    assert "probes with no instruments" in drawn and "1.01×" in drawn
    assert re.search(r"^\| `probes` \| probes with no .* \| [\d.]+× \| [\d.]+% \| 1.01×",
                     (tmp_path / "figures.md").read_text(), re.M)


@pytest.mark.workloads  # which come with node
def test_the_rewritten_module_that_we_compare_with_gives_our_counts():
    module = h.c("""#include <stdio.h>
        int fib(int n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }
        int main(void) { volatile int n = 15; printf("%d %g\\n", fib(n), n / 7.0); return 3; }""")
    script = f"from rewriting import *; print(with_counters(Path({str(module)!r})))"
    rewritten = h.run([sys.executable, "-B", "-c", script],
                      env={"TAPVM_BUILD": h.BUILD, "PYTHONPATH": SOURCES.parent}).stdout.strip()
    theirs = h.run(["node", "--no-warnings", SOURCES.parent / "node-wasi.mjs", rewritten], status=3)
    ours = h.run(h.tapvm_run(module, options=["--histogram", "--format", "json"]), status=3)
    assert theirs.stdout == ours.stdout == "610 2.14286\n"
    assert json.loads(theirs.stderr) == {row["opcode"]: row["count"]
                                         for row in json.loads(ours.stderr)["rows"]}


def test_a_missing_peer_is_said_and_is_not_fatal(tmp_path):
    assert "not measured: wasm3 is neither" in bench("wasm3", WASM3=tmp_path / "absent").stdout


@pytest.mark.parametrize("row, complaint", [("wasm3", "different checksums"),
                                            ("tiny", "wrong output")])
def test_an_engine_with_a_wrong_answer_fails_the_benchmark(row, complaint, tmp_path):
    wrong = tmp_path / "wrong"
    wrong.write_text("#!/bin/sh\nwhile read -r _; do echo 0 40000000; done\n")
    wrong.chmod(0o755)
    assert complaint in bench(row, status=1, WASM3=wrong).stdout


def test_an_unknown_row_is_refused_with_the_known_ones():
    assert "'fastest' is none of: detached" in bench("fastest", status=2).stderr
