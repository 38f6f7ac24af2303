"""What the manual tells an embedder, where it takes a process of its own to check."""

import re
import signal

import pytest

import harness as h
from observing import Worker

LINK_LINES = re.findall(r"^cc .*", (h.ROOT / "docs/embedding.md").read_text(), re.MULTILINE)


@pytest.mark.parametrize("library", ["libtapvm.a", "-ltapvm"])
def test_the_manuals_link_line_makes_a_working_host(library, tmp_path):
    [line] = [line for line in LINK_LINES if library in line]
    (tmp_path / "build").symlink_to(h.BUILD)
    (tmp_path / "include").symlink_to(h.ROOT / "include")
    (tmp_path / "host.c").symlink_to(h.ROOT / "docs/examples/embed.c")
    h.run(["sh", "-c", line], cwd=tmp_path)
    assert h.run([tmp_path / "host"], input="7\n").stdout == "the guest reports 49\n"


@pytest.mark.parametrize("library", ["libtapvm.a", "libtapvm.so"])
def test_a_library_defines_no_global_name_of_the_hosts(library):
    listing = h.run(["nm", "--extern-only", "--defined-only", h.BUILD / library]).stdout
    names = re.findall(r"^\w+ [A-Z] (\S+)$", listing, re.MULTILINE)
    assert "tapvm_call" in names
    assert [name for name in names if not name.lower().startswith("tapvm_")] == []


def test_the_headers_work_from_cxx(tmp_path):
    source = ("#include <tapvm/wasi.h>\n"
              "int main() { tapvm_engine *engine; return !!tapvm_engine_new(nullptr, &engine); }")
    h.run(["clang++", "-Wall", "-Werror", "-xc++", "-", f"-I{h.ROOT}/include", f"-L{h.BUILD}",
           f"-Wl,-rpath,{h.BUILD}", "-ltapvm", "-o", tmp_path / "host"], input=source)
    h.run([tmp_path / "host"])


@pytest.mark.parametrize("number", [signal.SIGSEGV, signal.SIGBUS])
def test_a_fault_that_is_no_guests_gets_the_default_action(number):
    Worker(prefix=["prlimit", "--core=0"]).stop(number, status=-number)
