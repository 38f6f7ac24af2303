"""Guest tracepoints, and `tapstat events` on processes that are already running."""

import os
import re
from pathlib import Path

import pytest

import harness as h
from live import Vm
from observing import attach, events, launch, reports
from tracepoint_guests import GO_GUEST, SOURCE, build_c

pytestmark = pytest.mark.root

ORDERS = [{"id": 1, "customer": "ada", "price": 1.25}, {"id": 2, "customer": "grace", "price": 2.5},
          {"id": 3, "customer": "ada", "price": 3.75}]


def observe(module, *arguments, tier=()):
    vm = Vm(h.tapvm_run(module, options=tier))
    tracer = attach("events", "-p", vm.pid, *arguments)
    vm.work(3)
    vm.finish()
    return tracer.wait()


@pytest.mark.parametrize("build, flags, tier", [
    (h.c, ["-O0"], "interpreted"), (h.c, ["-O2", "-flto"], "compiled"),
    (h.cxx, ["-O2", "-std=c++11"], "interpreted")])
def test_every_kind_of_value(build, flags, tier):
    lines = events(observe(build_c(*flags, build=build), tier=["--tier", tier]))
    assert [(line["event"], line["values"]) for line in lines[4:8]] == [
        ("shop:order", ORDERS[1]),
        ("shop:kinds", {"missing": None, "is_late": 1, "stage": 3, "big": str(2**64 - 2),
                        "rate": 0.5, "change": -2, "place": 16, "cart.note": '\\x1b[2J"\\xff'}),
        ("cart:count", {"cart.items": 5}), ("cart:empty", {})]
    assert len(lines) == 12


@pytest.mark.workloads
def test_they_survive_wasm_opt(tmp_path):
    module = tmp_path / "optimised.wasm"
    h.run([Path(os.environ["WORKLOADS"], "node_modules/.bin/wasm-opt"), "--strip", "-Oz",
           "--generate-global-effects", "-O3", build_c("-O2", "-flto"), "-o", module], timeout=300)
    lines = events(observe(module))
    assert [line["values"] for line in lines[::4]] == ORDERS
    assert [line["event"] for line in lines[:4]] == ["shop:order", "shop:kinds", "cart:count",
                                                     "cart:empty"]


def test_rust():
    lines = events(observe(h.rust(SOURCE.with_suffix(".rs"), flags=["-O", "-Clto"])))
    assert [line["values"] for line in lines] == ORDERS


@pytest.mark.go
def test_go():
    lines = events(observe(h.go(GO_GUEST), "--stack"))
    assert [line["values"] for line in lines] == ORDERS
    assert lines[0]["frames"][0]["function"] == "main.main"


@pytest.mark.go
def test_go_without_usable_tables_as_after_wasm_opt(tmp_path):
    module = tmp_path / "changed.wasm"
    go = h.go(GO_GUEST).read_bytes()
    # An unknown release has the same effect, and wasm-opt takes a minute for a Go module.
    module.write_bytes(re.sub(rb"go1\.\d\d", b"go1.99", go))
    tracer = observe(module)
    assert "go1.99" in tracer.stderr and [line["values"] for line in events(tracer)] == ORDERS


def test_the_module_runs_on_another_engine():
    node = ["node", "--no-warnings", "--experimental-wasi-unstable-preview1",
            h.ROOT / "tests/bench/node-wasi.mjs"]
    assert h.run([*node, build_c()], input="xx").stdout == "ready\n" * 3


def test_several_files_may_include_the_header_and_a_native_build_evaluates_once(tmp_path):
    (tmp_path / "other.c").write_text("""#include <tapvm/guest.h>
        int other(int n) { TAPVM_TRACEPOINT(a, other, n++); return n; }""")
    main = """#include <tapvm/guest.h>
        int other(int);
        int main(void) { TAPVM_TRACEPOINT(a, main); return other(1) - 2; }"""
    flags = [f"-I{h.ROOT}/include", "-O2", str(tmp_path / "other.c")]
    h.run(["cc", *flags, "-xc", "-", "-o", tmp_path / "native"], input=main)
    h.run([tmp_path / "native"])
    lines = events(launch("events", argv=h.tapvm_run(h.c(main, flags=flags))))
    assert [(line["event"], line["values"]) for line in lines] == [("a:main", {}),
                                                                   ("a:other", {"n++": 1})]


def test_list():
    vm = Vm(h.tapvm_run(build_c()))
    listing = [h.TAPSTAT, "events", "--list", "-p", vm.pid]
    lines = h.json_lines(h.run([*listing, "--format", "json"]).stdout)
    assert sorted(line["event"] for line in lines) == ["cart:count", "cart:empty", "shop:kinds",
                                                       "shop:order"]
    assert h.run([*listing, "--filter", "order"]).stdout.endswith(
        "  shop:order(signed id, string customer, float price)\n")
    assert "near names: 'shop:order'" in h.run([*listing, "--filter", "shop:ordr"]).stderr


def test_where_show_and_stack():
    [line] = events(observe(build_c(), "--where", "customer ~ a*", "--where", "arg2 > 2",
                            "--show", "id, str(customer + 1)", "--stack"))
    assert line["values"] == {"id": 3, "str(customer + 1)": "da"}
    frame = line["frames"][0]
    assert frame["function"] == "order"
    assert "(shop, order" in SOURCE.read_text().splitlines()[frame["line"] - 1]


def test_key_and_count():
    [report] = reports(observe(build_c(), "--filter", "order", "--key", "customer"))
    assert [(row["key"], row["count"]) for row in report["rows"]] == [("ada", 2), ("grace", 1)]
    [report] = reports(observe(build_c(), "--count", "--stack", "--where", "cart.items == 5"))
    [row] = report["rows"]
    assert (row["event"], row["count"], row["frames"][0]["function"]) == ("cart:count", 3, "order")


def test_an_unknown_name_is_refused_with_those_that_exist():
    vm = Vm(h.tapvm_run(build_c()))
    refusal = h.run([h.TAPSTAT, "events", "-p", vm.pid, "--filter", "order", "--where", "cost > 1"],
                    status=None)
    assert refusal.returncode and "they have id, customer, price, at column 1" in refusal.stderr


def test_a_hot_loop_that_was_compiled_without_them_shows_each_hit():
    source = r"""#include <tapvm/guest.h>
        #include <unistd.h>
        int main(void) {
            volatile unsigned sink;
            for (unsigned i = 0;; i++) {
                TAPVM_TRACEPOINT(hot, turn, i);
                sink = i;
                if (i == 500000000) write(1, "ready\n", 6);
            }
        }"""
    vm = Vm(h.tapvm_run(h.c(source, flags=[f"-I{h.ROOT}/include", "-O2"])))
    tracer = attach("events", "-p", vm.pid)
    tracer.wait_until(lambda: tracer.stdout.count("\n") > 1000)
    turns = [line["values"]["i"] for line in reports(tracer)[:1000]]
    assert turns == [(turns[0] + step) % 2**32 for step in range(1000)]
