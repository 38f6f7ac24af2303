"""The guests that the tests of `tapstat events` and `tapstat timeline` share."""

import zlib

import harness as h

SOURCE = h.ROOT / "tests/e2e/guests/tracepoints.c"
GO_GUEST = SOURCE.with_suffix(".go")


def build_c(*flags, build=h.c):
    # The cache of guests knows only their own text and the flags.
    header = zlib.crc32((h.ROOT / "include/tapvm/guest.h").read_bytes())
    return build(SOURCE, flags=[f"-I{h.ROOT}/include", f"-DHEADER={header}", "-Wall", "-Wextra",
                                "-Wpedantic", "-Werror", *(flags or ["-O2", "-g"])])
