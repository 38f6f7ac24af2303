"""tapstat diff: two saved reports by name, and the gate on their total."""

import json
import re

import pytest

import harness as h


def hist(*rows, total=None, lost=0):
    """Each row is a function, its count, and any further keys."""
    rows = [{"function": name, "id": hex(index), "opcode": "nop", "count": count, **dict(*more)}
            for index, (name, count, *more) in enumerate(rows)]
    return {"total": total or sum(row["count"] for row in rows), "lost": lost, "rows": rows}


def profile(*rows, hz=99, clock="cpu"):
    return {"total": sum(samples for samples, *_ in rows), "lost": 0, "hz": hz, "clock": clock,
            "rows": [{"samples": samples, "frames": frames} for samples, *frames in rows]}


@pytest.fixture
def diff(tmp_path):
    def run(before, after, *options, **keywords):
        for name, contents in (("a", before), ("b", after)):
            contents = json.dumps(contents) if isinstance(contents, dict) else contents
            (tmp_path / name).write_bytes(contents if isinstance(contents, bytes)
                                          else contents.encode())
        return h.run([h.TAPSTAT, "diff", "a", "b", *options], cwd=tmp_path, **keywords)
    return run


def changes(result, *keys):
    return [tuple(row[key] for key in (*(keys or ["function"]), "before", "after"))
            for row in json.loads(result.stdout)["rows"]]


JSON = ("--format", "json")
OLD = hist(("same", 50), ("slower", 100), ("removed", 30), ("faster", 820))
NEW = hist(("added", 5), ("faster", 620), ("slower", 345), ("same", 50))
CHANGES = [("slower", 100, 345), ("faster", 820, 620), ("removed", 30, 0), ("added", 0, 5)]


def test_rows_meet_by_name_with_the_largest_change_first(diff):
    assert changes(diff(OLD, NEW, *JSON)) == CHANGES
    assert changes(diff(OLD, NEW, *JSON, "--top", 1)) == CHANGES[:1]
    assert [line.split() for line in diff(OLD, NEW).stdout.splitlines()] == [
        "from 1,000 to 1,020 instructions: +20 (+2.00%)".split(),
        ["before", "after", "change", "function"],
        ["100", "345", "+245", "+245.00%", "slower"], ["820", "620", "-200", "-24.39%", "faster"],
        ["30", "0", "-30", "gone", "removed"], ["0", "5", "+5", "new", "added"]]


@pytest.mark.parametrize("limit, status", [("2%", 0), (" 2 % ", 0), ("2", 0), ("1.999999%", 3),
                                           ("0%", 3), ("-1%", 2), ("2,5%", 2), ("nan", 2), ("", 2)])
def test_the_gate_fails_only_past_its_limit(diff, limit, status):
    result = diff(OLD, NEW, "--fail-over", limit, status=status)
    assert ("grew by more" in result.stderr) == (status == 3)
    assert ("slower" in result.stdout) == (status != 2)


def test_the_gate_passes_a_fall_and_fails_growth_from_nothing(diff, tmp_path):
    diff(NEW, OLD, "--fail-over", "0%")
    result = diff(hist(), NEW, "--fail-over", "1000%", "-o", "out", status=3)
    assert "a has no instructions" in result.stderr and "slower" in (tmp_path / "out").read_text()


def test_lost_events_are_named_and_stop_a_gate_that_they_could_turn(diff):
    assert "b has 7 lost events" in diff(OLD, {**NEW, "lost": 7}).stderr
    assert "cannot be decided" in diff(OLD, {**NEW, "lost": 7}, "--fail-over=5", status=1).stderr
    diff(OLD, {**NEW, "lost": 7}, "--fail-over=1", status=3)
    diff({**OLD, "lost": 7}, NEW, "--fail-over=1", status=1)


def test_a_row_that_a_cut_report_lacks_is_unknown_and_not_new(diff):
    result = diff(hist(("first", 90), total=100), hist(("first", 95), ("second", 10)), *JSON)
    assert changes(result) == [("second", None, 10), ("first", 90, 95)]
    assert "a was cut by --top, so 10 of its instructions" in result.stderr


def test_intervals_threads_processes_and_opcodes_add_up(diff):
    first = hist(("f", 1, {"pid": 1, "thread": 1}), ("f", 2, {"pid": 2, "thread": 2}))
    second = hist(("f", 4, {"pid": 1, "thread": 1, "opcode": "drop"}))
    intervals = "".join(json.dumps(report) + "\n" for report in (hist(), first, second))
    flat = {"total": 9, "lost": 0, "rows": [{"function": "f", "count": 9}]}
    assert changes(diff(intervals, flat, *JSON)) == [("f", 7, 9)]
    assert changes(diff(intervals, hist(("f", 9)), *JSON, "--opcodes"), "function", "opcode") == [
        ("f", "nop", 3, 9), ("f", "drop", 4, 0)]


def test_lines_and_source_names_are_kept_apart_and_names_stay_text(diff):
    def report(count):
        name = {"source_name": "main.(*T).\x1b[2J", "file": "t.go"}
        return hist(("main.__T_.M", count, {**name, "line": 3}),
                    ("main.__T_.M", 5, {**name, "line": 4}))
    assert changes(diff(report(1), report(2), *JSON), "function", "file", "line") == [
        ("main.__T_.M", "t.go", 3, 1, 2)]
    assert diff(report(1), report(2)).stdout.endswith(" main.(*T).\\x1b[2J t.go:3\n")


def test_a_sample_counts_for_its_innermost_function_whether_inlined_or_not(diff):
    main, helper = {"function": "main"}, {"function": "helper"}
    before = profile((10, helper, main), (3, main))
    after = profile((14, {**main, "inlined": [helper, main]}), (3, main))
    assert changes(diff(before, after, *JSON)) == [("helper", 10, 14)]


@pytest.mark.parametrize("contents", ["\ufeff" + json.dumps(NEW), json.dumps(NEW) + "\r\n\r\n",
                                      json.dumps(NEW, indent=2).replace("\n", "\r\n"),
                                      json.dumps({**NEW, "total": 1020.0})])
def test_files_are_read_as_editors_and_jq_leave_them(diff, contents):
    assert changes(diff(OLD, contents, *JSON)) == CHANGES


@pytest.mark.parametrize("contents, cause", [
    ("\n", "b: it is empty"),
    ("1,020 instructions\n", "b: line 1: this is no JSON report .* --format json"),
    (json.dumps(NEW) + "\n" + json.dumps(NEW)[:-9], "b: line 2: .*cut short"),
    (json.dumps(NEW).encode("utf-16"), "UTF-16"),
    ({"events": 3, "lost": 0}, "no JSON report"),
    (hist(("f", -1), total=1), "'count' is not a whole number"),
    (hist(("f", 2**62), ("g", 2**62), total=1), "does not fit"),
    (hist(("f", 2), total=1), "more than its total"),
    (profile((1, {"function": "f"})), "a CPU profile at 99 Hz .*with a histogram by function;"),
    (hist(("f", 1, {"tier": "compiled"})), "by function,tier, which cannot be compared"),
], ids=lambda value: str(value)[:20])
def test_what_cannot_be_compared_is_refused_with_its_cause(diff, contents, cause):
    result = diff(OLD, contents, "--fail-over", "0", status=1)
    assert re.search(cause, result.stderr) and result.stdout == ""


def test_profiles_must_share_their_clock_and_rate(diff):
    for other in (profile(hz=499), profile(clock="wall")):
        assert "cannot be compared" in diff(profile(), other, status=1).stderr


def test_bad_usage_is_refused_and_no_input_is_overwritten(diff, tmp_path):
    assert "one of the files to read" in diff(OLD, NEW, "-o", "b", status=2).stderr
    assert json.loads((tmp_path / "b").read_text()) == NEW
    for files in ([], ["a"], ["-", "-"], ["a", "b", "c"]):
        h.run([h.TAPSTAT, "diff", *files], cwd=tmp_path, status=2)
    assert "c: cannot open" in h.run([h.TAPSTAT, "diff", "a", "c"], cwd=tmp_path, status=1).stderr


def test_two_builds_of_a_guest_differ_by_exactly_what_was_added(tmp_path):
    def counted(name, functions, body):
        module = h.wat(f"""(module {functions} (func $work {body})
          (func $main (export "_start") (call $work) (call $work)))""", name)
        options = ["--histogram=function", *JSON, "-o", tmp_path / name]
        h.run(h.tapvm_run(module, options=options))
        return tmp_path / name
    old, new = counted("old", "", "nop"), counted("new", "(func $shifts_ids)", "nop nop nop")
    same = h.run([h.TAPSTAT, "diff", "--fail-over", "0%", old, "-"], input=old.read_bytes())
    assert same.stdout.endswith("no row changed\n") and same.stderr == ""
    result = h.run([h.TAPSTAT, "diff", "--fail-over", "2%", *JSON, old, new], status=3)
    [row] = json.loads(result.stdout)["rows"]
    assert (row["function"], row["change"]) == ("work", 4)
