"""tapstat profile and stacks against a target that lies, in its memory and in its replies."""

import re
import sys

import pytest

import harness as h

pytestmark = pytest.mark.root

ANCHOR = """
    .data
    .globl anchor
    .protected anchor
    anchor: .quad 0, 0
    .section .note.tapvm, "a", @note
    .balign 4
    .long 6, 8, 1
    .asciz "tapvm"
    .balign 4
    .quad anchor - .
    .section .note.GNU-stack, "", @progbits
"""
# Its address space, which also holds the kernel's rings, twice each.
MOST_BYTES = 768 << 20


@pytest.fixture(scope="module")
def liar(tmp_path_factory):
    library = tmp_path_factory.mktemp("liar") / "libtapvm.so"
    h.run(["cc", "-shared", "-xassembler", "-", "-o", library], input=ANCHOR)

    def start(stack, replies):
        vm = h.start([sys.executable, h.ROOT / "tests/e2e/hosts/lying_vm.py", library, stack,
                      replies])
        vm.wait_for_line("^ready$")
        return vm
    return start


def tapstat(*arguments, status):
    result = h.run(["prlimit", f"--as={MOST_BYTES}", h.TAPSTAT, *arguments], status=status)
    assert "out of memory" not in result.stderr and "\x1b" not in result.stdout + result.stderr
    return result


@pytest.mark.parametrize("stack, replies", [("cycle", "nonsense"), ("random", "nonsense"),
                                            ("random", "wide")])
def test_a_profile_of_lies_ends_with_a_report(liar, stack, replies):
    result = tapstat("profile", "--wall", "--hz", 299, "-d", "300ms", "--format", "json", "-p",
                     liar(stack, replies).pid, status=0)
    [report] = h.json_lines(result.stdout)
    assert report["frames"] > 0
    assert report["truncated"] > 0 or stack == "random"


def test_a_list_of_stacks_that_never_ends_is_refused(liar):
    result = tapstat("stacks", "-p", liar("cycle", "endless").pid, status=1)
    assert re.search("it answers too slowly|it has over", result.stderr)


@pytest.mark.parametrize("replies", ["nonsense", "wide"])
def test_stacks_shows_what_it_can_of_lies(liar, replies):
    result = tapstat("stacks", "--format", "json", "-p", liar("cycle", replies).pid, status=0)
    assert max(len(thread["frames"]) for thread in h.json_lines(result.stdout)) <= 1024
