"""tapstat requests, and --path for the other commands, on `tapvm serve`."""

import concurrent.futures
import functools
import json
import re

import pytest

import harness as h
from exporting import Exporter, chromium
from http_guests import COMMON, Server
from observing import attach, private_tapvm, reports
from sampling import names
from wasi_puppet import component_file

pytestmark = pytest.mark.root

TRACEPARENT = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"


@functools.cache
def working_handler():
    """/a… and /b… take 1,000 turns for each byte of the target; /t… then traps in a callee."""
    def worker(name):
        return f"""(func ${name} (param $n i32) (local $x i32)
          (loop $more
            (if (i32.and (local.get $n) (i32.const 3))
              (then (local.set $x (call $step (local.get $x) (i32.const 3)))))
            (br_if $more (local.tee $n (i32.sub (local.get $n) (i32.const 1)))))
          (i32.store (i32.const 64) (local.get $x)))"""
    # So many counters get a mapping of their own, which later requests use again.
    padding = f"(func (param i32) {'(br_if 0 (local.get 0))' * 3000})"
    return component_file("working", f"""{COMMON} {worker("apples")} {worker("beans")} {padding}
        (func $step (param i32 i32) (result i32)
          (i32.div_u (i32.xor (local.get 0) (i32.const 77777)) (local.get 1)))
        (func $handle (export "handle") (param $in i32) (param $out i32)
          (local $letter i32) (local $turns i32)
          (call $incoming-request.path-with-query (local.get $in) (i32.const 16))
          (local.set $letter (i32.load8_u offset=1 (i32.load (i32.const 20))))
          (local.set $turns (i32.mul (i32.load (i32.const 24)) (i32.const 1000)))
          (if (i32.eq (local.get $letter) (i32.const {ord("b")}))
            (then (call $beans (local.get $turns))) (else (call $apples (local.get $turns))))
          (drop (call $step (i32.const 1) (i32.ne (local.get $letter) (i32.const {ord("t")}))))
          (call $hello (local.get $out)))""")


def report_of(tracer):
    [report] = h.json_lines(tracer.wait(status=0).stdout)
    assert report["lost"] == 0
    return report


def lines_of(tracer):
    return [line for line in h.json_lines(tracer.wait(status=0).stdout) if "path" in line]


def ask_together(server, paths):
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        list(pool.map(server.ask, paths))


@functools.cache
def counted_alone(path):
    """By a collection, in the interpreter."""
    server = Server("--tier", "interpreted", component=working_handler())
    hist = attach("hist", "-p", server.process.pid)
    server.ask(path)
    server.stop()
    return report_of(hist)["total"]


@pytest.mark.parametrize("tier, environment", [
    ("interpreted", "A=1"), ("compiled", "A=1"), ("compiled", "TAPVM_FORCE_LEVEL_2=1"),
    ("auto", "TAPVM_STRESS_SEED=5")])
def test_each_request_has_its_own_exact_instructions(tier, environment):
    paths = ["/a", "/beans", "/trap"]
    expected = {path: counted_alone(path) for path in paths}
    assert expected["/beans"] > 2 * expected["/a"] > 40_000
    options = [] if tier == "auto" else ["--tier", tier]
    server = Server(*options, component=working_handler(), prefix=["env", environment])
    tracer = attach("requests", "--min", 0, "-p", server.process.pid)
    hist = attach("hist", "-p", server.process.pid)
    ask_together(server, paths * 20)
    server.stop()
    seen = [(line["path"], line["instructions"]) for line in lines_of(tracer)]
    assert sorted(seen) == sorted(list(expected.items()) * 20)
    assert report_of(hist)["total"] == 20 * sum(expected.values())


def test_instructions_are_unknown_unless_counting_was_on_throughout():
    server = Server()
    pid = server.process.pid
    tracer = attach("requests", "--min", 0, "--no-instructions", "-p", pid)
    begun = attach("hostcalls", "--min", 0, "--filter", "request.consume", "-p", pid)

    def begin(path):
        count = begun.stdout.count("consume")
        client = server.send(f"PUT {path} HTTP/1.0\r\nContent-Length: 1\r\n\r\n".encode())
        begun.wait_until(lambda: begun.stdout.count("consume") > count, "the guest was running")
        return client

    def end(client, path):
        client.sendall(b"x")
        tracer.wait_for_line(f'"{path}"')

    early = begin("/echo-early")
    counter = attach("requests", "-p", pid)
    end(early, "/echo-early")
    end(begin("/echo-within"), "/echo-within")
    across = begin("/echo-across")
    [report] = h.json_lines(counter.stop(status=0).stdout)
    end(begin("/echo-without"), "/echo-without")
    counter = attach("requests", "-p", pid)
    end(across, "/echo-across")
    server.stop()
    assert {line["path"] for line in lines_of(tracer) if line["instructions"]} == {"/echo-within"}
    assert {row["path"]: row["instructions"]["requests"] for row in report["rows"]} == {
        "/echo-early": 0, "/echo-within": 1}


def test_rows_are_by_method_and_path_and_no_query_is_shown():
    server = Server("--timeout", "300ms")
    pid = server.process.pid
    sums, lines = attach("requests", "-p", pid), attach("requests", "--min", "250ms", "-p", pid)
    text = attach("requests", "--format", "text", "-p", pid)
    for path in ["/hello", "/hello?secret=1", "/missing", "/trap", "/late"]:
        server.send(f"GET {path} HTTP/1.0\r\n\r\n".encode()).recv(100)
    server.ask("/hello", b"body")
    server.ask("/spin?secret", headers={"TraceParent": TRACEPARENT})
    server.ask("/sleep", headers={"traceparent": "secret"})
    server.stop()
    assert {(row["method"], row["path"]): (row["requests"], row["errors"], row["statuses"]["4xx"])
            for row in report_of(sums)["rows"]} == {
        ("GET", "/hello"): (2, 0, 0), ("POST", "/hello"): (1, 0, 0), ("GET", "/missing"): (1, 0, 1),
        ("GET", "/trap"): (1, 1, 0), ("GET", "/late"): (1, 1, 0), ("GET", "/spin"): (1, 1, 0),
        ("GET", "/sleep"): (1, 1, 0)}
    slow = {line["path"]: (line["status"], line["failure"], line["traceparent"])
            for line in lines_of(lines)}
    assert slow["/spin"] == (500, "timeout", TRACEPARENT)
    assert slow["/sleep"] == (500, "timeout", None)
    assert re.search(r"^ +2 +0 +0 .* \d+  GET /hello$", text.wait().stdout, re.M)
    assert "secret" not in sums.stdout + lines.stdout + text.stdout


def test_paths_stay_text_and_rows_are_bounded():
    server = Server()
    pid = server.process.pid
    few = attach("requests", "--max-keys", 3, "-p", pid)
    tracer = attach("requests", "--path", "~/n", "-p", pid)
    for target in [b"/\xff\xe2\x80\xae\"<b>", b"/" + b"x" * 1000, b"http://x/hello?secret",
                   *(b"/n%d" % number for number in range(10))]:
        server.send(b"GET " + target + b" HTTP/1.0\r\n\r\n").recv(100)
    server.stop()
    assert {row["path"] for row in report_of(tracer)["rows"]} == {
        '/%FF%E2%80%AE"<b>', "/" + "x" * 254 + "...", "/hello"}
    report = report_of(few)
    assert report["total"] == 13 and len(report["rows"]) == 4 and "(other)" in few.stderr


def test_path_narrows_calls_host_calls_timelines_and_profiles():
    server = Server("--tier", "interpreted", component=working_handler())
    scope = ["--path", "/b*", "-p", server.process.pid]
    calls = attach("calls", "--filter", "apples,beans", *scope)
    hostcalls = attach("hostcalls", "--filter", "path-with-query", *scope)
    timeline = attach("timeline", "--filter", "apples,beans", *scope)
    profile = attach("profile", "--hz", 4999, "--format", "folded", *scope)
    unmatched = attach("calls", "--filter", "beans", "--path", "=/c", *scope[2:])
    ask_together(server, ["/a" + "a" * 200, "/b" + "b" * 200] * 10)
    server.stop()
    assert [(row["function"], row["calls"]) for row in report_of(calls)["rows"]] == [("beans", 10)]
    assert report_of(hostcalls)["total"] == 10
    spans = json.loads(timeline.wait().stdout)["traceEvents"]
    requests = [span for span in spans if span.get("cat") == "request"]
    called = [span for span in spans if span.get("cat") == "call"]
    assert [span["name"][:6] for span in requests] == ["GET /b"] * 10
    assert [span["name"] for span in called] == ["beans"] * 10
    assert all(any(outer["tid"] == span["tid"] and 0 <= span["ts"] - outer["ts"] <= outer["dur"]
                   for outer in requests) for span in called)
    assert "beans" in profile.wait().stdout and "apples" not in profile.stdout
    assert "--path '=/c' matches no request of 20" in unmatched.wait().stderr


def test_path_narrows_a_wall_clock_profile_to_where_those_requests_wait():
    server = Server()
    scope = ["--wall", "--by", "thread", "-i", "100ms", "-p", server.process.pid]
    tracers = {path: attach("profile", "--path", path, *scope) for path in ("=/sleep", "/s")}
    connections = [server.send(f"GET {path} HTTP/1.1\r\nHost: a\r\n\r\n".encode())
                   for path in ("/sleep", "/stall")]

    def waiting(tracer):
        return {names(row)[0] for report in reports(tracer) for row in report["rows"]
                if "block" in names(row)[-1]}
    tracers["/s"].wait_until(lambda: len(waiting(tracers["/s"])) == 2, "both requests waited")
    narrow = tracers["=/sleep"]
    narrow.wait_until(lambda: waiting(narrow), "the chosen request waited")
    assert len(waiting(narrow.stop(status=0))) == 1
    for connection in connections:
        connection.close()


@pytest.mark.parametrize("line, reason", [
    ("requests --path /a?b", "query"),
    (f"calls --path {'a' * 400}", "longer than")], ids=["query", "long"])
def test_a_path_filter_that_cannot_work_is_refused(line, reason):
    assert reason in h.run([h.TAPSTAT, *line.split(), "--", "true"], status=2).stderr


def test_the_exporter_and_its_page_have_requests_by_method_and_status(tmp_path):
    tapvm = private_tapvm(tmp_path)
    exporter = Exporter("--binary", tapvm, "--requests")
    server = Server(program=tapvm)
    for method, path in [("GET", "/hello"), ("GET", "/url"), ("PUT", "/trap"), ("GETS", "/x")]:
        server.ask(path, method=method)
    name = "tapvm_request_duration_seconds_count"
    scrape = exporter.scrape_until(lambda scrape: scrape.sum(name) == 4).check()
    assert {(sample.labels["method"], sample.labels["code"]): sample.value
            for sample in scrape.select(name)} == {
        ("GET", "200"): 2, ("PUT", "500"): 1, ("(other)", "404"): 1}
    with chromium() as browser:
        browser.get(exporter.url)
        script = "return document.getElementById('request-chart').parentNode.innerText"
        h.wait_for(lambda: "4 in 2 minutes" in browser.execute_script(script), "the card showed")


def test_ps_and_stacks_describe_a_server_between_requests():
    server = Server("--name", "shop")
    pid = server.process.pid
    assert " shop " in h.run([h.TAPSTAT, "ps", "-p", pid]).stdout
    [row] = h.json_lines(h.run([h.TAPSTAT, "ps", "-p", pid, "--format", "json"]).stdout)
    assert len(row["modules"]) > 1
    assert "holds a guest now" in h.run([h.TAPSTAT, "stacks", "-p", pid]).stderr
