"""Runs the manual's commands the way that a reader types them."""

import os
import re

import harness as h

PAGES = sorted([*h.ROOT.glob("*.md"), *(h.ROOT / "docs").rglob("*.md")])


def with_pid(line, pid):
    return re.sub(r"\b(PID|4242)\b|\$!", str(pid), line)


def start(line, env=None, **popen):
    """One command in a shell, which it replaces, with the build's programs on PATH."""
    path = f"{h.BUILD}{os.pathsep}{os.environ['PATH']}"
    return h.start(["sh", "-c", "exec " + line.removeprefix("sudo ")],
                   env={"PATH": path, **(env or {})}, **popen)
