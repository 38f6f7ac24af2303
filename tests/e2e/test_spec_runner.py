"""The spec runner must notice each way in which a command can go wrong."""

import json
import re

import harness as h

RUNNER = h.BUILD / "tests" / "spec-runner"

MODULE = """(module (import "spectest" "global_i32" (global i32)) \
(func (export "get") (result i32) global.get 0) \
(func (export "same") (param f32) (result f32) local.get 0) \
(func (export "splat") (param f32) (result v128) (f32x4.splat (local.get 0))) \
(func (export "trap") unreachable))"""

RIGHT = """\
(assert_return (invoke "get") (i32.const 666))
(assert_return (invoke "same" (f32.const -nan)) (f32.const nan:canonical))
(assert_return (invoke "splat" (f32.const nan)) (v128.const f32x4 nan nan:canonical nan nan))
(assert_trap (invoke "trap") "unreachable")
(assert_invalid (module (func i32.add)) "type mismatch")
(assert_malformed (module binary "") "unexpected end")
(assert_unlinkable (module (import "no" "such" (func))) "unknown import")
"""

WRONG = """\
(assert_return (invoke "get") (i32.const 667))
(assert_return (invoke "same" (f32.const 0)) (f32.const -0))
(assert_return (invoke "same" (f32.const nan:0x400001)) (f32.const nan:canonical))
(assert_return (invoke "same" (f32.const nan:0x1)) (f32.const nan:arithmetic))
(assert_return (invoke "splat" (f32.const 1)) (v128.const f32x4 1 1 1 nan:arithmetic))
(assert_return (invoke "splat" (f32.const 0)) (v128.const i16x8 0 0 0 0 0 0 0 256))
(assert_return (invoke "trap"))
(assert_trap (invoke "get") "unreachable")
(assert_trap (invoke "trap") "integer overflow")
(assert_invalid (module (func)) "type mismatch")
(assert_invalid (module binary "") "type mismatch")
(assert_unlinkable (module) "unknown import")
(assert_invalid (module binary "\\00asm\\0d\\00\\01\\00") "a component is only unsupported")
(assert_malformed (module binary "\\00asm\\0d\\00\\01\\00") "likewise")
"""


def test_nested_directories_are_run_and_only_text_is_skipped(tmp_path):
    (tmp_path / "deeper").mkdir()
    (tmp_path / "deeper" / "b.wast").write_text(f"{MODULE}\n{RIGHT}")
    (tmp_path / "a.wast").write_text('(module) (assert_malformed (module quote "(") "token")')
    assert h.run([RUNNER, tmp_path]).stdout == "9 passed, 0 failed, 1 skipped\n"


def test_each_wrong_assertion_fails_with_its_line(tmp_path):
    (tmp_path / "a.wast").write_text(f"{MODULE}\n{WRONG}")
    text = h.run([RUNNER, tmp_path], status=1).stdout
    assert re.findall(r"a\.wast:(\d+):", text) == [str(line) for line in range(2, 16)]
    assert text.endswith("1 passed, 14 failed, 0 skipped\n")


def test_an_empty_directory_and_an_unreadable_script_are_failures(tmp_path):
    assert "no .wast file" in h.run([RUNNER, tmp_path], status=1).stderr
    (tmp_path / "a.wast").write_text("(module")
    assert h.run([RUNNER, tmp_path], status=1).stdout.endswith("0 passed, 1 failed, 0 skipped\n")


def test_a_suite_of_which_nothing_runs_is_a_failure(tmp_path):
    (tmp_path / "a.wast").write_text('(assert_malformed (module quote "(") "token")')
    assert "no .wast file" in h.run([RUNNER, tmp_path], status=1).stderr


def test_a_converted_script_is_run_beside_its_modules_and_chosen_by_name(tmp_path):
    def returns(*expected):
        return {"type": "assert_return", "expected": expected,
                "action": {"type": "invoke", "module": "I", "field": "f", "args": []}}

    def either(*values):
        return {"type": "either", "values": [{"type": "i32", "value": each} for each in values]}

    commands = [
        {"type": "module_definition", "name": "M", "filename": "m.wasm", "module_type": "binary"},
        {"type": "module_instance", "instance": "I", "module": "M"},
        returns(either("1", "-2"), {"type": "refnull"}),
        returns(either("1", "2"), {"type": "refnull"}),
        returns(either("-2"), {"type": "funcref"}),
        returns(either("-2"), {"type": "nullexternref"}),
        {**returns(), "type": "assert_exception"}]
    module = h.wat('(func (export "f") (result i32 funcref) i32.const -2 ref.null func)')
    (tmp_path / "m.wasm").write_bytes(module.read_bytes())
    (tmp_path / "a.json").write_text(json.dumps(
        {"commands": [{**each, "line": line} for line, each in enumerate(commands, 1)]}))
    (tmp_path / "b.json").write_text("{}")
    text = h.run([RUNNER, tmp_path, "auto", "x a*"], status=1).stdout
    assert re.findall(r"a\.json:(\d+):", text) == ["4", "5", "6", "7"]
    assert text.endswith("3 passed, 4 failed, 0 skipped\n")
    assert "b.json: not a converted script" in h.run([RUNNER, tmp_path], status=1).stdout
