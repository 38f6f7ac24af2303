"""Names and types in `tapstat calls --show`, against what the guests print themselves."""

import json

import pytest

import harness as h
import observing as o
import stripping

pytestmark = pytest.mark.root

GUESTS = h.ROOT / "tests/e2e/guests"


def c_guest(*flags):
    return h.c(GUESTS / "typed.c", flags=("-g", *flags))


def serve(module):
    vm = h.start(h.tapvm_run(module))
    vm.wait_for_line("ready")
    return vm


def feed(vm, text):
    """The objects that the guest prints for this input."""
    before = vm.stdout
    vm.send(text)
    vm.wait_until(lambda: vm.stdout.count("ready") == before.count("ready") + len(text))
    return [json.loads(line) for line in vm.stdout[len(before):].splitlines() if line != "ready"]


def shown_and_printed(module, functions, *options):
    """Shows all that the functions print. A name that one of them lacks is null there."""
    vm = serve(module)
    expressions = dict.fromkeys(key for printed in feed(vm, "x") for key in printed)
    tracer = o.attach("calls", "-p", vm.pid, "--filter", functions, "--show", ",".join(expressions),
                      *options)
    printed = feed(vm, "AB")
    shown = [event["values"] for event in o.events(tracer.stop(status=0))]
    assert len(shown) == len(printed) > 0
    return [{key: values[key] for key in own} for values, own in zip(shown, printed)], printed


@pytest.mark.parametrize("flags", [["-O0"], ["-O2"], ["-O2", "-gdwarf-5"]], ids=" ".join)
def test_c_values_equal_what_the_program_prints(flags):
    shown, printed = shown_and_printed(c_guest(*flags), "=scalars,=members,=copies,=changed")
    assert shown == printed


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_cxx_values_equal_what_the_program_prints(level):
    shown, printed = shown_and_printed(h.cxx(GUESTS / "typed.cpp", flags=("-g", level)), "::pay")
    assert shown == printed


@pytest.mark.parametrize("level", ["0", "2"])
def test_rust_values_equal_what_the_program_prints(level):
    module = h.rust(GUESTS / "typed.rs", flags=("-g", f"-Copt-level={level}"))
    shown, printed = shown_and_printed(module, "typed::texts,typed::parts")
    assert shown == printed


def test_names_come_from_symbols_kept_aside(tmp_path):
    whole = c_guest("-O2")
    stripped = stripping.put(tmp_path / "app.wasm", stripping.strip(whole.read_bytes()))
    shown, printed = shown_and_printed(stripped, "=scalars,=members,=copies,=changed",
                                       "--symbols", whole)
    assert shown == printed


def test_names_choose_and_group_calls_in_the_kernel():
    vm = serve(c_guest("-O2"))
    tracer = o.attach("calls", "-p", vm.pid, "--filter", "=members", "--where", "order->level < 0",
                      "--key", "order->customer->name")
    feed(vm, "ABBD")
    [report] = o.reports(tracer.stop(status=0))
    assert {row["key"]: row["calls"] for row in report["rows"]} == {"aA": 1, "aB": 2}


def launched(module, *options, status=0):
    """The tracer, whose lines of JSON are on standard output among the guest's."""
    run = o.launch("calls", *options, argv=h.tapvm_run(module), input="A", status=status)
    lines = [json.loads(line) for line in run.stdout.splitlines() if line.startswith("{")]
    return [line["values"] for line in lines if "values" in line], run


def test_args_has_each_parameter_by_name_from_the_first_call_on():
    [shown], run = launched(c_guest("-O2"), "--filter", "=scalars", "--show", "args")
    [printed] = [json.loads(line) for line in run.stdout.splitlines() if line[:5] == '{"ten']
    assert list(shown.items()) == list(printed.items())


def test_args_without_dwarf_is_the_wasm_parameters():
    module = h.wat("""(module (func $f (param i32 f64))
                              (func (export "_start") (call $f (i32.const -4) (f64.const 0.5))))""")
    assert launched(module, "--filter", "=f", "--show", "args")[0] == [{"arg0": -4, "arg1": 0.5}]


def test_args_in_go_is_the_words_of_the_parameters():
    module = h.go("""package main
        //go:noinline
        func book(name string, isNew bool, seats int) (int, int) { return seats + len(name), 1 }
        func main() { book("acme", true, -3) }""")
    [shown], _ = launched(module, "--filter", "=main.book", "--show", "args,str(arg0,arg1)")
    assert list(shown.values())[1:] == [4, 1, -3, "acme"]


# At -O3, `promoted` takes pair->a and pair->b: two i32, as in the source, but other ones.
OPTIMISED = """#include <unistd.h>
struct pair { int a, b; };
volatile int sink;
__attribute__((noinline)) static void promoted(const struct pair *pair, int unused) {
    sink = pair->a * pair->b;
}
__attribute__((noinline)) void ignoring(int unused, short used) { sink = used; }
int main(void) {
    char n;
    read(0, &n, 1);
    promoted(&(struct pair){n + 1, n + 2}, n + 3);
    ignoring(n + 4, n + 5);
}"""


def test_a_parameter_that_the_optimiser_has_changed_is_null_and_never_wrong():
    module = h.c(OPTIMISED, flags=("-g", "-O3"))
    shown, run = launched(module, "--filter", "=promoted,=ignoring", "--show", "args,pair->a")
    assert shown == [{"pair": None, "unused": None, "pair->a": None},
                     {"unused": None, "used": 70, "pair->a": None}]
    assert "warning: in promoted: 'pair' is optimised out" in run.stderr


@pytest.mark.parametrize("expression, complaint", [
    ("ordre", "parameters: order, counts; globals: settings, members::visits, served"),
    ("order->idd", "it has id, customer, level, flags, grid, price, raw, at column"),
    ("order->grid[2]", "2 is outside the array of 2"), ("*order->id", "neither a pointer nor"),
    ("buf", "'buf' may be any of "), ("u32(order).id", "has no type")])
def test_a_wrong_name_is_refused_with_those_that_exist(expression, complaint):
    vm = serve(c_guest("-O2"))
    run = h.run([h.TAPSTAT, "calls", "-p", vm.pid, "--filter", "=members", "--show", expression],
                status=1)
    assert complaint in run.stderr and not run.stdout


def test_a_wrong_name_is_reported_when_the_module_loads():
    _, run = launched(h.wat('(module (func (export "_start")))'), "--show", "quota", status=1)
    assert "warning: in _start: 'quota' is unknown, because the module has no DWARF" in run.stderr
