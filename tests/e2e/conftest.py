"""Markers, time limits and clean-up for every end-to-end test."""

import os
import shutil
import signal

import pytest

pytest.register_assert_rewrite("harness")

import harness  # noqa: E402

TEST_LIMIT_SECONDS = 180

# A test with one of these markers needs something that `make test` does not make. Without it the
# test is deselected, and the run's summary says so.
OPTIONAL = {
    "go": (harness.find_go, "Go 1.21 or later, on PATH or in GO"),
    "workloads": (lambda: os.environ.get("WORKLOADS"), "WORKLOADS (see docs/development.md)"),
    "no_probes": (lambda: os.environ.get("NO_PROBES_BUILD"), "a PROBES=0 build in NO_PROBES_BUILD"),
    "podman": (lambda: shutil.which("podman"), "podman (scripts/install-packages deploy)"),
    "kubernetes": (lambda: os.environ.get("KUBERNETES"), "Kubernetes' programs, in KUBERNETES"),
}
LEFT_OUT = pytest.StashKey()


def pytest_configure(config):
    config.addinivalue_line("markers", "root: needs root, and is skipped without it")
    config.addinivalue_line("markers", "time_limit(seconds): replaces the usual limit")
    for marker, (_, need) in OPTIONAL.items():
        config.addinivalue_line("markers", f"{marker}: needs {need}")
    config.stash[LEFT_OUT] = []
    # A shell's background job ignores SIGINT, and the programs under test would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_modifyitems(config, items):
    for marker, (is_present, need) in OPTIONAL.items():
        marked = [item for item in items if item.get_closest_marker(marker)]
        if marked and not is_present():
            items[:] = [item for item in items if not item.get_closest_marker(marker)]
            config.hook.pytest_deselected(items=marked)
            config.stash[LEFT_OUT].append(f"{len(marked)} deselected for want of {need}")


def pytest_terminal_summary(terminalreporter, config):
    for line in config.stash[LEFT_OUT]:
        terminalreporter.line(line)


def pytest_runtest_setup(item):
    if item.get_closest_marker("root") and os.geteuid() != 0:
        pytest.skip("needs root, to load eBPF programs")


def fail_a_skip_in_ci(report):
    if report.skipped and os.environ.get("CI") == "true":
        report.outcome = "failed"
        report.longrepr = f"CI allows no skip: {report.longrepr}"


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    fail_a_skip_in_ci((yield).get_result())


@pytest.hookimpl(hookwrapper=True)
def pytest_make_collect_report():
    fail_a_skip_in_ci((yield).get_result())


@pytest.fixture(autouse=True)
def time_limit(request):
    marker = request.node.get_closest_marker("time_limit")
    seconds = marker.args[0] if marker else TEST_LIMIT_SECONDS
    signal.signal(signal.SIGALRM, lambda *_: pytest.fail(f"the test took over {seconds} s"))
    signal.alarm(seconds)
    yield
    signal.alarm(0)


@pytest.fixture(params=["interpreted", "compiled"])
def tier(request, monkeypatch):
    """Runs the test once for each tier, which every `tapvm run` in it then uses."""
    monkeypatch.setattr(harness, "TIER_OPTIONS", ("--tier", request.param))
    return request.param


def end_new_processes():
    older = list(harness.Process.running)
    yield
    for process in reversed(list(harness.Process.running)):
        if process not in older:
            process.close()


# A process ends with the test that started it or, if a wider fixture did, with the module.
end_processes_of_test = pytest.fixture(autouse=True)(end_new_processes)
end_processes_of_module = pytest.fixture(autouse=True, scope="module")(end_new_processes)
