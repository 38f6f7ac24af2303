"""The forms that a profile takes, in their real readers, and the ways in which one ends."""

import gzip
import re
import signal
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest
from selenium.webdriver import ActionChains, Keys

import harness as h
from exporting import chromium, resize
from observing import Worker, with_function_names
from sampling import HZ, go_tool_pprof

pytestmark = pytest.mark.root

SVG = "{http://www.w3.org/2000/svg}"
ODD = '</title><script>alert("&")</script>]]>;\n\0\x1b[2J\uffff'.encode() + b"\xff" + (
    "\u6f22" * 200).encode()
ODD_SHOWN = '</title><script>alert("&")</script>]]>;\\x0a\\x00\\x1b[2J\uffff\\xff' + "\u6f22" * 200

# Function 3 calls the others, each of which works for a while.
BUSY = """(func (local $n i32)
  (loop (br_if 0 (i32.lt_u (local.tee $n (i32.add (local.get $n) (i32.const 1)))
                           (i32.const 10000000)))))"""
GUEST = f'(module {BUSY * 3} (func (export "_start") (call 0) (call 1) (call 2)))'


def profile(directory, file_name, names=(ODD, b"twin", b"twin")):
    """The file, and the number of samples that tapstat says it holds."""
    module = with_function_names(h.wat(GUEST, flags=()), [*names, b"main"], directory)
    command = h.tapvm_run(module, options=["--tier", "interpreted"])
    result = h.run([h.TAPSTAT, "profile", "--hz", HZ, "-o", directory / file_name, "--", *command])
    samples = re.search(r"([\d,]+) samples at", result.stderr)[1]
    return directory / file_name, int(samples.replace(",", ""))


def test_folded_stacks_add_up_and_keep_odd_and_equal_names_apart(tmp_path):
    path, samples = profile(tmp_path, "out.folded")
    stacks = dict(line.rsplit(" ", 1) for line in path.read_bytes().decode().splitlines())
    assert sum(map(int, stacks.values())) == samples
    assert stacks.keys() >= {"main;" + ODD_SHOWN.replace(";", "\\x3b"),
                             "main;twin (named.wasm#1)", "main;twin (named.wasm#2)"}


def test_json_has_odd_names_whole(tmp_path):
    path, samples = profile(tmp_path, "out.json")
    [report] = h.json_lines(path.read_text())
    assert sum(row["samples"] for row in report["rows"]) == report["total"] == samples
    assert ODD_SHOWN in {row["frames"][0]["function"] for row in report["rows"]}


def test_a_flame_graph_is_one_well_formed_file_with_widths_in_proportion(tmp_path):
    path, samples = profile(tmp_path, "Flame.SVG")
    graph = ElementTree.parse(path)
    assert len(list(graph.iter(f"{SVG}script"))) == 1
    assert not re.search(r"href|src=|url\(|@import", path.read_text())
    frames = {frame.find(f"{SVG}text").text: frame
              for frame in graph.findall(f"{SVG}svg/{SVG}svg")}
    assert ODD_SHOWN.replace("\uffff", "\\xef\\xbf\\xbf") in frames
    assert int(frames["all"].get("data-samples")) == samples
    for frame in frames.values():
        share = 100 * int(frame.get("data-samples")) / samples
        assert float(frame.get("width").rstrip("%")) == pytest.approx(share, abs=0.01)


@pytest.fixture
def browser():
    with chromium() as opened:
        yield opened


def drawn_frames(browser):
    return {frame.find_element("css selector", "title").get_attribute("textContent").split("\n")[0]:
            frame for frame in browser.find_elements("css selector", ".frame")}


def test_a_flame_graph_zooms_and_searches_in_a_browser(browser, tmp_path):
    browser.get(profile(tmp_path, "flame.svg")[0].as_uri())
    frames = drawn_frames(browser)
    first, second = frames["twin (named.wasm#1)"], frames["twin (named.wasm#2)"]
    first.click()
    assert first.get_dom_attribute("width") == "100%" and not second.is_displayed()
    ActionChains(browser).send_keys("/TWIN").perform()
    assert browser.find_elements("css selector", ".found") == [first, second]
    frames["all"].click()
    assert second.is_displayed()
    assert browser.get_log("browser") == []


def test_on_a_phone_a_flame_graph_tells_long_names_apart_and_shows_them_whole(browser, tmp_path):
    method = "example.com/project/internal/js_parser.(*parser)."
    template = "ns::Table<" + "std::pair<int, std::vector<char>>, " * 12 + "int>::grow(long) const"
    names = [method + "visitExpr", method + "visitStmt", template]
    resize(browser, 390, 600)
    browser.get(profile(tmp_path, "flame.svg", [name.encode() for name in names])[0].as_uri())
    frames = drawn_frames(browser)
    labels = [frames[name].find_element("css selector", "text").text for name in names]
    assert [label[-4:] for label in labels] == ["Expr", "Stmt", "grow"]

    ActionChains(browser).send_keys(Keys.TAB * 2, Keys.DOWN * 2, Keys.RIGHT * 2,
                                    Keys.ENTER).perform()
    assert frames[template].get_dom_attribute("width") == "100%"
    share, name = browser.find_elements("css selector", ".flame-details > *")
    assert name.text == template and re.match(r"\d+ samples, [\d.]+%", share.text)
    for place in share.rect, name.rect:
        assert place["x"] + place["width"] <= 390 and place["y"] + place["height"] <= 600
    browser.find_element("css selector", "button").click()
    assert frames[names[0]].is_displayed()


def test_pprof_is_gzipped_and_has_odd_names_whole(tmp_path):
    assert ODD_SHOWN.encode() in gzip.decompress(profile(tmp_path, "out.pb.gz")[0].read_bytes())


@pytest.mark.go
@pytest.mark.time_limit(400)  # Go builds the tool at its first use
def test_go_tool_pprof_reads_the_stacks_and_their_counts(tmp_path):
    path, samples = profile(tmp_path, "out.pprof")
    traces = go_tool_pprof("-sample_index=samples", "-traces", path)
    assert f"Total samples = {samples}" in traces
    assert re.search(r"^ +\d+ +twin \(named.wasm#2\)\n +main$", traces, re.M)
    assert "\u6f22" * 200 in traces


# Endings


def waits_of(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(re.search(r"^voluntary_ctxt_switches:\s+(\d+)", status, re.M)[1])


@pytest.mark.parametrize("ending", ["ctrl-c", "closed pipe", "full disk", "death"])
@pytest.mark.parametrize("command, gathered", [
    (["profile", "--wall"], r"^main;fd_read \[host\] \d+$"),
    (["stacks", "-i", "10ms"], r"blocked for .* in fd_read")], ids=["profile", "stacks"])
def test_each_ending_is_clean_with_what_was_gathered_and_a_true_status(command, gathered, ending):
    vm = Worker()
    with open("/dev/full", "wb") as full:
        outputs = {"closed pipe": {"stdout": subprocess.PIPE}, "full disk": {"stdout": full}}
        tracer = h.start([h.TAPSTAT, *command, "-p", vm.pid], **outputs.get(ending, {}))
    tracer.wait_for_line("^tapstat: attached", stream="stderr")
    # It waits a few times for each look at the VM.
    waits = waits_of(tracer)
    h.wait_for(lambda: tracer.returncode is not None or waits_of(tracer) > waits + 20, "a look")
    if ending == "closed pipe":
        tracer.popen.stdout.close()
        tracer.wait(status=128 + signal.SIGPIPE)
    elif ending == "full disk":
        assert "No space left" in tracer.stop(status=1).stderr
    else:
        (vm if ending == "death" else tracer).send_signal(
            signal.SIGKILL if ending == "death" else signal.SIGINT)
        assert re.search(gathered, tracer.wait(status=0).stdout, re.M)
    if ending != "death":
        vm.work(1)


def test_a_vm_works_on_and_exits_after_its_profiler_was_killed():
    vm = Worker()
    tracer = h.start([h.TAPSTAT, "profile", "-p", vm.pid])
    tracer.wait_for_line("^tapstat: attached", stream="stderr")
    tracer.stop(signal.SIGKILL)
    vm.work(1)
    vm.close_input()
    vm.wait(status=0)
