"""The ways to run a module: an engine, its options, and a tracer to attach."""

import os
import shutil
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

HERE = Path(__file__).resolve().parent
BUILD = Path(os.environ.get("TAPVM_BUILD", HERE.parents[1] / "build")).resolve()
TAPSTAT = str(BUILD / "tapstat")
SIMD_GUEST = "vision"
TRACEPOINT_GUEST = "tracepoint"
OLDEST_NODE = 26


class Unavailable(Exception):
    """This machine lacks something that a comparison needs. The others go on."""


class Failure(Exception):
    """A program failed or gave a wrong answer, so its time means nothing."""


@dataclass(frozen=True)
class Setup:
    program: str
    options: tuple[str, ...] = ()
    # A tapstat command to attach while the guest runs, such as ("hist",).
    tracer: tuple[str, ...] = ()
    tracer_leaves: bool = False  # before the timing starts
    launcher: tuple[str, ...] = ()
    before_arguments: tuple[str, ...] = ()
    prepare: Callable[[Path], Path] = Path  # from a module to the file that runs

    def command(self, module: Path, *arguments: str, directory: str = "") -> list[str]:
        """`directory` is HOST::GUEST, for the guest to read."""
        if self.tracer or TAPSTAT in self.launcher:
            need_root()
        if self.program == "node":
            need_recent_node()
        return [*self.launcher, find_program(self.program), *self.options,
                *(["--dir", directory] if directory else []),
                str(self.prepare(module)), *self.before_arguments, *arguments]


def find_program(name: str) -> str:
    """A path stands for itself. A bare name is taken from its variable, such as WASM3, or PATH."""
    path = shutil.which(os.environ.get(name.upper(), name))
    if not path:
        raise Unavailable(f"{name} is neither on PATH nor in {name.upper()}")
    return path


def need_root() -> None:
    if os.geteuid() != 0:
        raise Unavailable("attaching needs root")


@cache
def need_recent_node() -> None:
    """An older one starts more slowly, which would flatter us."""
    version = subprocess.check_output([find_program("node"), "--version"], text=True).strip()
    if int(version[1:].partition(".")[0]) < OLDEST_NODE:
        raise Unavailable(f"node is {version}; set NODE to version {OLDEST_NODE} or later")


def guest(name: str) -> Path:
    return BUILD / "bench" / f"{name}.wasm"


def all_guests() -> list[str]:
    """All but two with rows of their own. wasm3 cannot run the SIMD one."""
    return sorted({path.stem for path in HERE.glob("guests/*.c")}
                  - {"rounds", SIMD_GUEST, TRACEPOINT_GUEST})


def workload(file: str) -> Path:
    path = Path(os.environ.get("WORKLOADS", ""), "node_modules", file)
    if not path.exists():
        raise Unavailable(f"WORKLOADS has no {file}; see scripts/install-workloads")
    return path.resolve()


def tapvm(*options: str, tracer: tuple[str, ...] = (), tracer_leaves: bool = False) -> Setup:
    return Setup(str(BUILD / "tapvm"), ("run", *options), tracer, tracer_leaves)


def tapvm_untraced() -> Setup:
    """Runs the guest's build that has no tracepoint."""
    return Setup(str(BUILD / "tapvm"), ("run",), prepare=lambda path: path.with_stem("untraced"))


def tapvm_without_probes(*options: str) -> Setup:
    return Setup(str(BUILD / "no-probes/tapvm"), ("run", *options))


def tapvm_without_llvm() -> Setup:
    return Setup(str(BUILD / "tapvm"), ("run",), launcher=("env", f"TAPVM_LLVM={os.devnull}"))


def host(*options: str) -> Setup:
    return Setup(str(BUILD / "bench/host"), options)


def wasmer(back_end: str) -> Setup:
    # Only its warmed-up code is timed, so it may keep what it has compiled.
    # Without a network, it cannot look for updates or packages.
    return Setup("wasmer", ("run", f"--{back_end}", f"--cache-dir={BUILD}/bench/{back_end}"),
                 launcher=("unshare", "--map-root-user", "--net"), before_arguments=("--",))


WASM3 = Setup("wasm3")
NODE = Setup("node", ("--no-warnings", str(HERE / "node-wasi.mjs")))
