"""Components are validated, within limits, and `tapvm dump` shows their worlds."""

import pytest

import crafting as core
import crafting_components as c
import harness as h
from capping import capped

CORPUS = h.ROOT / "tests/fuzz/corpus/component"


def dump(contents, *options, status=0):
    argv = capped([h.TAPVM, "dump", *options, "-"], megabytes=384, cpu_seconds=5)
    return h.run(argv, input=contents, status=status)


def refusal(*definitions):
    result = dump(c.component(*definitions), status=1)
    [line] = result.stderr.splitlines()
    assert result.stdout == ""
    return line


def module(text):
    return core.section(c.MODULES, h.wat(f"(module {text})").read_bytes())


def test_a_world_is_shown_in_the_words_of_wit():
    assert dump((CORPUS / "value-types").read_bytes()).stdout.splitlines()[:-1] == [
        "component values",
        "import type point = record { x: s8, y: f64 }",
        "import type shape = variant { dot, at(point), far(f32) }",
        "import type way = enum { up, down }",
        "import type style = flags { bold, thin }",
        "import a:b/c@1.2.3-rc.1+x: func(all: list<shape>, e: option<way>, m: map<string, style>, "
        "t: tuple<char, bool, list<u16, 3>>) -> result<string, u64>",
        "export echo: func(s: string) -> string",
    ]


def test_interfaces_are_indented_and_a_resource_is_introduced_once():
    world = dump(c.component(
        c.declared(c.INSTANCE, c.declare_export("file", c.ANY_RESOURCE), c.borrow(0),
                   c.function(c.U64, self=c.index(1)),
                   c.declare_export("[method]file.size", c.FUNCTION + b"\2")),
        c.import_("a:b/files", c.INSTANCE + b"\0"), c.alias(c.TYPE, 0, "file"),
        c.export("handle", c.TYPE + b"\1")))
    assert world.stdout == ("component stdin\nimport a:b/files\n  resource file\n"
                            "  [method]file.size: func(self: borrow<file>) -> u64\n"
                            "export use handle\n")


def test_a_filter_lists_code_from_the_modules_that_have_it(tmp_path):
    contents = c.component(module("$first (func $one nop)"),
                           module("$second (func $two unreachable)"))
    (tmp_path / "a.wasm").write_bytes(contents)
    world = h.run([h.TAPVM, "dump", tmp_path / "a.wasm"]).stdout
    assert world.startswith("component a.wasm\ncore module 0 <first>: ") and "nop" not in world
    found = dump(contents, "--filter", "two")
    assert "unreachable" in found.stdout and "first" not in found.stdout and not found.stderr
    assert found.stdout.startswith("core module 1\n")
    assert dump(contents, "--filter", "three").stderr.count("three") == 1


def test_a_name_from_the_guest_stays_text():
    named = core.custom(b"component-name", core.section(0, c.name("a\x1b[2J")))
    assert dump(c.component(named)).stdout == "component a\\x1b[2J\n"
    assert "`a\\x1b`" in refusal(c.import_("a\x1b", c.ANY_RESOURCE))


NEEDS_ONE_TWICE = c.nested(c.import_("a", c.ANY_RESOURCE), c.import_("b", c.equal_to(0)))
MAKES_ONE = c.nested(c.resource(), c.export("r", c.TYPE + b"\0"))


def two_instances(second):
    return [MAKES_ONE, NEEDS_ONE_TWICE, c.instantiate(0), c.instantiate(0),
            c.alias(c.TYPE, 0, "r"), c.alias(c.TYPE, second, "r"),
            c.instantiate(1, a=c.TYPE + b"\0", b=c.TYPE + b"\1")]


def passing_component(bound):
    """Its two imports must be one resource, and the receiver promises that or does not."""
    wanted = c.declared(c.COMPONENT, c.import_("a", c.ANY_RESOURCE), c.import_("b", bound))
    return [NEEDS_ONE_TWICE, c.nested(wanted, c.import_("k", c.COMPONENT + b"\0")),
            c.instantiate(1, k=c.COMPONENT + b"\0")]


def lifting(parameters, *options):
    return [module(f'(memory (export "m") 1) (func (export "f") (param {parameters}))'),
            c.instantiate_module(0), c.alias(c.CORE_FUNCTION, 0, "f"),
            c.alias(c.CORE_MEMORY, 0, "m"),
            c.define(b"\x6a\1\x76\1" + c.U64), c.function(a=c.index(0)), c.lift(0, 1, *options)]


def linking(pages):
    return [module('(memory (export "m") 1)'), module(f'(import "lib" "m" (memory {pages}))'),
            c.instantiate_module(0), c.instantiate_module(1, lib=0)]


def returning(type_index):
    return [c.record(x=c.U8), c.import_("r", c.equal_to(0)), c.function(c.index(type_index)),
            c.import_("f", c.FUNCTION + b"\2")]


def importing(*names):
    return [c.import_(name, c.ANY_RESOURCE) for name in names]


def method(of):
    return [*importing("a", "b"), c.borrow(of), c.function(self=c.index(2)),
            c.import_("[method]a.get", c.FUNCTION + b"\3")]


# Each has a valid component, one that differs a little, and what is wrong with that.
RULES = {
    "each instance has its own resources":
        lambda: (two_instances(0), two_instances(1),
                 "argument `b`: the resources are not the same"),
    "a component may not need more than its type says":
        lambda: (passing_component(c.equal_to(0)), passing_component(c.ANY_RESOURCE),
                 "argument `k`, at `b`: the resources are not the same"),
    "cases share their flat values":
        lambda: (lifting("i32 i64"), lifting("i32 f32"), "must have the signature `i32 i64 ->`"),
    "an option is given once":
        lambda: (lifting("i32 i64", b"\3\0"), lifting("i32 i64", b"\0", b"\1"), "given twice"),
    "core imports must match":
        lambda: (linking(1), linking(2), "import `lib.m`: its minimum size is too small"),
    "a record needs a name":
        lambda: (returning(1), returning(0), "that no earlier import names"),
    "names differ in more than case":
        lambda: (importing("a-b", "a-c"), importing("a-b", "a-B"), "`a-B` conflicts"),
    "a version is semantic":
        lambda: (importing("a:b/c@0.2.10"), importing("a:b/c@0.02.1"), "is not like"),
    "a method borrows its own resource":
        lambda: (method(0), method(1), "a borrow of its resource"),
    "a borrow is not returned":
        lambda: (*([c.resource(), handle(0), c.function(c.index(1))]
                   for handle in (c.own, c.borrow)), "cannot return a borrow"),
    "a resource stays in its component":
        lambda: (*([c.record(x=c.U8), c.resource(), c.nested(c.outer(c.TYPE, 1, at))]
                   for at in (0, 1)), "cannot bring a resource"),
    "only its owner makes a resource":
        lambda: (*([first, c.one(c.CANONS, b"\2\0")] for first in (c.resource(), *importing("r"))),
                 "only the component that defines"),
    "a string needs a memory":
        lambda: (*([c.function(s=value), c.import_("f", c.FUNCTION + b"\0"), c.lower(0)]
                   for value in (c.U32, c.STRING)), "needs the option `memory`"),
    "core code is validated":
        lambda: (*([core.section(c.MODULES, core.program(core.body(code)))]
                   for code in (core.NOP, core.DROP)),
                 "core module 0, which starts at 0xa: section code"),
}


@pytest.mark.parametrize("rule", RULES)
def test_a_rule_divides_the_valid_from_the_invalid(rule):
    valid, invalid, cause = RULES[rule]()
    dump(c.component(*valid))
    assert cause in refusal(*invalid)


@pytest.mark.parametrize("definition", [
    c.define(b"\x66\0"), c.define(b"\x65\0"), c.define(b"\x43\0\1\0"), c.define(b"\x70\x64"),
    c.one(c.CANONS, b"\x1f")])
def test_asynchronous_features_are_refused_by_name(definition):
    assert "needs the asynchronous features of WASI 0.3" in refusal(definition)


def test_a_truncated_component_is_called_that():
    assert "truncated" in dump((CORPUS / "linking").read_bytes()[:200], status=1).stderr


def doubling(levels):
    return [c.define(c.U8), *(c.define(b"\x6a" + (b"\1" + c.index(i)) * 2) for i in range(levels))]


def wrapped(levels, *inside):
    definitions = [c.nested()]
    for _ in range(levels):
        definitions = [c.nested(*definitions, *inside)]
    return definitions


def chained(length):
    links = (c.nested(c.outer(c.COMPONENT, 1, i), c.instantiate(0)) for i in range(length))
    return [c.nested(), *links, c.instantiate(length)]


def compared_often():
    receiver = c.nested(*doubling(17), c.import_("t", c.equal_to(17)))
    return [*doubling(17), receiver, c.instantiate(0, t=c.TYPE + b"\x11") * 5000]


def many_resources():
    exports = [b"\4\0" + c.name(f"r{i}") + c.ANY_RESOURCE for i in range(2000)]
    return [c.define(b"\x42" + core.listed(exports)),
            *(c.import_(f"i{i}", c.INSTANCE + b"\0") for i in range(2000))]


PAST_A_LIMIT = {
    "more than 1000000 parts": lambda: doubling(60),
    "a type nests more than 100": lambda: [c.define(c.U8),
                                           *(c.define(b"\x70" + c.index(i)) for i in range(100))],
    "components and their types nest": lambda: wrapped(1000),
    "types nest more than 100": lambda: [c.define(b"\x42\1\1" * 100_000)],
    "instances nest more than 100": lambda: chained(200),
    "more than 10000 instances": lambda: [*wrapped(60, c.instantiate(0) * 2), c.instantiate(0)],
    "more than 1000 core modules": lambda: [core.section(c.MODULES, core.PREAMBLE) * 1001],
    "256 MiB": lambda: [c.define(b"\x67" + c.U64 + core.number(1 << 29))],
    "4000000 steps": compared_often,
    "steps to check": many_resources,
}


@pytest.mark.parametrize("limit", PAST_A_LIMIT)
def test_a_component_past_a_limit_is_refused_by_its_name(limit):
    assert limit in refusal(*PAST_A_LIMIT[limit]())


def test_a_huge_type_is_shown_in_part():
    contents = c.component(*doubling(18), c.export("t", c.TYPE + b"\x12"))
    [_, line] = dump(contents).stdout.splitlines()
    assert line.startswith("export type t = result<result<") and line.endswith("…")
    assert len(line) < 5000


def test_many_imports_cost_what_their_size_does():
    imports = (c.import_(f"f{i}", c.FUNCTION + b"\0") for i in range(50_000))
    assert dump(c.component(c.function(), *imports)).stdout.count(": func()\n") == 50_000
