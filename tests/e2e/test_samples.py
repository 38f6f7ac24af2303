"""Files that earlier builds wrote and users keep. test_precompiled.py has one more."""

import json

import pytest

import harness as h
from observing import events, launch

SAMPLES = h.ROOT / "tests/samples"
FACTORIAL = SAMPLES / "precompiled-v1.wasm"


def test_a_core_dump_of_version_1_is_listed():
    listing = " ".join(h.run([h.TAPVM, "dump", SAMPLES / "core-v1.core"]).stdout.split())
    for fact in ["trap: integer divide by zero", "memory: 65536 bytes", "global 0: i64 -7",
                 "#0 divide (app, function 0", "local 0: i32 65 local 1: i32 0 #1 main"]:
        assert fact in listing


def test_a_core_dump_of_a_later_version_is_refused_by_its_number(tmp_path):
    later = tmp_path / "later.core"
    later.write_bytes(
        (SAMPLES / "core-v1.core").read_bytes().replace(b"tapvm.trap\1", b"tapvm.trap\2"))
    assert "version 2" in h.run([h.TAPVM, "dump", later], status=1).stderr


@pytest.mark.root
def test_tracepoints_of_the_first_header_are_shown():
    guest = h.tapvm_run(SAMPLES / "tracepoints-v1.wasm", -3, options=["--invoke", "order"])
    [event] = events(launch("events", argv=guest))
    assert event["event"] == "shop:order"
    assert list(event["values"].values()) == [-3, 7, 1.25, "ada", 16]


@pytest.mark.parametrize("name, function", [("hist-v1.json", "factorial"),
                                            ("profile-v1.json", "spin")])
def test_reports_of_the_first_release_can_be_compared(tmp_path, name, function):
    saved = json.loads((SAMPLES / name).read_text())
    empty = tmp_path / "empty.json"
    empty.write_text(json.dumps({**saved, "total": 0, "rows": []}))
    diff = json.loads(h.run([h.TAPSTAT, "diff", "--format", "json", SAMPLES / name, empty]).stdout)
    assert (diff["before"], diff["after"]) == (saved["total"], 0)
    assert diff["rows"][0]["function"] == function


def test_a_histogram_of_the_first_release_chooses_what_is_compiled(tmp_path):
    fast = tmp_path / "fast.wasm"
    h.run([h.TAPVM, "compile", "--profile", SAMPLES / "hist-v1.json", FACTORIAL, "-o", fast])
    result = h.run(h.tapvm_run(fast, 5, options=["--allow-precompiled", "--invoke", "factorial",
                                                 "--histogram=tier"]))
    assert result.stdout == "120\n"
    assert "compiled" in result.stderr and "interpreted" not in result.stderr
