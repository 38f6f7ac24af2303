"""The C++ guest. Emscripten builds it, since the libc++abi for WASI cannot throw."""

import subprocess
from functools import cache
from pathlib import Path

from setups import HERE, Failure, find_program

THROWING_GUEST = "throwing"


@cache
def built_by_emscripten(module: Path) -> Path:
    sources = [HERE / "guests" / name for name in (f"{module.stem}.cpp", "rounds.c")]
    # Optimised by clang alone, so that it does not matter which release of wasm-opt is there.
    flags = ["-O1", "-Xclang", "-O2", "-g", "-fwasm-exceptions", "-sDEFAULT_TO_CXX"]
    build = subprocess.run([find_program("emcc"), *flags, *map(str, sources), "-o", str(module)],
                           capture_output=True, text=True, check=False)
    if build.returncode:
        raise Failure(f"emcc cannot build {module.name}: {build.stderr}")
    return module
