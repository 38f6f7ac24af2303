"""Writes a module of two functions with the shape and tables of a Go program, to be spoiled."""

import struct

from crafting import (BLOCK, BR_IF, BR_TABLE, CALL, CODE, DATA, ELEMENTS, END, EXPORTS, FUNCTIONS,
                      GLOBALS, I32, LOCAL_GET, LOCAL_SET, NOP, PREAMBLE, RETURN, TABLES, TYPES,
                      UNREACHABLE, ZERO, body, custom, listed, number, section, signature, sized)

MEMORIES, GLOBAL_GET, GLOBAL_SET, I64_CONST, I64_STORE = 5, b"\x23", b"\x24", b"\x42", b"\x37\3\0"
FIRST_SLOT, HEADER, MODULE_DATA, INLINE_TREE, VERSION = 0x1000, 0x1100, 0x800, 0x1000, 0xa00
NONE = 0xffffffff
LOAD_SP = GLOBAL_GET + b"\0" + LOCAL_SET + b"\1"


def signed(value):
    """For numbers that are not negative."""
    return bytes([value]) if value < 64 else bytes([value & 127 | 128]) + signed(value >> 7)


def runs(*values):
    """A pc-value table with one place for each value."""
    table, previous = b"", -1
    for index, value in enumerate(values):
        if index and value == previous:
            continue
        length = next((i for i, other in enumerate(values[index:]) if other != value),
                      len(values) - index)
        change = value - previous
        table += number(2 * change if change >= 0 else -2 * change - 1) + number(length)
        previous = value
    return table + b"\0"


def go_body(labels, code):
    """`code` has an `end` after each resume block but the last."""
    dispatch = (BLOCK * (labels[-1] + 2) + LOCAL_GET + b"\0" + BR_TABLE + number(len(labels) - 1) +
                bytes(labels) + END)
    return body(LOAD_SP + dispatch + code + UNREACHABLE + END + b"\x41\1", local_count=1)


def module(version=b"go1.26.0", has_producers=True, method=b"main.(*Store).Book", caller=0,
           lines=(10, 21, 21, 12), return_place=3, labels=(0, 0, 0, 1), header=None, prefix=b"",
           traps=True, shares_name=False):
    """The method, at line 10, inlines main.load, which at line 21 calls the generic function."""
    names = b"\0".join([method, b"main.Map[int,string]", b"main.load", b""])
    tables = [b"\0", runs(0, 0, 0, 0), runs(*lines), runs(-1, 0, 0, -1), runs(0, 0), runs(30, 31)]
    at = [sum(map(len, tables[:index])) for index in range(len(tables))]

    def record(slot, name, sp, line, start_line, inline_table, tree):
        return struct.pack("<10I4B7I", slot, name, 8, 0, sp, sp, line, 3, 0, start_line, 0, 0, 0, 4,
                           0, 0, inline_table, NONE, NONE, NONE, tree)

    records = [record(0, 0, at[1], at[2], 10, at[3], 0),
               record(1, 0 if shares_name else len(method) + 1, at[4], at[5], 30, 0, NONE)]
    functions = struct.pack("<5I", 0, 20, 1, 20 + len(records[0]), 2) + b"".join(records)
    parts = [names, struct.pack("<I", 0), b"/src/store.go\0", b"".join(tables), functions]
    starts = [72 + sum(map(len, parts[:index])) for index in range(len(parts))]
    fields = dict(count=2, files=1, unused=0, **dict(zip(("names", "units", "paths", "values",
                                                          "functions"), starts)))
    pclntab = struct.pack("<I4B8Q", 0xfffffff1, 0, 0, 1, 8, *{**fields, **(header or {})}.values())
    slices = [word for start, part in zip(starts, parts)
              for word in (HEADER + start, len(part), len(part))]
    module_data = struct.pack("<41Q", HEADER, *slices, *[0] * 6, FIRST_SLOT, 0, 0, 0, VERSION,
                              VERSION + 16, *[0] * 12, INLINE_TREE)
    segments = {INLINE_TREE: struct.pack("<4I", 0, names.index(b"main.load"), caller, 20),
                HEADER: pclntab + b"".join(parts), MODULE_DATA: module_data,
                VERSION: struct.pack("<2Q", VERSION + 16, len(version)) + version}

    call = (LOCAL_GET + b"\1" + GLOBAL_SET + b"\0" + LOCAL_GET + b"\1" + I64_CONST +
            signed(FIRST_SLOT << 16 | return_place) + I64_STORE + ZERO + CALL + b"\1" + LOAD_SP +
            BR_IF + b"\1")
    bodies = [go_body(labels, prefix + NOP + call + END + ZERO + RETURN),
              go_body((0, 1), (UNREACHABLE if traps else ZERO + RETURN) + END)]
    producers = listed([sized(b"processed-by") +
                        listed([sized(b"Go cmd/compile") + sized(version)])])
    return (PREAMBLE + section(TYPES, listed([signature(1, 1)])) +
            section(FUNCTIONS, listed([b"\0", b"\0"])) +
            section(TABLES, listed([b"\x70\0" + number(FIRST_SLOT + 2)])) +
            section(MEMORIES, listed([b"\0\1"])) +
            section(GLOBALS, listed([I32 + b"\1" + ZERO + END])) +
            section(EXPORTS, listed([sized(b"book") + b"\0\0"])) +
            section(ELEMENTS, listed([b"\0\x41" + signed(FIRST_SLOT) + END + b"\2\0\1"])) +
            section(CODE, listed(bodies)) +
            section(DATA, listed([b"\0\x41" + signed(address) + END + sized(data)
                                  for address, data in segments.items()])) +
            (custom(b"producers", producers) if has_producers else b""))
