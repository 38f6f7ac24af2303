"""Relaxed SIMD's one meaning, where the specification allows several, and 128-bit arithmetic."""

import itertools
import struct

import pytest

import harness as h

LEVELS = {"interpreted": ("interpreted", {}), "quick": ("compiled", {}),
          "optimised": ("compiled", {"TAPVM_FORCE_LEVEL_2": "1"})}
NAN, MASK = float("nan"), (1 << 64) - 1


def lanes(code, *values):
    """They are repeated to fill a vector."""
    once = struct.pack(f"<{len(values)}{code}", *values)
    return once * (16 // len(once))


# (code after 0xfd less 0x100, inputs, result). A fused multiply-add would not give zero.
RELAXED = [
    (0, [bytes(range(1, 17)), lanes("B", 3, 16, 127, 128)], lanes("B", 4, 0, 0, 0)),
    (1, [lanes("f", NAN, 3e9, -3e9, -1.5)], lanes("i", 0, 2**31 - 1, -2**31, -1)),
    (2, [lanes("f", NAN, 5e9, -1, 3e9)], lanes("I", 0, 2**32 - 1, 0, 3 * 10**9)),
    (3, [lanes("d", NAN, 3e9)], lanes("i", 0, 2**31 - 1, 0, 0)),
    (4, [lanes("d", -1, 5e9)], lanes("I", 0, 2**32 - 1, 0, 0)),
    (5, [lanes("f", 1 + 2**-13), lanes("f", 1 - 2**-13), lanes("f", -1, 2)], lanes("f", 0, 3)),
    (6, [lanes("f", 1 + 2**-13), lanes("f", 1 - 2**-13), lanes("f", 1, 3)], lanes("f", 0, 2)),
    (7, [lanes("d", 1 + 2**-30), lanes("d", 1 - 2**-30), lanes("d", -1, 2)], lanes("d", 0, 3)),
    (8, [lanes("d", 1 + 2**-30), lanes("d", 1 - 2**-30), lanes("d", 1, 3)], lanes("d", 0, 2)),
    *[(code, [lanes("B", 0xff), lanes("B", 0x11), lanes("B", 0x80, 0x0f)], lanes("B", 0x91, 0x1f))
      for code in range(9, 13)],
    (13, [lanes("f", 0.0, -0.0), lanes("f", -0.0, 0.0)], lanes("f", -0.0)),
    (14, [lanes("f", 0.0, -0.0), lanes("f", -0.0, 0.0)], lanes("f", 0.0)),
    (15, [lanes("d", 0.0, -0.0), lanes("d", -0.0, 0.0)], lanes("d", -0.0)),
    (16, [lanes("d", 0.0, -0.0), lanes("d", -0.0, 0.0)], lanes("d", 0.0)),
    (17, [lanes("h", -32768), lanes("h", -32768, 2)], lanes("h", 32767, -2)),
    (18, [lanes("b", -128, -128, 3, -5), lanes("b", -128, -128, -2, 7)], lanes("h", 32767, -41)),
    (19, [lanes("b", -128, -128, 3, -5), lanes("b", -128, -128, -2, 7), lanes("i", 1)],
     lanes("i", 32727)),
]


def signed(number):
    return number - (number >> 63 << 64)


EDGES = [0, 1, 1 << 63, MASK, 0x123456789abcdef1]
WIDE = [case for a, b in itertools.product(EDGES, EDGES) for case in [
    (0x13, [a, b, b, 1], (a | b << 64) + (b | 1 << 64)),
    (0x14, [a, b, b, 1], (a | b << 64) - (b | 1 << 64)),
    (0x15, [a, b], signed(a) * signed(b)), (0x16, [a, b], a * b)]]


def outputs(tmp_path, level, cases, step, stand_in, encodings):
    """Runs each case on inputs in memory. wat2wasm lacks the opcodes, so another stands in."""
    data, code = b"", ""
    for i, inputs in enumerate(cases):
        code += step(1024 + 16 * i, [(8192 + len(data) + 16 * k) for k in range(len(inputs))])
        data += b"".join(value.ljust(16, b"\0") for value in inputs)
    text = "".join(f"\\{byte:02x}" for byte in data)
    first, *rest = h.wat(f"""(module
      (import "wasi_snapshot_preview1" "fd_write" (func (param i32 i32 i32 i32) (result i32)))
      (memory 1) (data (i32.const 8192) "{text}")
      (func (export "_start") (local i64 i64) {code}
        (i64.store (i32.const 0) (i64.const {1024 | 16 * len(cases) << 32}))
        (drop (call 0 (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 8)))))""",
                         flags=["--no-check"]).read_bytes().split(stand_in)
    module = tmp_path / "patched.wasm"
    module.write_bytes(first + b"".join(a + b for a, b in zip(encodings, rest, strict=True)))
    tier, env = LEVELS[level]
    with open(tmp_path / "out", "wb") as out:
        h.run([h.TAPVM, "run", "--tier", tier, module], env=env, stdout=out)
    written = (tmp_path / "out").read_bytes()
    return [written[at:at + 16] for at in range(0, len(written), 16)]


@pytest.mark.parametrize("level", LEVELS)
def test_a_relaxed_instruction_has_its_deterministic_result(level, tmp_path):
    def step(to, inputs):
        loads = " ".join(f"i32.const {at} v128.load" for at in inputs)
        return f"i32.const {to} {loads} i16x8.abs v128.store\n"
    assert outputs(tmp_path, level, [inputs for _, inputs, _ in RELAXED], step, b"\xfd\x80\x01",
                   [bytes([0xfd, 0x80 + code, 2]) for code, _, _ in RELAXED]
                   ) == [result for _, _, result in RELAXED]


@pytest.mark.parametrize("level", LEVELS)
def test_wide_arithmetic_carries_between_the_halves(level, tmp_path):
    def step(to, inputs):
        # The first input is in the local that gets the high half.
        loads = " ".join(f"i32.const {at} i64.load" for at in inputs[1:])
        return f"""i32.const {inputs[0]} i64.load local.tee 1 {loads} i64.trunc_sat_f64_u
                   local.set 1 local.set 0
                   (i64.store (i32.const {to}) (local.get 0))
                   (i64.store offset=8 (i32.const {to}) (local.get 1))\n"""
    cases = [[value.to_bytes(8, "little") for value in inputs] for _, inputs, _ in WIDE]
    assert outputs(tmp_path, level, cases, step, b"\xfc\x07",
                   [bytes([0xfc, code]) for code, _, _ in WIDE]
                   ) == [(result % 2**128).to_bytes(16, "little") for _, _, result in WIDE]
