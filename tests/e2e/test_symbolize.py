"""`tapvm symbolize`. test_inlined_frames.py compares its answers with llvm-symbolizer's."""

import re

import pytest

import harness as h
from test_inlined_frames import FRAME, PROGRAMS

DIVISION = ["ratio", "average", "report"]


@pytest.fixture(scope="module")
def module():
    return PROGRAMS["C"]()


@pytest.fixture(scope="module")
def stripped(module, tmp_path_factory):
    copy = tmp_path_factory.mktemp("stripped") / module.name
    h.run(["wasm-strip", module, "-o", copy])
    return copy


def crash(module):
    return h.run(h.tapvm_run(module), status=134).stderr


@pytest.fixture(scope="module")
def place(module):
    function, offset = FRAME.search(crash(module)).group(4, 5)
    return int(function), int(offset, 16)


def symbolize(module, *offsets, **options):
    return h.run([h.TAPVM, "symbolize", module, *offsets], **options)


def names(output):
    return [frame[1] for frame in FRAME.findall(output.stdout)]


def test_a_stripped_modules_backtrace_becomes_that_of_the_full_one(module, stripped):
    bare, full = crash(stripped), crash(module)
    assert "func[" in bare and "ratio" in full
    assert symbolize(module, input=bare * 2).stdout == full * 2


def test_a_backtrace_loses_nothing_that_it_has_already(module, stripped):
    full = crash(module)
    assert symbolize(module, input=full).stdout == full
    unhelpful = symbolize(stripped, input=full)
    assert unhelpful.stdout == full and "has no source lines" in unhelpful.stderr


def test_a_log_keeps_its_prefixes_and_its_other_lines(module, stripped):
    def logged(text, end):
        return "".join(f"12:00:01 job #7 : {line}{end}" for line in text.splitlines())

    log = "\ufeffup\tnow\x1b[2J\r\n42\r\n" + logged(crash(stripped), "\r\n")
    assert symbolize(module, input=log).stdout == (
        "up\tnow\\x1b[2J\n42\n" + logged(crash(module), "\n"))


def test_text_after_a_frame_is_kept(module, place):
    line = 'msg="#0  func[{0}] (a.wasm, function {0}, offset {1:#x})" level=error'.format(*place)
    lines = symbolize(module, input=line).stdout.splitlines()
    shape = r'msg="#\d  (\w+) .*\d" level=error'
    assert [re.fullmatch(shape, line)[1] for line in lines] == DIVISION


def test_offsets_may_be_arguments_or_lines_in_either_base(module, place):
    offset = place[1]
    assert names(symbolize(module, hex(offset), offset)) == DIVISION * 2
    assert names(symbolize(module, input=f" 0X{offset:X} \r\n\n{offset}")) == DIVISION * 2


@pytest.mark.parametrize("line", [
    "    at wasm://wasm/0003b5a2:wasm-function[{0}]:{1:#x}",
    "    at app.wasm.f (wasm://wasm/app.wasm-0003b5a2:wasm-function[{0}]:{1:#x})",
    "@http://localhost/app.wasm:wasm-function[{0}]:{1:#x}",
    "           0: {1:#8x} - <unknown>!<wasm function {0}>",
    "    3: {1:#x} - app.wasm!report"])
def test_another_runtimes_frame_is_kept_and_gets_its_source_frames_below(module, place, line):
    output = symbolize(module, input=line.format(*place))
    assert output.stdout.splitlines()[0] == line.format(*place) and names(output) == DIVISION


@pytest.mark.parametrize("line", ["0x2", "0x100000{1:03x}", "wasm-function[99999]:{1:#x}",
                                  "  #0  f (a.wasm, function 0, offset {1:#x})"])
def test_a_place_that_the_module_cannot_have_is_kept_and_is_an_error(module, place, line):
    output = symbolize(module, input=line.format(*place) + "\n", status=1)
    assert output.stdout == line.format(*place) + "\n"
    assert re.search(r"1 of the places, first 0x\w+, cannot be in the code", output.stderr)


def test_bad_usage_names_its_cause(module):
    assert "'0001a3' is not an offset" in symbolize(module, "0001a3", status=2).stderr
    assert "cannot hold both" in symbolize("-", status=2).stderr
    assert "longer than 1 MiB" in symbolize(module, input="x" * 2_000_000, status=1).stderr
    assert "no frame" in symbolize(module, input="hello\n").stderr
