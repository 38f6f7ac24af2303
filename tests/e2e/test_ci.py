"""`.ci/run` fails when an outside suite that it should run does not. Only the runners are real."""

import os
import re
import shutil

import pytest

import harness as h

SPEC_STAGES = {"interpreted", "compiled", "stress", "collecting"}

MAKE = f"""\
[ "$1" = conformance ] || exit 0
case $2 in
SUITE=*) exec '{h.BUILD}/tests/spec-runner' "${{2#*=}}" ;;
COMPONENT_SUITE=*) exec /usr/bin/python3 -B '{h.ROOT}/tests/conformance/component_suite.py' \\
    component-runner "${{2#*=}}" ;;
*) exec /usr/bin/python3 -B '{h.ROOT}/tests/conformance/wasi_suite.py' tapvm "${{2#*=}}" ;;
esac"""


def outcomes(tmp_path, status, make=MAKE, **variables):
    """Runs a copy of the script in tmp_path/project, and gives the outcome of each stage."""
    project = tmp_path / "project"
    stubs = {"bin/make": make, "scripts/demo": "echo local.get"}
    for name in ("bin/npm", "bin/micromamba", "bin/env", "bin/apt-get", "bin/dpkg", "scripts/test",
                 "scripts/install-packages", "scripts/install-workloads"):
        stubs[name] = ""
    for name, text in stubs.items():
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text(f"#!/bin/sh\n{text}\n")
        (project / name).chmod(0o755)
    shutil.copytree(h.ROOT / ".ci", project / ".ci")
    settings = {"PATH": f"{project}/bin:{os.environ['PATH']}", "WASI_SUITE": "",
                "COMPONENT_SUITE": "", **variables}
    output = h.run([project / ".ci/run"], status=status, env=settings).stdout
    summary = output.partition("=== all stages")[2]
    return dict(re.findall(r"=== (\S+) +\d+ s +(\w+)", summary))


def failures(tmp_path, **options):
    return {stage for stage, outcome in outcomes(tmp_path, 1, **options).items() if outcome != "ok"}


def write_shared(tmp_path, name, text):
    (tmp_path / "shared" / name).parent.mkdir(parents=True)
    (tmp_path / "shared" / name).write_text(text)


def test_without_shared_material_its_stages_are_left_out(tmp_path):
    stages = outcomes(tmp_path, 0)
    assert "lint" in stages and not SPEC_STAGES & stages.keys()


def test_a_suite_that_passes_is_run_in_each_tier(tmp_path):
    write_shared(tmp_path, "spec3/a.wast", "(module)")
    assert SPEC_STAGES <= outcomes(tmp_path, 0).keys()


@pytest.mark.parametrize("name, text", [
    pytest.param("README.md", "", id="missing"),
    pytest.param("spec3/LICENSE", "", id="empty"),
    pytest.param("spec3/a.wast", "(module", id="unreadable"),
    pytest.param("spec3/a.wast", '(assert_malformed (module quote "(") "")', id="all-skipped"),
])
def test_a_suite_that_does_not_run_fails(tmp_path, name, text):
    write_shared(tmp_path, name, text)
    assert failures(tmp_path) == SPEC_STAGES | {"newest-llvm"}


def test_a_wasi_suite_that_is_named_and_missing_fails(tmp_path):
    assert failures(tmp_path, WASI_SUITE=f"{tmp_path}/gone") == {"wasi"}


def test_a_component_suite_that_is_named_and_missing_fails(tmp_path):
    assert failures(tmp_path, COMPONENT_SUITE=f"{tmp_path}/gone") == {"components"}


def test_stages_that_are_cut_short_fail(tmp_path):
    write_shared(tmp_path, "spec3/a.wast", "(module)")
    assert failures(tmp_path, make='[ "$1" != conformance ] || kill $PPID') == {"aside"}
