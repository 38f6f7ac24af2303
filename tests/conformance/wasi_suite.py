"""Runs the prebuilt preview 1 and wasi-threads tests of WebAssembly/wasi-testsuite.

A test is a module, perhaps with a JSON file beside it that gives its arguments, environment and
directories, and the status and output to expect. With --jco, each test of preview 1 runs again as a
component, whose adapter turns its calls into those of WASI 0.2.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

LIMIT_SECONDS = 60
TARGET = "wasm32-wasip1"
THREADS = "wasi-threads"
WIT_VERSION = "0.2.12"

# Makes the Rust tests insist on the error numbers of Unix, where they would accept several.
STRICT_ERRORS = "ERRNO_MODE_UNIX=1"

# One process for all, since jco takes far longer to start than to wrap a module.
WRAPPER = """
import { componentNew, preview1AdapterCommandPath } from "@bytecodealliance/jco";
import { readFileSync, writeFileSync } from "node:fs";
import { json } from "node:stream/consumers";
const adapters = [["wasi_snapshot_preview1", readFileSync(preview1AdapterCommandPath())]];
for (const [module, component] of await json(process.stdin))
    writeFileSync(component, await componentNew(readFileSync(module), adapters));
"""

# The tests that no host can pass through the adapter, and why.
OVERWRITTEN = "keeps its state in pages that AssemblyScript's allocator takes for its own"
ADAPTER_DIFFERENCES = {
    "args_get-multiple-arguments": OVERWRITTEN,
    "environ_get-multiple-variables": OVERWRITTEN,
    "fd_write-to-invalid-fd": "accepts a write of no buffers without looking at the descriptor",
    "proc_exit-failure": "turns every status but 0 into 1",
}


@dataclass
class Specification:
    args: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    dirs: list[str] = field(default_factory=list)
    exit_code: int = 0
    stdout: str | None = None
    stderr: str | None = None


def read_specification(module: Path) -> Specification:
    path = module.with_suffix(".json")
    return Specification(**json.loads(path.read_text())) if path.exists() else Specification()


def command_for(run: list[str], module: Path, program: Path, test: Specification,
                scratch: Path) -> list[str]:
    command = list(run)
    for name in test.dirs:
        shutil.copytree(module.parent / name, scratch / name, symlinks=True)
        command += ["--dir", f"{scratch / name}::{name}"]
    for name, value in test.env.items():
        command += ["--env", f"{name}={value}"]
    if test.dirs:
        command += ["--env", STRICT_ERRORS]
    return [*command, str(program), *test.args]


def find_fault(run: list[str], module: Path, program: Path) -> str | None:
    """`program` is the module, or a component made from it."""
    try:
        test = read_specification(module)
    except (TypeError, ValueError) as error:
        return f"cannot read its JSON file: {error}"
    # The tests of threads need a read of the input to block.
    reader, writer = os.pipe()
    with tempfile.TemporaryDirectory() as scratch, open(reader), open(writer, "w") as more_input:
        if THREADS not in module.parts:
            more_input.close()
        try:
            result = subprocess.run(command_for(run, module, program, test, Path(scratch)),
                                    stdin=reader, capture_output=True, errors="backslashreplace",
                                    timeout=LIMIT_SECONDS)
        except (OSError, subprocess.TimeoutExpired) as error:
            return str(error)
    if result.returncode != test.exit_code:
        return f"status {result.returncode}, not {test.exit_code}\n{result.stderr}".rstrip()
    for expected, actual in (test.stdout, result.stdout), (test.stderr, result.stderr):
        if expected not in (None, actual):
            return f"printed {actual!r}, not {expected!r}"
    return None


def run_as_components(run: list[str], modules: list[Path], jco: Path) -> int:
    """Returns how many failed."""
    failed = differing = 0
    with tempfile.TemporaryDirectory() as scratch:
        pairs = [(module, Path(scratch, f"{i}-{module.name}")) for i, module in enumerate(modules)]
        try:
            subprocess.run(["node", "--input-type=module", "--eval", WRAPPER], cwd=jco, check=True,
                           input=json.dumps(pairs, default=str), text=True)
        except (OSError, subprocess.CalledProcessError):
            sys.exit(f"node cannot run the jco in {jco}")
        for module, component in pairs:
            fault = find_fault(run, module, component)
            if fault and module.stem in ADAPTER_DIFFERENCES:
                differing += 1
                print(f"differs {module.stem}: the adapter {ADAPTER_DIFFERENCES[module.stem]}")
            elif fault:
                failed += 1
                print(f"FAILED {module} as a component: {fault}")
    print(f"as components: {len(modules) - failed - differing} passed, {failed} failed, "
          f"{differing} where the adapter differs")
    return failed


def links_whole_world(run: list[str], jco: Path) -> bool:
    """Whether a component links that imports every function in jco's copy of WASI's WIT."""
    package = jco.resolve() / "node_modules/@bytecodealliance/jco"
    with tempfile.TemporaryDirectory() as scratch:
        shutil.copytree(package / "lib/wit/builtin" / WIT_VERSION, Path(scratch, "wit/deps"))
        Path(scratch, "wit/all.wit").write_text(
            f"package test:all; world all {{ include wasi:cli/command@{WIT_VERSION}; }}")
        for words in "embed --dummy --wit wit -o core.wasm", "new core.wasm -o all.wasm":
            subprocess.run([jco.resolve() / "node_modules/.bin/jco", *words.split()], cwd=scratch,
                           check=True)
        result = subprocess.run([*run, "all.wasm"], cwd=scratch, capture_output=True, text=True)
    # Its body is only a trap.
    links = "trap: unreachable" in result.stderr
    print(f"all of wasi:cli/command@{WIT_VERSION} links" if links else f"FAILED {result.stderr}")
    return links


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tapvm", type=Path, metavar="TAPVM")
    parser.add_argument("directory", type=Path, metavar="DIR")
    parser.add_argument("--tier", default="auto")
    parser.add_argument("--jco", type=Path, help="the directory into which npm installed jco")
    options = parser.parse_args()
    run = [str(options.tapvm.resolve()), "run", "--tier", options.tier]
    modules = sorted(options.directory.resolve().rglob("*.wasm"))
    runnable = [module for module in modules if {TARGET, THREADS} & set(module.parts)]
    if not runnable:
        parser.error(f"no {TARGET} modules under {options.directory}; "
                     "the branch prod/testsuite-all has them prebuilt")
    failed = 0
    for module in runnable:
        if fault := find_fault(run, module, module):
            failed += 1
            print(f"FAILED {module}: {fault}")
    skipped = len(modules) - len(runnable)  # those for other versions of WASI
    print(f"{len(runnable) - failed} passed, {failed} failed, {skipped} skipped")
    if options.jco:
        failed += run_as_components(run, [each for each in runnable if TARGET in each.parts],
                                    options.jco)
        failed += not links_whole_world(run, options.jco)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
