"""Inlined frames for offsets all over CRuby, beside llvm-symbolizer."""

import re
import subprocess
import tempfile
import time
from functools import partial

from pairs import Effort, Figure, compare, take_turns
from setups import BUILD, Failure, workload

RUBY = "@ruby/3.4-wasm-wasi/dist/ruby.debug+stdlib.wasm"
ONE_INSTRUCTION_IN = 200


def milliseconds(command: list[str], offsets: list[int]) -> float:
    with tempfile.TemporaryFile("w+") as source:
        source.writelines(f"{offset:#x}\n" for offset in offsets)
        source.seek(0)
        start = time.perf_counter()
        result = subprocess.run(command, stdin=source, capture_output=True)
        seconds = time.perf_counter() - start
    if result.returncode != 0 or b"rstring.h:" not in result.stdout:
        raise Failure(f"{command[0]} did not find Ruby's inlined functions")
    return seconds * 1000


def symbolize_time(effort: Effort) -> Figure:
    tapvm, module = str(BUILD / "tapvm"), str(workload(RUBY))
    listing = subprocess.run([tapvm, "dump", module], capture_output=True, check=True).stdout
    code_section = int(re.findall(rb"\nsection code: \d+ bytes at (\w+)", listing)[0], 16)
    offsets = [int(offset, 16)
               for offset in re.findall(rb"\n([0-9a-f]{6}): ", listing)[::ONE_INSTRUCTION_IN]]
    ours = partial(milliseconds, [tapvm, "symbolize", module], offsets)
    theirs = partial(milliseconds, ["llvm-symbolizer-19", "--obj", module],
                     [offset - code_section for offset in offsets])
    return compare(take_turns([ours, theirs, theirs], effort.long_runs), "ms")
