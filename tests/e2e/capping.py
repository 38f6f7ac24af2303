"""Runs a program under caps on its memory and CPU time, which no load on the machine changes."""

import os

# AddressSanitizer maps terabytes, and is several times slower and larger.
SANITIZED = "SANITIZED" in os.environ


def capped(argv, megabytes, cpu_seconds):
    """Past the first, its allocations fail. Past the second, it is killed."""
    if SANITIZED:
        options = f"{os.environ.get('ASAN_OPTIONS', '')}:hard_rss_limit_mb={4 * megabytes}"
        return ["env", f"ASAN_OPTIONS={options}", "prlimit", f"--cpu={10 * cpu_seconds}", *argv]
    return ["prlimit", f"--data={megabytes << 20}", f"--cpu={cpu_seconds}", "--core=0", *argv]
