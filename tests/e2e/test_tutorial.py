"""Each incident of docs/tutorial.md, with the page's own commands."""

import re

import pytest

import harness as h

pytestmark = pytest.mark.root

SECTIONS = dict(re.findall(r"^## (\w+)\n(.*?)(?=^## )", (h.ROOT / "docs/tutorial.md").read_text(),
                           re.MULTILINE | re.DOTALL))


def start_in_background(line, directory):
    """Gives the shell, which ends with the job, and $! once that runs a guest."""
    shell = h.start(["sh", "-c", line + ' echo "$!" >&2; wait "$!"'], cwd=directory)
    pid = shell.wait_for_line(r"^\d+$", stream="stderr")[0]
    shell.wait_until(lambda: "__original_main" in h.run([h.TAPSTAT, "stacks", "-p", pid],
                                                        status=None).stdout, "the guest ran")
    return shell, pid


def follow(title, directory):
    """Gives the background job, and what each tapstat command printed, by its name."""
    (directory / "build").mkdir()
    for name in ("tapvm", "tapstat", "examples"):
        (directory / "build" / name).symlink_to(h.BUILD / name)
    job, pid, printed = None, "", {}
    for line in re.findall(r"^\$ (.*)", SECTIONS[title], re.MULTILINE):
        if line.endswith(" &"):
            job, pid = start_in_background(line, directory)
            continue
        result = h.run(["sh", "-c", line.removeprefix("sudo ").replace("$!", pid)], cwd=directory)
        if command := re.search(r"tapstat (\w+)", line):
            printed[command[1]] = result.stdout
    return job, printed


def calls_of(function, report):
    row = re.search(rf"^ +([\d,]+) .*  {function}$", report, re.MULTILINE)
    assert row, report
    return int(row[1].replace(",", ""))


def assert_the_quoted_line_is_the_sources(title):
    name, number, quoted = re.search(r"`(\w+\.c):(\d+)`:\n\n```c\n(.*)", SECTIONS[title]).groups()
    lines = (h.ROOT / "docs/examples/guests" / name).read_text().splitlines()
    assert lines[int(number) - 1].strip() == quoted


def test_a_slow_program_is_traced_to_its_hash_function(tmp_path):
    _, printed = follow("Slow", tmp_path)
    samples = [line.rpartition(" ") for line in printed["profile"].splitlines()
               if "__original_main" in line]
    in_lookup = sum(int(count) for stack, _, count in samples if ";find_visitor" in stack)
    assert in_lookup > sum(int(count) for _, _, count in samples) / 2
    assert ";find_visitor;strcmp" in printed["profile"]
    assert calls_of("find_visitor", printed["calls"]) > 0
    keys = re.findall(r"bucket_of .* i64.rem_u +\[i64:(\d+) .*/visitors.c:25$", printed["trace"],
                      re.MULTILINE)
    assert keys == [str(int.from_bytes(b"visitor-", "little"))] * 3
    assert_the_quoted_line_is_the_sources("Slow")


def test_a_stuck_program_is_traced_to_a_stale_lock_and_freed(tmp_path):
    job, printed = follow("Stuck", tmp_path)
    # Now and then the look falls on a try, and not on a sleep.
    assert re.search(r"take_lock .*/ledger.c:(19|20)\n.*append_entry .*/ledger.c:26\n",
                     printed["stacks"])
    assert re.search(r"^ +(\d+) +\1 .* path_open  \(\1 EEXIST\)$", printed["hostcalls"],
                     re.MULTILINE)
    job.wait()
    assert (tmp_path / "build/spool/ledger").read_text() == "paid 12\n"
    assert_the_quoted_line_is_the_sources("Stuck")


def test_a_growing_program_is_traced_to_its_leak(tmp_path):
    _, printed = follow("Growing", tmp_path)
    assert re.search(r"function\n.* render_receipt at \S+/receipts.c:13\n"
                     r" +from handle_order at \S+/receipts.c:26\n", printed["memory"])
    allocated, freed = (calls_of(name, printed["calls"]) for name in ("malloc", "free"))
    assert allocated - freed == pytest.approx(allocated / 10, rel=0.2, abs=3)
    assert_the_quoted_line_is_the_sources("Growing")
