"""A process that passes for a VM, and lies on its control channel: liar.py LIBRARY MANNER.

The library, built from hosts/lies.c, has the anchor and the probes. It ends with its input.
"""

import ctypes
import itertools
import json
import os
import random
import re
import socket
import sys
import threading
import time
from pathlib import Path

LAYOUT = re.findall(r"^ +X\((\w+)\)",
                    (Path(__file__).parents[2] / "vm/stack_layout.h").read_text(),
                    re.MULTILINE)
serials = itertools.count(1)


def name(size=40):
    return f'"\\\n\x1b[2J\u202e漢{next(serials)}'.ljust(size, "<")


def frames(count):
    return [[next(serials), 2**32 - 1, 1] for _ in range(count)]


def endless_reply(request):
    """Has the right form, but no list ends and no name or id repeats."""
    thread = {"thread": next(serials), "state": "running", "host_call": name(), "answered": True,
              "import_module": name(), "age_ns": 2**63 - 1, "frames": frames(1100),
              "goroutine": -1,
              "wait": {"address": -next(serials), "bytes": -1, "expected": -1, "timeout_ns": "x"}}
    group = {"ids": [-1] * 500, "state": name(), "frames": frames(1100), "created_by": frames(2)}
    symbol = {"name": name(16000), "module": name(), "file": name(4000), "line": -1}
    return {
        # With offsets of 0, a thread's own pointer makes a stack that is a ring.
        "stack_layout": dict.fromkeys(LAYOUT, 0),
        "stacks": {"since": 1, "threads": [thread], "next": next(serials)},
        "goroutines": {"answered": True, "groups": [group], "pause_ns": -1, "next": next(serials)},
        "symbols": {"places": [symbol]},
        "locate": {"addresses": [frames(1000)]},
        "modules": {"modules": [{"name": name(500)} for _ in range(150)], "next": next(serials)},
        "perf_map": {"path": name(16000)},
    }.get(request["request"], {
        "release": name(16000), "pid": -1, "modules": 2**63 - 1, "engine_count": -1, "bit": -1,
        "sequence": -1, "threads_behind": 0, "functions": 0, "warnings": [name(4000)] * 4})


def scrambled(value, chance):
    if chance.random() < 0.2:
        return chance.choice([None, -1, 2**63 - 1, -2**63, 0.5, "", name(), [], {}, [[[]]], True])
    if isinstance(value, dict):
        return {key: scrambled(item, chance) for key, item in value.items() if key != "next"}
    if isinstance(value, list):
        return [scrambled(item, chance) for item in value[:20]]
    return value


def send(session, request, reply):
    """It always claims to count, since tapstat rightly waits a minute for that."""
    envelope = {"version": 1, "serial": request["serial"], "counting": True}
    session.send(json.dumps({**(reply if isinstance(reply, dict) else {}), **envelope}).encode())


def endless(session, request, _):
    send(session, request, endless_reply(request))


def malformed(session, request, chance):
    if chance.random() < 0.9:
        return send(session, request, scrambled(endless_reply(request), chance))
    packet = chance.choice([b"", b"\xff", b"[" * 100_000, b" " * 140_000, b'{"version": 2}',
                            json.dumps({"version": 1, "error": name(60_000)}).encode()])
    socket.send_fds(session, [packet], [session.fileno()] * 100)


def stalling(session, *_):
    """Keeps sending replies, but never the one that is awaited."""
    while True:
        session.send(b'{"version": 1, "serial": -1}')
        time.sleep(0.01)


def serve(session, manner, seed):
    chance = random.Random(seed)
    try:
        while packet := session.recv(1 << 16):
            manner(session, json.loads(packet), chance)
    except ConnectionError:
        pass


def in_background(function, *arguments):
    threading.Thread(target=function, args=arguments, daemon=True).start()


def admit(door, manner):
    for seed in itertools.count():
        [session] = socket.recv_fds(door, 16, 1)[1]
        in_background(serve, socket.socket(fileno=session), manner, seed)


def main(library, manner):
    door, tracers_door = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    inode = ctypes.c_uint64(os.fstat(tracers_door.fileno()).st_ino)
    in_background(ctypes.CDLL(library).lie_for_ever, tracers_door.fileno(), inode)
    in_background(admit, door, manner)
    sys.stdin.read()


if __name__ == "__main__":
    main(sys.argv[1], globals()[sys.argv[2]])
