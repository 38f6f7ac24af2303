"""No tapstat command crashes, hangs or swells on a process that only pretends to be a VM."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import harness as h
from capping import capped
from observing import attach

pytestmark = pytest.mark.root

# LIAR_SECONDS=300 shows that memory levels off. The reports then take gigabytes, and are not kept.
SECONDS = int(os.environ.get("LIAR_SECONDS", 1))
OUTPUT = {"stdout": subprocess.DEVNULL} if SECONDS > 1 else {}
WINDOW = f"-d {SECONDS}"
REPEATED = f"{WINDOW} -i 500ms"
COMMANDS = [
    "ps", "doctor", "stacks", "perf-map", "select --filter f -- true",
    f"hist {REPEATED} --by function,tier,thread,source,module,language",
    f"hist {WINDOW} --each --by function",
    f"hist {REPEATED} --by function,line", f"annotate {REPEATED}",
    f"trace {WINDOW} --limit 300", f"trace {WINDOW} --limit 300 --filter f",
    f"calls {REPEATED} --by thread", f"hostcalls {WINDOW} --by caller",
    f"hostcalls {WINDOW} --min 0", f"jit {REPEATED} --summary --details",
    f"memory {REPEATED}", f"top {REPEATED}", f"profile {WINDOW} --wall",
    f"events {WINDOW}", f"requests {REPEATED} --path ~x", f"requests {WINDOW} --min 0",
    f"timeline {WINDOW} --filter f --limit 300",
    f"traps {WINDOW} --last 8 --filter f", f"watch {WINDOW} --address 16+4",
    f"serve {WINDOW} --listen 127.0.0.1:0 --hostcalls --requests --functions 20",
]


@pytest.fixture(scope="module")
def lies(tmp_path_factory):
    library = tmp_path_factory.mktemp("lies") / "lies.so"
    h.run(["cc", "-O2", "-shared", "-fPIC", "-D_GNU_SOURCE", f"-I{h.ROOT}", f"-I{h.ROOT}/include",
           h.ROOT / "tests/e2e/hosts/lies.c", "-o", library])
    return library


def start_liar(library, manner="endless"):
    liar = h.start([sys.executable, Path(__file__).with_name("liar.py"), library, manner])
    liar.wait_for_line("ready")
    return liar


def start_tapstat(command, pid, form):
    name, *options = command.split()
    options += [] if "--" in options or name == "serve" or form == "text" else ["--format", form]
    argv = [h.TAPSTAT, name, *([] if name == "ps" else ["-p", pid]), *options]
    return h.start(capped(argv, megabytes=768, cpu_seconds=30 + SECONDS), **OUTPUT)


def check_outcome(tracer, form):
    tracer.wait(status=None, timeout=SECONDS + h.LIMIT_SECONDS)
    assert tracer.returncode in (0, 1), tracer
    assert not re.search("out of memory|Sanitizer|runtime error", tracer.stderr), tracer
    for text in (tracer.stdout_bytes.decode(), tracer.stderr):
        assert "\x1b" not in text and "\u202e" not in text, tracer
    if form == "json":
        h.json_lines(tracer.stdout)


def test_every_command_is_among_those_lied_to():
    """But for diff, which talks to no process."""
    table = (h.ROOT / "bpf/tapstat/commands/table.def").read_text()
    assert {command.split()[0].replace("-", "_") for command in [*COMMANDS, "diff"]} == set(
        re.findall(r"^COMMAND\((\w+)\)", table, re.MULTILINE))


@pytest.mark.time_limit(SECONDS + 300)
@pytest.mark.parametrize("manner, form", [
    ("endless", "json"), ("malformed", "text"), ("stalling", "json")])
def test_every_command_ends_with_a_report_or_an_error(manner, form, lies):
    liar = start_liar(lies, manner)
    tracers = [start_tapstat(command, liar.pid, form) for command in COMMANDS]
    for tracer in tracers:
        check_outcome(tracer, form)
    assert liar.returncode is None and not liar.stderr
    if manner == "endless" and not OUTPUT:
        heard = {command.split()[0] for command, tracer in zip(COMMANDS, tracers)
                 if "\\\\x1b[2J" in tracer.stdout}
        assert heard >= {"ps", "hist", "trace", "calls", "hostcalls", "jit", "memory", "top"}


def test_endless_names_are_kept_up_to_a_limit(lies):
    liar = start_liar(lies)
    tracer = attach("calls", "-p", liar.pid, "--top", 1, prefix=capped([], 256, 60))
    tracer.wait_for_line("more names than tapstat keeps", stream="stderr")
    [report] = h.json_lines(tracer.stop(status=0).stdout)
    assert report["total"] > 0
