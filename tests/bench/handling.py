"""How many requests `tapvm serve` answers, beside jco and beside its HTTP library alone."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cache, partial
from pathlib import Path

from adapted import jco
from live import Process, wait_until_quiet
from pairs import Effort, Figure, compare, take_turns
from serving import MOST_ROUNDS, WARM_UP_SECONDS, microseconds_a_request
from setups import BUILD, TAPSTAT, Failure, need_root

TESTS = Path(__file__).resolve().parents[1]
# jco has the WIT of the first, and its JavaScript engine exports the second.
WIT_VERSION, ENGINE_VERSION = "0.2.12", "0.2.10"

Server = Callable[[], AbstractContextManager[tuple[Process, str]]]


@cache
def minimal_handler() -> Path:
    script = "import http_guests; print(http_guests.minimal_handler())"
    return Path(subprocess.check_output([sys.executable, "-B", "-c", script], cwd=TESTS / "e2e",
                                        env={**os.environ, "TAPVM_BUILD": str(BUILD.resolve())},
                                        text=True).strip())


@cache
def javascript_handler() -> Path:
    path, source = BUILD / "bench/shout.wasm", TESTS / "bench/guests/shout.js"
    command = jco("componentize", source, "-o", path, "--wit")
    if path.exists() and path.stat().st_mtime > source.stat().st_mtime:
        return path
    with tempfile.TemporaryDirectory() as wit:
        package = Path(command[1]).parents[1]
        shutil.copytree(package / "lib/wit/builtin" / WIT_VERSION, f"{wit}/deps")
        for file in Path(wit).rglob("*.wit"):
            file.write_text(file.read_text().replace(WIT_VERSION, ENGINE_VERSION))
        Path(wit, "world.wit").write_text("package bench:shout; world shout { export "
                                          f"wasi:http/incoming-handler@{ENGINE_VERSION}; }}")
        if subprocess.run([*command, wit], stdout=subprocess.DEVNULL).returncode != 0:
            raise Failure(f"jco componentize {source} failed")
    return path


@contextmanager
def listening(command: Sequence[str]) -> Iterator[tuple[Process, str]]:
    with Process(command) as server:
        yield server, f"http://{server.wait_for_error(r'listening on (.+)')[1]}/"


def tapvm_serve(component: Callable[[], Path]) -> Server:
    return lambda: listening([str(BUILD / "tapvm"), "serve", "--listen", "127.0.0.1:0",
                              str(component())])


@contextmanager
def traced(component: Callable[[], Path]) -> Iterator[tuple[Process, str]]:
    need_root()
    with tapvm_serve(component)() as (server, url):
        with Process([TAPSTAT, "requests", "--format", "json", "-p", str(server.pid)]) as tracer:
            tracer.wait_for_error("attached")
            yield server, url
            report = json.loads(tracer.stop())
            counted = sum(row["instructions"]["requests"] for row in report["rows"])
            if report["lost"] or not 0 < counted == report["total"]:
                raise tracer.failure(f"counted {counted} of {report['total']} requests")


def bare_server() -> AbstractContextManager[tuple[Process, str]]:
    return listening([str(BUILD / "bench/bare_server")])


@contextmanager
def jco_serve() -> Iterator[tuple[Process, str]]:
    """By default it has one instance, and a JavaScript one fails from its second request."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    with tempfile.TemporaryDirectory() as directory:
        command = jco("serve", "--host", "127.0.0.1", "--port", port, "--jco-dir", directory,
                      "--isolate-requests=instance", javascript_handler())
        # The server is a child of jco's, so their whole group is ended.
        with Process(["setsid", *command]) as server:
            try:
                server.wait_for_error("Server listening")
                yield server, f"http://127.0.0.1:{port}/"
            finally:
                os.killpg(server.pid, signal.SIGKILL)


def compare_servers(subject: Server, baseline: Server, effort: Effort,
                    connections: int = 8) -> Figure:
    with ExitStack() as stack:
        sides = []
        for start in (subject, baseline, baseline):
            server, url = stack.enter_context(start())
            microseconds_a_request(url, None, WARM_UP_SECONDS, connections)
            wait_until_quiet([server])
            sides.append(partial(microseconds_a_request, url, None, connections=connections))
        samples = take_turns(sides, min(effort.rounds, MOST_ROUNDS))
    return compare(samples, "µs a request")


minimal_over_library = partial(compare_servers, tapvm_serve(minimal_handler), bare_server)
# With more connections, jco would still be at work on them during the next side's turn.
javascript_over_jco = partial(compare_servers, tapvm_serve(javascript_handler), jco_serve,
                              connections=2)
traced_minimal, traced_javascript = (
    partial(compare_servers, partial(traced, component), tapvm_serve(component))
    for component in (minimal_handler, javascript_handler))
