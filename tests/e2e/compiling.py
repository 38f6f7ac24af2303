"""What the tests of the compiled tier share: guests that keep it busy, and rules for its events."""

import collections
import re

import harness as h
from live import SERVER

COMPILED = ["--tier", "compiled"]
LOG = ["--trace-compilation=details", "--format", "json"]
LEVEL_2 = {"TAPVM_FORCE_LEVEL_2": 1}
STRESS = {"TAPVM_STRESS_SEED": 7}

# Past the compiler's limit of 1 MiB for a body.
GIANT = "(func $giant (result i32)" + " nop" * (1 << 20) + " (i32.const 42))"


def many_functions(count):
    """A server whose work is to call this many functions, each through a table."""
    functions = "".join(f"(func $f{n})" for n in range(count))
    calls = "".join(f"(call_indirect (i32.const {n}))" for n in range(count))
    table = "(table funcref (elem " + " ".join(f"$f{n}" for n in range(count)) + "))"
    return h.wat(SERVER % f"(func $work {calls}) {functions} {table}", name="server")


def events_in(text):
    """The events among the whole lines of a JSON log."""
    return [line for line in h.json_lines(text.rpartition("\n")[0]) if "event" in line]


def having(events, **members):
    return [event for event in events if members.items() <= event.items()]


def wait_for_event(process, stream="stderr", **members):
    return process.wait_until(lambda: having(events_in(getattr(process, stream)), **members),
                              f"an event with {members}")[0]


def wait_for_level_2(process, stream, function):
    """Returns its event, once it has replaced the last code of level 1."""
    done = wait_for_event(process, stream, event="done", function=function, level=2)
    baseline = having(events_in(getattr(process, stream)), event="done", function=function, level=1)
    wait_for_event(process, stream, event="invalidated", job=baseline[-1]["job"])
    return done


def check_jobs(events):
    """Each job is queued, ends exactly once, and has code only after it is done."""
    jobs = collections.defaultdict(list)
    for event in events:
        jobs[event.get("pid"), event["job"]].append(event)
    assert jobs
    for history in jobs.values():
        story = " ".join(event["event"] for event in history)
        assert re.fullmatch("queued( start)? (failed|unqueued)|"
                            "queued start done( deopt| invalidated)*", story), history
        assert len({event["id"] for event in history}) == 1


def spinner():
    """Says "ready", and then stays for ever in one call of `spin`, which `main` has made."""
    return h.c("""#include <stdio.h>
        volatile unsigned state = 1;
        __attribute__((noinline)) void spin(void) { for (;;) state = state * 3 ^ 5; }
        void (*volatile run)(void) = spin;
        int main(void) { puts("ready"); fflush(stdout); run(); return state; }""", name="spinner")


def spinning(*options):
    """A VM whose endless loop has been optimised. Its standard error is its log."""
    vm = h.start(h.tapvm_run(spinner(), options=[*LOG, *options]))
    wait_for_event(vm, event="done", function="spin", level=2)
    return vm
