"""A component that makes whichever calls of WASI 0.2 a test sends it, over its standard streams.

A request is a piece of memory: a function's number, its flat arguments, and what they point to.
The reply is that memory after the call. The test's side does the canonical ABI, so that
`puppet.get_arguments()` gives a list of strings, and a handle has its resource's methods.
"""

import fcntl
import functools
import re
import struct
import subprocess
import termios
from collections import namedtuple
from pathlib import Path

import pytest

import crafting_components as c
import harness as h
from crafting import listed, number, section
from wasi_world import WORLD

# `members` are pairs of a label and a type. A named type, or a handle, has a `name`.
Type = namedtuple("Type", "kind members name", defaults=((), None))
Function = namedtuple("Function", "interface name parameters result")
PRIMITIVES = {"bool": (0x7f, 1), "u8": (0x7d, 1), "u16": (0x7b, 2), "u32": (0x79, 4),
              "u64": (0x77, 8), "string": (0x73, 8)}
CODES = {"record": 0x72, "variant": 0x71, "list": 0x70, "tuple": 0x6f, "flags": 0x6e, "enum": 0x6d,
         "option": 0x6b, "result": 0x6a, "own": 0x69, "borrow": 0x68}
CASES, FIELDS = ("variant", "enum", "option", "result"), ("record", "tuple")
BASE, SLOTS, RESULT_SIZE = 1024, 17, 128

TYPES, HOMES, FUNCTIONS = {}, {}, {}


def read_types(words):
    """Up to a closing bracket, as pairs of a label and a type."""
    members = []
    while words and (word := words.pop(0)) != ")":
        label, _, word = word.rpartition("=")
        if word in ("enum(", "flags("):
            labels = tuple((each, None) for each in iter(lambda: words.pop(0), ")"))
            members.append((label, Type(word[:-1], labels)))
        elif word.endswith("("):
            members.append((label, Type(word[:-1], read_types(words))))
        elif word.startswith("&"):
            members.append((label, Type("borrow", name=word[1:])))
        elif word in PRIMITIVES or word in TYPES:
            members.append((label, TYPES.get(word, Type(word))))
        else:
            members.append((word, None))
    return tuple(members)


def types_in(text):
    return [each for _, each in read_types(re.findall(r"[^\s()]+\(?|\)", text))]


def read_line(interface, line):
    word, _, rest = line.strip().partition(" ")
    if word == "resource":
        TYPES[rest], HOMES[rest] = Type("own", name=rest), interface
        FUNCTIONS[f"{rest}.drop"] = Function(None, rest, [TYPES[rest]], None)
    elif rest.startswith("="):
        TYPES[word], HOMES[word] = types_in(rest[1:])[0]._replace(name=word), interface
    elif word:
        resource, _, _ = word.rpartition(".")
        parameters, _, result = rest.partition("->")
        name = re.sub(r"(.*)!new$", r"[constructor]\1", "[method]" * bool(resource) + word[:-1])
        FUNCTIONS[word[:-1]] = Function(interface, re.sub(r"(.*)!", r"[static]\1.", name),
                                        types_in(f"&{resource} " * bool(resource) + parameters),
                                        next(iter(types_in(result)), None))


for _interface, _text in WORLD.items():
    for _line in _text.splitlines():
        read_line(_interface, _line)


# The canonical ABI.

def parts(type_):
    return [None] * (type_.kind == "option") + [each for _, each in type_.members]


def align(offset, alignment):
    return -(-offset // alignment) * alignment


def layout(type_):
    """Size, alignment, and the offset of each part."""
    if type_ is None:
        return 0, 1, []
    if type_.kind in FIELDS + CASES:
        inner = [layout(each) for each in parts(type_)]
        alignment, offsets, end = max(each[1] for each in inner), [], 0
        for size, own_alignment, _ in inner:
            offsets.append(alignment if type_.kind in CASES else align(end, own_alignment))
            end = max(end, offsets[-1] + size)
        return align(end, alignment), alignment, offsets
    if type_.kind in ("string", "list"):
        return 8, 4, []
    size = {"flags": 1, "own": 4, "borrow": 4}.get(type_.kind) or PRIMITIVES[type_.kind][1]
    return size, size, []


def flatten(type_):
    if type_ is None:
        return []
    if type_.kind in FIELDS:
        return [core for each in parts(type_) for core in flatten(each)]
    if type_.kind in CASES:
        cases = [flatten(each) for each in parts(type_)]
        return ["i32"] + [max(each[i] for each in cases if i < len(each))
                          for i in range(max(map(len, cases)))]
    return {"string": ["i32"] * 2, "list": ["i32"] * 2, "u64": ["i64"]}.get(type_.kind, ["i32"])


def case_of(type_, value):
    """An option is None or its payload. Another case is a label, or a label and a payload."""
    if type_.kind == "option":
        return int(value is not None), value
    label, payload = (value, None) if isinstance(value, str) else value
    labels = ["ok", "err"] if type_.kind == "result" else [each for each, _ in type_.members]
    return labels.index(label), payload


def lower(type_, value, memory):
    """Gives flat values, and appends to `memory` what they point to."""
    if type_ is None:
        return []
    if type_.kind in FIELDS:
        return [core for each in zip(parts(type_), value) for core in lower(*each, memory)]
    if type_.kind in CASES:
        case, payload = case_of(type_, value)
        flat = [case] + lower(parts(type_)[case], payload, memory)
        return flat + [0] * (len(flatten(type_)) - len(flat))
    if type_.kind == "flags":
        return [sum(1 << case_of(type_, label)[0] for label in value.split())]
    if type_.kind not in ("string", "list"):
        return [int(value)]
    value = value.encode() if isinstance(value, str) else value
    data = value if isinstance(value, bytes) else b"".join(
        stored(parts(type_)[0], each, memory) for each in value)
    memory += bytes(-len(memory) % 8) + data
    return [BASE + len(memory) - len(data), len(value)]


def stored(type_, value, memory):
    size, _, offsets = layout(type_)
    if type_ and type_.kind in CASES:
        case, payload = case_of(type_, value)
        data = bytes([case]).ljust(offsets[0], b"\0") + stored(parts(type_)[case], payload, memory)
    elif type_ and type_.kind in FIELDS:
        data = b""
        for offset, part, each in zip(offsets, parts(type_), value):
            data = data.ljust(offset, b"\0") + stored(part, each, memory)
    else:
        flat = lower(type_, value, memory)
        data = b"".join(each.to_bytes(size // len(flat), "little") for each in flat)
    return data.ljust(size, b"\0")


class Failure(Exception):
    """The `err` of a result. Its arguments are the case and any payload."""


def load(type_, memory, at, puppet):
    if type_ is None:
        return None
    size, _, offsets = layout(type_)
    if type_.kind in FIELDS:
        return tuple(load(part, memory, at + offset, puppet)
                     for part, offset in zip(parts(type_), offsets))
    if type_.kind in CASES:
        payload = load(parts(type_)[memory[at]], memory, at + offsets[0], puppet)
        if type_.kind == "result" and memory[at]:
            raise Failure(*payload) if isinstance(payload, tuple) else Failure(payload)
        if type_.kind in ("option", "result"):
            return payload
        label = type_.members[memory[at]][0]
        return label if payload is None else (label, payload)
    if type_.kind in ("string", "list"):
        address, count = struct.unpack_from("<II", memory, at)
        data = memory[address - BASE:][:count]
        if type_.kind == "string" or parts(type_)[0].kind == "u8":
            return data.decode() if type_.kind == "string" else data
        item = parts(type_)[0]
        return [load(item, memory, address - BASE + i * layout(item)[0], puppet)
                for i in range(count)]
    value = int.from_bytes(memory[at:at + size], "little")
    if type_.kind == "flags":
        return " ".join(label for i, (label, _) in enumerate(type_.members) if value >> i & 1)
    return Handle(puppet, type_.name, value) if type_.kind == "own" else value


# The component.

def instance_type(interface, outer_indices):
    """`outer_indices` has the component's index for each name of an earlier interface."""
    declarations, indices, count = [], {}, 0

    def declare(encoded):
        nonlocal count
        declarations.append(encoded)
        count += 1
        return count - 1

    def named(name):
        if name not in indices:
            indices[name] = declare(b"\2\3\2\1" + number(outer_indices[name]))
        return indices[name]

    def maybe(type_):
        return b"\1" + refer(type_) if type_ else b"\0"

    def define(type_):
        kind, members = type_.kind, type_.members
        if kind in ("own", "borrow"):
            body = number(named(type_.name))
        elif kind in ("list", "option", "result"):
            body = b"".join((maybe if kind == "result" else refer)(each) for _, each in members)
        else:
            body = listed([(b"" if kind == "tuple" else c.name(label))
                           + (maybe(each) + b"\0" if kind == "variant" else refer(each) if each
                              else b"") for label, each in members])
        return declare(bytes([1, CODES[kind]]) + body)

    def refer(type_):
        if type_.kind in PRIMITIVES:
            return bytes([PRIMITIVES[type_.kind][0]])
        is_named = type_.name and type_.kind not in ("own", "borrow")
        return c.index(named(type_.name) if is_named else define(type_))

    for name in (each for each in TYPES if HOMES[each] == interface):
        bound = c.ANY_RESOURCE if TYPES[name].kind == "own" else c.equal_to(define(TYPES[name]))
        indices[name] = declare(b"\4\0" + c.name(name.partition("#")[0]) + bound)
    for function in (each for each in FUNCTIONS.values() if each.interface == interface):
        parameters = {f"p{i}" if i else "self": refer(each)
                      for i, each in enumerate(function.parameters)}
        result = b"\0" + refer(function.result) if function.result else b"\1\0"
        at = declare(b"\1\x40" + c.labelled(parameters) + result)
        declarations.append(b"\4\0" + c.name(function.name) + c.FUNCTION + number(at))
    return c.define(b"\x42" + listed(declarations))


ALLOCATOR = """(module (memory (export "memory") 64) (data (i32.const 0x3ff000) "image")
  (global $top (export "top") (mut i32) (i32.const 0))
  (func (export "realloc") (param i32 i32 i32 i32) (result i32) (local $at i32)
    (local.set $at (i32.and (i32.add (global.get $top) (i32.sub (local.get 2) (i32.const 1)))
                            (i32.sub (i32.const 0) (local.get 2))))
    (global.set $top (i32.add (local.get $at) (local.get 3)))
    (local.get $at)))"""

# Address 0 holds the size of a message, and 16 the results of the puppet's own calls.
LOOP = f"""
  (func $receive (param $stream i32) (param $at i32) (param $size i32) (result i32)
    (local.set $size (i32.add (local.get $at) (local.get $size)))
    (global.set $top (local.get $at))
    (loop $more
      (call $input-stream.blocking-read (local.get $stream)
        (i64.extend_i32_u (i32.sub (local.get $size) (global.get $top))) (i32.const 16))
      (if (i32.load8_u (i32.const 16)) (then (return (i32.const 0))))
      (br_if $more (i32.lt_u (global.get $top) (local.get $size))))
    (i32.const 1))
  (func (export "run") (result i32) (local $in i32) (local $out i32)
    (local.set $in (call $get-stdin)) (local.set $out (call $get-stdout))
    (loop $next
      (if (call $receive (local.get $in) (i32.const 0) (i32.const 4)) (then
        (drop (call $receive (local.get $in) (i32.const {BASE}) (i32.load (i32.const 0))))
        (call_indirect (i32.load (i32.const {BASE})))
        (i32.store (i32.const {BASE - 4}) (i32.sub (global.get $top) (i32.const {BASE})))
        (call $output-stream.blocking-write-and-flush (local.get $out) (i32.const {BASE - 4})
          (i32.sub (global.get $top) (i32.const {BASE - 4})) (i32.const 16))
        (br $next))))
    (i32.const 0))"""
RESULT = 8 * (1 + SLOTS)


def core_type(function):
    parameters = [core for each in function.parameters for core in flatten(each)]
    results = flatten(function.result)
    return (parameters + ["i32"], []) if len(results) > 1 else (parameters, results)


def caller_of(key):
    parameters, results = core_type(FUNCTIONS[key])
    arguments = [f"({core}.load (i32.const {BASE + 8 + 8 * i}))"
                 for i, core in enumerate(parameters)]
    if len(flatten(FUNCTIONS[key].result)) > 1:
        arguments[-1] = f"(i32.const {BASE + RESULT})"
    call = f"(call ${key} {' '.join(arguments)})"
    store = f"({results[0]}.store (i32.const {BASE + RESULT}) {call})" if results else call
    return f"(func $do-{key} {store})"


def main_module(name, keys, code):
    imports = [f'(import "wasi" "{key}" (func ${key} (param {" ".join(parameters)})'
               f' (result {" ".join(results)})))'
               for key in keys for parameters, results in [core_type(FUNCTIONS[key])]]
    return h.wat(f"""(module {" ".join(imports)}
        (import "heap" "memory" (memory 1)) (import "heap" "top" (global $top (mut i32)))
        {code})""", name)


def component_file(name, code):
    """`code` is a module's text. It exports `run` or `handle`, and calls FUNCTIONS by key."""
    used = set(re.findall(r"\(call \$([^\s()]+)", code))
    keys = [key for key in FUNCTIONS if key in used]
    definitions, indices, types = [], {}, 0
    for position, interface in enumerate(WORLD):
        definitions += [instance_type(interface, indices),
                        c.import_(interface, c.INSTANCE + number(types))]
        types += 1
        for each in (each for each in TYPES if HOMES[each] == interface):
            definitions.append(c.alias(c.TYPE, position, each.partition("#")[0]))
            indices[each], types = types, types + 1
    main = main_module(name, keys, code)
    definitions += [section(c.MODULES, h.wat(ALLOCATOR, "allocator").read_bytes()),
                    section(c.MODULES, main.read_bytes()), c.instantiate_module(0),
                    c.alias(c.CORE_MEMORY, 0, "memory"), c.alias(c.CORE_FUNCTION, 0, "realloc")]
    functions = 0
    for function in (FUNCTIONS[key] for key in keys):
        if function.interface:
            instance = list(WORLD).index(function.interface)
            definitions += [c.alias(c.FUNCTION, instance, function.name),
                            c.lower(functions, b"\3\0", b"\4\0")]
            functions += 1
        else:
            definitions.append(c.one(c.CANONS, b"\3" + number(indices[function.name])))
    if '(export "handle")' in code:
        interface, export = "wasi:http/incoming-handler@0.2.3", "handle"
        signature = [c.own(indices["incoming-request"]), c.own(indices["response-outparam"]),
                     c.function(request=c.index(types), response=c.index(types + 1))]
    else:
        interface, export = "wasi:cli/run@0.2.0", "run"
        signature = [c.define(b"\x6a\0\0"), c.function(c.index(types))]
    lowered = {key: b"\0" + number(1 + i) for i, key in enumerate(keys)}
    definitions += [
        c.one(c.CORE_INSTANCES, b"\1" + c.labelled(lowered)),
        c.instantiate_module(1, heap=0, wasi=1), c.alias(c.CORE_FUNCTION, 2, export),
        *signature, c.lift(1 + len(keys), types + len(signature) - 1),
        c.one(c.INSTANCES, b"\1\1\0" + c.name(export) + c.FUNCTION + number(functions)),
        c.export(interface, c.INSTANCE + number(len(WORLD)))]
    path, contents = main.with_name(f"{name}-component.wasm"), c.component(*definitions)
    with h.alone_in(path.parent):
        if not path.exists() or path.read_bytes() != contents:
            path.write_bytes(contents)
    return path


@functools.cache
def puppet_file():
    return component_file("puppet", f"""
        (table funcref (elem {" ".join(f"$do-{key}" for key in FUNCTIONS)}))
        {" ".join(map(caller_of, FUNCTIONS))} {LOOP}""")


# The test's side.

class Handle:
    def __init__(self, puppet, resource, index):
        self.puppet, self.resource, self.index = puppet, resource, index

    def __int__(self):
        return self.index

    def __getattr__(self, name):
        return functools.partial(self.puppet.call, f"{self.resource}.{name}", self)


class Puppet:
    started = []

    def __init__(self, *options, arguments=(), prefix=(), program=h.TAPVM, **popen):
        _, *words = h.tapvm_run(puppet_file(), *arguments, options=options)
        self.process = h.start([*prefix, program, *words], stdout=subprocess.PIPE, **popen)
        Puppet.started.append(self)

    def begin(self, name, *values):
        """Starts a call, and gives a function that waits for its result."""
        key = name.replace("_", "-")
        function, memory = FUNCTIONS[key], bytearray(RESULT + RESULT_SIZE)
        assert len(values) == len(function.parameters)
        flat = [core for each in zip(function.parameters, values) for core in lower(*each, memory)]
        struct.pack_into(f"<{1 + len(flat)}Q", memory, 0, list(FUNCTIONS).index(key), *flat)
        self.process.send(struct.pack("<I", len(memory)) + memory)

        def finish():
            size = self.process.popen.stdout.read(4)
            assert size, f"it ended in {key}: {self.process.wait(status=None)!r}"
            reply = self.process.popen.stdout.read(int.from_bytes(size, "little"))
            return load(function.result, reply, RESULT, self)
        return finish

    def call(self, name, *values):
        return self.begin(name, *values)()

    def wait_until_blocked(self):
        """Until it has taken the whole of a request, and sleeps."""
        def is_blocked():
            unread = fcntl.ioctl(self.process.popen.stdin, termios.FIONREAD, bytes(4))
            state = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(") ")[2][0]
            return not any(unread) and state == "S"
        self.process.wait_until(is_blocked, "a wait")

    def __getattr__(self, name):
        return functools.partial(self.call, name)


@pytest.fixture(autouse=True)
def clean_ends():
    """A puppet that still runs after its test must end well, with all the handles that it holds."""
    yield
    running = [each.process for each in Puppet.started if each.process.returncode is None]
    Puppet.started.clear()
    for process in running:
        process.close_input()
        process.wait()


def failure_of(function, *arguments):
    """The case of the error that a call gives, or None."""
    try:
        function(*arguments)
    except Failure as failure:
        return failure.args[0]
    return None
