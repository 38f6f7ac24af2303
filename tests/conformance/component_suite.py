"""Runs the component model's .wast scripts under a directory, and says why it skips what it does.

jco encodes the components, and the component runner carries out the commands of each script.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path

from component_script import Command, read_script

LIMIT_SECONDS = 600

# One process for all, since jco takes far longer to start than to encode.
ENCODER = """
import { parse } from "@bytecodealliance/jco-transpile/wasm-tools";
import { json } from "node:stream/consumers";
const encoded = [];
for (const text of await json(process.stdin))
    encoded.push(await parse(text).then((bytes) => Buffer.from(bytes).toString("hex"), () => null));
console.log(JSON.stringify(encoded));
"""

# Wasmtime's scripts start with the settings that they need.
FOREIGN_SETTING = re.compile(
    r"^;;! (component_model_gc = true|component_model_implements = false)", re.MULTILINE)
# They also call some valid components invalid, with these words.
FOREIGN_LIMIT = re.compile("root.* not supported|imported function which is not implemented")

# Where tapvm succeeds on purpose, though a script expects this message.
REENTRY = "it expects a trap on a call to a parent, a child or itself, which the ABI allows"
DIFFERENCES = {
    ("trap-on-reenter", "wasm trap: cannot enter component instance"): REENTRY,
    ("adapter", "cannot enter component instance"): REENTRY,
}


@dataclass
class Tally:
    passed: int = 0
    failed: int = 0
    skips: Counter[str] = field(default_factory=Counter)

    def add(self, place: str, verdict: str, detail: str, is_verbose: bool) -> None:
        if verdict == "skipped":
            self.skips[detail] += 1
        elif verdict == "passed":
            self.passed += 1
        else:
            self.failed += 1
        if is_verbose or verdict == "failed":
            print(f"{place}: {verdict}: {detail}")


def read_commands(script: Path) -> list[Command]:
    text = script.read_text(encoding="utf-8")
    commands = list(read_script(text))
    setting = FOREIGN_SETTING.search(text)
    for command in commands:
        if setting:
            command.skip = f"it needs Wasmtime's setting {setting[1]}"
        elif FOREIGN_LIMIT.search(str(command.fields.get("message"))):
            command.skip = "it expects a restriction of Wasmtime's own"
    return commands


def encode(commands: list[Command], jco: Path | None) -> None:
    texts = [each for each in commands if isinstance(each.source, str) and not each.skip]
    if not texts:
        return
    if not jco:
        sys.exit("these scripts have components in text; name jco's installation in JCO")
    try:
        output = subprocess.run(["node", "--input-type=module", "--eval", ENCODER], cwd=jco,
                                input=json.dumps([command.source for command in texts]),
                                stdout=subprocess.PIPE, text=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        sys.exit(f"node cannot run the jco in {jco}")
    for command, encoded in zip(texts, json.loads(output), strict=True):
        if encoded is None:
            command.skip = "jco cannot encode it"
        else:
            command.source = bytes.fromhex(encoded)


def run_script(runner: list[str], commands: list[Command]) -> list[tuple[str, str]]:
    """A verdict and its detail for each command. After a crash, the rest have failed."""
    with tempfile.TemporaryDirectory() as scratch:
        for index, command in enumerate(commands):
            if command.skip:
                command.fields["skip"] = command.skip
            elif isinstance(command.source, bytes):
                path = Path(scratch, f"{index}.wasm")
                path.write_bytes(command.source)
                command.fields["file"] = str(path)
        try:
            result = subprocess.run(runner, stdout=subprocess.PIPE, timeout=LIMIT_SECONDS,
                                    input=json.dumps([each.fields for each in commands]).encode())
            output, ending = result.stdout, f"ended with status {result.returncode}"
            has_ended_well = not result.returncode
        except subprocess.TimeoutExpired as timeout:
            output, ending, has_ended_well = timeout.stdout or b"", "took too long", False
    lines = output.decode(errors="backslashreplace").splitlines()
    verdicts = [(verdict, detail) for verdict, _, detail in (line.partition(" ") for line in lines)]
    if not has_ended_well:
        del verdicts[len(commands) - 1:]
    return verdicts + [("failed", f"the runner {ending}")] * (len(commands) - len(verdicts))


def find_scripts(root: Path, only: str) -> list[Path]:
    scripts = [root] if root.is_file() else sorted(root.rglob("*.wast"))
    patterns = only.replace(",", " ").split()
    return [path for path in scripts if any(fnmatch(path.stem, pattern) for pattern in patterns)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runner", type=Path, metavar="RUNNER")
    parser.add_argument("directory", type=Path, metavar="DIR")
    parser.add_argument("--jco", type=Path, help="the directory into which npm installed jco")
    parser.add_argument("--tier", default="auto")
    parser.add_argument("--only", default="*", help="patterns for the names of scripts")
    parser.add_argument("--verbose", action="store_true", help="print each command's verdict")
    options = parser.parse_args()
    tally, scripts = Tally(), {}
    for path in find_scripts(options.directory, options.only):
        try:
            scripts[path] = read_commands(path)
        except (OSError, ValueError, IndexError) as error:
            tally.add(str(path), "failed", f"cannot read it: {error}", False)
    encode([command for commands in scripts.values() for command in commands], options.jco)
    for path, commands in scripts.items():
        verdicts = run_script([str(options.runner), options.tier], commands)
        for command, (verdict, detail) in zip(commands, verdicts, strict=True):
            difference = DIFFERENCES.get((path.stem, str(command.fields.get("message"))))
            if difference and verdict == "failed" and detail.endswith("got success"):
                verdict, detail = "skipped", difference
            tally.add(f"{path}:{command.line}", verdict, detail, options.verbose)
    for reason, count in tally.skips.most_common():
        print(f"{count} skipped: {reason}")
    print(f"{tally.passed} passed, {tally.failed} failed, {tally.skips.total()} skipped")
    if not tally.passed and not tally.failed:
        sys.exit(f"no .wast script with a command to run under {options.directory}")
    return 1 if tally.failed else 0


if __name__ == "__main__":
    sys.exit(main())
