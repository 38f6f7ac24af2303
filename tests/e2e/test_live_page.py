"""The live page in a real browser, and the routes behind it."""

import json
import shutil
import signal
import urllib.error
import urllib.parse

import pytest
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.select import Select

import harness as h
from exporting import ALIAS, Exporter, allocating, chromium, get, resize, with_names
from observing import (XORS, Namespace, Worker, one_round, private_tapvm, with_binary,
                       worker_module)
from test_tapstat_causes import denying
from test_tapstat_traps import SERVICE

pytestmark = pytest.mark.root

MARKUP = "<img src=x onerror=document.title='taken'>"
LONG_NAME = "a_function_whose_name_goes_on_" + "and_on_" * 12 + "to_its_end"

# What a reader cannot see: a text outside the window, or outside a box that clips it.
CUT_TEXTS = """const cut = [], range = document.createRange();
  const texts = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT);
  for (let text; text = texts.nextNode();) {
    const cell = text.parentElement.closest("td, th");
    if (!cell || !text.data.trim() || text.data === "–") continue;
    range.selectNode(text);
    const box = range.getBoundingClientRect(), room = cell.getBoundingClientRect();
    if (!box.width || box.right > Math.min(room.right, arguments[0]) + 1) cut.push(text.data);
  }
  return document.documentElement.scrollWidth > arguments[0] ? ["the page"] : cut;"""


class Page:
    def __init__(self, browser):
        self.browser = browser
        self.run = browser.execute_script

    def texts(self, selector):
        return self.run("""return [...document.querySelectorAll(arguments[0])]
                           .filter(found => found.getClientRects().length)
                           .map(found => found.innerText)""", selector)

    def text(self, selector):
        return "\n".join(self.texts(selector))

    def wait_for(self, selector, words, meanwhile=lambda: None):
        h.wait_for(lambda: meanwhile() or words in self.text(selector), f"{selector} had {words}")

    def find(self, selector):
        return self.browser.find_element("css selector", selector)

    def follow(self, selector, words):
        link = self.find(selector).find_element("link text", words)
        link.send_keys(Keys.ENTER)


@pytest.fixture(scope="module")
def browser():
    with chromium() as opened:
        yield opened


@pytest.fixture
def page(browser):
    resize(browser, 1280)
    browser.get_log("browser")
    yield Page(browser)
    browser.get("about:blank")


@pytest.fixture
def tapvm(tmp_path):
    return private_tapvm(tmp_path)


def command(tapvm, module, *options):
    return with_binary(tapvm, h.tapvm_run(module, options=list(options)))


def activity(exporter, **view):
    query = urllib.parse.urlencode(view)
    return json.loads(get(f"{exporter.url}/page/data.json?{query}"))["activity"]


def instructions(view):
    return sum(sample["interpreted"] + sample["compiled"] for sample in view["samples"])


def test_the_page_helps_while_empty_then_moves_and_shows_markup_as_text(page, tapvm, tmp_path):
    exporter = Exporter("--binary", tapvm)
    bare = tmp_path / "bare.wasm"
    h.run(["wasm-strip", shutil.copy(worker_module(), bare)])
    module = with_names(bare, tmp_path / "markup.wasm", b"<b>bold</b>", {2: MARKUP.encode()})
    page.browser.get(exporter.url)
    page.wait_for("#welcome", f"{tapvm} run")
    worker = Worker(argv=command(tapvm, module, "--label", f"note={MARKUP}&pid=1#"))
    page.wait_for("#functions code", MARKUP, lambda: worker.work(1))
    page.wait_for("#memory", "64 KiB")
    assert page.text("#process-count") == "1" and not page.text("#welcome")
    assert "<b>bold</b>" in page.text("#processes") and "i32.xor" in page.text("#opcodes")
    assert "serve --profile" in page.text("#flame-graph")
    page.follow("#processes", f"note={MARKUP}&pid=1#")
    h.wait_for(lambda: page.browser.title.startswith("note=<img"))
    assert str(worker.pid) in page.text("#processes")

    assert page.run("return document.querySelector('main img, td b')") is None
    loaded = page.run("return performance.getEntriesByType('resource')")
    assert loaded and all(entry["name"].startswith(exporter.url) for entry in loaded)
    assert page.browser.get_log("browser") == []

    resize(page.browser, 390, 600)
    page.run("scrollTo(0, 1000)")
    exporter.send_signal(signal.SIGKILL)
    page.wait_for("#banner", "No answer")
    assert " s ago" in page.text("#age")
    box = page.run("return document.getElementById('banner').getBoundingClientRect().toJSON()")
    assert page.run("return scrollY") > 300 and 0 < box["top"] < 100 and box["right"] <= 390


def test_the_cards_of_the_heap_come_with_a_guest_that_has_one(page, tapvm):
    page.browser.get(Exporter("--binary", tapvm).url)
    worker = Worker(binary=tapvm)
    page.wait_for("#memory", "64 KiB", lambda: worker.work(1))
    assert not page.text("#heap-chart")
    allocating(tapvm)
    page.wait_for("#types code", "page")
    page.wait_for("#heap-chart", "MiB")
    assert "collections" in page.text("main") and "Paused" in page.text("#pause-chart")
    assert not page.run(CUT_TEXTS, 1280)


def test_a_view_has_only_its_own_and_an_address_and_fits_every_width(page, tapvm):
    exporter = Exporter("--binary", tapvm)
    first, second = (
        Worker(argv=command(tapvm, worker_module(function), "--name", "app", "--max-memory", "1M",
                            "--label", f"tenant={tenant}"))
        for function, tenant in [("alpha", "acme"), (LONG_NAME, "zenith")])
    h.run(command(tapvm, h.c(SERVICE, "shop")), input="0", status=134)

    def work():
        first.work(2)
        second.work(1)
    page.browser.get(exporter.url)
    page.wait_for("#functions", LONG_NAME, work)
    page.wait_for("#processes", "trap")
    page.wait_for("#process-count", "2")
    page.find("#pause").click()
    page.find("#ends summary").send_keys(Keys.ENTER)
    for width in 390, 720, 1040, 1440:
        resize(page.browser, width)
        h.wait_for(lambda: page.run(CUT_TEXTS, width) == [], f"all fitted {width} pixels")
        assert page.text("#processes").count("64 KiB of 1 MiB") == 2
        assert "shop.wasm" in page.text("#ends") and "handle" in page.text("#ends li")
        assert "app" in page.text("#functions") and "app" in page.text("#memory-chart")
    page.find("#pause").click()

    for is_falling in False, True:
        page.follow("#processes", "Pid")
        pids = [int(text) for text in page.texts("#processes td:nth-child(2)")]
        assert len(pids) == 3 and pids == sorted(pids, reverse=is_falling)
    Select(page.find("#choose-label")).select_by_value("tenant=acme")
    page.browser.get(page.browser.current_url)
    page.wait_for("#functions", "alpha", work)
    assert LONG_NAME not in page.text("main") and "shop.wasm" not in page.text("main")
    assert page.text("#processes [aria-sort=descending]") == "Pid"
    assert "Limit 1 MiB" in page.text("#memory-chart")
    page.follow("nav", "Show everything")
    page.wait_for("#processes", str(second.pid))
    page.follow("#processes", str(second.pid))
    h.wait_for(lambda: work() or page.texts("#functions code")[:1] == [LONG_NAME])
    page.browser.back()
    page.wait_for("#ends", "shop.wasm")
    assert page.browser.get_log("browser") == []

    page.browser.get(f"{exporter.url}/?module=none")
    page.wait_for("#no-match", "Nothing is in this view")
    page.browser.get(f"{exporter.url}/?label=tenant")
    page.wait_for("#banner", "KEY=VALUE")


def test_a_pause_and_a_selection_hold_the_figures_and_the_focus_outlasts_updates(page, tapvm):
    exporter = Exporter("--binary", tapvm)
    worker = Worker(binary=tapvm)
    page.browser.get(exporter.url)
    page.wait_for("#functions", "work", lambda: worker.work(1))
    page.wait_for("#memory", "64 KiB")

    def is_held_while_a_vm_comes():
        before = page.text("main")
        late = Worker(binary=tapvm)
        h.wait_for(lambda: activity(exporter, pid=late.pid)["guests"])
        page.browser.execute_async_script("setTimeout(arguments[0], 1100)")
        return page.text("main") == before

    ActionChains(page.browser).double_click(page.find("#functions code")).perform()
    page.wait_for("#status", "Held")
    assert is_held_while_a_vm_comes() and page.run("return String(getSelection())") == "work"
    page.find("#pause").click()
    page.run("getSelection().empty()")
    assert is_held_while_a_vm_comes() and "These figures are from" in page.text("#banner")
    page.find("#pause").click()
    link = page.find("#processes").find_element("link text", str(worker.pid))
    page.run("arguments[0].focus()", link)
    page.wait_for("#process-count", "3")
    assert page.browser.switch_to.active_element == link


SPINNER = """volatile int total;
__attribute__((noinline)) void NAME(void) {
    for (;;) total++;
}
int main(void) { NAME(); }"""


def test_with_profile_a_view_has_its_own_hot_lines_and_a_graph_that_keeps_its_zoom(page, tapvm):
    exporter = Exporter("--binary", tapvm, "--profile")
    first, _ = (h.start(command(tapvm, h.c(SPINNER.replace("NAME", name), name), "--name", "app",
                                "--label", f"tenant={name}")) for name in ("acme", "zenith"))

    def profile(query):
        return json.loads(get(f"{exporter.url}/page/profile.json?{query}"))

    def functions(query):
        return {line["function"] for line in profile(query)["lines"]} & {"acme", "zenith"}
    h.wait_for(lambda: functions("module=app") == {"acme", "zenith"})
    assert functions(f"pid={first.pid}") == {"acme"} and profile("module=other")["samples"] == 0

    page.browser.get(f"{exporter.url}/?label=tenant=zenith")
    # clang puts the loop's head on line 2, and which line is hotter depends on the tier.
    page.wait_for("#lines tbody tr:first-child", "zenith.c:")
    page.run("""[...document.querySelectorAll(".frame")]
                .find(frame => frame.textContent.startsWith("zenith"))
                .dispatchEvent(new MouseEvent("click", {bubbles: true}))""")
    before = page.text(".flame-details b")
    h.wait_for(lambda: page.text(".flame-details b") != before, "the graph moved on")
    assert page.text(".flame-details code") == "zenith" and page.texts(".frame.outer")
    assert "acme" not in page.run("return document.querySelector('main').textContent")
    assert page.browser.get_log("browser") == []


def test_a_stopped_vm_says_so_and_one_that_the_filter_leaves_out_has_no_row(page, tapvm):
    exporter = Exporter("--binary", tapvm, "--module-filter", "worker")
    Worker(binary=tapvm, name="other")
    page.browser.get(exporter.url)
    page.wait_for("#welcome", "No running module passes --module-filter")
    worker = Worker(binary=tapvm)
    page.wait_for("#processes", "64 KiB")
    worker.send_signal(signal.SIGSTOP)
    page.wait_for("#processes", "stopped")
    assert page.texts("#processes td:nth-child(2)") == [str(worker.pid)]
    assert "leaves out 1 process" in page.text("main")


def test_the_page_says_why_it_has_no_figures(page, tmp_path):
    inside = Namespace().enter
    Worker(prefix=inside)
    exporter = Exporter(prefix=[*inside, denying("process_vm_readv", tmp_path)])
    # The other is the namespace's init.
    assert exporter.scrape().sum("tapstat_skipped_processes", reason="denied") == 2
    page.browser.get(exporter.url)
    page.wait_for("#notice", "Processes left out: 2 (denied)")
    assert "No VM could be observed" in page.text("#welcome")
    page.browser.get(exporter.url.replace("127.0.0.1", ALIAS))
    page.wait_for("#banner", "--allow-host")


def test_brief_guests_that_fail_leave_their_labels_and_named_stacks(tapvm):
    exporter = Exporter("--binary", tapvm)
    shop = h.c(SERVICE, "shop")
    for text, status in ("", 0), ("0", 134), ("q", 3):
        h.run(command(tapvm, shop, "--label", f"status={status}"), input=text, status=status)
    h.run(command(tapvm, h.wat('(module (func $deep (export "_start") (call $deep)))', "deep")),
          status=134)
    overflow, exited, trapped = activity(exporter)["ends"]
    assert (trapped["cause"], trapped["message"]) == ("trap", "integer divide by zero")
    assert [(name, place.rpartition(":")[2], *mark) for name, place, *mark
            in trapped["frames"][:2]] == [("ratio", "5", "inlined"), ("handle", "11")]
    assert (exited["cause"], exited["labels"]["status"]) == ("exit", "3")
    assert "handle" in [frame[0] for frame in exited["frames"]]
    assert [frame[0] for frame in overflow["frames"]] == ["deep"] * 64 + ["..."]
    assert activity(exporter, label="status=3")["ends"] == [exited]

    def failures():
        guests = activity(exporter, module="shop.wasm")["guests"]
        return {guest["labels"]["status"]: guest.get("failure") for guest in guests}
    h.wait_for(lambda: failures() == {"0": None, "134": "trap", "3": "exit 3"})

    crashing = command(tapvm, h.wat('(module (func (export "_start") unreachable))', "crashing"))
    h.run(["sh", "-c", 'for i in $(seq 40); do "$@"; done', "sh", *crashing], status=134)
    modules = [end["module"] for end in activity(exporter)["ends"]]
    assert modules == ["crashing.wasm"] * 32 + ["deep.wasm", "shop.wasm", "shop.wasm"]


STORM = """#include <stdio.h>
#include <tapvm/tapvm.h>
int main(int argc, char **argv) {
    tapvm_engine *engine;
    tapvm_module *module;
    tapvm_store *store;
    tapvm_instance *instance;
    if (tapvm_engine_new(NULL, &engine) || tapvm_module_load(engine, argv[1], &module) ||
        tapvm_store_new(engine, NULL, &store) || tapvm_instantiate(store, module, &instance))
        return 1;
    puts("ready");
    fflush(stdout);
    getchar();
    for (int i = 0; i < 2000; i++)
        tapvm_error_free(tapvm_call(tapvm_instance_function(instance, "f", 1), NULL, 0, NULL, 0));
    getchar();
}"""


def test_a_storm_of_traps_is_one_row_and_those_that_are_not_kept_are_counted(tmp_path):
    h.run(["cc", f"-I{h.ROOT}/include", f"-L{h.BUILD}", "-o", tmp_path / "host", "-xc", "-",
           "-ltapvm"], input=STORM)
    host = h.start([tmp_path / "host", h.wat('(module (func $f (export "f") unreachable))')],
                   env={"LD_LIBRARY_PATH": h.BUILD})
    host.wait_for_line("ready")
    exporter = Exporter("-p", host.pid)
    host.send(".")

    def settled():
        view = activity(exporter)
        unkept = sum(sample["unkept_ends"] for sample in view["samples"])
        return unkept + sum(end["count"] for end in view["ends"]) == 2000 and (view, unkept)
    view, unkept = h.wait_for(settled)
    assert [end["frames"][0][0] for end in view["ends"]] == ["f"] and unkept > 0
    assert exporter.scrape().sum("tapstat_lost_events_total") == 0


def test_sums_stay_exact_when_more_guests_have_ended_than_are_kept(tapvm):
    exporter = Exporter("--binary", tapvm)
    once = command(tapvm, one_round(), "--label", "tenant=acme")
    h.run(["sh", "-c", 'for i in $(seq 230); do "$@"; done', "sh", *once])
    total = exporter.scrape().sum("tapvm_instructions_total")
    assert total > 230 * XORS
    h.wait_for(lambda: instructions(activity(exporter, label="tenant=acme")) == total)
    h.wait_for(lambda: activity(exporter, module="once.wasm")["guest_count"] == 200 + 1)
    assert instructions(activity(exporter)) == total
    for query in "pid=x", "pid=0", "pid=-1", "pid=99999999999", "label=a", "label==b":
        with pytest.raises(urllib.error.HTTPError, match="400"):
            get(f"{exporter.url}/page/data.json?{query}")
    with pytest.raises(urllib.error.HTTPError, match="400"):
        get(f"{exporter.url}/page/profile.json")
