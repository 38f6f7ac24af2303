"""Each incident of docs/tutorial.md, with the page's own commands."""

import os
import re
from pathlib import Path

import pytest

import harness as h

pytestmark = pytest.mark.root

SECTIONS = dict(re.findall(r"^## ([\w ]+)\n(.*?)(?=^## )",
                           (h.ROOT / "docs/tutorial.md").read_text(), re.MULTILINE | re.DOTALL))


def start_in_background(line, directory):
    """Gives the shell, which ends with the job, and $! once that runs a guest."""
    shell = h.start(["sh", "-c", line + ' echo "$!" >&2; wait "$!"'], cwd=directory)
    pid = shell.wait_for_line(r"^\d+$", stream="stderr")[0]
    shell.wait_until(lambda: "__original_main" in h.run([h.TAPSTAT, "stacks", "-p", pid],
                                                        status=None).stdout, "the guest ran")
    return shell, pid


def commands_of(title, directory):
    """Makes the directory look like a checkout to them."""
    (directory / "docs").symlink_to(h.ROOT / "docs")
    (directory / "build").mkdir()
    for name in ("tapvm", "tapstat", "examples"):
        (directory / "build" / name).symlink_to(h.BUILD / name)
    return re.findall(r"^\$ (.*)", SECTIONS[title], re.MULTILINE)


def follow(title, directory):
    """Gives the background job, and what each tapstat command printed, by its name."""
    job, pid, printed = None, "", {}
    for line in commands_of(title, directory):
        if line.endswith(" &"):
            job, pid = start_in_background(line, directory)
            continue
        result = h.run(["sh", "-c", line.removeprefix("sudo ").replace("$!", pid)], cwd=directory)
        if command := re.search(r"tapstat (\w+)", line):
            printed[command[1]] = result.stdout
    return job, printed


def follow_shop(title, directory, **awaited):
    """Runs each tapstat command until it prints the pattern given for it, and returns the matches.

    A reader's own pace gives the requests time to arrive. Here, asking again does.
    """
    build, serve, name_it, load, *questions = commands_of(title, directory)
    path = f"{Path(h.find_go()).parent}:{os.environ['PATH']}"
    h.run(["sh", "-c", build], cwd=directory, timeout=170,
          env={"PATH": path, "GOCACHE": h.BUILD / "tests/go-cache"})
    shop = h.start(["sh", "-c", "exec " + serve.removesuffix("&").replace(":8080", ":0")],
                   cwd=directory)
    address = shop.wait_for_line("listening on (.*)", stream="stderr")[1]
    assert name_it == "shop=$!"
    h.start(["sh", "-c", load.removesuffix("&").replace("127.0.0.1:8080", address)])

    def ask(line):
        return h.run(["sh", "-c", line.removeprefix("sudo ")], cwd=directory,
                     env={"shop": shop.pid}).stdout

    found = {}
    for line in questions:
        if command := re.search(r"tapstat (\w+)", line):
            pattern = re.compile(awaited[command[1]], re.MULTILINE)
            found[command[1]] = h.wait_for(lambda: pattern.search(ask(line)), pattern.pattern)
        else:
            ask(line)
    shop.wait(status=None)
    assert found.keys() == awaited.keys()
    return found


def calls_of(function, report):
    row = re.search(rf"^ +([\d,]+) .*  {function}$", report, re.MULTILINE)
    assert row, report
    return int(row[1].replace(",", ""))


def assert_the_quoted_line_is_the_sources(title):
    name, number, quoted = re.search(r"`([\w.]+):(\d+)`:\n\n```\w+\n(.*)", SECTIONS[title]).groups()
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


@pytest.mark.go
def test_a_go_services_slow_requests_are_traced_to_a_sleep(tmp_path):
    found = follow_shop("Slow requests in Go", tmp_path,
                        calls=r"^ +[\d,]+ +0 .* main\.\(\*Shop\)\.Quote\n(?s:.*)\.\. 134 ms +[1-9]",
                        profile=r"([\d.]+)% +\d+  main\.\(\*Shop\)\.Price at \S+/shop.go:35$",
                        annotate=r"shop.wasm: ([\d,]+) calls(?s:.*)^ +([\d,]+) .* 35 +time.Sleep")
    calls, sleeps = (int(number.replace(",", "")) for number in found["annotate"].groups())
    assert sleeps == pytest.approx(calls / 5, abs=4)
    assert float(found["profile"][1]) > 50 and "[sleep]" in found["profile"].string
    assert_the_quoted_line_is_the_sources("Slow requests in Go")


@pytest.mark.go
def test_a_go_services_deadlock_is_traced_to_its_second_lock(tmp_path):
    two_at_the_second_lock = (r"^2 goroutines \[sync.Mutex.Lock\].*\n(  #.*\n)*"
                              r"  #\d+ +main\.\(\*Shop\)\.Move .*/shop.go:57$")
    follow_shop("A deadlock in Go", tmp_path, stacks=two_at_the_second_lock)
    assert_the_quoted_line_is_the_sources("A deadlock in Go")
