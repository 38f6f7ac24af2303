"""Runs the prebuilt preview 1 and wasi-threads tests of WebAssembly/wasi-testsuite.

A test is a module, perhaps with a JSON file beside it that gives its arguments, environment and
directories, and the status and output to expect.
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

# Makes the Rust tests insist on the error numbers of Unix, where they would accept several.
STRICT_ERRORS = "ERRNO_MODE_UNIX=1"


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


def command_for(run: list[str], module: Path, test: Specification, scratch: Path) -> list[str]:
    command = list(run)
    for name in test.dirs:
        shutil.copytree(module.parent / name, scratch / name, symlinks=True)
        command += ["--dir", f"{scratch / name}::{name}"]
    for name, value in test.env.items():
        command += ["--env", f"{name}={value}"]
    if test.dirs:
        command += ["--env", STRICT_ERRORS]
    return [*command, str(module), *test.args]


def find_fault(run: list[str], module: Path) -> str | None:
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
            result = subprocess.run(command_for(run, module, test, Path(scratch)), stdin=reader,
                                    capture_output=True, errors="backslashreplace",
                                    timeout=LIMIT_SECONDS)
        except (OSError, subprocess.TimeoutExpired) as error:
            return str(error)
    if result.returncode != test.exit_code:
        return f"status {result.returncode}, not {test.exit_code}\n{result.stderr}".rstrip()
    for expected, actual in (test.stdout, result.stdout), (test.stderr, result.stderr):
        if expected not in (None, actual):
            return f"printed {actual!r}, not {expected!r}"
    return None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tapvm", type=Path, metavar="TAPVM")
    parser.add_argument("directory", type=Path, metavar="DIR")
    parser.add_argument("--tier", default="auto")
    options = parser.parse_args()
    run = [str(options.tapvm.resolve()), "run", "--tier", options.tier]
    modules = sorted(options.directory.resolve().rglob("*.wasm"))
    runnable = [module for module in modules if {TARGET, THREADS} & set(module.parts)]
    if not runnable:
        parser.error(f"no {TARGET} modules under {options.directory}; "
                     "the branch prod/testsuite-all has them prebuilt")
    failed = 0
    for module in runnable:
        if fault := find_fault(run, module):
            failed += 1
            print(f"FAILED {module}: {fault}")
    skipped = len(modules) - len(runnable)  # those for other versions of WASI
    print(f"{len(runnable) - failed} passed, {failed} failed, {skipped} skipped")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
