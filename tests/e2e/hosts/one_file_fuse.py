"""Mounts a FUSE file system on argv[1] in which every name is the file argv[2].

The kernel may cache no attributes, so stopping this process stalls whoever asks about the file.
"""

import ctypes
import errno
import os
import stat
import struct
import sys

LOOKUP, FORGET, GETATTR, OPEN, READ, RELEASE, FLUSH, INIT = 1, 2, 3, 14, 15, 18, 25, 26
INTERRUPT, BATCH_FORGET = 36, 42
ROOT, FILE = 1, 2
ASYNC_READ, KEEP_CACHE = 1, 2
HEADER_BYTES = 40


def attributes(node, size):
    mode = (stat.S_IFDIR if node == ROOT else stat.S_IFREG) | 0o755
    return struct.pack("6Q10I", node, size, 0, 0, 0, 0, 0, 0, 0, mode, 1, 0, 0, 0, 4096, 0)


def answer(opcode, node, arguments, contents):
    """None for what is not implemented."""
    if opcode == INIT:
        return struct.pack("4I2HI40x", 7, 31, 1 << 17, ASYNC_READ, 16, 12, 4096)
    if opcode == LOOKUP:
        return struct.pack("4Q2I", FILE, 0, 0, 0, 0, 0) + attributes(FILE, len(contents))
    if opcode == GETATTR:
        return bytes(16) + attributes(node, len(contents))
    if opcode == OPEN:
        return struct.pack("Q2I", 0, KEEP_CACHE, 0)
    if opcode == READ:
        offset, size = struct.unpack_from("8xQI", arguments)
        return contents[offset:offset + size]
    return b"" if opcode in (RELEASE, FLUSH) else None


def main(directory, path):
    with open(path, "rb") as file:
        contents = file.read()
    device = os.open("/dev/fuse", os.O_RDWR)
    options = f"fd={device},rootmode=40000,user_id=0,group_id=0".encode()
    assert ctypes.CDLL(None).mount(b"test", directory.encode(), b"fuse", 0, options) == 0
    print("mounted", flush=True)
    while request := os.read(device, 1 << 20):
        opcode, unique, node = struct.unpack_from("4xIQQ", request)
        if opcode not in (FORGET, BATCH_FORGET, INTERRUPT):
            body = answer(opcode, node, request[HEADER_BYTES:], contents)
            status = -errno.ENOSYS if body is None else 0
            body = body or b""
            os.write(device, struct.pack("IiQ", 16 + len(body), status, unique) + body)


main(*sys.argv[1:])
