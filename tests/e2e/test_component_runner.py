"""The runner of the component model's scripts can fail, and accounts for what it skips."""

import sys

import pytest

import crafting as core
import crafting_components as c
import harness as h

SUITE = [sys.executable, "-B", h.ROOT / "tests/conformance/component_suite.py",
         h.BUILD / "tests/component-runner"]


def binary(*definitions, words=""):
    escaped = "".join(f"\\{byte:02x}" for byte in c.component(*definitions))
    return f'(component {words} binary "{escaped}")'


def divider(words=""):
    """Its function `tenth` divides ten by its argument."""
    module = h.wat('(module (func (export "f") (param i32) (result i32)'
                   ' (i32.div_u (i32.const 10) (local.get 0))))')
    return binary(core.section(c.MODULES, module.read_bytes()), c.instantiate_module(0),
                  c.alias(c.CORE_FUNCTION, 0, "f"), c.function(c.U32, by=c.U32), c.lift(0, 0),
                  c.export("tenth", c.FUNCTION + b"\0"), words=words)


def run(directory, *commands, status=0):
    (directory / "script.wast").write_text("\n".join(commands))
    return h.run([*SUITE, directory], status=status)


STREAM = binary(c.define(b"\x66\0"))
INVALID = binary(c.own(0))
UNLINKABLE = binary(c.import_("missing", c.ANY_RESOURCE))


def test_a_script_that_holds_passes(tmp_path):
    result = run(tmp_path, "(; (; nested ;) ;) ;; (", divider("definition $d"),
                 "(component instance $a $d)", "(component instance $b $d)",
                 '(assert_trap (invoke "tenth" (u32.const 0)) "")',
                 '(assert_return (invoke $a "tenth" (u32.const 0x2)) (u32.const 5))',
                 f'(assert_invalid {INVALID} "")', f'(assert_unlinkable {UNLINKABLE} "")')
    assert result.stdout == "7 passed, 0 failed, 0 skipped\n"


@pytest.mark.parametrize("command", [
    '(assert_return (invoke "tenth" (u32.const 2)) (u32.const 6))',
    '(assert_return (invoke "tenth" (u32.const 2)))',
    '(assert_return (invoke "tenth" (u32.const 0)) (u32.const 0))',
    '(assert_trap (invoke "tenth" (u32.const 1)) "")',
    '(assert_trap (invoke "other") "")',
    pytest.param(INVALID, id="invalid"),
    pytest.param(f'(assert_invalid {UNLINKABLE} "")', id="only-unlinkable"),
    pytest.param(f'(assert_unlinkable {INVALID} "")', id="already-invalid"),
])
def test_a_command_that_does_not_hold_fails_with_its_line(tmp_path, command):
    output = run(tmp_path, divider(), command, status=1).stdout
    assert "script.wast:2: failed" in output and output.endswith("1 passed, 1 failed, 0 skipped\n")


def test_skips_are_counted_by_their_reasons(tmp_path):
    output = run(tmp_path, binary(), STREAM, '(invoke "f")',
                 '(assert_malformed (component quote "(") "")').stdout.splitlines()
    assert output[0].startswith("2 skipped: needs the asynchronous features of WASI 0.3")
    assert output[1].startswith("1 skipped: it tests the text format")
    assert output[2] == "1 passed, 0 failed, 3 skipped"


@pytest.mark.parametrize("script, cause", [
    ("", "no .wast script with a command"),
    pytest.param(STREAM, "no .wast script with a command", id="all-skipped"),
    ("(component", "cannot read it"),
    ("(component)", "JCO"),
])
def test_a_suite_that_does_not_run_fails(tmp_path, script, cause):
    result = run(tmp_path, script, status=1)
    assert cause in result.stdout + result.stderr
