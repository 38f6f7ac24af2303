"""Writes modules that are too large or too odd for the text format."""

I32 = b"\x7f"
PREAMBLE = b"\0asm\1\0\0\0"
TYPES, IMPORTS, FUNCTIONS, TABLES, _, GLOBALS, EXPORTS, _, ELEMENTS, CODE, DATA = range(1, 12)

NOP, END, BR, RETURN = b"\x01", b"\x0b", b"\x0c", b"\x0f"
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


def body(code, local_count=0):
    return sized(b"\x01" + number(local_count) + I32 + code + END)


def program(*bodies, types=(), tables=b"\0"):
    """Function 0 is `_start`, and all have type 0, which takes and gives nothing."""
    return (PREAMBLE + section(TYPES, listed([signature(), *types])) +
            section(FUNCTIONS, repeated(b"\0", len(bodies))) + section(TABLES, tables) +
            section(EXPORTS, listed([sized(b"_start") + b"\0\0"])) + section(CODE, listed(bodies)))


def name_section(functions, module=b""):
    entries = [number(index) + sized(name) for index, name in enumerate(functions)]
    return section(0, sized(b"name") + (section(0, sized(module)) if module else b"") +
                   section(1, listed(entries)))
