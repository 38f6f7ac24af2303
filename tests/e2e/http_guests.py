"""Components for `tapvm serve`, and a server that runs one."""

import functools
import http.client
import signal
import socket

import harness as h
from wasi_puppet import component_file

# Results go to address 16, and lists to the heap from 4096.
COMMON = """
  (data (i32.const 256) "hello\\n")
  (global $response (mut i32) (i32.const 0))
  (global $body (mut i32) (i32.const 0))
  (global $stream (mut i32) (i32.const 0))
  (func $prepare (param $headers i32)
    (global.set $response (call $outgoing-response!new (local.get $headers)))
    (call $outgoing-response.body (global.get $response) (i32.const 16))
    (global.set $body (i32.load (i32.const 20)))
    (call $outgoing-body.write (global.get $body) (i32.const 16))
    (global.set $stream (i32.load (i32.const 20))))
  (func $set (param $out i32) (param $is_error i32) (param $value i32)
    (call $response-outparam!set (local.get $out) (local.get $is_error) (local.get $value)
      (i32.const 0) (i64.const 0) (i32.const 0) (i32.const 0) (i32.const 0) (i32.const 0)))
  (func $respond (param $out i32) (param $headers i32)
    (call $prepare (local.get $headers))
    (call $set (local.get $out) (i32.const 0) (global.get $response)))
  (func $write (param $at i32) (param $size i32)
    (call $output-stream.check-write (global.get $stream) (i32.const 16))
    (call $output-stream.write (global.get $stream) (local.get $at) (local.get $size)
      (i32.const 16)))
  (func $finish_with (param $trailers i32)
    (call $output-stream.drop (global.get $stream))
    (call $outgoing-body!finish (global.get $body) (i32.ne (local.get $trailers) (i32.const 0))
      (local.get $trailers) (i32.const 16)))
  (func $finish (call $finish_with (i32.const 0)))
  (func $hello (param $out i32)
    (call $respond (local.get $out) (call $fields!new))
    (call $write (i32.const 256) (i32.const 6))
    (call $finish))"""

HELPERS = """
  (global $request (mut i32) (i32.const 0))
  (global $input (mut i32) (i32.const 0))
  (global $incoming (mut i32) (i32.const 0))
  (func $flush (param $at i32) (param $size i32)
    (call $output-stream.blocking-write-and-flush (global.get $stream) (local.get $at)
      (local.get $size) (i32.const 16)))
  (func $headers (result i32) (call $fields.clone (call $incoming-request.headers
    (global.get $request))))
  (func $open_input
    (call $incoming-request.consume (global.get $request) (i32.const 16))
    (global.set $incoming (i32.load (i32.const 20)))
    (call $incoming-body.stream (global.get $incoming) (i32.const 16))
    (global.set $input (i32.load (i32.const 20))))
  ;; The bytes are at 4096. It gives 0 at the end, and traps if the body fails.
  (func $read (result i32)
    (global.set $top (i32.const 4096))
    (call $input-stream.blocking-read (global.get $input) (i64.const 65536) (i32.const 16))
    (if (i32.load8_u (i32.const 16))
      (then (if (i32.load8_u (i32.const 20)) (then (return (i32.const 0)))) (unreachable)))
    (i32.load (i32.const 24)))"""

BEGIN = "(call $respond (local.get $out) (call $fields!new))"
GREET = "(call $flush (i32.const 256) (i32.const 6))"

# The first three letters of a path choose what the guest does.
ROUTES = {
    "hello": "(call $hello (local.get $out))",
    # The request's headers, body and trailers.
    "echo": """(call $respond (local.get $out) (call $headers)) (call $open_input)
        (loop $more (if (local.tee $n (call $read))
          (then (call $flush (i32.const 4096) (local.get $n)) (br $more))))
        (call $input-stream.drop (global.get $input))
        (call $future-trailers.get (call $incoming-body!finish (global.get $incoming))
          (i32.const 16))
        (call $finish_with (select (i32.load (i32.const 44)) (i32.const 0)
          (i32.load8_u (i32.const 40))))""",
    # The authority and the path with its query.
    "url": f"""{BEGIN} (call $incoming-request.authority (global.get $request) (i32.const 64))
        (call $write (i32.load (i32.const 68)) (i32.load (i32.const 72)))
        (call $write (local.get $path) (local.get $size)) (call $finish)""",
    # The size of the body, in four bytes.
    "size": f"""{BEGIN} (call $open_input)
        (loop $more (i32.store (i32.const 64) (i32.add (i32.load (i32.const 64))
          (local.tee $n (call $read)))) (br_if $more (local.get $n)))
        (call $write (i32.const 64) (i32.const 4)) (call $finish)""",
    # What it finds of earlier requests in its data, its memory and a new page; it then spoils them.
    "fresh": f"""{BEGIN} (call $write (i32.const 256) (i32.const 6))
        (i32.store (i32.const 64) (memory.grow (i32.const 1)))
        (call $write (i32.const 64) (i32.const 1))
        (call $write (i32.const 0x3ff000) (i32.const 6))
        (call $write (i32.const 0x100000) (i32.const 1))
        (call $write (i32.const 0x400000) (i32.const 1))
        (i32.store (i32.const 256) (i32.const -1)) (i32.store (i32.const 0x100000) (i32.const -1))
        (i32.store (i32.const 0x400000) (i32.const -1))
        (i64.store (i32.const 0x3ff000) (i64.const -1)) (call $finish)""",
    "past": "(drop (i32.load (i32.const 0x400000))) (call $hello (local.get $out))",
    "endless": f"""{BEGIN} (loop $more (call $flush (i32.const 4096) (i32.const 65536))
        (br_if $more (i32.eqz (i32.load8_u (i32.const 16)))))""",
    "flood": f"{BEGIN} (call $write (i32.const 4096) (i32.const 60000)) (call $finish)",
    "trap": "(unreachable)",
    "spin": "(loop $more (br $more))",
    "sleep": "(call $pollable.block (call $subscribe-duration (i64.const 3600000000000)))",
    "grow": """(loop $more (br_if $more (i32.ne (memory.grow (i32.const 16)) (i32.const -1))))
        (unreachable)""",
    "nothing": "",
    "error": "(call $set (local.get $out) (i32.const 1) (i32.const 15))",
    "unfinished": f"{BEGIN} (call $write (i32.const 256) (i32.const 6))",
    "late": f"{BEGIN} {GREET} (unreachable)",
    "stall": f"""{BEGIN} {GREET}
        (call $pollable.block (call $subscribe-duration (i64.const 3600000000000)))""",
    "cached": f"""(call $prepare (call $fields!new))
        (drop (call $outgoing-response.set-status-code (global.get $response) (i32.const 304)))
        (call $set (local.get $out) (i32.const 0) (global.get $response)) {GREET} (call $finish)""",
    "after": "(call $hello (local.get $out)) (loop $more (br $more))",
    # A Content-Length that is the request's, with six bytes.
    "length": """(call $respond (local.get $out) (call $headers))
        (call $write (i32.const 256) (i32.const 6)) (call $finish)""",
}


@functools.cache
def minimal_handler():
    return component_file("minimal", COMMON + """
        (func (export "handle") (param i32 i32) (call $hello (local.get 1)))""")


@functools.cache
def routing_handler():
    cases = [f"""(if (i32.eq (i32.load (local.get $path))
                             (i32.const {int.from_bytes(f"/{name[:3]}".encode(), "little")}))
                   (then {code} (return)))""" for name, code in ROUTES.items()]
    return component_file("routes", f"""{COMMON} {HELPERS}
        (func $handle (export "handle") (param $in i32) (param $out i32)
          (local $path i32) (local $size i32) (local $n i32)
          (global.set $top (i32.const 4096)) (global.set $request (local.get $in))
          (call $incoming-request.path-with-query (local.get $in) (i32.const 16))
          (local.set $path (i32.load (i32.const 20))) (local.set $size (i32.load (i32.const 24)))
          {" ".join(cases)}
          (call $prepare (call $fields!new)) (call $finish)
          (drop (call $outgoing-response.set-status-code (global.get $response) (i32.const 404)))
          (call $set (local.get $out) (i32.const 0) (global.get $response)))""")


class Server:
    def __init__(self, *options, component=None, program=h.TAPVM, prefix=()):
        self.process = h.start([*prefix, program, "serve", "--listen", "127.0.0.1:0", *options,
                                component or routing_handler()])
        self.port = int(self.process.wait_for_line(r"listening on .*:(\d+)", "stderr")[1])

    def connect(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=30)

    def ask(self, path, body=None, headers=(), method=None):
        """Gives the status and the body."""
        client = self.connect()
        try:
            client.request(method or ("GET" if body is None else "POST"), path, body, dict(headers))
            response = client.getresponse()
            return response.status, response.read()
        finally:
            client.close()

    def send(self, data):
        """Gives the socket."""
        client = socket.create_connection(("127.0.0.1", self.port), timeout=30)
        client.sendall(data)
        return client

    def stop(self):
        return self.process.stop(signal.SIGTERM, status=0)
