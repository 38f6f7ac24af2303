"""What docs/security.md promises to keep, against the lines pinned in tests/interface."""

import os
import re

import pytest

import harness as h
import interface

KINDS = ["symbols", "framework_symbols", "layouts", "probes", "flags", "metrics",
         pytest.param("json_keys", marks=pytest.mark.root),
         pytest.param("goroutine_keys", marks=[pytest.mark.root, pytest.mark.go])]


def members_in_old_padding(pinned, present):
    """A host that was built earlier leaves its padding unset, though its `size` covers it."""
    def members(lines):
        found = (re.match(r"(\w+)\.(\S+) at (\d+):", line) for line in lines)
        return [(match[1], match[2], int(match[3])) for match in found if match]

    last = {struct: offset for struct, _, offset in sorted(members(pinned), key=lambda m: m[2])
            if f"{struct}.size at 0: size_t" in pinned}
    return [f"{struct}.{name}" for struct, name, offset in members(present - pinned)
            if offset // 8 <= last.get(struct, -8) // 8 and not name.startswith("unused")]


def test_a_member_in_the_padding_of_a_pinned_struct_is_noticed():
    pinned = {"s.size at 0: size_t", "s.flag at 8: _Bool"}
    added = {"s.bad at 12: int", "s.unused at 9: char[3]", "s.good at 16: int"}
    assert members_in_old_padding(pinned, pinned | added) == ["s.bad"]


@pytest.mark.parametrize("kind", KINDS)
def test_the_interface_keeps_all_that_is_pinned_and_all_of_it_is_pinned(kind, tmp_path):
    pins = h.ROOT / f"tests/interface/{kind}.txt"
    pinned = set(pins.read_text().splitlines())
    present = set(getattr(interface, kind)(tmp_path))
    assert pinned <= present, "gone or changed:\n" + "\n".join(sorted(pinned - present))
    assert not members_in_old_padding(pinned, present), "start these at the next multiple of 8"
    if os.environ.get("PIN"):
        pins.write_text("".join(f"{line}\n" for line in sorted(present)))
    else:
        assert present == pinned, (
            "new; `make pin` promises to keep these:\n" + "\n".join(sorted(present - pinned)))
