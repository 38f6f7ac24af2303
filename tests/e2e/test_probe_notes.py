"""The binaries' probe notes, against the table in the source and the reference in the manual."""

import re

import pytest

import harness as h


def table():
    table = (h.ROOT / "probes/live/usdt/usdt_sites.h").read_text()
    rows = re.findall(r"^ +X\((\w+), (.*?)\)", table, re.M)
    return {name: kinds.split(", ") for name, kinds in rows}


def test_the_manual_lists_each_probe_with_the_kinds_of_its_arguments():
    pointers = ("detail", "blocks")

    def kind(word):
        return "TEXT" if word.startswith("*") else "DETAIL" if word in pointers else "NUMBER"
    page = (h.ROOT / "docs/probes.md").read_text()
    reference = page.partition("## Reference")[2].partition("\n## ")[0]
    rows = re.findall(r"^\| `(\w+)` \| (.*?) \|", reference, re.M)
    assert len(rows) > 10
    assert {name: [kind(word) for word in words.split(", ")] for name, words in rows} == table()


@pytest.mark.parametrize("binary", ["tapvm", "libtapvm.so", "libtapvm-instrument.so"])
def test_each_probe_has_one_site_one_semaphore_and_its_arguments_in_registers(binary):
    notes = h.probe_notes(h.BUILD / binary)
    assert sorted((name, len(operands)) for name, _, operands in notes) == sorted(
        (name, len(kinds)) for name, kinds in table().items())
    assert len({semaphore for _, semaphore, _ in notes} - {0}) == len(notes)
    for _, _, operands in notes:
        assert len(operands) <= 6
        assert all(re.fullmatch(r"8@%r\w+", operand) for operand in operands)


def test_the_manual_lists_each_control_request():
    source = (h.ROOT / "probes/live/requests/request_table.c").read_text()
    page = (h.ROOT / "docs/control-channel.md").read_text()
    section = page.partition("## Requests")[2].partition("\n#")[0]
    requests = re.findall(r'^ +\{"(\w+)", \w+\}', source, re.M)
    assert "flush" in requests
    assert sorted(re.findall(r"^\| `(\w+)` \|", section, re.M)) == sorted(requests)
