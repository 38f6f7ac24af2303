"""Writes modules that are too large or too odd for the text format."""

import struct

I32, V128 = b"\x7f", b"\x7b"
PREAMBLE = b"\0asm\1\0\0\0"
TYPES, IMPORTS, FUNCTIONS, TABLES, _, GLOBALS, EXPORTS, _, ELEMENTS, CODE, DATA = range(1, 12)

UNREACHABLE, NOP, END, BR, RETURN, DROP = b"\x00", b"\x01", b"\x0b", b"\x0c", b"\x0f", b"\x1a"
BLOCK, LOOP, IF, ZERO = b"\x02\x40", b"\x03\x40", b"\x04\x40", b"\x41\x00"
BR_IF, BR_TABLE, CALL, LOCAL_GET, LOCAL_SET = b"\x0d", b"\x0e", b"\x10", b"\x20", b"\x21"


def number(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + number(value >> 7)


def sized(data):
    return number(len(data)) + data


def listed(items):
    return number(len(items)) + b"".join(items)


def repeated(item, count):
    return number(count) + item * count


def section(identifier, contents):
    return bytes([identifier]) + sized(contents)


def signature(parameters=0, results=0):
    return b"\x60" + repeated(I32, parameters) + repeated(I32, results)


def body(code, local_count=0, local_type=I32):
    return sized(b"\x01" + number(local_count) + local_type + code + END)


def program(*bodies, types=(), tables=b"\0"):
    """Function 0 is `_start`, and all have type 0, which takes and gives nothing."""
    return (PREAMBLE + section(TYPES, listed([signature(), *types])) +
            section(FUNCTIONS, repeated(b"\0", len(bodies))) + section(TABLES, tables) +
            section(EXPORTS, listed([sized(b"_start") + b"\0\0"])) + section(CODE, listed(bodies)))


def custom(name, contents):
    return section(0, sized(name) + contents)


def with_length(data):
    return struct.pack("<I", len(data)) + data


ROWS = b"\2\2\1" + b"\2\x10\0\1\1"  # line 1, for the addresses 2 to 17


def line_table(directory, files=1, rows=ROWS):
    header = (bytes([1, 1, 1, 251, 14, 13, 0, 1, 1, 1, 1, 0, 0, 0, 1, 0, 0, 1]) + directory +
              b"\0\0" + b"f\0\1\0\0" * files + b"\0")
    return custom(b".debug_line", with_length(b"\4\0" + with_length(header) + rows))


def with_dwarf(module, directory, files=1, units=1, abbreviations=1):
    """DWARF 4 in which function 0 comes from line 1 of the file "f" in that directory."""
    # A unit with a line table and a range of addresses. Its abbreviation is the table's last.
    table = b"".join(number(code + 1) + b"\x11\0\x10\x17\x11\1\x12\6\0\0"
                     for code in range(abbreviations))
    unit = struct.pack("<HIB", 4, 0, 4) + number(abbreviations) + struct.pack("<III", 0, 1, 20)
    return (module + custom(b".debug_abbrev", table + b"\0") +
            custom(b".debug_info", with_length(unit) * units) + line_table(directory, files))


def name_section(functions, module=b""):
    entries = [number(index) + sized(name) for index, name in enumerate(functions)]
    return custom(b"name", (section(0, sized(module)) if module else b"") +
                  section(1, listed(entries)))
