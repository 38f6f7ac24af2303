"""Every eBPF program passes this kernel's verifier and sees a guest. `make test-kernel` runs this.

Options set constants that the verifier prunes by, so each way through a program has a line.
"""

import json
import os
import re
import shlex
import signal
from pathlib import Path

import pytest

import harness as h
from exporting import Exporter
from http_guests import Server
from observing import XORS, Namespace, Worker, private_tapvm

pytestmark = [pytest.mark.root, pytest.mark.time_limit(1800)]

GUEST = """(module
  (import "wasi_snapshot_preview1" "fd_close" (func $close (param i32) (result i32)))
  (memory (export "memory") 1)
  (data (i32.const 64) "tapvm_tracepoint:app:work\\00i:n")
  (func $tracepoint (param i32 i32) (drop (i64.const 0x746170766d7470)))
  (func $work (export "work") (param $n i32)
    (call $tracepoint (i32.const 64) (local.get $n))
    (drop (call $close (memory.grow (i32.const 1))))
    (drop (call $close (i32.const 99)))
    (i32.store (i32.const 8) (local.get $n))
    (loop $again
      (br_if $again (local.tee $n (i32.sub (local.get $n) (i32.const 1)))))
    unreachable))"""

GROUPS = "function,tier,thread,source,module,language,process"
LINES = [f"hist --by {GROUPS}", f"hist --each --by {GROUPS}",
         f"hist --by {GROUPS},line", "hist --each --by function,line", "annotate", "trace",
         "trace --filter work --operand 0=0..5 --sample 2",
         "calls --by thread", "calls --filter work --min 0",
         "calls --show arg0,str(0) --where str(0)~~x --where arg0>0",
         "calls --key str(arg0) --stack --where arg0>0",
         "hostcalls --by caller,thread", "hostcalls --min 0",
         "hostcalls --show args --where ret==EBADF", "hostcalls --key fd --stack --where fd>0",
         "traps", "traps --thrown", "traps --last 64 --filter work",
         "events --where n>0", "events --key n --stack", "timeline --filter work",
         "jit", "jit --details --summary", "memory", "top",
         "watch --address 8+4", "profile --hz 499", "profile --hz 499 --wall"]
REQUEST_LINES = ["requests --path hello", "requests --no-instructions --min 0",
                 "calls --filter hello --path hello", "timeline --path hello",
                 "profile --path hello"]

PROGRAM = re.compile(r"^(?:PROBE\(|SEC\(.*\)\sint )(\w+)", re.M)


def child_of(tracer):
    return int(Path(f"/proc/{tracer.pid}/task/{tracer.pid}/children").read_text())


def loaded_by(tracer, command):
    """What a tapstat under nsenter holds in the kernel, as (file, program)."""
    pid = child_of(tracer)
    descriptors = h.run(["sh", "-c", f"cat /proc/{pid}/fdinfo/*"], status=None).stdout
    ids = re.findall(r"^prog_id:\s+(\d+)", descriptors, re.M)
    programs = json.loads(h.run(["bpftool", "--json", "prog", "show"]).stdout)
    return {(command.removeprefix("host"), program["name"])
            for program in programs if str(program["id"]) in ids}


def test_every_program_loads_and_names_the_guests_function(tmp_path):
    # In a container, since there the programs have more to do.
    inside, report, loaded = Namespace().enter, tmp_path / "report", set()
    for command, *options in map(str.split, LINES):
        tier = "compiled" if command == "jit" else "interpreted"
        rounds = 50_000_000 if command == "profile" else 10
        run = h.tapvm_run(h.wat(GUEST), rounds, options=["--tier", tier, "--invoke", "work"])
        tracer = h.start([*inside, h.TAPSTAT, command, *options, "-v", "-o", report, "--",
                          "sh", "-c", f"{shlex.join(run)}; echo done; read line"])
        tracer.wait_for_line("^done")
        loaded |= loaded_by(tracer, command)
        tracer.send("\n")
        tracer.wait()
        assert "work" in report.read_text() and "were lost" not in tracer.stderr, tracer

    binary = private_tapvm(tmp_path)
    server = Server(program=binary, prefix=inside)
    for command, *options in map(str.split, REQUEST_LINES):
        tracer = h.start([*inside, h.TAPSTAT, command, *options, "-v", "--binary", binary])
        tracer.wait_for_line("^tapstat: attached", stream="stderr")
        loaded |= loaded_by(tracer, command)
        client = server.connect()
        for _ in range(2):
            client.request("GET", "/hello")
            client.getresponse().read()
        os.kill(child_of(tracer), signal.SIGINT)
        assert not re.search("were lost|no HTTP request", tracer.wait().stderr), tracer
        assert command == "profile" or "hello" in tracer.stdout, tracer
    server.process.close()

    exporter = Exporter("-v", "--hostcalls", "--requests", "--functions", "10",
                        "--latency", "work", "--binary", binary, prefix=inside)
    loaded |= loaded_by(exporter, "serve")
    Worker(binary=binary, prefix=inside).work(1)
    exporter.scrape_until(lambda scrape: scrape.xors() == 2 * XORS)

    defined = {(path.name.partition(".")[0], program)
               for path in h.ROOT.glob("bpf/programs/*.bpf.c")
               for program in PROGRAM.findall(path.read_text())}
    assert len(defined) > 20 and defined - loaded == set()
