"""scripts/dashboards, with a real Prometheus."""

import json
import math
import os
import re
import signal

import pytest

import harness as h
from exporting import DASHBOARDS, Exporter, allocating, get, query, start_prometheus
from http_guests import Server
from observing import Worker, private_tapvm, with_binary, work_function, worker_module


def dashboard_queries():
    """As Grafana sends them with All chosen, and a short scrape interval."""
    panels = json.loads((DASHBOARDS / "grafana.json").read_text())["panels"]
    return [re.sub(r"\$(instance|module)", ".*", target["expr"]).replace("$__rate_interval", "1m")
            for panel in panels for target in panel["targets"]]


def test_promtool_passes_the_configuration_and_every_alerts_cases():
    h.run(["promtool", "check", "config", DASHBOARDS / "prometheus.yml"])
    h.run(["promtool", "test", "rules", DASHBOARDS / "alerts.test.yml"])
    alerts = re.findall(r"alert: (\w+)", (DASHBOARDS / "alerts.yml").read_text())
    cases = re.findall(r"alertname: (\w+)", (DASHBOARDS / "alerts.test.yml").read_text())
    assert set(alerts) == set(cases)


@pytest.mark.root
def test_prometheus_scrapes_two_exporters_and_answers_every_query_of_the_dashboard(tmp_path):
    first, second = (private_tapvm(tmp_path, name) for name in ("first", "second"))
    compiled = ["--tier", "compiled"]
    # It is in compiled code when the exporter comes, which gives a deoptimisation.
    worker = Worker(argv=with_binary(first, h.tapvm_run(worker_module(), options=compiled)))
    exporters = [Exporter("--binary", first, "--hostcalls", "--functions", 10, "--latency", "work"),
                 Exporter("--binary", second, "--requests")]
    prometheus = start_prometheus(tmp_path, exporters)

    finite = h.c("""#include <stdio.h>
                    int main() { for (int i = 0; i < 20000; i++) printf("%g\\n", i / 7.0); }""",
                 "finite")
    h.run(with_binary(second, h.tapvm_run(finite)))
    own_count = h.run(h.tapvm_run(finite, options=["--histogram", "--format", "json"]))
    exact = json.loads(own_count.stderr)["total"]
    worker.work(1)

    def totals():
        found = query(prometheus, "sum by (instance, module) (tapvm_instructions_total)")
        return {(labels["instance"], labels["module"]): value for labels, value in found}
    h.wait_for(lambda: len(totals()) == 2, "both were scraped")
    assert totals().keys() == {(exporters[0].address, "worker.wasm"),
                               (exporters[1].address, "finite.wasm")}
    assert totals()[exporters[1].address, "finite.wasm"] == exact > 10**6

    trapping = h.wat(f"""(module
        (import "wasi_snapshot_preview1" "fd_close" (func $close (param i32) (result i32)))
        (memory (export "memory") 1) {work_function()}
        (func (export "_start") (call $work) (call $close (i32.const 99)) unreachable))""",
                     "trapping")
    unanswered, allocator = dashboard_queries(), allocating(second)
    server = Server(program=second)

    def answer_more():
        worker.work(1)
        allocator.send("x")
        server.ask("/hello")
        h.run(with_binary(second, h.tapvm_run(trapping, options=compiled)), status=134)
        unanswered[:] = [expression for expression in unanswered if not any(
            math.isfinite(value) for _, value in query(prometheus, expression))]
        return not unanswered
    h.wait_for(answer_more, unanswered)

    # The alerts name metrics that exist, and know the VM's words for a tracer's doing.
    alerts = (DASHBOARDS / "alerts.yml").read_text()
    for metric in set(re.findall(r"\btap(?:vm|stat)_\w+", alerts)):
        assert query(prometheus, metric), metric
    tracers_reason = re.search(r'reason!(="[^"]+")', alerts)[1]
    assert query(prometheus, f"tapvm_deoptimizations_total{{reason{tracers_reason}}} > 0")


@pytest.mark.root
def test_the_script_of_make_dashboard_starts_everything_and_ends_it():
    script = h.start([h.ROOT / "scripts/start-dashboard", h.BUILD])
    script.wait_for_line("Ctrl-C")
    urls = dict(re.findall(r"^(.+?) +(http://\S+)$", script.stdout, re.MULTILINE))
    assert "<title>tapstat" in get(urls["Live page"])
    assert "checksum" in get(urls["The service"])
    h.wait_for(lambda: 'function="sort_orders"' in get(urls["Metrics"]), "the load showed")
    assert urls["Live page"].split("/")[2] in get(urls["Prometheus"] + "api/v1/status/config")
    os.killpg(script.pid, signal.SIGINT)
    script.wait()
    for url in urls.values():
        with pytest.raises(OSError):
            get(url)
