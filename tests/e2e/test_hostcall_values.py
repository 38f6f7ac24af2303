"""tapstat hostcalls with --show, --where, --key and --stack."""

import re

import pytest

import harness as h
from live import SERVER, Vm
from observing import Threads, attach, events, launch, reports
from wasi_guests import guest

pytestmark = pytest.mark.root

FILES = r"""
for (char byte, text[400]; say("ready"), read(0, &byte, 1) == 1;) {
    FILE *file = fopen("/notes.txt", "w");
    setvbuf(file, text, _IOFBF, 16);
    fputs("one ", file), fputs("two\x1b three four five", file), fclose(file);
    int fd = open("/notes.txt", O_RDONLY);
    lseek(fd, -4, SEEK_END), read(fd, text, sizeof text), close(fd), close(99);
    open("/missing.rb", O_RDONLY), open("/missing.rb", O_RDONLY);
    symlink("notes.txt", "/link"), readlink("/link", text, sizeof text);
    rename("/link", "/moved"), unlink("/moved");
}"""

# Each is a call of wasi_unstable, whose whence 1 is the end. The list at 64 leads outside.
ODD = """(data (i32.const 64) "\\00\\00\\ff\\ff\\04\\00\\00\\00")
  (func $work
    (drop (call $seek (i32.const 77) (i64.const -1) (i32.const 1) (i32.const 80)))
    (drop (call $seek (i32.const 77) (i64.const 0) (i32.const 9) (i32.const 80)))
    (drop (call $unlink (i32.const -1) (i32.const 65535) (i32.const 2)))
    (drop (call $unlink (i32.const 77) (i32.const 100) (i32.const 1000)))
    (drop (call $put (i32.const 1) (i32.const 64) (i32.const 1) (i32.const 80)))
    (drop (call $flags (i32.const 77) (i32.const 0x105))))"""
OLD_IMPORTS = "".join(
    f'(import "wasi_unstable" "{name}" (func ${alias} (param {types}) (result i32)))'
    for name, alias, types in [("fd_seek", "seek", "i32 i64 i32 i32"),
                               ("path_unlink_file", "unlink", "i32 i32 i32"),
                               ("fd_write", "put", "i32 i32 i32 i32"),
                               ("fd_fdstat_set_flags", "flags", "i32 i32")])


def observe(vm, *option_lists):
    """One round of work under a tracer for each list, all at once."""
    tracers = [attach("hostcalls", "-p", vm.pid, *options) for options in option_lists]
    vm.work()
    vm.finish()
    return [tracer.wait() for tracer in tracers]


def files_vm(directory):
    return Vm(h.tapvm_run(guest(FILES), options=["--dir", f"{directory}::/"]))


def values_of(tracer, function):
    return [line["values"] for line in events(tracer) if line["function"] == function]


def test_args_are_named_and_decoded(tmp_path, tier):
    [tracer] = observe(files_vm(tmp_path), ["--show", "args"])
    notes = f"4<{tmp_path}/notes.txt>"
    created, opened, missing, _ = values_of(tracer, "path_open")
    assert created.pop("fs_rights_base").startswith("all&~(fd_read|fd_readdir")
    assert created.pop("fs_rights_inheriting").startswith("all")
    assert created == {"fd": f"3<{tmp_path}>", "dirflags": "symlink_follow", "path": "notes.txt",
                       "oflags": "creat|trunc", "fdflags": "0", "opened_fd": notes}
    assert opened["oflags"] == "0"
    assert (missing["path"], missing["opened_fd"]) == ("missing.rb", None)
    assert values_of(tracer, "fd_write")[0] == {
        "fd": notes, "iovs": r"one two\x1b three four five", "iovs_len": 2, "nwritten": 24}
    assert values_of(tracer, "fd_seek") == [
        {"fd": notes, "offset": -4, "whence": "end", "newoffset": 20}]
    assert values_of(tracer, "fd_read")[0] == {
        "fd": notes, "iovs": "five", "iovs_len": 1, "nread": 4}
    assert values_of(tracer, "fd_close") == [{"fd": notes}, {"fd": notes}, {"fd": 99}]
    assert values_of(tracer, "path_readlink")[0]["buf"] == "notes.txt"
    assert values_of(tracer, "path_rename") == [
        {"fd": f"3<{tmp_path}>", "old_path": "link", "new_fd": f"3<{tmp_path}>",
         "new_path": "moved"}]
    assert [line["error"] for line in events(tracer) if "error" in line] == [
        "EBADF", "ENOENT", "ENOENT"]


def test_conditions_take_text_numbers_and_names(tmp_path):
    expected = {'path ~ "*.rb"': ["path_open"] * 2,
                "ret == enoent": ["path_open"] * 2,
                "ret != success": ["fd_close", "path_open", "path_open"],
                "oflags ~ creat": ["path_open"],
                "oflags == TRUNC | CREAT": ["path_open"],
                "whence == end": ["fd_seek"],
                "fd == 99": ["fd_close"],
                "opened_fd ~ */notes.txt": ["path_open"] * 2,
                "iovs ~ five": ["fd_write", "fd_read"]}
    tracers = observe(files_vm(tmp_path), *(["--min", "0", "--where", text] for text in expected))
    assert {text: [line["function"] for line in events(tracer)]
            for text, tracer in zip(expected, tracers)} == expected
    assert not any("values" in line for tracer in tracers for line in events(tracer))


def test_rows_by_path_and_by_stack(tmp_path, tier):
    by_path, by_stack = observe(files_vm(tmp_path), ["--filter", "path_open", "--key", "path"],
                                ["--where", "ret == EBADF", "--stack"])
    assert {row["key"]: (row["calls"], row["errors_by_name"])
            for row in reports(by_path)[0]["rows"]} == {
                "notes.txt": (2, {}), "missing.rb": (2, {"ENOENT": 2})}
    [row] = reports(by_stack)[0]["rows"]
    assert [frame["function"] for frame in row["frames"][:2]] == ["__wasi_fd_close", "close"]


def test_the_older_wasi_and_bad_arguments():
    vm = Vm(h.tapvm_run(h.wat(SERVER.replace("(memory", OLD_IMPORTS + "(memory") % ODD)))
    shown, at_end = observe(vm, ["--show", "args"], ["--show", "arg2", "--where", "whence == end"])
    assert [(values["whence"], values["newoffset"])
            for values in values_of(shown, "fd_seek")] == [("end", None), (9, None)]
    assert values_of(shown, "path_unlink_file") == [
        {"fd": -1, "path": None}, {"fd": 77, "path": r"\x00" * 256 + "..."}]
    assert values_of(shown, "fd_write")[0]["iovs"] is None
    assert values_of(shown, "fd_fdstat_set_flags")[0]["flags"] == "append|nonblock|0x100"
    assert values_of(at_end, "fd_seek") == [{"arg2": 1}]


def test_every_wasi_function_shows_each_of_its_parameters():
    table = (h.ROOT / "vm/wasi/preview1/functions.h").read_text()
    functions = dict(re.findall(r'ROW\((\w+), "(.*)"\)', table))
    assert len(functions) > 40
    imports = "".join(f'(import "wasi_snapshot_preview1" "{name}" '
                      f"(func ${name} (param {types}) (result i32)))"
                      for name, types in functions.items())
    calls = "".join(f"(drop (call ${name} "
                    + "".join(f"({kind}.const {900 + i})" for i, kind in enumerate(types.split()))
                    + "))" for name, types in functions.items() if name != "poll_oneoff")
    calls += f"(drop (call $poll_oneoff {'(i32.const 0)' * 4}))"
    module = h.wat(f'(module {imports} (memory (export "memory") 1)'
                   f'(func (export "_start") {calls}))')
    lines = events(launch("hostcalls", "--show", "args", argv=h.tapvm_run(module)))

    def width(name, values):
        """A path is an address and a length."""
        return 2 if name.endswith("path") and "path_len" not in values else 1
    assert {line["function"]: sum(width(name, line["values"]) for name in line["values"])
            for line in lines} == {name: len(types.split()) for name, types in functions.items()}
    assert not any("arg0" in line["values"] for line in lines)


def test_an_embedders_function_has_no_names_and_only_the_arguments_that_it_takes(tmp_path):
    module = h.wat("""(module (import "host" "answer" (func $answer (result i32)))
      (func (export "work") (drop (call $answer))))""")
    host = Threads(module, tmp_path)
    tracer = attach("hostcalls", "--show", "args, path, ret", "-p", host.vm_pid)
    host.go()
    lines = events(tracer.wait())
    assert lines and all(line["values"] == {"path": None, "ret": -42} for line in lines)


@pytest.mark.parametrize("options, message", [
    (["--filter", "fd_close", "--show", "ret, path"], "parameter 'path', at column 6.*are fd, and"),
    (["--where", "oflags ~ create"], "no such value.*creat, directory, excl, trunc"),
    (["--where", "ret == ENOPE"], "no such value.*ENOENT"),
    (["--where", "ret ~ ENO*"], "~ is for text and flags"),
    (["--where", "nread == many"], "'nread' is a number"),
    (["--show", "args" + "".join(f",u32(arg1+{i})" for i in range(14))], "narrow --filter"),
    (["--key", "iovs->buf"], "no members")])
def test_what_no_call_has_is_refused(options, message):
    assert re.search(message, launch("hostcalls", *options, argv=["true"], status=2).stderr)


@pytest.mark.workloads
def test_the_files_that_ruby_opens_are_those_that_strace_sees(tmp_path):
    library = tmp_path / "lib"
    library.mkdir()
    (library / "shop.rb").write_text('require "tax"; File.read(__dir__ + "/prices.csv")')
    (library / "tax.rb").write_text("RATE = 7")
    (library / "prices.csv").write_text("1,2")
    script = """$: << "/app"
        loop { puts "ready"; $stdout.flush; $stdin.getc or break; require "shop" }"""
    vm = Vm([h.BUILD / "examples/ruby", "--dir", library, h.workload("ruby"), "-e", script])
    log = tmp_path / "strace.log"
    # With -z, another thread's call cannot split a line.
    strace = h.start(["strace", "-fyz", "-e", "trace=openat,openat2", "-o", log, "-p", vm.pid])
    strace.wait_for_line("attached", stream="stderr")
    shown, scripts = observe(vm, ["--filter", "path_open", "--show", "path, opened_fd"],
                             ["--filter", "path_open", "--where", 'path ~ "*.rb"', "--key", "path"])
    strace.wait()
    opened = [re.fullmatch(r"\d+<(.*)>", values["opened_fd"])[1]
              for values in values_of(shown, "path_open") if values["opened_fd"]]
    assert opened == re.findall(rf"(?m)^(?!.*O_PATH).* = \d+<({library}.*)>$", log.read_text())
    assert set(opened) >= {str(path) for path in library.iterdir()}
    assert {row["key"] for row in reports(scripts)[0]["rows"]} == {"shop.rb", "tax.rb"}
