"""Languages other than WebAssembly: the barest one, the manual's, and two in one process."""

import re
from xml.etree import ElementTree

import pytest

import harness as h
import manual
from exporting import Exporter
from observing import attach, counts, reports
from sampling import at_least, guest_stacks, names, profile_until, stacks_now

root = pytest.mark.root
HOSTS = h.ROOT / "tests/e2e/hosts"


def build(program, *sources, library="tapvm-instrument"):
    h.run(["cc", "-O1", "-D_GNU_SOURCE", "-I", h.ROOT, "-I", h.ROOT / "include", "-o", program,
           *sources, h.BUILD / f"lib{library}.a", "-ljansson", "-liberty", "-lm"])
    return program


@pytest.fixture(scope="module")
def bare(tmp_path_factory):
    return build(tmp_path_factory.mktemp("bare") / "bare", HOSTS / "bare_language.c")


def start(*argv, line="up"):
    process = h.start(argv)
    process.wait_for_line(line)
    return process


@root
def test_a_launched_language_is_seen_and_its_first_loop_is_no_call(bare, tmp_path):
    h.run([h.TAPSTAT, "top", "--format", "json", "-o", tmp_path / "top", "--", bare])
    [row] = h.json_lines((tmp_path / "top").read_text())[0]["rows"]
    assert (row["function"], row["calls"], row["instructions"]) == ("spin", 3, 15)


@root
def test_a_tracer_of_its_file_misses_nothing_of_its_start(bare):
    tracer = attach("hist", "--binary", bare)
    h.run([bare])
    assert counts(reports(tracer.stop(status=0)), "opcode") == {"turn": 15}


@root
@pytest.mark.parametrize("words", ["stacks", "profile", "jit", "hostcalls", "memory", "traps",
                                   "calls --show arg0", "calls --stack"])
def test_a_command_refuses_a_process_that_could_never_fill_its_report(bare, words):
    result = h.run([h.TAPSTAT, *words.split(), "-p", start(bare).pid], status=1)
    assert "runs Bare\\x1b, which " in result.stderr and result.stdout == ""


@root
def test_a_launched_command_runs_to_its_end_and_then_tapstat_fails(bare, tmp_path):
    result = h.run([h.TAPSTAT, "memory", "-o", tmp_path / "report", "--", bare], status=1)
    assert result.stdout == "up\n" and not (tmp_path / "report").exists()
    assert "which does not report the growth" in result.stderr.splitlines()[-1]


@root
def test_the_exporter_warns_once_of_metrics_that_will_stay_empty(bare):
    start(bare), start(bare)
    assert Exporter("--binary", bare).stderr.count("does not report traps") == 1


@root
def test_the_manual_leads_from_nothing_to_a_flame_graph(tmp_path):
    pieces = re.findall(r"^```c\n(.*?)^```", manual.text_of("languages"), re.M | re.S)
    (tmp_path / "toy.c").write_text("\n".join(pieces))
    toy = h.start([build(tmp_path / "toy", "-O2", "-Wall", "-Werror", tmp_path / "toy.c")])
    h.wait_for(lambda: "running" in h.run([h.TAPSTAT, "stacks", "-p", toy.pid], status=None).stdout)
    stacks = guest_stacks(profile_until(at_least(1000), "-p", toy.pid))
    for stack, share in {("main", "parse", "copy"): 0.25, ("main", "render"): 0.25,
                         ("main", "render", "copy"): 0.5}.items():
        assert stacks[stack] / stacks.total() == pytest.approx(share, abs=0.12)
    assert "does not count" in h.run([h.TAPSTAT, "hist", "-p", toy.pid], status=1).stderr

    def picture():
        svg = h.run([h.TAPSTAT, "profile", "-d", "300ms", "--format", "svg", "-p", toy.pid]).stdout
        return "".join(ElementTree.fromstring(svg).itertext())
    h.wait_for(lambda: "render" in picture(), "a sample")


@pytest.fixture(scope="module")
def two_languages(tmp_path_factory):
    pebble = [h.ROOT / f"docs/examples/pebble/{name}.c"
              for name in ("compiler", "interpreter", "optimiser", "observe")]
    return build(tmp_path_factory.mktemp("two") / "two", HOSTS / "two_languages.c", *pebble,
                 library="tapvm")


def wasm(body):
    return h.wat(f"""(module (import "host" "other" (func $other))
                             (import "host" "wait" (func $wait (result i32)))
                             (func $in_wasm (export "main") {body}))""")


NESTINGS = {
    "pebble": ("fn main() { wait() other() }", "(drop (call $wait)) (loop (br 0))",
               ("main", "in_wasm")),
    "wasm": ("fn main() { wait() while 1 {} }", "(drop (call $wait)) (call $other)",
             ("in_wasm", "main")),
}


@root
@pytest.mark.parametrize("first", NESTINGS)
def test_one_language_that_calls_another_gives_one_stack(two_languages, first):
    source, body, (outer, inner) = NESTINGS[first]
    vm = start(two_languages, first, source, wasm(body), line="waiting")
    profile = attach("profile", "--hz", 999, "-i", "100ms", "-p", vm.pid)
    vm.send("x")
    vm.wait_for_line("waiting\nwaiting")
    [thread] = stacks_now("-p", vm.pid)
    assert (thread["host_call"], names(thread)) == ("wait", (outer, inner))
    doctor = h.run([h.TAPSTAT, "doctor", "-p", vm.pid], status=None).stdout
    assert "Pebble offers" in doctor and "WebAssembly offers" in doctor

    vm.send("x")
    profile.wait_until(lambda: guest_stacks(reports(profile))[outer, "other [host]", inner] > 20)
    hist = attach("hist", "--by", "function", "-i", "100ms", "-p", vm.pid)
    hist.wait_until(lambda: inner in counts(reports(hist), "function"))


@root
def test_reports_hold_both_languages_though_const_and_nop_have_one_number(two_languages):
    def run(*words):
        return reports(h.run([h.TAPSTAT, *words, "--format", "json", "--", two_languages, "pebble",
                              "fn main() { other() other() }", wasm("nop")]))
    assert counts(run("hist"), "opcode").items() >= {"const": 1, "nop": 2}.items()
    assert counts(run("hist", "--by", "language"), "language")["Pebble"] == 7
    assert [line["opcode"] for line in run("trace")[:-1]] == [
        "enter", *["host", "nop", "end", "drop"] * 2, "const", "return"]


def test_each_offer_is_in_the_manual():
    offers = re.findall(r"^OFFER\((\w+)", (h.ROOT / "probes/control/offer_table.def").read_text(),
                        re.M)
    table = manual.text_of("languages").partition("| Offer |")[2].partition("\n\n")[0]
    assert set(re.findall(r"`(\w+)`", " ".join(re.findall(r"^\|([^|]*)", table, re.M)))) == set(
        offers)
