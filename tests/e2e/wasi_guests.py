"""Builds and starts the small C guests of the WASI tests."""

import harness as h

HEADERS = """assert dirent errno fcntl poll stdio stdlib string sys/socket sys/stat time unistd
             wasi/api""".split()

PRELUDE = "".join(f"#include <{name}.h>\n" for name in HEADERS) + """
#define OK(call) assert((call) == 0)
#define FAILS(call, error) assert((call) < 0 && errno == (error))
#define say(line) (puts(line), fflush(stdout))
extern char **environ;
"""


def guest(body):
    """A program whose main has this body. A failed check shows on its standard error."""
    return h.c(f"{PRELUDE}int main(int argc, char **argv) {{\n{body}\n}}\n", flags=["-O0"])


def run_in(directory, module, *args, **options):
    """Runs a module that sees the directory as /."""
    return h.run(h.tapvm_run(module, *args, options=["--dir", f"{directory}::/"]), **options)


def listen(module):
    """Starts a module with a listener on a free port. Returns the process and the address."""
    process = h.start(h.tapvm_run(module, options=["--listen", "127.0.0.1:0"]))
    port = process.wait_for_line(r"127\.0\.0\.1:(\d+)", stream="stderr")[1]
    return process, ("127.0.0.1", int(port))
