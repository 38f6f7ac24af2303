"""Running components: linking, --invoke, the canonical ABI's traps, and what tracers see."""

import struct

import pytest

import crafting as core
import crafting_components as c
import harness as h
from observing import events, launch

BOOL, S8, U16, S64, F32, CHAR = b"\x7f", b"\x7e", b"\x7b", b"\x78", b"\x76", b"\x74"
UTF16, COMPACT = b"\1", b"\2"
MEMORY, REALLOC, POST_RETURN = b"\3\0", b"\4\0", b"\5"
TRAP = 134

# Its realloc is core function 0 of the component, and its memory is core memory 0.
HEAP = """(module (memory (export "memory") 1) (global $next (mut i32) (i32.const 4096))
  (func (export "realloc") (param i32 i32 i32 i32) (result i32)
    (memory.copy (global.get $next) (local.get 0) (local.get 1))
    (global.get $next)
    (global.set $next (i32.add (global.get $next) (i32.const 256)))))"""


def module(source):
    return core.section(c.MODULES, h.wat(source).read_bytes())


def heap():
    return [module(HEAP), c.instantiate_module(0), c.alias(c.CORE_FUNCTION, 0, "realloc"),
            c.alias(c.CORE_MEMORY, 0, "memory")]


def program(body, imports=()):
    """Core instance 2, which gets the core functions from 1 on as "" "1" and so on."""
    items = [c.name(str(i + 1)) + b"\0" + core.number(i + 1) for i in range(len(imports))]
    declared = "".join(f'(import "" "{i + 1}" (func {each}))' for i, each in enumerate(imports))
    return [c.one(c.CORE_INSTANCES, b"\1" + core.listed(items)),
            module(f'(module {declared} (import "heap" "memory" (memory 1)) {body})'),
            c.instantiate_module(1, **{"": 1, "heap": 0}), c.alias(c.CORE_FUNCTION, 2, "f")]


def list_of(element):
    return c.define(b"\x70" + element)


def labels(code, *names):
    return c.define(code + core.listed([c.name(each) for each in names]))


def data(contents):
    return '(data (i32.const 0) "' + "".join(f"\\{byte:02x}" for byte in contents) + '")'


@pytest.fixture
def save(tmp_path):
    def write(*definitions):
        (tmp_path / "app.wasm").write_bytes(c.component(*definitions))
        return tmp_path / "app.wasm"
    return write


def invoke(path, *arguments, name="f", options=(), status=0):
    return h.run(h.tapvm_run(path, *arguments, options=["--invoke", name, *options]), status=status)


def with_element(element):
    """A primitive or a definition, and then a list of it. Also gives that list's index."""
    if len(element) == 1:
        return [list_of(element)], 0
    return [element, c.export("t", c.TYPE + b"\0"), list_of(c.index(1))], 2


def echo(element, *options):
    """`f` returns the list that it is given."""
    types, at = with_element(element)
    return [*heap(), *types, *program("""(func (export "f") (param i32 i32) (result i32)
                (i32.store (i32.const 0) (local.get 0)) (i32.store (i32.const 4) (local.get 1))
                (i32.const 0))"""),
            c.function(c.index(at), items=c.index(at)),
            c.lift(1, at + 1, MEMORY, REALLOC, *options),
            c.export("f", c.FUNCTION + b"\0")]


def returning(element, memory, *options, address=0):
    """`f` returns the list that is at that address."""
    types, at = with_element(element)
    return [*heap(), *types,
            *program(f'{data(memory)} (func (export "f") (result i32) (i32.const {address}))'),
            c.function(c.index(at)), c.lift(1, at + 1, MEMORY, *options),
            c.export("f", c.FUNCTION + b"\0")]


POINT = c.record(x=S8, y=c.U8)
SHAPE = c.define(b"\x71\2" + c.name("dot") + b"\0\0" + c.name("label") + b"\1" + c.STRING + b"\0")


@pytest.mark.parametrize("element, given, printed", [
    (BOOL, " [TRUE,false, ]\r\n", "[true, false]"),
    (S8, "[-128, 0x7f, -0]", "[-128, 127, 0]"),
    (S64, "[-9223372036854775808]", None),
    (c.U64, "[18446744073709551615]", None),
    (F32, "[0.1, -inf, nan]", None),
    (CHAR, r"['é', '\'', '\u{1f600}']", r"['é', '\'', '😀']"),
    (c.STRING, r'["", "a\"\n", "\u{1b}[31m\u{0}"]', None),
    (POINT, "[{y: 255, x: -1}]", "[{x: -1, y: 255}]"),
    (SHAPE, '[dot, label("a")]', None),
    (labels(b"\x6d", "none", "nones", "inf"), "[%none, nones, %inf]", None),
    (labels(b"\x6e", "read", "write"), "[{}, {write, read}]", "[{}, {read, write}]"),
    (c.define(b"\x6b" + U16), "[none, some(7)]", None),
    (c.define(b"\x6a\0\1" + c.STRING), '[ok, err("no")]', None),
    (c.define(b"\x6f\2" + c.U8 + F32), "[(1, 2.5)]", None),
    (c.define(b"\x67" + U16 + b"\2"), "[[1, 2], [3, 4]]", None),
], ids=lambda value: value if isinstance(value, str) else "")
def test_a_value_comes_back_as_it_went_in(save, element, given, printed):
    assert invoke(save(*echo(element)), given).stdout == (printed or given) + "\n"


@pytest.mark.parametrize("encoding", [UTF16, COMPACT], ids=["utf16", "latin1+utf16"])
def test_strings_pass_through_each_encoding(save, encoding):
    texts = '["", "plain", "café", "café €", "😀!"]'
    assert invoke(save(*echo(c.STRING, encoding)), texts).stdout == texts + "\n"


@pytest.mark.parametrize("element, given, message", [
    (S8, "[128]", "'128' is no s8"),
    (c.U8, "[-1]", "'-1' is no u8"),
    (S64, "[9223372036854775808]", "is no s64"),
    (c.U8, "[1 2]", "expected ',' or ']' at '2]'"),
    (c.U8, "[1] x", "expected nothing more at 'x'"),
    (c.U8, "[", "'' is no u8"),
    (CHAR, "['ab']", "a char is one character"),
    (c.STRING, r'["\u{d800}"]', "expected an escape"),
    (c.STRING, '["open', "expected '\"' at the end"),
    (POINT, "[{x: 1}]", "the field 'y' is missing"),
    (POINT, "[{x: 1, x: 2}]", "the field 'x' is given twice"),
    (SHAPE, "[square]", "expected one of dot, label at 'square]'"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_a_bad_argument_is_refused_with_its_place(save, element, given, message):
    error = invoke(save(*echo(element)), given, status=2).stderr
    assert error.startswith("tapvm: argument 1 of 'f': ") and message in error


def test_an_export_is_found_by_as_much_of_its_name_as_is_needed(save):
    bundle = c.one(c.INSTANCES, b"\1\1\0" + c.name("g") + c.FUNCTION + b"\0")
    path = save(*echo(c.U8), bundle, c.export("a:b/one@1.2.0", c.INSTANCE + b"\0"),
                c.export("a:b/two", c.INSTANCE + b"\0"))
    for name in ["one#g", "a:b/one#g", "a:b/one@1.2.0#g"]:
        assert invoke(path, "[1]", name=name).stdout == "[1]\n"
    assert "one of 'a:b/one@1.2.0#g', 'a:b/two#g'" in invoke(path, name="g", status=2).stderr
    assert "no function 'on#g' (it exports 'f', " in invoke(path, name="on#g", status=1).stderr
    assert "but got 0: it is func(items: list<u8>)" in invoke(path, status=2).stderr
    assert "name a function with --invoke" in h.run(h.tapvm_run(path), status=1).stderr


def words(*numbers):
    return struct.pack(f"<{len(numbers)}I", *numbers)


@pytest.mark.parametrize("element, memory, options, message", [
    (c.U32, words(2, 1), [], "a list at 0x2 is not aligned to 4 bytes"),
    (c.U8, words(65535, 2), [], "a list at 0xffff, of 2 bytes, is out of bounds"),
    (c.U8, words(65537, 0), [], "out of bounds"),
    (c.U64, words(8, 1 << 29), [], "of 4294967296 bytes, is out of bounds"),
    (CHAR, words(8, 1, 0xd800), [], "0xd800 is not a valid char"),
    (CHAR, words(8, 1, 0x110000), [], "0x110000 is not a valid char"),
    (SHAPE, words(8, 1, 2), [], "invalid discriminant 2"),
    (c.STRING, words(8, 1, 16, 2, 0x80c0), [], "not valid UTF-8"),
    (c.STRING, words(8, 1, 16, 2, 0xd800dc00), [UTF16], "not valid UTF-16"),
    (c.STRING, words(8, 1, 17, 0), [COMPACT], "a string at 0x11 is not aligned"),
    (c.STRING, words(8, 1, 16, 0x80008000), [COMPACT], "of 65536 bytes, is out of bounds"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_a_bad_value_is_a_trap(save, element, memory, options, message):
    result = invoke(save(*returning(element, memory, *options)), status=TRAP)
    assert message in result.stderr and not result.stdout


@pytest.mark.parametrize("address, message", [(2, "not aligned"), (65532, "out of bounds")])
def test_a_bad_address_of_a_result_is_a_trap(save, address, message):
    assert message in invoke(save(*returning(c.U8, b"", address=address)), status=TRAP).stderr


@pytest.mark.parametrize("innermost", [c.U8, BOOL], ids=["viewed", "copied"])
def test_lists_that_overlap_cannot_make_the_host_work_without_end(save, innermost):
    """Each of 1,000 elements is the whole list again, six deep."""
    types = [list_of(innermost), *(list_of(c.index(i)) for i in range(5))]
    body = data(words(0, 1000) * 1000) + '(func (export "f") (result i32) (i32.const 0))'
    path = save(*heap(), *types, *program(body), c.function(c.index(5)), c.lift(1, 6, MEMORY),
                c.export("f", c.FUNCTION + b"\0"))
    assert "the values of one call need more than 32 MiB" in invoke(path, status=TRAP).stderr


def with_resource(body, post_return=""):
    """`f` has $new, $drop and $rep for a resource of its own."""
    imports = ["$new (param i32) (result i32)", "$drop (param i32)",
               "$rep (param i32) (result i32)"]
    return [*heap(), c.resource(),
            *(c.one(c.CANONS, bytes([code, 0])) for code in (2, 3, 4)),
            *program(f'(func (export "f") (result i32) {body})'
                     f'(func (export "after") (param i32) {post_return})', imports),
            c.alias(c.CORE_FUNCTION, 2, "after"), c.function(c.U32),
            c.lift(4, 1, POST_RETURN + b"\5"), c.export("f", c.FUNCTION + b"\0")]


NEW = "(call $new (i32.const 7))"


@pytest.mark.parametrize("body, post_return, message", [
    (f"(call $drop {NEW}) (call $rep (i32.const 1))", "", "unknown handle 1"),
    (f"(loop $again (drop {NEW}) (br $again)) (i32.const 0)", "", "the limit is 1048576"),
    (NEW, "(call $drop (local.get 0))", "cannot leave a component instance"),
    (NEW, f"(drop {NEW})", "cannot leave a component instance"),
])
def test_a_misused_handle_is_a_trap(save, body, post_return, message):
    assert message in invoke(save(*with_resource(body, post_return)), status=TRAP).stderr


def test_post_return_may_ask_for_a_representation(save):
    check = "(if (i32.ne (call $rep (local.get 0)) (i32.const 7)) (then unreachable))"
    assert invoke(save(*with_resource(NEW, check))).stdout == "1\n"


def importing(interface, name, function):
    return [c.declared(c.INSTANCE, function, c.declare_export(name, c.FUNCTION + b"\0")),
            c.import_(interface, c.INSTANCE + b"\0"), c.alias(c.FUNCTION, 0, name)]


def random_number(interface, name="get-random-u64", result=c.U64):
    return [*importing(interface, name, c.function(result)), *heap(),
            *program('(func (export "f") (result i32) (i32.const 5))'), c.function(c.U32),
            c.lift(1, 1), c.export("f", c.FUNCTION + b"\1")]


@pytest.mark.parametrize("version", ["0.2.0", "0.2.99", "0.2.3+a-b"])
def test_any_compatible_version_of_an_interface_links(save, version):
    assert invoke(save(*random_number(f"wasi:random/random@{version}"))).stdout == "5\n"


@pytest.mark.parametrize("arguments, message", [
    (["wasi:random/random@0.20.0"], "but the host has only wasi:random/random@0.2.x"),
    (["wasi:random/random@0.2.0-rc-1"], "but the host has only wasi:random/random@0.2.x"),
    (["wasi:random/random@0.3.0"], "from WASI 0.3"),
    (["acme:store/keys@1.0.0"], "it imports acme:store/keys@1.0.0, which the host does not have"),
    (["wasi:random/random@0.2.0", "get-luck"], "it imports 'get-luck' from wasi:random/random"),
    (["wasi:random/random@0.2.0", "get-random-u64", S64], "as func() -> s64, which differs"),
])
def test_an_import_that_does_not_fit_is_named(save, arguments, message):
    assert message in invoke(save(*random_number(*arguments)), status=1).stderr


@pytest.mark.parametrize("name, description, message", [
    ("get-random-u64", c.INSTANCE + b"\0", "#get-random-u64' as an instance, which differs"),
    ("pollable", c.equal_to(1), "#pollable' as another name for a resource, which differs"),
    ("unknown", c.INSTANCE + b"\0", None),
    ("unknown", c.equal_to(1), None),
    ("error", c.equal_to(1), None),
])
def test_an_import_that_needs_nothing_must_still_agree_with_the_host(save, name, description,
                                                                     message):
    error = c.declared(c.INSTANCE, c.declare_export("error", c.ANY_RESOURCE))
    asking = c.declared(c.INSTANCE, c.declared(c.INSTANCE), c.outer(c.TYPE, 1, 1),
                        c.declare_export(name, description))
    interface = "random/random" if name == "get-random-u64" else "io/streams"
    path = save(error, c.import_("wasi:io/error@0.2.0", c.INSTANCE + b"\0"),
                c.alias(c.TYPE, 0, "error"), asking,
                c.import_(f"wasi:{interface}@0.2.0", c.INSTANCE + b"\2"), *heap(),
                *program('(func (export "f"))'), c.function(), c.lift(1, 3),
                c.export("f", c.FUNCTION + b"\0"))
    assert (message or "") in invoke(path, status=1 if message else 0).stderr


def test_the_limit_on_memory_is_for_all_core_instances_together(save):
    grow = '(func (export "f") (result i32) (memory.grow (i32.const 1)))'
    path = save(*heap(), *program(grow), *[c.instantiate_module(0)] * 3, c.function(b"\x7a"),
                c.lift(1, 0), c.export("f", c.FUNCTION + b"\0"))
    assert invoke(path, options=["--max-memory", "320K"]).stdout == "1\n"
    assert invoke(path, options=["--max-memory", "256K"]).stdout == "-1\n"
    assert "raise the limit" in invoke(path, options=["--max-memory", "192K"], status=1).stderr


def test_core_modules_have_the_name_of_their_component(save):
    path = save(*echo(c.U8))
    for options, names in [([], {"app.wasm", "app.wasm/1"}), (["--name", "x"], {"x", "x/1"})]:
        report = invoke(path, "[1]", options=[*options, "--histogram=module", "--format", "json"])
        assert {row["module"] for row in h.json_lines(report.stderr)[0]["rows"]} == names


def test_a_trap_across_core_modules_can_be_symbolized_and_dumped(save, tmp_path):
    """The program calls `realloc`, which is in a smaller module, with a bad pointer."""
    body = data(bytes(500)) + """(func $outer (export "f") (drop
        (call $realloc (i32.const -1) (i32.const 9) (i32.const 1) (i32.const 9))))"""
    path = save(*heap(), c.alias(c.CORE_FUNCTION, 0, "realloc"),
                *program(body, ["$realloc (param i32 i32 i32 i32) (result i32)"]),
                c.function(), c.lift(2, 0), c.export("f", c.FUNCTION + b"\0"))
    trap = invoke(path, options=["--coredump", tmp_path / "core"], status=TRAP).stderr
    assert "realloc (app.wasm/0, function 0" in trap and "outer (app.wasm, function 1" in trap
    stripped = trap.replace("realloc (", "func[0] (").replace("outer (", "func[1] (")
    assert h.run([h.TAPVM, "symbolize", path], input=stripped).stdout == trap
    listing = h.run([h.TAPVM, "dump", tmp_path / "core"]).stdout
    assert "#0  outer (app.wasm" in listing and "realloc" not in listing


def test_a_shims_numbered_function_is_named_for_the_import_that_it_stands_for(save):
    path = save(module('(module (func (export "107") unreachable))'), c.instantiate_module(0),
                c.alias(c.CORE_FUNCTION, 0, "107"),
                c.one(c.CORE_INSTANCES, b"\1" + core.listed([c.name("re\x1bad") + b"\0\0"])),
                module("""(module (import "a:b/c" "re\\1bad" (func $read))
                            (func (export "f") (call $read)))"""),
                c.instantiate_module(1, **{"a:b/c": 1}), c.alias(c.CORE_FUNCTION, 2, "f"),
                c.function(), c.lift(1, 0), c.export("f", c.FUNCTION + b"\0"))
    name = "indirect-a:b/c-re\\x1bad"
    assert f"#0  {name} (app.wasm/0, function 0" in invoke(path, status=TRAP).stderr
    assert f"<{name}>" in h.run([h.TAPVM, "dump", "--filter", "indirect", path]).stdout


def test_a_component_may_come_through_a_pipe(save):
    bytes_ = save(*echo(c.U8)).read_bytes()
    for path in ["-", "/dev/stdin"]:
        command = h.tapvm_run(path, "[1]", options=["--invoke", "f"])
        assert h.run(command, input=bytes_).stdout == "[1]\n"


def test_compile_stores_code_in_each_core_module_at_any_depth(save, tmp_path):
    path = save(c.nested(*echo(c.U8)), c.instantiate(0), c.alias(c.FUNCTION, 0, "f"),
                c.export("f", c.FUNCTION + b"\0"))
    fast, again = tmp_path / "fast.wasm", tmp_path / "again.wasm"
    h.run([h.TAPVM, "compile", path, "-o", fast])
    h.run([h.TAPVM, "compile", fast, "-o", again])
    assert again.read_bytes().count(b"tapvm.precompiled") == 2
    options = ["--allow-precompiled", "--histogram=tier", "--format", "json"]
    result = invoke(again, "[1]", options=options)
    assert result.stdout == "[1]\n"
    assert {row["tier"] for row in h.json_lines(result.stderr)[0]["rows"]} == {"compiled"}


def test_stored_code_that_cannot_be_used_gives_one_warning(save):
    stored = core.section(0, c.name("tapvm.precompiled") + struct.pack("<I", 99) + bytes(99))
    small, large = (core.section(c.MODULES, core.PREAMBLE + padding(size) + stored)
                    for size in (0, 9000))
    path = save(*echo(c.U8), small, large, small)
    [warning] = invoke(path, "[1]", options=["--allow-precompiled"]).stderr.splitlines()
    assert "app.wasm runs without its precompiled code, because its format is" in warning


def padding(size):
    return core.section(0, c.name("padding") + bytes(size))


def large_module(source, size):
    return core.section(c.MODULES, h.wat(source).read_bytes() + padding(size))


@pytest.mark.parametrize("size", [65_400, 65_500, 65_520, 200_000])
def test_a_file_is_read_in_pieces_wherever_its_sections_fall(save, size):
    inner = c.nested(padding(size), large_module(HEAP, size), *echo(c.U8)[1:], padding(size))
    path = save(padding(size), inner, c.instantiate(0), c.alias(c.FUNCTION, 0, "f"),
                c.export("f", c.FUNCTION + b"\0"))
    assert invoke(path, "[1]").stdout == "[1]\n"
    path.write_bytes(path.read_bytes()[:2 * size + 100])
    assert "the file is truncated" in invoke(path, "[1]", status=1).stderr


def test_the_stored_code_of_a_large_core_module_stays_in_the_file(save, tmp_path):
    definitions = echo(c.U8)
    path = save(large_module(HEAP, 100_000), *definitions[1:])
    fast = tmp_path / "fast.wasm"
    h.run([h.TAPVM, "compile", path, "-o", fast])
    options = ["--allow-precompiled", "--histogram=tier", "--format", "json"]
    result = invoke(fast, "[1]", options=options)
    assert {row["tier"] for row in h.json_lines(result.stderr)[0]["rows"]} == {"compiled"}
    stored = core.section(0, c.name("tapvm.precompiled") + bytes(8 << 20))
    path = save(core.section(c.MODULES, h.wat(HEAP).read_bytes() + stored), *definitions[1:])
    # A shell's figures include those of the children that it has waited for.
    output = h.run(["sh", "-c", '"$@" && grep rchar /proc/$$/io; true', "sh",
                    *h.tapvm_run(path, "[1]", options=["--invoke", "f"])]).stdout.split()
    assert output[0] == "[1]" and int(output[2]) < 4 << 20


def writer():
    """It writes "hi" to its standard output, and then drops that."""
    error = c.declared(c.INSTANCE, c.declare_export("error", c.ANY_RESOURCE))
    failure = (b"\x71\2" + c.name("last-operation-failed") + b"\1" + c.index(2) + b"\0"
               + c.name("closed") + b"\0\0")
    write = "[method]output-stream.blocking-write-and-flush"
    streams = c.declared(
        c.INSTANCE, c.outer(c.TYPE, 1, 1), c.declare_export("error", c.equal_to(0)), c.own(1),
        c.define(failure), c.declare_export("stream-error", c.equal_to(3)),
        c.declare_export("output-stream", c.ANY_RESOURCE), c.borrow(5), list_of(c.U8),
        c.define(b"\x6a\0\1" + c.index(4)),
        c.function(c.index(8), self=c.index(6), contents=c.index(7)),
        c.declare_export(write, c.FUNCTION + b"\x09"))
    stdout = c.declared(
        c.INSTANCE, c.outer(c.TYPE, 1, 3), c.declare_export("output-stream", c.equal_to(0)),
        c.own(1), c.function(c.index(2)), c.declare_export("get-stdout", c.FUNCTION + b"\3"))
    body = data(b"hi") + """(func $greet (export "f") (param $handle i32)
        (call $write (call $stdout) (i32.const 0) (i32.const 2) (i32.const 8))
        (call $drop (local.get $handle)))"""
    return [error, c.import_("wasi:io/error@0.2.0", c.INSTANCE + b"\0"),
            c.alias(c.TYPE, 0, "error"),
            streams, c.import_("wasi:io/streams@0.2.1", c.INSTANCE + b"\2"),
            c.alias(c.TYPE, 1, "output-stream"),
            stdout, c.import_("wasi:cli/stdout@0.2.2", c.INSTANCE + b"\4"),
            c.alias(c.FUNCTION, 2, "get-stdout"), c.alias(c.FUNCTION, 1, write),
            *heap(), c.lower(0), c.lower(1, MEMORY), c.one(c.CANONS, b"\3\3"),
            *program(body, ["$stdout (result i32)", "$write (param i32 i32 i32 i32)",
                            "$drop (param i32)"]),
            c.function(handle=c.U32), c.lift(4, 5), c.export("f", c.FUNCTION + b"\2")]


def traced(path, *options, output="/dev/null"):
    command = ["sh", "-c", f'exec "$@" >{output}', "sh",
               *h.tapvm_run(path, "1", options=["--invoke", "f"])]
    return events(launch("hostcalls", *options, argv=command))


@pytest.mark.root
def test_host_calls_have_their_interfaces_names_and_lifted_values(save):
    calls = traced(save(*writer()), "--show", "args")
    assert [(each["import_module"], each["function"], each["values"]) for each in calls] == [
        ("wasi:cli/stdout@0.2.2", "get-stdout", {"result": 1}),
        ("wasi:io/streams@0.2.1", "[method]output-stream.blocking-write-and-flush",
         {"self": 1, "contents": "hi", "result": "ok"}),
        ("wasi:io/streams@0.2.1", "[resource-drop]output-stream", {"self": 1})]
    assert not any(each.get("error") for each in calls)


@pytest.mark.root
@pytest.mark.parametrize("condition", ["ret == EIO", 'result ~ "err(last*"', "contents == hi"])
def test_a_failed_host_call_has_the_nearest_error_of_preview_1(save, condition):
    [call] = traced(save(*writer()), "--where", condition, "--show", "contents", output="/dev/full")
    assert (call["error"], call["values"]) == ("EIO", {"contents": "hi"})


@pytest.mark.root
def test_a_call_between_components_shows_its_result_and_has_no_error_number(save):
    fails = module('(module (memory (export "memory") 1) (data (i32.const 0) "\\01")'
                   '(func (export "f") (result i32) (i32.const 0)))')
    callee = c.nested(
        fails, c.instantiate_module(0), c.alias(c.CORE_FUNCTION, 0, "f"),
        c.alias(c.CORE_MEMORY, 0, "memory"), labels(b"\x6d", "closed"),
        c.export("failure", c.TYPE + b"\0"), c.define(b"\x6a\0\1" + c.index(1)),
        c.function(c.index(2)), c.lift(0, 3, MEMORY), c.export("f", c.FUNCTION + b"\0"))
    path = save(callee, c.instantiate(0), c.alias(c.FUNCTION, 0, "f"), *heap(), c.lower(0, MEMORY),
                *program('(func (export "f") (param i32) (call $callee (i32.const 8)))',
                         ["$callee (param i32)"]),
                c.function(unused=c.U32), c.lift(2, 0), c.export("f", c.FUNCTION + b"\1"))
    [call] = traced(path, "--show", "args")
    assert (call["function"], call["values"]) == ("[component-call]", {"result": "err(closed)"})
    assert "error" not in call
