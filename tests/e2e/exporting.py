"""What the tests of `tapstat serve` share: the exporter, Prometheus and a browser."""

import contextlib
import json
import os
import shutil
import urllib.parse
import urllib.request

from prometheus_client.parser import text_string_to_metric_families
from selenium import webdriver
from selenium.webdriver.chrome.service import Service

import harness as h

DASHBOARDS = h.ROOT / "scripts/dashboards"
# The browser takes this name for 127.0.0.1, and finds no other.
ALIAS = "alias.test"
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def get(url):
    with DIRECT.open(url, timeout=h.LIMIT_SECONDS) as response:
        return response.read().decode()


def leb128(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + leb128(number >> 7)


def with_names(module, path, module_name, function_names):
    """Writes a copy of a module that has no names, with any bytes as the names given by index."""
    def sized(data):
        return leb128(len(data)) + data
    functions = leb128(len(function_names)) + b"".join(
        leb128(index) + sized(name) for index, name in sorted(function_names.items()))
    section = sized(b"name") + b"\0" + sized(sized(module_name)) + b"\1" + sized(functions)
    path.write_bytes(module.read_bytes() + b"\0" + sized(section))
    return path


class Scrape:
    """One answer of /metrics, as Prometheus's own client library reads it."""

    def __init__(self, text):
        self.text = text
        self.families = list(text_string_to_metric_families(text))
        self.samples = [sample for family in self.families for sample in family.samples]

    def select(self, name, **labels):
        return [sample for sample in self.samples
                if sample.name == name and labels.items() <= sample.labels.items()]

    def sum(self, name, **labels):
        return sum(sample.value for sample in self.select(name, **labels))

    def by(self, label, name, **labels):
        values = {sample.labels[label] for sample in self.select(name, **labels)}
        return {value: self.sum(name, **labels, **{label: value}) for value in values}

    def xors(self, **labels):
        return self.sum("tapvm_instructions_total", opcode="i32.xor", **labels)

    def check(self):
        checked = h.run(["promtool", "check", "metrics"], input=self.text)
        assert checked.stdout + checked.stderr == ""
        return self


class Exporter(h.Process):
    """It is attached when the constructor returns."""

    def __init__(self, *arguments, address="127.0.0.1:0", prefix=(), **popen):
        super().__init__([*prefix, h.TAPSTAT, "serve", "--listen", address, *arguments], **popen)
        self.address = self.wait_for_line("listening on http://(.*)/", stream="stderr")[1]
        self.url = f"http://{self.address}"
        self.wait_for_line("^tapstat: attached", stream="stderr")

    def scrape(self):
        return Scrape(get(f"{self.url}/metrics"))

    def scrape_until(self, condition):
        def attempt():
            scrape = self.scrape()
            return condition(scrape) and scrape
        return self.wait_until(attempt, "the metrics were as expected")


def query(prometheus_url, expression):
    """The series that Prometheus finds now, as (labels, value)."""
    answer = get(f"{prometheus_url}/api/v1/query?" + urllib.parse.urlencode({"query": expression}))
    return [(series["metric"], float(series["value"][1]))
            for series in json.loads(answer)["data"]["result"]]


def start_prometheus(directory, exporters):
    """With the shipped configuration and alerts, but for targets and pace. Returns its URL."""
    configuration = (DASHBOARDS / "prometheus.yml").read_text().replace("15s", "500ms").replace(
        '["127.0.0.1:19435"]', json.dumps([exporter.address for exporter in exporters]))
    (directory / "prometheus.yml").write_text(configuration)
    shutil.copy(DASHBOARDS / "alerts.yml", directory)
    server = h.start(["prometheus", "--web.listen-address=127.0.0.1:0",
                      f"--config.file={directory}/prometheus.yml",
                      f"--storage.tsdb.path={directory}/data"])
    address = server.wait_for_line(r'"Listening on" address=(\S+)', stream="stderr")[1]
    server.wait_for_line("Server is ready", stream="stderr")
    return f"http://{address}"


@contextlib.contextmanager
def chromium():
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in ["headless", "disable-gpu", "disable-quic", "no-first-run", "no-proxy-server",
                 "disable-background-networking", "disable-component-update", "disable-sync",
                 f"host-resolver-rules=MAP {ALIAS} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
                 "window-size=1280,1000"]:
        options.add_argument(f"--{flag}")
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    # Given no path, Selenium would try to download a driver.
    driver = shutil.which("chromedriver")
    assert driver, "chromedriver is missing; see scripts/packages/test.txt"
    with webdriver.Chrome(service=Service(driver), options=options) as browser:
        yield browser


def resize(browser, width, height=900):
    """A window itself cannot be as narrow as a phone."""
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", {
        "width": width, "height": height, "deviceScaleFactor": 1, "mobile": width < 500})


def allocating(binary):
    """A guest that makes 20 arrays of 1 MiB at its start, and again for each byte of its input."""
    module = h.gc_wat("""(module
      (type $page (array i8))
      (import "wasi_snapshot_preview1" "fd_read" (func $read (param i32 i32 i32 i32) (result i32)))
      (memory (export "memory") 1)
      (global $last (mut anyref) (ref.null any))
      (func (export "_start") (local $made i32)
        (i32.store (i32.const 4) (i32.const 1))
        (loop $again
          (global.set $last (array.new_default $page (i32.const 1048560)))
          (local.set $made (i32.add (local.get $made) (i32.const 1)))
          (br_if $again (i32.rem_u (local.get $made) (i32.const 20)))
          (i32.store (i32.const 0) (i32.const 16))
          (drop (call $read (i32.const 0) (i32.const 0) (i32.const 1) (i32.const 8)))
          (br_if $again (i32.load (i32.const 8))))))""", "allocating")
    return h.start([binary, "run", module])
