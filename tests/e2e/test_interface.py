"""What docs/security.md promises to keep, against the lines pinned in tests/interface."""

import os

import pytest

import harness as h
import interface

KINDS = ["symbols", "framework_symbols", "layouts", "probes", "flags", "metrics",
         pytest.param("json_keys", marks=pytest.mark.root),
         pytest.param("goroutine_keys", marks=[pytest.mark.root, pytest.mark.go])]


@pytest.mark.parametrize("kind", KINDS)
def test_the_interface_keeps_all_that_is_pinned_and_all_of_it_is_pinned(kind, tmp_path):
    pins = h.ROOT / f"tests/interface/{kind}.txt"
    pinned = set(pins.read_text().splitlines())
    present = set(getattr(interface, kind)(tmp_path))
    assert pinned <= present, "gone or changed:\n" + "\n".join(sorted(pinned - present))
    if os.environ.get("PIN"):
        pins.write_text("".join(f"{line}\n" for line in sorted(present)))
    else:
        assert present == pinned, (
            "new; `make pin` promises to keep these:\n" + "\n".join(sorted(present - pinned)))
