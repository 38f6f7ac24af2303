"""Runs a module as a component, which jco makes with its adapter from preview 1 to WASI 0.2."""

import os
import subprocess
from dataclasses import replace
from functools import cache
from pathlib import Path

from setups import BUILD, Failure, Unavailable, find_program, need_recent_node, tapvm

MEMORY_SECTION = 5
# One memory of 32,000 pages, with no maximum.
ROOMY_MEMORY = bytes([MEMORY_SECTION, 5, 1, 0, 0x80, 0xfa, 0x01])


def jco(*arguments: str | Path) -> list[str]:
    script = Path(os.environ.get("JCO", ""), "node_modules/.bin/jco")
    if not script.exists():
        raise Unavailable("JCO does not name the directory into which npm installed jco")
    need_recent_node()
    return [find_program("node"), str(script.resolve()), *map(str, arguments)]


def section_end(module: bytes, start: int) -> int:
    size = 0
    for count, byte in enumerate(module[start + 1:start + 6]):
        size |= (byte & 0x7f) << 7 * count
        if byte < 0x80:
            return start + 2 + count + size
    raise Failure("the size of a section is malformed")


@cache
def roomy(module: Path) -> Path:
    """The adapter keeps its state in pages that it adds to the memory, and Go's heap would grow
    over those. This copy starts with so many pages that the heap never gets there."""
    contents, start = module.read_bytes(), 8
    while contents[start] != MEMORY_SECTION:
        start = section_end(contents, start)
    path = BUILD / "bench" / f"{module.stem}.roomy.wasm"
    path.write_bytes(contents[:start] + ROOMY_MEMORY + contents[section_end(contents, start):])
    return path


@cache
def adapted(module: Path) -> Path:
    path = BUILD / "bench" / f"{module.stem}.component.wasm"
    if subprocess.run(jco("new", "--wasi-command", roomy(module), "-o", path)).returncode != 0:
        raise Failure(f"jco new {module} failed")
    return path


AS_MODULE = replace(tapvm(), prepare=roomy)
AS_COMPONENT = replace(tapvm(), prepare=adapted)
