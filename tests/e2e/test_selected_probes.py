"""The selected__* probes, with selections held through the control channel."""

import collections

import pytest

import harness as h
from live import Session, Tracer, serve

pytestmark = [pytest.mark.root, pytest.mark.usefixtures("tier")]

SHOP = """
  (func $work (call $parse) (call $price) (call $render))
  (func $parse (drop (i32.add (i32.const 1) (i32.const 2))))
  (func $price (drop (i32.mul (i32.add (i32.const 1) (i32.const 2)) (i32.const 3))))
  (func $render (drop (i32.add (i32.const 1) (i32.const 2))))"""

EVENTS = r"""
    usdt::tapvm:selected__function__entry { printf("event enter %s %lu\n", str(arg0), arg3) }
    usdt::tapvm:selected__function__return { printf("event leave %s %lu\n", str(arg0), arg5) }
    usdt::tapvm:selected__instruction__enter {
        printf("event %s %s %lu\n", str(arg0), str(arg1),
               ((struct tapvm_usdt_instruction *)arg5)->selections);
    }"""


def select(vm, **arguments):
    session = Session(vm.pid)
    return session, int(session.ask("select", **arguments)["mask"], 16)


def events(tracer):
    rows = tracer.lines("event")
    return collections.Counter((what, name, int(mask)) for what, name, mask in rows)


def test_an_event_fires_once_with_the_mask_of_the_selections_that_match():
    vm = serve(SHOP)
    tracer = Tracer(EVENTS, vm.pid)
    vm.work()
    first, a = select(vm, filter="p*", calls=True, instructions=True, opcode_filter="add")
    second, b = select(vm, filter="price,render", calls=True)
    third, c = select(vm, filter="=price", instructions=True, opcode_filter="add,mul")
    vm.work(3)
    first.close()
    h.wait_for(lambda: second.ask("describe")["selections"] == 2, "the selection's end")
    vm.work(2)
    vm.finish()

    calls = {("parse", a): 3, ("price", a | b): 3, ("price", b): 2, ("render", b): 5}
    assert events(tracer.result()) == {
        **{(what, *key): count for key, count in calls.items() for what in ("enter", "leave")},
        ("i32.add", "parse", a): 3, ("i32.add", "price", a | c): 3, ("i32.add", "price", c): 2,
        ("i32.mul", "price", c): 5}


def test_a_return_is_only_for_selections_that_saw_the_entry():
    vm = serve(SHOP)
    tracer = Tracer(EVENTS, vm.pid)
    first, a = select(vm, filter="=wait", calls=True)
    vm.work()
    second, b = select(vm, filter="=wait", calls=True)
    vm.work()
    vm.finish()
    assert events(tracer.result()) == {("enter", "wait", a): 1, ("leave", "wait", a): 1,
                                       ("enter", "wait", a | b): 1, ("leave", "wait", a | b): 1}


def test_a_selection_misses_nothing_while_others_come_and_go():
    vm = serve(SHOP)
    elder, _ = select(vm, filter="=price", calls=True)
    steady, mask = select(vm, filter="=price", calls=True)
    tracer = Tracer(f"""
        usdt::tapvm:selected__function__entry /arg3 & {mask}/ {{ @entries = count() }}
        usdt::tapvm:selected__function__return /arg5 & {mask}/ {{ @returns = count() }}""", vm.pid)
    for turn in range(40):
        vm.send("x" * 500)
        passing, _ = select(vm, filter="=price", calls=True)
        (elder if turn == 20 else passing).close()
    vm.finish()
    assert tracer.result().maps == {"@entries": 20000, "@returns": 20000}
