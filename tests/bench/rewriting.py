"""Modules that the benchmark makes out of text, with wabt."""

import re
import subprocess
from functools import cache
from pathlib import Path

from setups import BUILD, HERE, Failure, find_program, workload

FUNCTION = re.compile(r"^(  \(func .*(?:\n    \(local .*)?)((?:\n    .*)*)\)$", re.MULTILINE)
# What follows one of these may run more or less often than it does.
BLOCK_ENDS = {"loop", "if", "else", "end", "br", "br_if", "br_table", "return", "unreachable",
              "call", "call_indirect"}


def wabt(program: str, *arguments: str, text: str = "") -> str:
    result = subprocess.run([find_program(program), *arguments], input=text, text=True,
                            capture_output=True, check=False)
    if result.returncode != 0:
        raise Failure(f"{program} failed: {result.stderr[:500]}")
    return result.stdout


def fields_of(module: Path, *options: str) -> str:
    """The module's text, without the `(module` and the `)` around it."""
    text = wabt("wasm2wat", "--no-debug-names", *options, str(module))
    return text.strip().removeprefix("(module").removesuffix(")")


def assemble(name: str, fields: str) -> Path:
    path = BUILD / "bench" / f"{name}.wasm"
    wabt("wat2wasm", "-", "-o", str(path), text=f"(module {fields})")
    return path


@cache
def with_counters(module: Path) -> Path:
    """What users do without tapvm: each basic block adds to a global. node-wasi.mjs sums them."""
    blocks: list[list[str]] = []

    def rewrite(function: re.Match[str]) -> str:
        lines, opcode = [function[1]], "end"
        for line in [*function[2].splitlines()[1:], "end"]:
            if opcode in BLOCK_ENDS:
                counter = f"$counter{len(blocks)}"
                lines.append(f"global.get {counter} i64.const 1 i64.add global.set {counter}")
                blocks.append([])
            opcode = line.split()[0]
            blocks[-1].append(opcode)
            lines.append(line)
        return "\n".join([*lines[:-1], ")"])  # a function's own `end` is not written

    fields = FUNCTION.sub(rewrite, fields_of(module))
    return assemble(f"{module.stem}-with-counters", fields + "".join(
        f'\n(global $counter{number} (export "counter {number} {" ".join(opcodes)}")'
        " (mut i64) (i64.const 0))" for number, opcodes in enumerate(blocks)))


@cache
def dprint() -> Path:
    """dprint's plugin is a library. With dprint.wat around it, any engine runs it as a guest."""
    plugin = fields_of(workload("@dprint/typescript/plugin.wasm"), "--generate-names")
    source = workload("typescript/lib/watchGuard.js").read_bytes()
    driver = (HERE / "dprint.wat").read_text()
    return assemble("dprint", driver.replace("(;SOURCE SIZE;)", str(len(source)))
                    .replace("(;SOURCE;)", '"' + "".join(f"\\{byte:02x}" for byte in source) + '"')
                    .replace("(;PLUGIN;)", plugin))
