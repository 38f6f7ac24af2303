"""tapvm with symbols kept aside: --symbols, build ids, links and source maps."""

import os
import re
from pathlib import Path

import pytest

import crafting as c
import harness as h
import stripping as s

OTHER_SOURCE = s.SOURCE.replace("sum = mix(sum);", "sum = mix(sum) ^ mix(i + sum);")


@pytest.fixture
def app(tmp_path):
    return s.put(tmp_path / "run/app.wasm", s.strip(s.unstripped()))


def crash(module, *symbols, status=134):
    options = [word for path in symbols for word in ("--symbols", path)]
    return h.run(h.tapvm_run(module, options=options), input="!", status=status).stderr


def frames(text):
    """Without the offsets, which stripping may move."""
    return re.findall(r"^ +#\d+ +(\S+).*?(?: at (\S+))?$", text, re.M)


def true_frames():
    found = frames(crash(h.c(s.SOURCE, name="app")))
    assert [name for name, _ in found[:2]] == ["insist", "handle"] and "app.c:6" in found[0][1]
    return found


def test_an_unstripped_module_names_a_stripped_one_whose_code_has_moved(tmp_path):
    app = s.put(tmp_path / "app.wasm", s.with_id(s.strip(s.unstripped())))
    full = h.c(s.SOURCE, name="app")
    bare, named = crash(app), crash(app, full)
    assert "func[" in bare and "warning" not in named and frames(named) == true_frames()
    assert frames(h.run([h.TAPVM, "symbolize", app, "--symbols", full], input=bare).stdout) == \
        true_frames()
    listing = h.run([h.TAPVM, "dump", "--symbols", full, "--filter", "hot_loop", app])
    assert "app.c:9" in listing.stdout and not listing.stderr
    report = h.run(h.tapvm_run(app, options=["--symbols", full, "--histogram=function",
                                             "--filter", "=hot_loop"]), input="x").stderr
    assert "hot_loop" in report and "warning" not in report


def test_a_debug_file_is_verified_by_its_build_id_or_else_says_so(app, tmp_path):
    debug = s.debug_file(s.unstripped())
    text = crash(app, s.put(tmp_path / "debug", debug))
    assert "only the layout of the functions was checked" in text and frames(text) == true_frames()
    s.put(app, s.with_id(app.read_bytes()))
    text = crash(app, s.put(tmp_path / "debug", s.with_id(debug)))
    assert "warning" not in text and frames(text) == true_frames()


@pytest.mark.parametrize("make, reason", [
    (lambda: s.unstripped(OTHER_SOURCE), r"its code has \d+ bytes, and the module's \d+"),
    (lambda: s.unstripped(s.SOURCE.replace("+ 7", "+ 9")), "its code differs at"),
    (lambda: s.with_id(s.unstripped(OTHER_SOURCE)), "its code has"),
    (lambda: s.with_id(s.unstripped(), "beef"), f"id is beef, and the module's {s.BUILD_ID}"),
    (lambda: s.debug_file(s.unstripped(OTHER_SOURCE)), "its DWARF do not end where"),
    (lambda: c.PREAMBLE + c.name_section([b"one", b"two"]), "names are for 2 functions"),
    (lambda: s.strip(s.unstripped()), "neither names nor DWARF"),
    (lambda: s.source_map({offset: 1 for offset in range(300, 400)}), "do not fall on"),
    (lambda: b"\x7fELF" * 2000, "no module, debug file or source map"),
    (lambda: b"", "it is empty"),
])
def test_a_file_of_other_code_is_refused_before_the_guest_runs(tmp_path, make, reason):
    app = s.put(tmp_path / "app.wasm", s.with_id(s.strip(s.unstripped())))
    other = s.put(tmp_path / "other", make())
    run = h.run(h.tapvm_run(app, options=["--symbols", other]), status=1)
    assert re.search(reason, run.stderr) and not run.stdout


@pytest.mark.parametrize("make, reason", [
    (lambda: s.unstripped()[:-100], "truncated"),
    (lambda: c.PREAMBLE + c.custom(b"", b"") * 1001, "over 1000 sections"),
    (lambda: b'{"version": 3, "secret', "no valid JSON at line 1"),
    (lambda: s.source_map({9: 1}, version=2), "no source map of version 3"),
    (lambda: s.source_map({}, mappings="CCAA"), "mapping 0 of the source map is damaged"),
    (lambda: s.source_map({}, mappings="CAAA,gggggggggB"), "mapping 1 of"),
    (lambda: s.source_map({}, mappings="CAAA;CAAA"), "several lines"),
    (lambda: s.source_map({9: 1}, sourceRoot="x" * 5000), "a path of over 4095 bytes"),
    (lambda: s.source_map({9: 1}, names=[0] * 1_000_000), "over 1000000 JSON values"),
])
def test_a_damaged_file_gives_a_warning_and_no_lines(app, tmp_path, make, reason):
    text = crash(app, s.put(tmp_path / "bad", make()))
    assert re.search(f"warning: --symbols .*bad is left out: .*{reason}", text)
    assert frames(text) == frames(crash(app)) and "secret" not in text


@pytest.mark.parametrize("name", [".build-id/01/23456789abcdef.debug", "01/23456789abcdef",
                                  "releases/7/any.name"])
def test_a_directory_is_searched_by_build_id(tmp_path, name):
    store = tmp_path / "store"
    app = s.put(store / "app.wasm", s.with_id(s.strip(s.unstripped())))
    s.put(store / "other.wasm", s.with_id(s.unstripped(OTHER_SOURCE), "beef"))
    os.mkfifo(store / "pipe")
    (store / "loop").symlink_to(store)
    assert f"no symbols for app.wasm, whose build id is {s.BUILD_ID}" in crash(app, store)
    s.put(store / name, s.with_id(s.debug_file(s.unstripped())))
    text = crash(app, store)
    assert "warning" not in text and frames(text) == true_frames()


def test_a_directory_is_searched_by_code_where_there_is_no_build_id(app, tmp_path):
    s.put(tmp_path / "a.wasm", s.unstripped(s.SOURCE.replace("+ 7", "+ 9")))
    s.put(tmp_path / "b.wasm", s.unstripped())
    assert frames(crash(app, tmp_path)) == true_frames()


def test_a_link_is_followed_only_under_the_directory_of_the_module(app, tmp_path):
    stripped = app.read_bytes()
    outside = s.put(tmp_path / "outside.wasm", s.unstripped())
    inside = s.put(app.parent / "debug/my app.wasm", s.unstripped())
    (app.parent / "escape").symlink_to(outside)
    os.mkfifo(app.parent / "pipe")
    for url in ["debug/my%20app.wasm", f"file://{inside}"]:
        assert frames(crash(s.put(app, s.linked(stripped, url)))) == true_frames()
    for url, reason in [(outside, "leads out"), ("../outside.wasm", "leads out"),
                        ("escape", "leads out"), ("pipe", "no regular file"),
                        ("gone", "No such file"), ("https://example.invalid/a", "only local")]:
        text = crash(s.put(app, s.linked(stripped, url)))
        assert reason in text and "handle" not in text, url
        assert not h.run(h.tapvm_run(app)).stderr
    assert "warning" not in crash(app, outside)


def lines_of(module, *options):
    """The line that `symbolize` gives for each instruction."""
    listing = h.run([h.TAPVM, "dump", module]).stdout
    offsets = [int(word, 16) for word in re.findall(r"^([0-9a-f]{6}): ", listing, re.M)]
    text = h.run([h.TAPVM, "symbolize", module, *options],
                 input="\n".join(map(hex, offsets))).stdout
    return re.findall(r"^0x\w+\n.*?(?: at (\S+?:\d+)\S*)?$", text, re.M), offsets


def test_a_source_map_gives_lines_even_after_the_code_has_moved(app, tmp_path):
    _, offsets = lines_of(app)
    lines = {offset: None if index % 7 == 3 else index + 1 for index, offset in enumerate(offsets)}
    expected = [f"src/main.ts:{line}" if line else "" for line in lines.values()]
    path = s.put(app.parent / "app.map",
                 b"\xef\xbb\xbf)]}'\r\n" + s.source_map(lines, sourceRoot="src"))
    assert len(expected) > 100 and lines_of(app, "--symbols", path)[0] == expected
    assert "only its offsets were checked" in crash(app, path)
    s.put(app, s.linked(s.with_id(app.read_bytes()), "app.map", b"sourceMappingURL"))
    assert lines_of(app)[0] == expected


@pytest.mark.workloads
def test_a_source_map_of_binaryen_is_read(tmp_path):
    text = """(module (func (export "_start")
        ;;@ first.ts:10:1
        (call $fail))
      (func $fail
        ;;@ second.ts:20:4
        (unreachable)))"""
    tools = Path(os.environ["WORKLOADS"]) / "node_modules/.bin"
    h.run([tools / "wasm-opt", s.put(tmp_path / "a.wat", text.encode()), "-o", "a.wasm",
           "-osm", "a.map", "-osu", "a.map"], cwd=tmp_path)
    assert [place for _, place in frames(crash(tmp_path / "a.wasm"))] == \
        ["second.ts:20:5", "first.ts:10:2"]


def test_a_report_does_not_overwrite_a_source_map(app, tmp_path):
    path = s.put(tmp_path / "map", s.source_map({lines_of(app)[1][0]: 1}))
    before = path.read_bytes()
    run = h.run(h.tapvm_run(app, options=["--symbols", path, "--histogram", "-o", path]), status=2)
    assert "a file of --symbols" in run.stderr and path.read_bytes() == before
