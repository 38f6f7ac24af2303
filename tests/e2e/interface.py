"""Reads the public interface off the build, one fact a line, for test_interface.py to pin."""

import json
import re

import go_crafting
import harness as h
from http_guests import Server
from observing import Namespace, attach
from threaded import start_timed_wait, waiters
from tracepoint_guests import build_c

HEADERS = "".join(f"#include <tapvm/{path.name}>\n"
                  for path in sorted(h.ROOT.glob("include/tapvm/*.h")))


def clang(*arguments, source=HEADERS):
    return h.run(["clang", "-I", h.ROOT / "include", *arguments, "-xc", "-"], input=source).stdout


def declarations(kind):
    tree = json.loads(clang("-fsyntax-only", "-Xclang", "-ast-dump=json"))
    return [node for node in tree["inner"]
            if node["kind"] == kind and node.get("name", "").startswith("tapvm_")]


def type_of(node):
    return node["type"]["qualType"]


def exports_of(library):
    table = h.run(["nm", "--dynamic", "--defined-only", h.BUILD / f"{library}.so"]).stdout
    exports = dict(re.findall(r" [^A] (\w+)(\S*)", table))
    archive = h.run(["nm", "--extern-only", "--defined-only", h.BUILD / f"{library}.a"]).stdout
    assert set(exports) == set(re.findall(r" [A-Z] (\w+)$", archive, re.M))
    return exports


def symbols(_):
    types = {node["name"]: type_of(node)
             for kind in ("FunctionDecl", "VarDecl") for node in declarations(kind)}
    exports = exports_of("libtapvm")
    assert set(exports) == set(types)
    return [f"{name}{version}: {types[name]}" for name, version in exports.items()]


def framework_symbols(_):
    """Their types are pinned with those of libtapvm, which has them all."""
    exports = exports_of("libtapvm-instrument")
    assert exports.items() <= exports_of("libtapvm").items()
    return [name + version for name, version in exports.items()]


def members(record):
    """Those of an anonymous union are the struct's own."""
    for node, following in zip(record["inner"], [*record["inner"][1:], {}]):
        if node["kind"] == "RecordDecl" and "name" not in node:
            prefix = f"{following['name']}." if "name" in following else ""
            yield from ((prefix + name, kind) for name, kind in members(node))
        elif node["kind"] == "FieldDecl" and "name" in node:
            yield node["name"], re.sub(r"\(unnamed.*\)", "", type_of(node))


def layouts(directory):
    facts = []  # a printf format, and an expression for its number
    for record in declarations("RecordDecl"):
        if record.get("completeDefinition"):
            name, fields = record["name"], list(members(record))
            facts += [(f"{name}.{field} at %ld: {kind}", f"offsetof(struct {name}, {field})")
                      for field, kind in fields]
            # One that starts with its own size may grow.
            if fields[0][0] != "size":
                facts.append((f"{name} is %ld bytes", f"sizeof(struct {name})"))
    constants = [node["name"] for enum in declarations("EnumDecl") for node in enum["inner"]
                 if node["kind"] == "EnumConstantDecl"]
    constants += re.findall(r"^#define (TAPVM_\w+) [(\d]", clang("-E", "-dM"), re.M)
    facts += [(f"{name} = %ld", name) for name in constants]

    body = "".join(f'printf("{text}\\n", (long)({number}));' for text, number in facts)
    clang("-o", directory / "layouts", source=f"{HEADERS}int main(void) {{ {body} }}")
    callbacks = [f"{node['name']}: {type_of(node)}" for node in declarations("TypedefDecl")
                 if not re.fullmatch(r"(struct|enum) \w+", type_of(node))]
    return h.run([directory / "layouts"]).stdout.splitlines() + callbacks


def probes(_):
    """The manual names the arguments, and test_probe_notes.py holds it to the source."""
    reference = (h.ROOT / "docs/probes.md").read_text().partition("## Reference")[2]
    rows = dict(re.findall(r"^\| `(\w+)` \| (.*?) \|", reference.partition("\n## ")[0], re.M))
    return [f"{name} arg{index}: {rows[name].split(', ')[index]}"
            for name, _, operands in h.probe_notes(h.TAPVM) for index in range(len(operands))]


def commands(program):
    overview = h.run([program, "--help"]).stdout
    listing = re.search(r"^(Usage|Commands):\n(.*?)\n\n", overview, re.M | re.S)[2]
    return re.findall(r"^  (?:tapvm )?([a-z][a-z-]*) (?!COMMAND|--version)", listing, re.M)


def flags(_):
    for program in (h.TAPVM, h.TAPSTAT):
        for command in commands(program):
            text = h.run([program, command, "--help"]).stdout.partition("\nExamples:")[0]
            for letter, name, value in re.findall(
                    r"^ {2,6}(?:(-\w), )?(--?[a-z][\w-]*)(\[=| \S)?", text, re.M):
                takes = {"": "", "[=": "[=VALUE]"}.get(value, " VALUE")
                yield from (f"{program.name} {command} {flag}{takes}"
                            for flag in (letter, name) if flag)


def metrics(_):
    table = (h.ROOT / "bpf/tapstat/commands/serve/metrics.def").read_text()
    rows = re.findall(r'^METRIC\(\w+, "(\w+)", (\w+),(.*?\))$', table, re.M | re.S)
    for name, kind, rest in rows:
        labels = ",".join(re.findall(r"(?:OPEN|CLOSED)\((\w+)\)", rest))
        yield f"{name}{{{labels}}}: {kind.replace('RATIO', 'GAUGE').lower()}"


# It has source lines, grows its memory and fails a host call. With an argument it then blocks.
GUEST = """#include <unistd.h>
#include <wasi/api.h>
size_t sizes[2];
static inline __attribute__((always_inline)) void work(int argc, char **argv) {
    __builtin_wasm_memory_grow(0, 1);
    (void)__wasi_args_sizes_get(&sizes[0], &sizes[1]);
    close(99);
    if (argc > 1 && write(1, "up\\n", 3))
        read(0, argv[1], 1);
}
int main(int argc, char **argv) { work(argc, argv); }"""
FAILING_GUEST = "#include <unistd.h>\nint main(void) { return close(99); }"

GROUPS = "function,line,tier,thread,source,module,language"
RUN_REPORTS = [f"--histogram={GROUPS}", "--trace", "--trace-compilation=details"]
OF_A_RUN = [f"hist --by {GROUPS},process", "trace", "calls --by process,thread", "calls --min 0",
            "calls --show arg0 --key arg0 --stack", "calls --key arg0 --stack",
            "hostcalls --by process,thread,caller", "hostcalls --min 0", "jit --details",
            "watch --address sizes", "watch --address sizes[0]", "trace --memory 0",
            "hostcalls --show ret --key ret --stack", "hostcalls --key ret --stack",
            "annotate --instructions", "jit --summary", "memory", "top"]
OF_GO = ["hist --by function", "annotate --top 1", "trace", "calls", "calls --min 0", "jit", "top"]
OF_A_PROCESS = ["stacks", "profile --wall --by process,thread,line -d 500ms", "perf-map", "doctor"]


def keys(value, path=""):
    if isinstance(value, dict):
        return [key for name, inner in value.items() for key in keys(inner, f"{path}.{name}")]
    if isinstance(value, list):
        return [key for inner in value for key in keys(inner, f"{path}[]")]
    return [f"{path}: {({str: 'string', bool: 'boolean'}).get(type(value), 'number')}"]


def goroutine_keys(_):
    """Apart from the other keys, because only these need Go."""
    vm = h.start(h.tapvm_run(h.go(h.ROOT / "tests/e2e/guests/goroutines.go"), "crowd", 1))
    vm.wait_for_line("^ready$")
    [thread] = h.json_lines(h.run([h.TAPSTAT, "stacks", "--format", "json", "-p", vm.pid]).stdout)
    return [f"tapstat stacks {key}" for key in keys(thread) if key.startswith(".goroutine")]


def request_keys():
    server = Server()
    tracers = {name: attach("requests", *options, "-p", server.process.pid)
               for name, options in [("requests", []), ("requests --min", ["--min", 0])]}
    server.ask("/trap", headers={"traceparent": f"00-{'1' * 32}-{'2' * 16}-01"})
    server.stop()
    for name, tracer in tracers.items():
        for line in h.json_lines(tracer.wait().stdout):
            yield from (f"tapstat {name} {key}" for key in keys(line))


def json_keys(directory):
    module, report = h.c(GUEST, flags=["-O0", "-g"]), directory / "report.json"
    as_json = ["--format", "json", "-o", report]
    compiled = ["--tier", "compiled"]
    inside = Namespace().enter
    blocked = h.start([*inside, *h.tapvm_run(module, "block")])
    blocked.wait_for_line("up")
    pid = json.loads(h.run([*inside, h.TAPSTAT, "ps", "--format", "json"]).stdout)["pid"]

    go = directory / "go.wasm"
    go.write_bytes(go_crafting.module(traps=False))
    of_go = [*compiled, "--invoke", "book"]

    runs = [(f"tapvm run {option.partition('=')[0]}",
             h.tapvm_run(*guest, options=[*options, option, *as_json])) for option in RUN_REPORTS
            for guest, options in [([module], compiled), ([go, 0], of_go)]]
    for lines, scope in [(OF_A_RUN, ["--", *h.tapvm_run(module, options=compiled)]),
                         (OF_GO, ["--", *h.tapvm_run(go, 0, options=of_go)]),
                         (OF_A_PROCESS, ["-p", pid]), (["ps"], [])]:
        runs += [("tapstat " + re.match(r"\S+( --min| --summary)?", line)[0],
                  [h.TAPSTAT, *line.split(), *as_json, *scope]) for line in lines]
    saved, empty = directory / "saved.json", directory / "empty.json"
    empty.write_text('{"total": 0, "lost": 0, "rows": []}')
    h.run(h.tapvm_run(go, 0, options=[*of_go, f"--histogram={GROUPS}", "--format", "json",
                                      "-o", saved]))
    runs.append(("tapstat diff", [h.TAPSTAT, "diff", "--opcodes", *as_json, empty, saved]))
    objects = h.tapvm_run(h.gc_wat(h.ROOT / "tests/bench/guests/gc/objects.wat"), 11,
                          options=["--invoke", "all"])
    runs.append(("tapstat memory", [h.TAPSTAT, "memory", *as_json, "--", *objects]))
    failing = h.tapvm_run(h.c(FAILING_GUEST, flags=["-O0", "-g"]))
    runs.append(("tapstat traps", [h.TAPSTAT, "traps", "--last", 8, "--filter", "main", *as_json,
                                   "--", "sh", "-c", '"$@" || true', "sh", *failing]))
    ordering = ["--", "sh", "-c", 'printf x! | "$@" || true', "sh",
                *h.tapvm_run(build_c(), options=compiled)]
    runs += [(f"tapstat events {line}".strip(), [h.TAPSTAT, "events", "--filter", "empty",
                                                 *line.split(), *as_json, *ordering])
             for line in ["", "--list", "--count", "--stack"]]
    h.run([*inside, h.TAPSTAT, "timeline", "--filter", "order", "-o", report, *ordering])
    yield from (f"tapstat timeline {key}" for key in keys(json.loads(report.read_text())))
    yield from request_keys()
    [waiter] = waiters(start_timed_wait().pid)
    yield from (f"tapstat stacks {key}" for key in keys(waiter) if key.startswith(".wait"))
    for name, argv in runs:
        h.run([*inside, *argv])
        for line in h.json_lines(report.read_text()):
            yield from (f"{name} {key}" for key in keys(line))
