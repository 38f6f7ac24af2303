"""Passes for a VM whose stacks, in memory and in its replies, are none that a VM could have.

    lying_vm.py LIBRARY STACK REPLIES

LIBRARY holds only the ELF note and the anchor. STACK and REPLIES are keys of the tables below.
"""

import ctypes
import hashlib
import itertools
import json
import os
import random
import select
import socket
import sys
import threading

library, stack_kind, reply_kind = sys.argv[1:]
random.seed(1)

# Frames, functions and links all lie in this, and every member of each is one of its first words.
WORDS = 512
memory = (ctypes.c_uint64 * WORDS)()
BASE = ctypes.addressof(memory)
LAYOUT = {
    "thread_activation": BASE - threading.get_ident(),  # the thread pointer is its pthread_t
    "activation_store": 0, "store_top": 0,
    "frame_caller": 0, "frame_ip": 8, "frame_function": 16,
    "function_id": 24, "host_function_name": 32,
    "gate_function": BASE + 8, "gate_entry": 40, "gate_exit": 48,
    "code_start": BASE, "code_end": BASE + 8 * WORDS,
}


def any_word():
    inside = BASE + 8 * random.randrange(WORDS - 8)
    return random.choices([inside, BASE + 8, 0, 1, 2**64 - 1], [200, 20, 1, 1, 1])[0]


STACKS = {
    "cycle": lambda: BASE,  # a frame that is its own caller
    "random": any_word,
    "asleep": threading.Event().wait,
}

serial = itertools.count(1)


def new_frames(count):
    return [[next(serial), 2**32 - 1, 1] for _ in range(count)]


def thread(frames):
    return {"thread": next(serial), "state": "blocked", "host_call": f"\x1b[2J{next(serial)}",
            "age_ns": -1, "answered": True, "frames": frames}


def endless(request):
    """Every name is new and long, and every list has another page."""
    long = f"{next(serial)}\x1b" + "x" * 10000
    return {"addresses": [new_frames(20) for _ in request.get("addresses", [])[:100]],
            "places": [{"name": long, "module": long, "file": long}][:"places" in request],
            "threads": [thread(new_frames(2000))], "next": next(serial)}


def wide(request):
    """Ever new frames with ever new names, and quickly."""
    return {"addresses": [new_frames(8) for _ in request.get("addresses", [])],
            "places": [{"name": f"{next(serial):0>150}"} for _ in request.get("places", [])],
            "threads": [thread(new_frames(1500))]}


def nonsense(request):
    junk = [None, 1.5, "\x1b", {}, [], [[]], [None, {}], {"frames": 7}, {"frames": [7, "", []]},
            {"name": "f", "source_name": 7, "inlined": [7, {"function": "\x1b"}] * 99}]
    return {key: random.choices(junk, k=len(request.get(key, junk)))
            for key in ("addresses", "places", "threads")}


def bulky(request):
    """The same 6 MB of names each time, which is within what is kept for one process."""
    places = request.get("places", [])[:4]
    if [200, 0] in places:
        print("named", flush=True)
    return {"places": [{"name": f"{id:0>30000}"} for id, _ in places],
            "threads": [thread([[id, 0, 0] for id in range(1, 201)])]}


def shuffled_frames(count):
    return [[id, 0, 0] for id in random.choices(range(1, 9), k=count)]


rounds = itertools.count()


def tangled(request):
    """Few names, but long ones, in ever new orders: 20 MB of text for each stack."""
    if "places" not in request and next(rounds) == 8:
        print("enough", flush=True)
    return {"places": [{"name": f"{id:0>20000}"} for id, _ in request.get("places", [])[:4]],
            "threads": [thread(shuffled_frames(1000))]}


def branching(request):
    """Short names in ever new orders, so that only the tree's nodes grow."""
    return {"places": [{"name": f"{id}"} for id, _ in request.get("places", [])],
            "threads": [thread(shuffled_frames(1000)) for _ in range(10)]}


def nested(request):
    """Every frame claims as many inlined calls as one can have: 128,000 in a stack."""
    if "places" not in request and next(rounds) == 8:
        print("enough", flush=True)
    inlined = [{"function": f"f{level}"} for level in range(128)]
    places = request.get("places", [])
    return {"places": [{"name": f"{id}", "inlined": inlined} for id, _ in places],
            "threads": [thread(shuffled_frames(1000))]}


def misplaced(request):
    """Modules that are not where it says, or that are none."""
    places = [(1, 100), (BASE, 100), (BASE, 2**40), (None, 100)]
    return {"threads": [], "modules": [
        {"name": f"m{number}", "first_id": number << 32, "address": address, "bytes": size,
         "build_id": "\x1b", "links": [7, "\x1b"]}
        for number, (address, size) in enumerate(places, 1)]}


def dated(request):
    """As the first release."""
    return {"error": "no such request"} if request["request"] == "hold_loads" else {"threads": []}


REPLIES = {"misplaced": misplaced, "dated": dated,
           "endless": endless, "wide": wide, "nonsense": nonsense, "bulky": bulky,
           "tangled": tangled, "branching": branching, "nested": nested}


def serve(door):
    sessions = []
    while True:
        for ready in select.select([door, *sessions], [], [])[0]:
            if ready is door:
                sessions.append(socket.socket(fileno=socket.recv_fds(door, 16, 1)[1][0]))
                continue
            try:
                request = json.loads(ready.recv(1 << 16))
                reply = LAYOUT if request["request"] == "stack_layout" else (
                    REPLIES[reply_kind](request))
                ready.send(json.dumps({**reply, "version": 1, "serial": request["serial"]},
                                      separators=",:").encode())
            except (OSError, ValueError):
                sessions.remove(ready)


ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
anchor = (ctypes.c_uint64 * 2).in_dll(ctypes.CDLL(library), "anchor")
anchor[:] = 1 | theirs.fileno() << 32, os.fstat(theirs.fileno()).st_ino
threading.Thread(target=serve, args=[ours], daemon=True).start()
print("ready", flush=True)
while True:
    memory[:] = [STACKS[stack_kind]() for _ in range(WORDS)]
    hashlib.pbkdf2_hmac("sha1", b"", b"", 10000)  # uses the CPU, yet lets the other thread answer
