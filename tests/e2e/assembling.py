"""Assembles modules with typed references and GC, which wabt cannot.

It reads the text format with every instruction folded, takes opcodes from opcodes.def, and checks
nothing. Run as a program, it is like wat2wasm: assembling.py [SOURCE] [-o MODULE].
"""

import argparse
import ast
import re
import struct
import sys
from collections import defaultdict
from pathlib import Path

from crafting import END, PREAMBLE, custom, listed, number, section, sized

ROWS = re.findall(r'^OPCODE\((\w+), +"([\w.]+)", +(0x\w+), +(\w+),.*, +(\d+), +\w+\)',
                  (Path(__file__).resolve().parents[2] / "vm/module/opcodes.def").read_text(), re.M)
# Of two opcodes with one name, the second is the next in number.
OPCODES = {name: (int(code, 16), kind, int(size)) for _, name, code, kind, size in reversed(ROWS)}

NUMBERS = dict(i32=0x7f, i64=0x7e, f32=0x7d, f64=0x7c, v128=0x7b, i8=0x78, i16=0x77)
HEAPS = dict(zip("exn array struct i31 eq any extern func none noextern nofunc noexn".split(),
                 range(0x69, 0x75)))
SHORTHANDS = {**{f"{heap}ref": heap for heap in HEAPS}, "nullref": "none"}
KINDS = ["func", "table", "memory", "global", "tag"]
CATCHES = ["catch", "catch_ref", "catch_all", "catch_all_ref"]
SECTIONS = {"type": 1, "import": 2, "func": 3, "table": 4, "memory": 5, "tag": 13, "global": 6,
            "export": 7, "elem": 9, "count": 12, "code": 10, "data": 11}
SPACES = {"FUNCTION": "func", "ELEMENT": "elem", "TYPES": "type type", "TYPE_ELEMENT": "type elem"}


def parse(text):
    open_lists = [[]]
    for token in re.findall(r';;.*|"(?:\\.|[^"\\])*"|[()]|[^\s()]+', text):
        if token == "(":
            open_lists.append([])
        elif token == ")":
            closed = open_lists.pop()
            open_lists[-1].append(closed)
        elif not token.startswith(";;"):
            open_lists[-1].append(token)
    return open_lists[0][0]


def signed(value):
    if -64 <= value < 64:
        return bytes([value & 127])
    return bytes([value & 127 | 128]) + signed(value >> 7)


def string(token):
    return ast.literal_eval("b" + re.sub(r"\\([0-9a-f]{2})", r"\\x\1", token))


def take_name(items):
    return items.pop(0) if items and isinstance(items[0], str) and items[0][0] == "$" else None


def take(items, *keywords):
    """Removes the leading lists that start with one of these words, and returns them."""
    taken = []
    while items and isinstance(items[0], list) and items[0][0] in keywords:
        taken.append(items.pop(0))
    return taken


def named_types(declarations):
    """The (name, type) pairs of some (param …), (local …) or the like."""
    return [(name, type_) for _, *rest in declarations for name in [take_name(rest)]
            for type_ in rest]


class Assembler:
    def __init__(self, fields):
        self.names = defaultdict(list)
        self.sections = defaultdict(list)
        self.definitions, self.signatures, self.labels = [], {}, []
        for field in fields:
            for item in {"rec": field[1:], "import": field[3:]}.get(field[0], [field]):
                name = item.pop(1) if take_name(item[1:2]) else None
                self.names[item[0]].append(name)
                if item[0] == "type":
                    self.definitions.append(item[1][-1] if item[1][0] == "sub" else item[1])
        self.counts = defaultdict(int)
        for keyword, *items in sorted(fields, key=lambda field: field[0] not in ("type", "rec")):
            self.add_field(keyword, items)

    def index(self, space, token):
        return self.names[space].index(token) if token[0] == "$" else int(token, 0)

    def heap(self, token):
        return bytes([HEAPS[token]]) if token in HEAPS else signed(self.index("type", token))

    def reference(self, written):
        """Whether it can be null, and its heap type."""
        if isinstance(written, str):
            return True, self.heap(SHORTHANDS[written])
        return written[1] == "null", self.heap(written[-1])

    def value_type(self, written):
        if isinstance(written, str) and written in NUMBERS:
            return bytes([NUMBERS[written]])
        is_nullable, heap = self.reference(written)
        return (b"\x63" if is_nullable else b"\x64") + heap

    def storage(self, written):
        is_mutable = written[0] == "mut"
        return self.value_type(written[1] if is_mutable else written) + bytes([is_mutable])

    def signature(self, items):
        return b"\x60" + b"".join(
            listed([self.value_type(type_) for _, type_ in named_types(take(items, keyword))])
            for keyword in ("param", "result"))

    def defined_type(self, written):
        keyword, *items = written
        if keyword == "sub":
            supertypes = [number(self.index("type", name)) for name in items[:-1]
                          if name != "final"]
            return (b"\x4f" if "final" in items else b"\x50") + listed(supertypes) + \
                self.defined_type(items[-1])
        if keyword == "struct":
            return b"\x5f" + listed([self.storage(type_) for _, type_ in named_types(items)])
        return b"\x5e" + self.storage(items[0]) if keyword == "array" else self.signature(items)

    def type_use(self, items):
        named = take(items, "type")
        self.names["local"] = [name for name, _ in named_types(take(items[:], "param"))]
        signature = self.signature(items)
        if named:
            return self.index("type", named[0][1])
        if signature not in self.signatures:
            self.signatures[signature] = len(self.names["type"])
            self.names["type"].append(None)
            self.sections["type"].append(signature)
        return self.signatures[signature]

    def label(self, token):
        return number(self.labels[::-1].index(token) if token[0] == "$" else int(token))

    def block(self, opcode, keyword, items):
        name, results = take_name(items), take(items, "result")
        types = [self.value_type(type_) for _, type_ in named_types(results)]
        locals_ = self.names["local"]
        head = signed(self.type_use(results)) if types[1:] else b"".join(types) or b"\x40"
        self.names["local"] = locals_
        if keyword == "try_table":
            head += listed([bytes([CATCHES.index(kind)]) +
                            b"".join(number(self.index("tag", tag)) for tag in tags) +
                            self.label(label) for kind, *tags, label in take(items, *CATCHES)])
        arms = [item[1:] for item in items if item[0] in ("then", "else")]
        condition = self.code(items[:-len(arms)]) if arms else b""
        self.labels.append(name)
        inside = b"\x05".join(self.code(arm) for arm in arms or [items])
        self.labels.pop()
        return condition + opcode + head + inside + END

    def immediates(self, kind, size, items):
        if kind in ("I32", "I64"):
            half = 1 << int(kind[1:]) - 1
            return signed((int(items.pop(0), 0) + half) % (2 * half) - half)
        if kind in ("F32", "F64"):
            return struct.pack("<f" if kind == "F32" else "<d", float(items.pop(0)))
        if kind == "ACCESS":
            return bytes([size.bit_length() - 1, 0])
        if kind == "TYPE_TABLE":
            return number(self.index("type", take(items, "type")[0][1])) + b"\0"
        if kind == "TYPE_FIELD":
            type_, field = self.index("type", items.pop(0)), items.pop(0)
            self.names["field"] = [name for name, _ in named_types(self.definitions[type_][1:])]
            return number(type_) + number(self.index("field", field))
        if kind == "LABEL_CAST":
            label = self.label(items.pop(0))
            source, target = self.reference(items.pop(0)), self.reference(items.pop(0))
            return bytes([source[0] | target[0] << 1]) + label + source[1] + target[1]
        if kind in ("LABEL", "HEAP_TYPE"):
            return (self.label if kind == "LABEL" else self.heap)(items.pop(0))
        if kind == "CAST":
            return self.reference(items.pop(0))[1]
        if kind in ("NONE", "MEMORY"):
            return b"\0" * (kind == "MEMORY")
        return b"".join(number(self.index(space, items.pop(0)))
                        for space in SPACES.get(kind, kind.lower().replace("_", " ")).split())

    def instruction(self, name, *operands):
        code, kind, size = OPCODES[name]
        items = list(operands)
        code += kind == "CAST" and self.reference(items[0])[0]
        opcode = bytes([code >> 16]) + number(code & 0xffff) if code >> 16 else bytes([code])
        if kind in ("BLOCK", "CATCHES"):
            return self.block(opcode, name, items)
        immediates = self.immediates(kind, size, items)
        return self.code(items) + opcode + immediates

    def code(self, instructions):
        return b"".join(self.instruction(*instruction) for instruction in instructions)

    def add_function(self, items):
        self.sections["func"].append(number(self.type_use(items)))
        locals_ = named_types(take(items, "local"))
        self.names["local"] += [name for name, _ in locals_]
        declared = listed([b"\1" + self.value_type(type_) for _, type_ in locals_])
        self.sections["code"].append(sized(declared + self.code(items) + END))

    def element(self, items):
        if items[0] == "declare":
            return b"\3\0" + listed([number(self.index("func", name)) for name in items[2:]])
        return b"\5" + self.value_type(items[0]) + \
            listed([self.instruction(*item) + END for item in items[1:]])

    def table(self, size, type_, *initial):
        table = self.value_type(type_) + b"\0" + number(int(size))
        return b"\x40\0" + table + self.code(initial) + END if initial else table

    def add_field(self, keyword, items):
        kind = items[2][0] if keyword == "import" else keyword
        for _, name in take(items, "export"):
            self.sections["export"].append(
                sized(string(name)) + bytes([KINDS.index(kind)]) + number(self.counts[kind]))
        self.counts[kind] += 1
        if keyword == "func":
            return self.add_function(items)
        entry = {
            "type": lambda: self.defined_type(items[0]),
            "rec": lambda: b"\x4e" + listed([self.defined_type(item[1]) for item in items]),
            "import": lambda: sized(string(items[0])) + sized(string(items[1])) + b"\0" +
            number(self.type_use(items[2][1:])),
            "table": lambda: self.table(*items),
            "memory": lambda: b"\0" + number(int(items[0])),
            "tag": lambda: b"\0" + number(self.type_use(items)),
            "global": lambda: self.storage(items[0]) + self.code(items[1:]) + END,
            "elem": lambda: self.element(items),
            "data": lambda: b"\1" + sized(string(items[0])),
        }[keyword]()
        self.sections["type" if keyword == "rec" else keyword].append(entry)

    def name_map(self, space):
        return listed([number(index) + sized(name[1:].encode())
                       for index, name in enumerate(self.names[space]) if name])

    def module(self):
        contents = {name: listed(entries) for name, entries in self.sections.items() if entries}
        contents["count"] = number(len(self.sections["data"]))
        names = section(1, self.name_map("func")) + section(4, self.name_map("type"))
        return PREAMBLE + b"".join(section(code, contents[name]) for name, code in SECTIONS.items()
                                   if name in contents) + custom(b"name", names)


def assemble(text):
    return Assembler(parse(text)[1:]).module()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", nargs="?", type=argparse.FileType(), default=sys.stdin)
    parser.add_argument("-o", type=argparse.FileType("wb"), default=sys.stdout.buffer)
    options = parser.parse_args()
    options.o.write(assemble(options.source.read()))
