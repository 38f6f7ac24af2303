"""Where one call may show as several, each command that counts or times calls says so, once."""

import re

import pytest

import harness as h
from exporting import Exporter
from observing import Worker, launch, one_round, worker_module

pytestmark = pytest.mark.root

ASYNCIFY = re.compile(r"warning: module (\S+): it was built with Asyncify")
ASYNCIFIED = """(module (func $step) (func (export "asyncify_start_unwind") (param i32))
                        (func (export "_start") (call $step) (call $step)))"""


@pytest.mark.parametrize("command", [["top"], ["calls"], ["calls", "--filter=step", "--min=1h"]])
def test_an_asyncify_module_gets_a_warning_and_another_gets_none(command):
    tracer = launch(*command, argv=h.tapvm_run(h.wat(ASYNCIFIED, "fibres")))
    assert len(ASYNCIFY.findall(tracer.stderr)) == 1
    assert "warning" not in launch(*command[:1], argv=h.tapvm_run(one_round())).stderr


def test_the_exporter_warns_too():
    text = worker_module().with_suffix(".wat").read_text()
    module = h.wat(text.replace("(memory", '(func (export "asyncify_start_unwind")) (memory'))
    worker = Worker(argv=h.tapvm_run(module))
    exporter = Exporter("-p", worker.pid, "--functions", 10)
    worker.work(1)
    exporter.wait_for_line(ASYNCIFY.pattern, stream="stderr")


@pytest.mark.workloads
def test_ruby_gets_the_warning():
    ruby = [h.BUILD / "examples/ruby", h.workload("ruby"), "-e", "1"]
    tracer = launch("calls", "--filter", "=ruby_init", argv=ruby)
    assert len(ASYNCIFY.findall(tracer.stderr)) == 1
