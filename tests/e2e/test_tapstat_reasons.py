"""A report with nothing in it says why."""

import pytest

import harness as h
from observing import Worker, launch

pytestmark = pytest.mark.root


@pytest.mark.parametrize("command, reason", [
    ("hist", "no guest code was counted"), ("top", "no guest code was counted"),
    ("trace", "no instruction to be traced ran"), ("calls", "no call to be timed began and ended"),
    ("hostcalls --min 1s", "no call of at least --min"), ("jit", "no function was compiled"),
    ("memory --module-filter other", "no module matches the filter 'other'")])
def test_an_empty_answer_says_why(command, reason):
    assert reason in h.run([h.TAPSTAT, *command.split(), "-d", "50ms", "-p", Worker().pid]).stderr


@pytest.mark.parametrize("command", ["hist", "top", "trace", "calls"])
def test_a_filter_on_a_module_without_names_says_so(command):
    module = h.wat('(module (func $work) (func (export "_start") (call $work)))', flags=())
    assert "name section" in launch(command, "--filter", "work", argv=h.tapvm_run(module)).stderr
