"""Runs the manual's commands the way that a reader types them."""

import os
import re

import harness as h

PAGES = sorted([*h.ROOT.glob("*.md"), *(h.ROOT / "docs").rglob("*.md")])


def text_of(name):
    """A page, followed by those that continue it: tapstat.md, then each tapstat-*.md."""
    pages = [h.ROOT / f"docs/{name}.md", *sorted(h.ROOT.glob(f"docs/{name}-*.md"))]
    return "\n".join(page.read_text() for page in pages)


def with_pid(line, pid):
    return re.sub(r"\b(PID|4242)\b|\$!", str(pid), line)


def start(line, env=None, **popen):
    """One command in a shell, which it replaces, with the build's programs on PATH."""
    path = f"{h.BUILD}{os.pathsep}{os.environ['PATH']}"
    return h.start(["sh", "-c", "exec " + line.removeprefix("sudo ")],
                   env={"PATH": path, **(env or {})}, **popen)
