"""Inlined frames and names from DWARF, in backtraces and filters, and against llvm-symbolizer."""

import json
import re
import struct

import pytest

import crafting as c
import harness as h
import live

FRAME = re.compile(r"^ +(?:#(\d+) +)?(.*) \((inlined in )?\S+, function (\d+), offset (0x\w+)\)"
                   r"(?: at (.*?)(?::(\d+))?(?::(\d+))?)?$", re.M)

AVERAGES = """#include <stdio.h>
static inline int ratio(int a, int b) { return a / b; }
static int average(int sum, int n) { return ratio(sum, n) + 1; }
int dropped(int n) { for (int i = 0; i < n; i++) printf("%d %d", average(i, n), i); return n; }
__attribute__((noinline)) int report(int sum, int n) { return average(sum, n); }
__attribute__((noinline)) int scale(int n) { return ratio(1000, n); }
int main(int argc, char **argv) {
    printf("%d\\n", scale(argc));
    printf("%d\\n", report(100 + argc, argc - 1));
}
"""

CONTAINERS = """#include <algorithm>
#include <cstdio>
#include <map>
#include <string>
#include <vector>
namespace shop { struct Cart { std::map<std::string, int> items; int total() const; }; }
int shop::Cart::total() const { int sum = 0; for (auto &i : items) sum += i.second; return sum; }
int main(int argc, char **argv) {
    struct Local { __attribute__((noinline)) static int least(int n) { return std::max(n, 2); } };
    std::vector<std::string> words(argv, argv + argc);
    std::sort(words.begin(), words.end(), [](auto &a, auto &b) { return a.size() < b.size(); });
    shop::Cart cart;
    for (auto &word : words) cart.items[word] += Local::least(argc);
    printf("%d\\n", cart.total());
}
"""

WORDS = """use std::collections::BTreeMap;
struct Tally(BTreeMap<String, usize>);
impl Tally {
    #[inline(never)]
    fn add(&mut self, word: &str) { *self.0.entry(word.to_uppercase()).or_default() += 1; }
}
fn main() {
    let mut tally = Tally(BTreeMap::new());
    std::env::args().filter(|word| word.len() > 1).for_each(|word| tally.add(&word));
    println!("{:?}", tally.0.values().map(|n| n * n).max());
}
"""

PROGRAMS = {
    "C": lambda: h.c(AVERAGES, "averages"),
    "C++": lambda: h.cxx(CONTAINERS),
    "C++ with DWARF 5": lambda: h.cxx(CONTAINERS, flags=["-O2", "-gdwarf-5"]),
    "Rust": lambda: h.rust(WORDS),
    # Origins are then in other units.
    "Rust with LTO": lambda: h.rust(WORDS, flags=["-O", "-g", "-Clto"]),
}


def without_names(module, directory):
    data = module.read_bytes()
    assert data.count(b"\x04name\x01") + data.count(b"\x04name\x00") >= 1
    at = max(data.rfind(b"\x04name\x01"), data.rfind(b"\x04name\x00"))
    (directory / module.name).write_bytes(data[:at] + b"\x04none" + data[at + 5:])
    assert "custom name" not in h.run([h.TAPVM, "dump", directory / module.name]).stdout
    return directory / module.name


def frames_by_tapvm(module, offsets):
    output = h.run([h.TAPVM, "symbolize", module], input="\n".join(map(hex, offsets)))
    assert output.stderr == ""
    frames = {offset: [] for offset in offsets}
    for _, name, _, _, offset, file, line, column in FRAME.findall(output.stdout):
        frames[int(offset, 16)].append((name, tidy(file), int(line or 0), int(column or 0)))
    return list(frames.values())


def tidy(path):
    """A relative compilation directory says nothing, so only LLVM puts it in front."""
    return path.replace("/./", "/") if path.startswith("/") else path.rpartition("/")[2]


def frames_by_llvm(module, addresses):
    output = h.run(["llvm-symbolizer-19", "--no-demangle", "--output-style=JSON", "--obj", module],
                   input="\n".join(map(hex, addresses)) + "\n")
    answers = [json.loads(line)["Symbol"] for line in output.stdout.splitlines()]
    symbols = sorted({frame["FunctionName"] for answer in answers for frame in answer})
    readable = h.run(["c++filt", "--no-verbose"], input="\n".join(symbols) + "\n").stdout
    names = {**dict(zip(symbols, readable.splitlines())), "__main_argc_argv": "main"}
    return [[(names[frame["FunctionName"]], tidy(frame["FileName"]), frame["Line"],
              frame["Column"] if frame["Line"] else 0) for frame in answer] for answer in answers]


def differences(module):
    listing = h.run([h.TAPVM, "dump", module]).stdout
    code = int(re.search(r"^section code: \d+ bytes at (\w+)", listing, re.M)[1], 16)
    offsets = [int(offset, 16) for offset in re.findall(r"^([0-9a-f]{6,}): ", listing, re.M)]
    ours = frames_by_tapvm(module, offsets)
    theirs = frames_by_llvm(module, [offset - code for offset in offsets])
    assert len(ours) == len(theirs) and sum(len(frames) > 2 for frames in theirs) > 0
    # Without DWARF a function still has a name here: an export's, or func[N].
    return [(hex(offset), one, other) for offset, one, other in zip(offsets, ours, theirs)
            if one != other and (other[-1][0] or [one[0][1:]] != [frame[1:] for frame in other])]


@pytest.mark.parametrize("program", PROGRAMS)
def test_every_instruction_has_the_frames_that_llvm_symbolizer_gives(program, tmp_path):
    assert differences(without_names(PROGRAMS[program](), tmp_path))[:3] == []


def backtrace(module, *options):
    stderr = h.run(h.tapvm_run(module, options=options), status=134).stderr
    return [(int(number), name, bool(inlined), int(line or 0))
            for number, name, inlined, _, _, _, line, _ in FRAME.findall(stderr)]


@pytest.mark.parametrize("tier", ["interpreted", "compiled"])
def test_an_inlined_function_is_a_frame_of_its_own_in_a_backtrace(tier):
    assert backtrace(PROGRAMS["C"](), "--tier", tier)[:4] == [
        (0, "ratio", True, 2), (1, "average", True, 3), (2, "report", False, 5),
        (3, "main", False, 9)]


def test_names_come_from_dwarf_when_there_is_no_name_section(tmp_path):
    module = without_names(PROGRAMS["C"](), tmp_path)
    assert [frame[1] for frame in backtrace(module)[:4]] == ["ratio", "average", "report", "main"]
    assert "<scale>" in h.run([h.TAPVM, "dump", "--filter", "=scale", module]).stdout


def test_dwarf_that_describes_other_code_gives_a_warning_and_no_name_or_line(tmp_path):
    """As wasm-opt leaves a module: other code beside the same debug sections."""
    described = PROGRAMS["C"]().read_bytes()
    stale = tmp_path / "stale.wasm"
    stale.write_bytes(
        h.wat(f'(module (func (export "_start") {"nop " * 30000} unreachable))').read_bytes())
    headers = h.run(["wasm-objdump", "-h", PROGRAMS["C"]()]).stdout
    with stale.open("ab") as file:
        for start, end in re.findall(r'start=(\w+) end=(\w+) .*"\.debug_', headers):
            contents = described[int(start, 16):int(end, 16)]
            file.write(c.section(0, contents))
    error = h.run(h.tapvm_run(stale), status=134).stderr
    assert re.search(r"#0  _start \(.*\)\n", error), error
    assert error.count("its DWARF describes other code") == 1


def chain(length, padding=""):
    """Function i is at line i + 3. main waits for input, and then they divide by zero."""
    calls = "".join(f"INLINE int f{i}{padding}(int n) {{ return f{i - 1}{padding}(n); }}\n"
                    for i in range(1, length))
    return h.c("#include <unistd.h>\n#define INLINE static inline __attribute__((always_inline))\n"
               f"INLINE int f0{padding}(int n) {{ return 7 / n; }}\n{calls}"
               'int main(void) { char c; write(1, "ready\\n", 6); '
               f"return f{length - 1}{padding}(read(0, &c, 1)); }}\n")


def test_a_chain_of_inlined_calls_past_the_limit_keeps_both_ends():
    frames = backtrace(chain(200))
    assert frames[:127] == [(i, f"f{i}", True, i + 3) for i in range(127)]
    assert frames[127][2:] == (False, 203)


@pytest.mark.root
@pytest.mark.parametrize("length, padding", [(2, ""), (200, "x" * 3000)], ids=["short", "huge"])
def test_a_symbols_reply_has_the_inlined_frames_that_fit(length, padding):
    module = chain(length, padding)
    function, offset = FRAME.search(h.run(h.tapvm_run(module), status=134).stderr).group(4, 5)
    session = live.Session(live.Vm(h.tapvm_run(module)).pid)
    id = session.ask("modules")["modules"][0]["first_id"] + int(function)
    inner, whole = session.ask("symbols", places=[[id, int(offset, 16)], [id, 2**32 - 1]])["places"]
    session.close()
    *calls, own = [(frame["function"], frame["line"]) for frame in inner["inlined"]]
    assert calls == [(f"f{i}{padding}"[:1024], i + 3) for i in range(len(calls))]
    assert len(calls) >= 2 and own == (inner["name"], length + 3)
    assert inner["line"] == 3 and "inlined" not in whole


WENT = "ratio was inlined into report and scale; filter those"


def test_a_filter_that_matches_only_an_inlined_function_says_where_it_went():
    module = PROGRAMS["C"]()
    assert WENT in h.run([h.TAPVM, "dump", "--filter", "=ratio", module]).stderr
    run = h.run(h.tapvm_run(module, options=["--histogram", "--filter", "averag"]), status=134)
    assert "average was inlined into report; filter that" in run.stderr
    assert "inlined into" not in h.run([h.TAPVM, "dump", "--filter", "=absent", module]).stderr


@pytest.mark.root
@pytest.mark.parametrize("command", ["calls", "trace", "hist"])
def test_tapstat_says_where_an_inlined_function_went(command):
    run = h.run([h.TAPSTAT, command, "--filter", "=ratio", "--", *h.tapvm_run(PROGRAMS["C"]())],
                status=None)
    assert run.stderr.count(WENT) == 1


@pytest.mark.root
def test_tapstat_says_so_of_a_process_that_was_running_before():
    vm = live.Vm(h.tapvm_run(chain(2)))
    run = h.run([h.TAPSTAT, "profile", "--wall", "--filter", "=f0", "-p", vm.pid, "-d", "300ms"])
    assert "f0 was inlined into __original_main; filter that" in run.stderr


# Function 0 is `outer`, and its whole body is inside the calls, each of which is at line 7.
ABBREVIATIONS = (b"\1\x11\1\x10\x17\x11\1\x12\6\0\0"  # a unit: line table and addresses
                 b"\2\x2e\0\3\x08\0\0"  # an abstract function: name
                 b"\3\x2e\1\3\x08\x11\1\x12\6\0\0"  # a function: name and addresses
                 b"\4\x1d\1\x31\x13\x11\1\x12\6\x58\x0b\x59\x0b\0\0"  # a call and its place
                 b"\5\x1d\1\x31\x13\x55\x17\0\0\0")  # a call: origin and a list of ranges
INNER, FIRST_CALL = 24, 46  # offsets in the unit


def call(origin=INNER, start=2, size=5):
    return b"\4" + struct.pack("<III", origin, start, size) + b"\1\7"


def call_with_ranges(offset=0):
    return b"\5" + struct.pack("<II", INNER, offset)


def trap_with(calls, directory, ranges=b"", rows=c.ROWS):
    entries = (b"\1" + struct.pack("<III", 0, 1, 20) + b"\2inner\0" +
               b"\3outer\0" + struct.pack("<II", 2, 18) + b"".join(calls) + bytes(len(calls) + 2))
    (directory / "guest.wasm").write_bytes(
        c.program(c.body(c.UNREACHABLE)) + c.custom(b".debug_abbrev", ABBREVIATIONS) +
        c.custom(b".debug_info", c.with_length(struct.pack("<HIB", 4, 0, 4) + entries)) +
        c.custom(b".debug_ranges", ranges) + c.line_table(b"/src", rows=rows))
    stderr = h.run(h.tapvm_run(directory / "guest.wasm"), status=134).stderr
    frames = [(name, int(line or 0)) for _, name, _, _, _, _, line, _ in FRAME.findall(stderr)]
    return frames, stderr.count("warning: guest.wasm: its DWARF is damaged")


def test_a_call_whose_range_was_moved_is_no_frame_where_the_line_disagrees(tmp_path):
    """wasm-opt leaves ranges like this one, which reaches past its function."""
    assert trap_with([call(size=18)], tmp_path) == ([("outer", 1)], 0)


def test_calls_nested_very_deeply_take_linear_time(tmp_path):
    assert trap_with([call()] * 300_000, tmp_path) == (
        [("inner", 1), *[("inner", 7)] * 126, ("outer", 7)], 0)


@pytest.mark.parametrize("start", [0, 0xffff_fffe, 0xffff_ffff])
def test_a_call_in_dropped_code_is_no_frame(start, tmp_path):
    assert trap_with([call(start=start)], tmp_path) == ([("outer", 1)], 0)


def test_rows_of_dropped_code_at_address_0_are_not_taken_for_a_functions_own(tmp_path):
    dropped = b"\3\x28\1" + b"\2\5\1" + b"\2\x40\0\1\1"
    assert trap_with([], tmp_path, rows=c.ROWS + dropped) == ([("outer", 0)], 0)


@pytest.mark.parametrize("origin", [FIRST_CALL, 1 << 30])
def test_an_origin_that_leads_to_no_name_gives_one_warning(origin, tmp_path):
    assert trap_with([call(origin)] * 2, tmp_path) == (
        [("[unknown]", 1), ("[unknown]", 7), ("outer", 7)], 1)


@pytest.mark.parametrize("damage", [b"\x63", call_with_ranges(1 << 30)])
def test_damaged_calls_give_one_warning_and_no_line(damage, tmp_path):
    assert trap_with([call(), damage], tmp_path, ranges=bytes(8)) == ([("outer", 0)], 1)


def test_calls_that_all_share_a_long_list_of_ranges_are_past_the_limits(tmp_path):
    ranges = struct.pack("<II", 2, 9) * 50_000 + bytes(8)
    assert trap_with([call_with_ranges()] * 50_000, tmp_path, ranges) == ([("_start", 0)], 1)
