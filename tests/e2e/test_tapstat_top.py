"""tapstat top: its table in a pipe, and its screen in a real terminal."""

import re
import shlex

import pytest

import harness as h
from capping import capped
from observing import launch, reports, work_function

pytestmark = pytest.mark.root

# $busy runs the most instructions, and $often is called the most.
FUNCTIONS = f"""{work_function("busy")} (func $often)
  (func $all (call $busy) {"(call $often)" * 5})"""
ONCE = f'(module {FUNCTIONS} (export "_start" (func $all)))'
FOREVER = f'(module {FUNCTIONS} (func $main (export "_start") (loop (call $all) (br 0))))'


class Terminal:
    """A shell in a tmux server of its own, which ends with the test."""

    def __init__(self, directory):
        self.tmux = ["tmux", "-u", "-f", "/dev/null", "-S", directory / "socket"]
        h.start([*self.tmux, "-D"], env={"LC_ALL": "C.UTF-8"})
        h.wait_for((directory / "socket").exists)
        self.do("new-session", "-d", "-x", "120", "-y", "30", "sh")

    def do(self, *words):
        return h.run([*self.tmux, *words]).stdout

    def wait_for(self, pattern):
        return h.wait_for(lambda: re.search(pattern, self.do("capture-pane", "-p"), re.S), pattern)


def top(*arguments, options=()):
    return reports(launch("top", "-i", "1h", *arguments,
                          argv=h.tapvm_run(h.wat(ONCE), options=options)))[0]


@pytest.mark.parametrize("tier", ["interpreted", "compiled"])
def test_counts_are_those_of_hist_and_the_tier_is_shown(tier):
    report = top(options=["--tier", tier])
    [histogram] = reports(launch("hist", argv=h.tapvm_run(h.wat(ONCE))))
    assert report["instructions"] == histogram["total"]
    assert [(row["function"], row["calls"], row["tier"]) for row in report["rows"]] == [
        ("busy", 1, tier), ("all", 1, tier), ("often", 5, tier)]


@pytest.mark.parametrize("arguments, names", [
    (["--sort", "calls", "--top", "1"], ["often"]),
    (["--sort", "Name"], ["all", "busy", "often"]),
    (["--filter", "~busy"], ["all", "often"]),
])
def test_options_choose_and_order_the_rows(arguments, names):
    assert [row["function"] for row in top(*arguments)["rows"]] == names


def test_a_pipe_gets_plain_tables_of_rates():
    vm = h.start(h.tapvm_run(h.wat(FOREVER)))
    tracer = h.start([h.TAPSTAT, "top", "-i", "50ms", "-p", wait_until_running(vm)])
    tracer.wait_until(lambda: tracer.stdout.count("  busy\n") >= 2, "two tables")
    text = tracer.stop(status=0).stdout
    assert "\x1b" not in text
    rates = {name: int(rate.replace(",", "")) for rate, name in
             re.findall(r"% +([\d,]+)  \w+ +(\w+)$", text.split("\n\n")[0], re.M)}
    assert rates["often"] == pytest.approx(5 * rates["busy"], rel=0.1)


def wait_until_running(vm):
    vm.wait_until(lambda: h.run([h.TAPSTAT, "doctor", "-p", vm.pid], status=None).returncode == 0)
    return vm.pid


@pytest.mark.parametrize("ending", ["q", "C-c"])
def test_the_screen_sorts_by_key_survives_resizing_and_is_given_back(ending, tmp_path):
    vm = h.start(h.tapvm_run(h.wat(FOREVER)))
    command = shlex.join(map(str, [h.TAPSTAT, "top", "-i", "100ms", "-p", wait_until_running(vm)]))
    terminal = Terminal(tmp_path)
    terminal.do("send-keys", f'trap : INT; was=$(stty -g); {command}; echo "status $?"; '
                '[ "$was" = "$(stty -g)" ] && echo "same" modes', "Enter")
    terminal.wait_for(r"^by instructions.*function\n[^\n]* busy\n")
    terminal.do("send-keys", "c")
    terminal.wait_for(r"^by calls.*function\n[^\n]* often\n")

    terminal.do("resize-window", "-x", "3", "-y", "2")
    terminal.do("resize-window", "-x", "55", "-y", "5")
    terminal.wait_for(r"^by calls[^\n]*\n[^\n]*\n[^\n]* func\n[^\n]* ofte\ntapstat: attached")
    terminal.do("resize-window", "-x", "120", "-y", "30")
    terminal.wait_for(r" often\n.* main\n\n")

    terminal.do("send-keys", ending)
    terminal.wait_for(r"trap : INT.* often\n.*status 0\nsame modes")


def test_a_long_module_name_is_not_kept_again_for_each_function():
    count = 20000
    calls = "".join(f"(call {index})" for index in range(count))
    module = h.wat(f"""(module ${"m" * 16000} {"(func)" * count}
                         (func (export "_start") (loop {calls} (br 0))))""", "long")
    vm = h.start([h.TAPVM, "run", "--tier", "interpreted", module])
    h.wait_for(lambda: h.run([h.TAPSTAT, "stacks", "-p", vm.pid], status=None).stdout)
    tracer = h.start(capped([h.TAPSTAT, "top", "--top", 1, "-p", vm.pid], 128, cpu_seconds=30))
    tracer.wait_for_line("in 20,001 functions")
