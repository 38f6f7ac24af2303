"""The true stacks of goroutines: in backtraces, memory, stacks and profiles."""

import collections
import re

import pytest

import harness as h
from observing import launch, reports
from sampling import names, profile_until, stacks_now

pytestmark = pytest.mark.go

SOURCE = h.ROOT / "tests/e2e/guests/goroutines.go"
CALLERS = ("runtime.goexit", "runtime.main", "main.main", "main.serve", "main.afterYield")
LIBRARY = ["-buildmode=c-shared"]
BUILDS = [*((release, ()) for release in h.GO_RELEASES), (None, ("-ldflags=-s -w",))]


def guest(release=None, flags=()):
    return h.go(SOURCE, release=release, flags=flags)


def started(*arguments, module=None, options=()):
    vm = h.start(h.tapvm_run(module or guest(), *arguments, options=options))
    vm.wait_for_line("^ready$")
    return vm


def backtrace(text):
    """Outermost first."""
    return tuple(reversed(re.findall(r"(?m)^ +#\d+ +(\S+) \(", text)))


def sources(frame):
    """What a JSON frame stands for, innermost first."""
    own = dict(frame, function=frame["source_name"])
    return [(one["function"], f"{one['file']}:{one['line']}")
            for one in frame.get("inlined", [own])]


@pytest.mark.parametrize("release", h.GO_RELEASES)
def test_a_trap_after_a_yield_has_all_its_callers(release):
    trapped = h.run(h.tapvm_run(guest(release), "crash"), status=134)
    assert backtrace(trapped.stderr) == (*CALLERS, "main.crash")


def test_a_timeout_shows_the_goroutine_that_ran_last():
    def stopped(mode):
        vm = h.start(h.tapvm_run(guest(), mode, options=["--timeout", "700ms"]))
        return h.wait_for(lambda: vm.returncode is not None) and backtrace(vm.stderr)

    # On a busy machine the time can run out before the program has got that far.
    h.wait_for(lambda: stopped("spin") == (*CALLERS, "main.spin"), "a stop in the loop")
    asleep = (*CALLERS, "main.sleep", "time.Sleep", "runtime.gopark", "runtime.mcall")
    h.wait_for(lambda: stopped("sleep")[:len(asleep)] == asleep, "a stop in the scheduler")


def test_a_deep_stack_keeps_both_its_ends():
    text = h.run(h.tapvm_run(guest(), "deep"), status=134).stderr
    assert backtrace(text)[:3] == CALLERS[:3]
    assert backtrace(text)[-2:] == (CALLERS[-1], "main.crash")
    assert re.search(r"#5006 +runtime.goexit ", text)


@pytest.mark.parametrize("word", [0, 2**64 - 1, 0x1100_0002, 0x1300_0001])
def test_a_spoiled_stack_gets_no_invented_callers(word):
    text = h.run(h.tapvm_run(guest(), "spoil", word), status=134).stderr
    assert backtrace(text) == ("main.afterYield", "main.crash")
    assert "left out" in text.splitlines()[-1]


def test_an_export_of_a_library_has_its_callers():
    library = guest(flags=LIBRARY)
    text = h.run(h.tapvm_run(library, options=["--invoke", "library_crash"]), status=134).stderr
    assert backtrace(text)[-4:] == ("main.libraryCrash", *CALLERS[-2:], "main.crash")
    assert "left out" not in text and "wasm_pc_f_loop" not in text


@pytest.mark.root
def test_growth_on_the_system_stack_names_the_goroutine_that_allocated():
    [report] = reports(launch("memory", argv=h.tapvm_run(guest(), "allocate")))
    stack = names({"frames": report["rows"][0]["stack"]})
    assert stack[:6] == (*CALLERS, "main.allocate") and "runtime.systemstack" in stack


def goroutines_in(dump):
    """What runtime.Stack printed, by id: the state, the frames and the creator."""
    found = {}
    parts = re.findall(r"(?ms)^goroutine (\d+) \[(.*?)\]:\n(.*?)(?:\n\n|ready)", dump)
    for id, state, text in parts:
        frames = re.findall(r"(?m)^(?!created by)(\S+)\(.*\)\n\t(\S+)", text)
        [creator] = re.findall(r"created by (\S+).*\n\t(\S+)", text) or [None]
        found[int(id)] = state, frames, creator
    return found


def as_go_prints(goroutine):
    """Go leaves out the runtime's own frames, and has another name for that of a panic."""
    frames = [("panic" if name == "runtime.gopanic" else name, place)
              for frame in goroutine["frames"] for name, place in sources(frame)]
    creator = sources(goroutine["created_by"])[0] if "created_by" in goroutine else None
    return goroutine["state"], [one for one in frames if not one[0].startswith("runtime.")], creator


def at_rest(vm):
    return h.wait_for(lambda: next((thread for thread in stacks_now("-p", vm.pid)
                                    if thread["host_call"] == "poll_oneoff"), None), "rest")


@pytest.mark.root
@pytest.mark.parametrize(("release", "flags"), BUILDS)
def test_stacks_has_the_goroutines_that_runtime_stack_has(release, flags):
    vm = started("block", module=guest(release, flags))
    thread = at_rest(vm)
    theirs = goroutines_in(vm.stdout)
    ours = {one["id"]: as_go_prints(one) for one in thread["goroutines"] if not one["system"]}
    assert ours.pop(1)[::2] == ("sleep", None) and theirs.pop(1)[0] == "running"
    assert ours == theirs
    assert len({state for state, _, _ in ours.values()}) == 11
    assert names(thread)[0] == "runtime.mcall" and "goroutine" not in thread
    assert not thread["goroutines_truncated"]
    assert all(names(one)[0] == "runtime.goexit" and not one["truncated"]
               for one in thread["goroutines"])


@pytest.mark.root
def test_the_text_groups_equal_stacks_and_puts_the_runtimes_own_last():
    vm = started("block")
    at_rest(vm)
    text = h.run([h.TAPSTAT, "stacks", "-p", vm.pid]).stdout
    headings = re.findall(r"(?m)^(?:\d+ )?goroutines? .*", text)
    is_own = [heading.endswith("(Go's own)") for heading in headings]
    assert headings[0] == "goroutine 1 [sleep]" and is_own == sorted(is_own) and is_own[-1]
    assert re.search(r"\n3 goroutines \[chan receive\]: \d+, \d+, \d+\n(  #.*\n)+"
                     r" +created by main.blockMany at .*goroutines.go:\d+\n", text)
    assert len(re.findall(r"\[sync.Mutex.Lock\]\n(?:  #.*\n)*.* main.transfer ", text)) == 2


@pytest.mark.root
def test_a_running_guest_lists_a_crowd_in_pages_of_one_snapshot():
    vm = started("crowd", 20000)
    [thread] = stacks_now("-p", vm.pid)
    own = [one for one in thread["goroutines"] if not one["system"]]
    assert collections.Counter(one["state"] for one in own) == {
        "running": 1, "chan receive": 20000, "select (no cases)": 1}
    assert len({one["id"] for one in own}) == len(own)
    assert thread["goroutine"] == own[0]["id"] == 1
    assert names(thread)[:5] == names(own[0])[:5] == CALLERS
    [deep] = [one for one in own if one["truncated"]]
    assert len(deep["frames"]) == 1024
    assert "20,000 goroutines [chan receive]: " in h.run([h.TAPSTAT, "stacks", "-p", vm.pid]).stdout


@pytest.mark.root
def test_a_library_has_goroutines_between_calls(tmp_path):
    host = tmp_path / "library_host"
    h.run(["cc", "-I", h.ROOT / "include", "-o", host, h.ROOT / "tests/e2e/hosts/library_host.c",
           f"-L{h.BUILD}", f"-Wl,-rpath,{h.BUILD}", "-ltapvm"])
    vm = h.start([host, guest(flags=LIBRARY), "_initialize", "library_block"])
    vm.wait_for_line("^ready$")
    [thread] = stacks_now("-p", vm.pid)
    assert thread["state"] == "idle"
    assert [(one["state"], "main.receive" in str(one["frames"])) for one in thread["goroutines"]
            if not one["system"]] == [("idle", False), ("chan receive", True)]


# What may call each of the program's functions.
SWITCHING = {"main.ping": {"runtime.goexit"}, "main.pong": {"runtime.goexit"},
             "main.sorter": {"runtime.goexit"}, "main.grower": {"runtime.goexit"},
             "main.recoverer": {"runtime.goexit"}, "main.grower.func1": {"runtime.goexit"},
             "main.descend": {"main.descend", "main.grower.func1"}, "sort.Slice": {"main.sorter"},
             "sort.pdqsort_func": {"sort.Slice", "sort.pdqsort_func"}}


@pytest.mark.root
@pytest.mark.parametrize(("release", "tier"), [(None, "auto"), *(
    (release, "interpreted") for release in h.GO_RELEASES)])
def test_samples_have_true_callers_across_switches_growth_and_panics(release, tier):
    vm = started("switch", module=guest(release), options=["--tier", tier])
    found = profile_until(lambda stacks: stacks.total() >= 1000 and all(
        any(name in stack for stack in stacks) for name in SWITCHING), "-p", vm.pid)
    true = doubtful = 0
    for row in (row for report in found for row in report["rows"]):
        stack = names(row)
        if any("tier" in frame for frame in row["frames"]):
            is_true = stack[0] in ("runtime.goexit", "runtime.mcall", "runtime.morestack") and all(
                caller in SWITCHING.get(callee, {caller})
                for caller, callee in zip(stack, stack[1:]))
            true += row["samples"] * is_true
            doubtful += row["samples"] * (not is_true)
    # A sample between two instructions of a switch may be truncated.
    assert doubtful <= true / 100


@pytest.mark.root
def test_the_wall_clock_gives_each_waiting_goroutine_its_samples():
    vm = started("block")
    own = {f"[goroutine {one['id']}]": (*names(one), f"[{one['state']}]")
           for one in at_rest(vm)["goroutines"] if not one["system"]}

    def rows(*options):
        [report] = h.json_lines(h.run([h.TAPSTAT, "profile", "--wall", "-d", "300ms", "--format",
                                       "json", "-p", vm.pid, *options]).stdout)
        return [row for row in report["rows"] if any("tier" in frame for frame in row["frames"])]

    split = rows("--by", "goroutine")
    assert {names(row)[0]: names(row)[1:] for row in split} == own
    assert len({row["samples"] for row in split}) == 1
    picture = h.run([h.TAPSTAT, "profile", "--wall", "-d", "300ms", "--format", "svg",
                     "-p", vm.pid])
    assert "0% compiled, 100% suspended, in " in picture.stdout
    by_state = {names(row)[-1]: row["samples"] for row in rows()}
    assert by_state["[chan receive]"] == 3 * by_state["[chan send]"]


@pytest.mark.root
def test_the_running_goroutine_has_its_samples_once():
    vm = started("crowd", 2)
    found = profile_until(lambda stacks: sum("main.spin" in stack for stack in stacks) and
                          len(stacks) >= 4, "--wall", "--by", "goroutine", "-p", vm.pid)
    stacks = {names(row) for report in found for row in report["rows"]}
    assert {stack[:6] for stack in stacks if "main.spin" in stack} == {("[goroutine 1]", *CALLERS)}
    assert not any(stack[-1] == "[running]" for stack in stacks)


@pytest.mark.root
def test_an_unknown_release_keeps_the_wasm_frames_and_gets_a_warning(tmp_path):
    module = tmp_path / "future.wasm"
    module.write_bytes(re.sub(rb"go1\.2\d", b"go1.99", guest().read_bytes()))
    vm = started("crowd", 1, module=module)
    seen = h.run([h.TAPSTAT, "stacks", "--format", "json", "-p", vm.pid])
    [thread] = h.json_lines(seen.stdout)
    assert "goroutines" not in thread and names(thread)[1] == "wasm_pc_f_loop"
    assert "go1.99" in seen.stderr and "no lines or goroutines" in seen.stderr


def test_counts_are_not_split_by_goroutine():
    refused = h.run(h.tapvm_run(guest(), options=["--histogram=goroutine"]), status=2)
    assert "`tapstat profile` has that group" in refused.stderr
