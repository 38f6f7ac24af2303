"""Go's calls are counted and timed whole, against the program's own account of them."""

import collections
import re

import pytest

import harness as h
from exporting import Exporter
from observing import attach, events, launch, private_tapvm, reports, with_binary

pytestmark = [pytest.mark.root, pytest.mark.go]

SOURCE = h.ROOT / "tests/e2e/guests/whole_calls.go"
CALLS = "main.do*,main.*doWrapper*"

Account = collections.namedtuple("Account", "calls unwound inside_ns outside_ns")


def accounts_in(lines):
    accounts = {name: Account(*map(int, numbers)) for name, *numbers in map(str.split, lines)
                if name.startswith("main.")}
    assert len(accounts) == 10
    return accounts


class Guest(h.Process):
    """The program, waiting for its next word."""

    def __init__(self, release=None, binary=h.TAPVM):
        super().__init__(with_binary(binary, h.tapvm_run(h.go(SOURCE, release=release))))
        self.obey("start")

    def obey(self, word):
        """Gives the lines that it printed in answer."""
        before = len(self.stderr)
        self.send(word + "\n")
        self.wait_until(lambda: self.stderr[before:].endswith(word + "\n"), f"it obeyed {word}")
        return self.stderr[before:].splitlines()[:-1]


def rows(tracer):
    [report] = reports(tracer)
    assert report["lost"] == 0
    return {row["function"]: row for row in report["rows"]}


def tally(table):
    return {name: (row["calls"], row["errors"]) for name, row in table.items()}


def counts(top):
    counted = collections.Counter()
    for report in reports(top):
        for row in report["rows"]:
            counted[row["function"]] += row["calls"]
    return counted


def check_calls(table, accounts):
    for name, own in accounts.items():
        assert tally(table)[name] == (own.calls, own.unwound), name
        assert own.inside_ns <= table[name]["latency"]["sum_ns"] <= own.outside_ns, name


@pytest.mark.parametrize("tier, release", indirect=["tier"], argvalues=[
    ("compiled", None), *(("interpreted", release) for release in h.GO_RELEASES)])
def test_calls_are_whole_across_yields_stack_growth_panics_and_exits(tier, release, tmp_path):
    # Counting from the start spares compiling everything twice.
    binary = private_tapvm(tmp_path)
    counter = attach("top", "--binary", binary, "--top", 0)
    guest = Guest(release, binary)
    timer = attach("calls", "-p", guest.pid, "--filter", CALLS)
    accounts = accounts_in(guest.obey("all"))
    guest.close_input()
    check_calls(rows(timer.wait()), accounts)
    counted = counts(counter.stop(status=0))
    assert all(counted[name] == own.calls for name, own in accounts.items()), counted
    assert "warning" not in counter.stderr + timer.stderr


def test_calls_are_whole_from_the_start_and_without_a_filter():
    tracer = launch("calls", "--top", 0, argv=h.tapvm_run(h.go(SOURCE)), input="all\n")
    table = rows(tracer)
    check_calls(table, accounts_in(tracer.stderr.splitlines()))
    # These end on another stack, or by a switch of goroutines.
    for name in ("systemstack", "morestack_noctxt", "park_m"):
        assert table["runtime." + name]["errors"] == 0, name
    assert tally(table)["runtime.gopanic"] == (104, 104)
    assert tally(table)["main.main"] == (1, 0)


def test_calls_are_whole_under_an_export_of_a_stripped_library():
    library = h.go(SOURCE, flags=["-buildmode=c-shared", "-ldflags=-s -w"])
    tracer = launch("calls", "--filter", CALLS,
                    argv=h.tapvm_run(library, options=["--invoke", "everyKind"]))
    accounts = accounts_in(tracer.stderr.splitlines())
    del accounts["main.doForever"]  # a library does not exit, so that call never ends
    check_calls(rows(tracer), accounts)
    assert "main.doForever" not in rows(tracer)


@pytest.mark.workloads
def test_esbuilds_counters_and_events_agree_on_every_function(tmp_path):
    binary = private_tapvm(tmp_path)
    counter, timer = (attach(command, "--binary", binary, "--top", 0)
                      for command in ("top", "calls"))
    h.run(with_binary(binary, h.tapvm_run(h.workload("esbuild"), "--loader=ts")), input="let a = 1")
    timed = collections.Counter()
    for row in reports(timer.stop(status=0))[0]["rows"]:
        timed[row["function"]] += row["calls"]
    assert timed["main.main"] == 1 and timed == +counts(counter.stop(status=0))


def test_the_metrics_count_each_call_once():
    guest = Guest()
    exporter = Exporter("-p", guest.pid, "--functions", 1000)
    expected = {name: own.calls for name, own in accounts_in(guest.obey("all")).items()}
    exporter.scrape_until(lambda scrape: expected.items() <= scrape.by(
        "function", "tapvm_function_calls_total").items())


def test_depth_counts_the_goroutines_frames_at_the_entry_and_at_the_return():
    guest = Guest()
    tracer = h.Bpftrace("""
        usdt::tapvm:function__entry /str(arg0) == "main.showDepth"/ { printf("%d", arg2) }
        usdt::tapvm:function__return /str(arg0) == "main.showDepth"/ { printf("%d", arg2) }""",
                        guest.pid)
    selective = attach("calls", "-p", guest.pid, "--filter", "=main.showDepth", "--min", "1ns")
    depths = guest.obey("depths")
    assert depths == ["7", "6", "5", "4"]
    tracer.wait_until(lambda: len(tracer.printed) == 8, "it heard every call")
    assert tracer.printed[::2] == tracer.printed[1::2] == depths
    tracer.stop(status=0)
    guest.obey("depths")
    assert [str(call["depth"]) for call in events(selective.stop(status=0))] == 2 * depths


def test_only_a_call_that_begins_and_ends_while_attached_is_timed():
    guest = Guest()
    guest.obey("begin")
    first = attach("calls", "-p", guest.pid, "--filter", "=main.doWait")
    for word in ("end", "begin", "end", "begin"):
        guest.obey(word)
    assert tally(rows(first.stop(status=0))) == {"main.doWait": (1, 0)}
    second = attach("calls", "-p", guest.pid, "--filter", "=main.doWait")
    guest.obey("end")
    assert rows(second.stop(status=0)) == {}


def test_a_panic_that_nobody_recovers_unwinds_every_goroutine():
    guest = Guest()
    tracer = attach("calls", "-p", guest.pid, "--filter", CALLS)
    guest.obey("begin")
    guest.send("crash\n")
    guest.wait(2)
    assert tally(rows(tracer.wait())) == {"main.doWait": (1, 1), "main.doPanic": (1, 1)}


def test_calls_past_the_limit_of_open_ones_are_counted_as_lost():
    guest = Guest()
    tracer = attach("calls", "-p", guest.pid, "--filter", "=main.doDive")
    guest.obey("dive")
    [report] = reports(tracer.stop())
    assert (report["total"], report["lost"]) == (2**17, 10)
    assert "too many Go calls were open at once" in tracer.stderr


def test_an_unknown_release_has_its_calls_cut_and_a_warning(tmp_path):
    module = tmp_path / "future.wasm"
    module.write_bytes(re.sub(rb"go1\.\d\d", b"go1.99", h.go(SOURCE).read_bytes()))
    tracer = launch("calls", "--filter=main.doWait", argv=h.tapvm_run(module), input="begin\nend\n")
    assert tally(rows(tracer)) == {"main.doWait": (2, 0)}
    assert "counted and timed as several shorter ones" in tracer.stderr
