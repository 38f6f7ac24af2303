"""Level 2's work grows as a function does. Valgrind counts it, in blocks of machine code run."""

import re

import crafting as c
import harness as h
from capping import SANITIZED
from compiling import COMPILED, LEVEL_2, LOG, events_in, having

__test__ = not SANITIZED  # Valgrind cannot run a sanitized program

ADD, MULTIPLY = b"\x6a", b"\x6c"


def get(local):
    return c.LOCAL_GET + c.number(local)


def chained_locals(count):
    """A loop in which each local is added to the next, and which ends when the last is 0."""
    links = b"".join(get(i) + get(i + 1) + ADD + c.LOCAL_SET + c.number(i + 1)
                     for i in range(count))
    first = get(0) + b"\x41\x01" + ADD + c.LOCAL_SET + b"\0"
    return c.body(c.LOOP + links + first + get(count) + c.BR_IF + b"\0" + c.END, count + 1)


def switch_in_a_loop(count):
    cases = b"".join(c.END + get(1) + b"\x41" + c.number(8192 * 2 + i) + MULTIPLY + c.LOCAL_SET +
                     b"\1" + c.BR + c.number(count - 1 - i) for i in range(count))
    table = get(0) + c.BR_TABLE + c.listed([*map(c.number, range(count))]) + c.number(count)
    turn = get(0) + get(1) + ADD + c.LOCAL_SET + b"\0" + get(0) + c.BR_IF + b"\0"
    # The size of an empty table is a 0 that LLVM cannot know.
    unknown = b"\xfc\x10\0" + c.LOCAL_SET + b"\0" + b"\xfc\x10\0" + c.LOCAL_SET + b"\1"
    return c.body(unknown + c.LOOP + c.BLOCK * (count + 1) + table + cases + c.END + turn + c.END,
                  2)


def start_counting_work(path, locals_count, case_count):
    calls = c.body(c.CALL + b"\1" + c.CALL + b"\2")
    path.write_bytes(c.program(calls, chained_locals(locals_count), switch_in_a_loop(case_count),
                               tables=c.listed([b"\x70\0\0"])))
    options = [*COMPILED, *LOG, "--no-counting-ahead"]
    return h.start(["valgrind", "--tool=none", "--stats=yes", f"--log-file={path}.log",
                    *h.tapvm_run(path, options=options)], env=LEVEL_2)


def test_four_times_the_chained_locals_and_the_cases_are_not_five_times_the_work(tmp_path):
    sizes = {tmp_path / "small.wasm": (550, 1250), tmp_path / "large.wasm": (2200, 5000)}
    for run in [start_counting_work(path, *size) for path, size in sizes.items()]:
        assert len(having(events_in(run.wait(0, timeout=300).stderr), event="done", level=2)) == 3
    small, large = (
        int(re.search(r"([\d,]+) event checks", path.with_suffix(".wasm.log").read_text())[1]
            .replace(",", "")) for path in sizes)
    assert 2 * small < large < 5 * small
