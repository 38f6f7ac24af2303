"""Takes modules apart and strips them, and writes source maps."""

import json

import crafting as c
import harness as h

# Each byte of input calls `hot_loop`; a "!" traps two inlined calls deep.
SOURCE = r"""
#include <unistd.h>
#include <stdlib.h>
volatile unsigned sum;
static inline unsigned mix(unsigned x) { return x * 2654435761u + 7; }
static inline void insist(int good) { if (!good) __builtin_trap(); }
__attribute__((noinline)) void hot_loop(unsigned count) {
    for (unsigned i = 0; i < count; i++)
        sum = mix(sum);
}
__attribute__((noinline)) void handle(char byte) {
    insist(byte != '!');
    if (byte == 'm')
        sum = __builtin_wasm_memory_grow(0, 1);
    hot_loop(byte == 'L' ? 200000000 : 3);
}
int main(void) {
    char byte;
    while (write(1, "ready\n", 6), read(0, &byte, 1) == 1)
        handle(byte);
}
"""
BUILD_ID = "0123456789abcdef"


def unstripped(source=SOURCE):
    return h.c(source, name="app").read_bytes()


def read_number(data, at):
    value = shift = 0
    while True:
        value, shift, at = value | (data[at] & 127) << shift, shift + 7, at + 1
        if data[at - 1] < 128:
            return value, at


def sections(module):
    """Each as (a custom one's name or else its id, all its bytes)."""
    at = len(c.PREAMBLE)
    while at < len(module):
        size, start = read_number(module, at + 1)
        key = module[at]
        if key == 0:
            length, name = read_number(module, start)
            key = module[name:name + length].decode()
        yield key, module[at:start + size]
        at = start + size


def keep(module, is_kept):
    return c.PREAMBLE + b"".join(data for key, data in sections(module) if is_kept(key))


def strip(module):
    return keep(module, lambda key: isinstance(key, int))


def debug_file(module):
    return keep(module, lambda key: isinstance(key, str))


def with_id(module, text=BUILD_ID):
    """In front, so that the code moves."""
    return c.PREAMBLE + c.custom(b"build_id", c.sized(bytes.fromhex(text))) + module[8:]


def linked(module, url, section=b"external_debug_info"):
    return module + c.custom(section, c.sized(str(url).encode()))


def vlq(value):
    digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"
    value, text = abs(value) << 1 | (value < 0), ""
    while value >= 32:
        value, text = value >> 5, text + digits[value & 31 | 32]
    return text + digits[value]


def source_map(lines, **members):
    """`lines` has the line of "main.ts" for each offset, or None for code with no source."""
    segments, last_offset, last_line = [], 0, 1
    for offset, line in sorted(lines.items()):
        segments.append(vlq(offset - last_offset) + (f"A{vlq(line - last_line)}A" if line else ""))
        last_offset, last_line = offset, line or last_line
    return json.dumps({"version": 3, "sources": ["main.ts"], "mappings": ",".join(segments),
                       **members}).encode()


def put(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return path
