"""What is built here also runs on glibc 2.34, which RHEL 9 and Amazon Linux 2023 have."""

import re

import pytest

import harness as h


@pytest.mark.parametrize("binary", ["tapvm", "tapstat", "libtapvm.so", "libtapvm-instrument.so"])
def test_no_symbol_needs_a_glibc_after_2_34(binary):
    table = h.run(["nm", "--dynamic", "--undefined-only", h.BUILD / binary]).stdout
    needs = {name: int(minor) for name, minor in re.findall(r"(\w+)@GLIBC_2\.(\d+)", table)}
    assert "malloc" in needs
    # Newer headers turn strtol and its kin into these. A build on 2.34 gets the plain ones.
    assert [name for name, minor in needs.items()
            if minor > 34 and not name.startswith("__isoc23_")] == []
