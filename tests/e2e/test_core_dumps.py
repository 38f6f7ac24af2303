"""tapvm run --coredump, and tapvm dump of what it writes."""

import os
import random
import re
import resource
import struct

import pytest

import harness as h

# It prints its whole memory, and then traps.
GUEST = """(module $app
  (import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
  (memory (export "memory") 1 9)
  (global $calls (mut i64) (i64.const 0))
  (global v128 (v128.const i64x2 1 2))
  (global funcref (ref.func $divide))
  (data (i32.const 0) "\\00\\00\\00\\00\\00\\00\\03\\00\\00\\00\\03\\00")
  (func $divide (param $left i32) (param $right i32) (result i32)
    (local $wide i64) (local $single f32) (local $double f64)
    (local v128 externref) (local $last i32)
    (local.set $wide (i64.const -5000000000))
    (local.set $single (f32.const 1.5))
    (local.set $double (f64.const -0.25))
    (global.set $calls (i64.const -7))
    (local.set $left (i32.div_s (local.get $left) (local.get $right)))
    (local.get $left))
  (func $main (export "_start") (local $n i32)
    (drop (memory.grow (i32.const 2)))
    (memory.fill (i32.const 0x1fff0) (i32.const 7) (i32.const 9000))
    (i32.store8 (i32.const 0x2ffff) (i32.const 1))
    (drop (call $write (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 8)))
    (local.set $n (i32.const 64))
    (drop (call $divide (i32.const -65) (i32.const 0)))))"""


class Cursor:
    def __init__(self, data):
        self.data, self.at = data, 0

    def take(self, size):
        self.at += size
        return self.data[self.at - size:self.at]

    def number(self, signed=False):
        value = shift = 0
        while True:
            [byte] = self.take(1)
            value, shift = value | (byte & 127) << shift, shift + 7
            if byte < 128:
                return value - (1 << shift) if signed and byte & 64 else value

    def sized(self):
        return self.take(self.number())

    def vector(self, read):
        return [read() for _ in range(self.number())]

    def value(self):
        [kind] = self.take(1)
        if kind in (0x7D, 0x7C):
            form = struct.Struct("<f" if kind == 0x7D else "<d")
            return form.unpack(self.take(form.size))[0]
        return None if kind == 1 else self.number(signed=True)


def sections(path):
    """By name or id, as cursors whose positions are offsets in the file."""
    file, found = Cursor(path.read_bytes()), {}
    file.take(8)
    while file.at < len(file.data):
        [key], size, section = file.take(1), file.number(), Cursor(file.data)
        section.at = file.at
        found[key or section.sized().decode()] = section
        file.take(size)
    return found


def frames(core):
    """As (function, code offset, locals), read as the convention says."""
    stack = sections(core)["corestack"]
    assert (stack.take(1), stack.sized()) == (b"\0", b"main")

    def frame():
        assert stack.take(2) == b"\0\0"
        read = stack.number(), stack.number(), stack.vector(stack.value)
        stack.vector(stack.value)
        return read
    return stack.vector(frame)


def segments(core):
    data = sections(core)[11]

    def segment():
        assert data.take(2) == b"\0\x41"
        address = data.number(signed=True) % 2**32
        assert data.take(1) == b"\x0b"
        return address, data.sized()
    return data.vector(segment)


def crash(module, core, *options, status=134, **popen):
    argv = h.tapvm_run(module, options=["--coredump", core, *options])
    return h.run(argv, status=status, **popen)


def listing(core, status=0):
    return h.run([h.TAPVM, "dump", core], status=status)


def backtrace(text):
    return re.findall(r"^  #.*", text, re.M)


def test_the_dump_validates_and_has_the_frames_and_memory_of_the_trap(tier, tmp_path):
    module, core = h.wat(GUEST), tmp_path / "core"
    run = crash(module, core, umask=0)
    assert run.stderr.endswith(f"core dumped to {core}\n") and os.listdir(tmp_path) == ["core"]
    assert core.stat().st_mode & 0o7777 == 0o600
    h.run(["wasm-validate", core])

    memory = bytearray(3 << 16)
    for address, data in segments(core):
        memory[address:address + len(data)] = data
    assert memory == run.stdout_bytes and sections(core)[5].take(4) == b"\1\1\3\x09"

    code = sections(module)[10]
    starts = [None, *code.vector(lambda: -len(code.sized()) + code.at)]
    printed = re.findall(r"function (\d+), offset (\w+)", run.stderr)
    assert [(str(index), hex(starts[index] + offset))
            for index, offset, _ in frames(core)] == printed
    known = [[-65, 0, -5000000000, 1.5, -0.25, None, None, 0], [64]]
    assert [values for _, _, values in frames(core)] == (
        known if tier == "interpreted" else [[None] * 8, [None]])

    text = listing(core).stdout
    assert backtrace(text) == backtrace(run.stderr) and len(printed) == 2
    assert "trap: integer divide by zero\n" in text and "global 0: i64 -7\n" in text
    assert "global 2: funcref missing\n" in text
    assert re.findall("local (.*)", text) == (
        ["0: i32 -65", "1: i32 0", "2: i64 -5000000000", "3: f32 1.5", "4: f64 -0.25",
         "5..6: missing", "7: i32 0", "0: i32 64"] if tier == "interpreted"
        else ["0..7: missing", "0: missing"])


INLINED = """static inline __attribute__((always_inline)) int get(volatile int *at) { return *at; }
__attribute__((noinline)) int look(int address) { return get((int *)address); }
int main(int argc, char **argv) { return look(-16 * argc) + 1; }"""


def test_a_fault_keeps_its_inlined_frames_and_lines(tier, tmp_path):
    run = crash(h.c(INLINED), tmp_path / "core")
    assert "get (inlined in" in run.stderr
    assert backtrace(listing(tmp_path / "core").stdout) == backtrace(run.stderr)


def test_a_local_that_compiled_code_dropped_is_never_given_a_wrong_value(tmp_path):
    # The stress mode moves the loop between the tiers at random.
    module = h.wat("""(module (func (export "_start") (local $dead i32) (local $n i32)
      (local.set $dead (i32.const 77))
      (loop $again (br_if $again (i32.ne (local.tee $n (i32.add (local.get $n) (i32.const 1)))
                                         (i32.const 20000))))
      unreachable))""")
    for seed in range(1, 5):
        crash(module, tmp_path / "core", env={"TAPVM_STRESS_SEED": seed})
        [(_, _, values)] = frames(tmp_path / "core")
        assert values in ([77, 20000], [None, None])


def test_every_frame_of_a_runaway_recursion_is_kept(tier, tmp_path):
    module = h.wat("""(module
      (func $down (param i32) (call $down (i32.add (local.get 0) (i32.const 1))))
      (func (export "_start") (call $down (i32.const 0))))""")
    run = crash(module, tmp_path / "core", "--max-stack", "4M")
    found = frames(tmp_path / "core")
    assert len(found) == int(backtrace(run.stderr)[-1].split()[0][1:]) + 1 > 10000
    if tier == "interpreted":
        assert [values for _, _, values in found[-2::-1]] == [[n] for n in range(len(found) - 1)]


def test_a_sparse_memory_makes_a_small_dump(tmp_path):
    module = h.wat("""(module (memory 65536)
      (func (export "_start") (i32.store8 (i32.const -1) (i32.const 9)) unreachable))""")
    crash(module, tmp_path / "core")
    assert segments(tmp_path / "core") == [(2**32 - 4096, bytes(4095) + b"\x09")]
    assert "4294967296 bytes, of which 4096 " in listing(tmp_path / "core").stdout


def test_a_trap_before_any_code_has_no_frames(tmp_path):
    crash(h.wat('(module (memory 0) (data (i32.const 1) "x") (func (export "_start")))'),
          tmp_path / "core")
    assert "thread main has no frames" in listing(tmp_path / "core").stdout


def test_only_a_whole_dump_replaces_an_earlier_one(tmp_path):
    core = tmp_path / "core"
    crash(h.c(INLINED), core)
    earlier = core.read_bytes()
    crash(h.wat('(module (func (export "_start")))'), core, status=0)
    with open(os.devnull, "w") as nowhere:
        run = crash(h.wat(GUEST), core, stdout=nowhere,
                    preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000)))
    assert "cannot write a core dump" in run.stderr and "File too large" in run.stderr
    assert core.read_bytes() == earlier and os.listdir(tmp_path) == ["core"]
    core.chmod(0o644)
    crash(h.wat(GUEST), core)
    assert core.read_bytes() != earlier and core.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("path, status, message", [
    ("app.wasm", 2, "would overwrite the module"), ("other.wasm", 2, "a WebAssembly module"),
    ("./report", 2, "the report of -o"), ("link", 2, "regular file"), (".", 2, "regular file"),
    ("-", 2, "regular file"), ("absent/core", 1, "No such file")])
def test_a_bad_path_is_refused_before_the_guest_runs(tmp_path, path, status, message):
    for name in ("app.wasm", "other.wasm"):
        (tmp_path / name).write_bytes(h.wat(GUEST).read_bytes())
    (tmp_path / "link").symlink_to("nothing")
    run = crash("app.wasm", path, "--histogram", "-o", "report", status=status, cwd=tmp_path)
    assert message in run.stderr and not run.stdout
    assert sorted(os.listdir(tmp_path)) == ["app.wasm", "link", "other.wasm"]


def custom(name, contents):
    return bytes([0, 1 + len(name) + len(contents), len(name)]) + name + contents


@pytest.mark.parametrize("instances, frame", [(custom(b"coreinstances", b"\0"), b"\0\0"),
                                              (b"", b"\0")])
def test_the_dump_of_another_engine_is_listed_as_text(tmp_path, instances, frame):
    core = tmp_path / "core"
    start = b"\0asm\1\0\0\0" + custom(b"core", b"\0\3a\x1bb") + instances
    core.write_bytes(start + custom(b"corestack", b"\0\1t\1" + frame + b"\7\x12\1\1\1\x7f\x7e"))
    assert listing(core).stdout == (
        "core dump of a\\x1bb\n\nthread t\n"
        "  #0  func[7] (instance 0, 0x12 bytes into the function)\n"
        "        local 0: missing\n        operand 0: i32 -2\n")
    core.write_bytes(start + custom(b"corestack", b"\0\1t\xff\xff\xff\xff\x0f" + frame))
    refused = listing(core, status=1)
    assert "corestack" in refused.stderr and not refused.stdout


def test_a_damaged_dump_is_listed_or_refused(tmp_path):
    core = tmp_path / "core"
    crash(h.wat(GUEST), core, "--tier", "interpreted")
    whole, end, choices = core.read_bytes(), sections(core)[5].at, random.Random(1)
    for at in range(8, end):
        core.write_bytes(whole[:at] + bytes([choices.choice([0, 1, 0x1B, 0x7F, 0xFF])])
                         + whole[at + 1:])
        run = listing(core, status=None)
        assert (run.returncode, bool(run.stdout)) in ((0, True), (1, False)), run
        assert "\x1b" not in run.stdout + run.stderr


@pytest.mark.go
def test_a_go_dump_has_the_frames_of_its_goroutine(tmp_path):
    module, core = h.go(h.ROOT / "tests/e2e/guests/crashing.go"), tmp_path / "core"
    run = h.run(h.tapvm_run(module, "trap", options=["--coredump", core]), status=134)
    h.run(["wasm-validate", core])
    assert "main.outer" in run.stderr and backtrace(listing(core).stdout) == backtrace(run.stderr)
