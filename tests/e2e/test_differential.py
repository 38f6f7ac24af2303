"""`make differential` must notice each way in which two runs can differ."""

import os
import re
from pathlib import Path

import pytest

import harness as h

# Each is a sed script that falsifies the runner's output, and a word of the complaint.
LIES = [
    (r"/^= level 2$/,/^=/ s/^call .*/& 1/", "level 2:"),
    (r"/^= precompiled, counting/,$ s/^count .*/&0/", "precompiled, counting:"),
    (r"/^= level 1$/,/^=/ s/^state /&1/", "level 1:"),
    (r"/^count/d", "nothing was counted"),
    (r"s/ trap 0x/&1/", "node:"),
    (r"/ trap /! s/^call .*/& 1/", "node:"),
    (r"s/^state .*/&1/", "node logged"),
]
SEED_WITH_TRAPS = 2


@pytest.mark.workloads
def test_each_falsified_run_is_reported_and_its_module_kept(tmp_path):
    # The real runner runs once, and each lie is an edit of what it printed.
    runner = tmp_path / "runner"
    runner.write_text(f"""#!/bin/sh
        [ -e {tmp_path}/truth ] || {h.BUILD}/tests/tier-runner "$@" >{tmp_path}/truth
        sed -f {tmp_path}/lie {tmp_path}/truth""")
    runner.chmod(0o755)
    wasm_opt = Path(os.environ["WORKLOADS"]) / "node_modules/binaryen/bin/wasm-opt"
    command = ["node", h.ROOT / "tests/differential/main.mjs", wasm_opt, runner, tmp_path,
               SEED_WITH_TRAPS, 1]
    kept = tmp_path / str(SEED_WITH_TRAPS) / "module.wasm"

    (tmp_path / "lie").write_text("")
    assert re.match(r"1 of 1 modules agree, .* [1-9]\d* trapped", h.run(command).stdout)
    assert not kept.exists()
    for lie, complaint in LIES:
        (tmp_path / "lie").write_text(lie)
        assert complaint in h.run(command, status=1).stdout
        assert kept.exists()
