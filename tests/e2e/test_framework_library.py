"""libtapvm-instrument: alone, beside libtapvm, and under a language that breaks its rules."""

import pytest

import harness as h
from observing import XORS, counts, one_round, reports

HOSTS = h.ROOT / "tests/e2e/hosts"
BARE = HOSTS / "bare_language.c"


def build(output, source, library, *flags):
    h.run(["cc", "-I", h.ROOT / "include", *flags, source, "-o", output, f"-L{h.BUILD}",
           f"-l{library}", f"-Wl,-rpath,{h.BUILD}"])
    return output


def test_a_language_builds_with_pkg_config_and_links_no_vm(tmp_path):
    h.make(f"BUILD={h.BUILD}", "--assume-old=all", "install", f"PREFIX={tmp_path}", "LDCONFIG=true")
    command = "cc lang.c $(pkg-config --cflags --libs tapvm-instrument) -o lang"
    assert command in (h.ROOT / "docs/installing.md").read_text()
    (tmp_path / "lang.c").write_text(BARE.read_text())
    env = {"PKG_CONFIG_PATH": tmp_path / "lib/pkgconfig", "LD_LIBRARY_PATH": tmp_path / "lib"}
    h.run(["sh", "-c", command], cwd=tmp_path, env=env)
    assert h.run([tmp_path / "lang"], env=env).stdout == "up\n"
    assert "libtapvm.so" not in h.run(["ldd", tmp_path / "lang"], env=env).stdout
    assert b"i32.add" not in (tmp_path / "lib/libtapvm-instrument.so.0").read_bytes()


@pytest.mark.root
@pytest.mark.parametrize("order", [1, -1], ids=["language-first", "vm-first"])
def test_plug_ins_on_both_libraries_share_one_watcher_and_one_report(tmp_path, order):
    as_plugin = ["-shared", "-fPIC", "-Dmain=run"]
    plugins = [build(tmp_path / "language.so", BARE, "tapvm-instrument", *as_plugin),
               build(tmp_path / "vm.so", HOSTS / "library_host.c", "tapvm", *as_plugin)]
    host = build(tmp_path / "host", HOSTS / "plugin_host.c", "c")
    result = h.run([h.TAPSTAT, "hist", "--format", "json", "-o", tmp_path / "report", "--",
                    host, one_round(), *plugins[::order]])
    assert result.stdout.count("tapvm-watcher") == 1
    counted = counts(h.json_lines((tmp_path / "report").read_text()), "opcode")
    assert (counted["turn"], counted["i32.xor"]) == (15, XORS)


def test_a_host_with_the_static_library_shares_it_with_a_plug_in(tmp_path):
    plugin = build(tmp_path / "language.so", BARE, "tapvm-instrument", "-shared", "-fPIC",
                   "-Dmain=run")
    (tmp_path / "engine.c").write_text("""#include <tapvm/tapvm.h>
        __attribute__((constructor)) void start(void) { tapvm_engine_new(0, &(tapvm_engine *){0}); }
        """)
    h.run(["cc", "-rdynamic", "-I", h.ROOT / "include", HOSTS / "plugin_host.c", "engine.c",
           h.BUILD / "libtapvm.a", "-ljansson", "-liberty", "-lm"], cwd=tmp_path)
    threads = h.run([tmp_path / "a.out", "unused", plugin]).stdout.split()
    assert "up" in threads and len(threads) == 3


@pytest.mark.root
def test_tapstat_shows_a_languages_own_values_and_warns_of_replaced_code(tmp_path):
    program = build(tmp_path / "changing", HOSTS / "changing_language.c", "tapvm-instrument")
    line, _ = reports(h.run([h.TAPSTAT, "trace", "--format", "json", "--", program]))
    assert line["operands"] == ["<red\\x1b>", "i32:7"]
    assert counts(reports(h.run([h.TAPSTAT, "hist", "--format", "json", "--", program])),
                  "opcode") == {"old": 1}
    assert "the code of paint changed" in h.run([h.TAPSTAT, "annotate", "--", program]).stderr


@pytest.mark.root
@pytest.mark.parametrize("command", ["hist", "hist --by line", "top"])
def test_counting_without_announcing_it_fails_the_report(tmp_path, command):
    source = tmp_path / "slip.c"
    source.write_text(BARE.read_text().replace("tapvm_function_begin_counting(function);", ""))
    result = h.run([h.TAPSTAT, *command.split(), "--",
                    build(tmp_path / "slip", source, "tapvm-instrument")], status=1)
    assert result.stdout == "up\n"
    assert "spin in bare raised a counter without tapvm_function_begin_counting" in result.stderr


@pytest.mark.root
@pytest.mark.parametrize("first_block", ["visit(data, NULL, CALLS)", "true"])
def test_a_function_that_starts_with_a_loop_needs_a_block_for_its_calls(tmp_path, first_block):
    source = tmp_path / "loop.c"
    text = BARE.read_text().replace("language.h>", "runtime.h>").replace(
        "    static const tapvm_language language = {",
        "static const tapvm_runtime runtime = {sizeof runtime};"
        "static const tapvm_language language = {.runtime = &runtime,")
    source.write_text(text.replace("visit(data, NULL, CALLS)", first_block))
    is_misuse = first_block == "true"
    result = h.run([h.TAPSTAT, "top", "--format", "json", "--",
                    build(tmp_path / "loop", source, "tapvm-instrument")], status=int(is_misuse))
    assert ("spin may jump to its first block" in result.stderr) == is_misuse
    assert is_misuse or '"calls":3' in result.stdout.replace(" ", "")


@pytest.mark.root
def test_a_language_without_lines_is_counted_by_line_as_unknown(tmp_path):
    bare = build(tmp_path / "bare", BARE, "tapvm-instrument")
    result = h.run([h.TAPSTAT, "hist", "--by", "line", "--format", "json", "--",
                    "sh", "-c", '"$0" >&2', bare])
    assert counts(reports(result), "file", "opcode") == {("unknown", "turn"): 15}
