"""The host of docs/lua.md under each command, beside Lua's own interpreter and its own hook."""

import collections
import json
import re
import shutil

import pytest

import harness as h
from exporting import Exporter, get

HOST = h.BUILD / "examples/lua-host"
ORDERS = h.ROOT / "docs/examples/lua/orders.lua"
HAZARDS = h.ROOT / "tests/e2e/guests/hazards.lua"
AS_JSON = ["--format", "json"]
root = pytest.mark.root


def script(directory, text):
    path = directory / "script.lua"
    path.write_text(text)
    return path


def hooked_by_lua(*argv, input=""):
    """Lua's own count of each line, by the file's name."""
    counter = h.ROOT / "tests/e2e/guests/count_lines.lua"
    rows = h.run(["lua5.4", counter, *argv], input=input).stderr.splitlines()
    return collections.Counter({(file.rpartition("/")[2], int(line)): int(count)
                                for file, line, count in (row.rsplit(" ", 2) for row in rows)})


def lines_of(rows, key="count"):
    counts = collections.Counter()
    for row in rows:
        counts[row["file"].rpartition("/")[2], row["line"]] += row[key]
    return +counts


def annotated_lines(report):
    return lines_of((line for row in report["rows"] for line in row["lines"]), "executions")


def by_function(report, key):
    return {row["function"]: row[key] for row in report["rows"]}


def launch(directory, command, *argv, input="", status=0):
    """What tapstat reports of a whole run."""
    report = directory / "report.json"
    run = h.run([h.TAPSTAT, *command.split(), *AS_JSON, "-o", report, "--", HOST, *argv],
                input=input, status=status)
    assert "warning" not in run.stderr
    return h.json_lines(report.read_text())


def attach(vm, *command):
    tracer = h.start([h.TAPSTAT, *command, "-p", vm.pid])
    tracer.wait_for_line("attached to", "stderr")
    return tracer


def start(path, *options):
    vm = h.start([HOST, *options, path])
    vm.wait_for_line("^ready$")
    return vm


def do_round(vm):
    done = vm.stdout.count("end of round")
    vm.send("\n")
    vm.wait_until(lambda: vm.stdout.count("end of round") > done, "a round")


def waiting_shop():
    vm = h.start([HOST, ORDERS])
    vm.send("10\n")
    vm.wait_for_line(r"^\d+$")
    return vm


def sell(vm, count):
    done = vm.stdout.count("\n")
    vm.send(f"{count}\n")
    vm.wait_until(lambda: vm.stdout.count("\n") > done, "the takings")


def stack_of(vm):
    return json.loads(h.run([h.TAPSTAT, "stacks", *AS_JSON, "-p", vm.pid]).stdout)


@pytest.mark.parametrize("options", [[], ["--histogram"]], ids=["unwatched", "watched"])
def test_a_script_does_what_it_does_on_luas_own_interpreter(options):
    assert (h.run([HOST, *options, HAZARDS], input="\n\n").stdout
            == h.run(["lua5.4", HAZARDS], input="\n\n").stdout)


def test_warnings_and_blocks_of_every_size_are_as_on_luas_own_interpreter(tmp_path):
    path = script(tmp_path, """warn("unseen") warn("@on") warn("a", "b") warn("@off") warn("c")
        local texts = {}
        for size = 1, 1100 do texts[size] = string.char(size % 26 + 65):rep(size) end
        for size = 1100, 30, -1 do io.write(table.remove(texts)) collectgarbage("step") end
        texts.shrinks = print(table.concat(texts))""")
    ours, theirs = h.run([HOST, path]), h.run(["lua5.4", path])
    assert (ours.stdout, ours.stderr) == (theirs.stdout, theirs.stderr)


def test_the_histogram_needs_no_root_and_equals_luas_own_hook():
    run = h.run([HOST, "--histogram=line", *AS_JSON, HAZARDS], input="\n\n")
    assert lines_of(json.loads(run.stderr)["rows"]) == hooked_by_lua(HAZARDS, input="\n\n")


@pytest.mark.parametrize("argv, status, message", [
    ([], 2, "usage:"), (["--histgram", ORDERS], 2, "unknown option --histgram"),
    (["--histogram=fuction", ORDERS], 2, "fuction"), (["missing.lua"], 1, "cannot open")])
def test_a_wrong_command_line_is_explained(argv, status, message):
    assert message in h.run([HOST, *argv], status=status).stderr


def test_a_file_that_is_edited_and_loaded_again_keeps_its_counts(tmp_path):
    path = script(tmp_path, """local name = ...
        for _, text in ipairs{"return function()\\nlocal a\\n\\nend",
                              "\\n\\n\\n\\n\\nreturn print",
                              "return function()\\n\\nlocal b\\nend"} do
          io.open(name, "w"):write(text):close()
          dofile(name)()
        end
        load(string.dump(function(...) return ... end, true))()""")
    argv = [path, tmp_path / "edited.lua"]
    run = h.run([HOST, "--histogram=line", "--module-filter", "edited.lua", *AS_JSON, *argv])
    assert lines_of(json.loads(run.stderr)["rows"]) == {
        ("edited.lua", line): count for line, count in [(2, 1), (3, 1), (4, 4), (6, 1)]}


def test_endless_chunks_and_odd_names_are_bounded_and_printable(tmp_path):
    path = script(tmp_path, """load("return 0", "=\\27[31m\\255")()
                               for i = 1, 1100 do load("return " .. i)() end""")
    run = h.run([HOST, "--histogram=module", "--flat", *AS_JSON, path])
    counts = {row["module"]: row["count"] for row in json.loads(run.stderr)["rows"]}
    assert counts["\\x1b[31m\\xff"] == 1 and len(counts) <= 1025
    assert sum(count for name, count in counts.items() if name[0] in "[(") == 1100


@root
def test_a_program_from_debian_has_the_line_counts_of_luas_own_hook(tmp_path):
    path = script(tmp_path, """local json = require "dkjson"
        local value = json.decode(io.read("a"))
        io.write(json.encode(value.panels[1].title), #json.encode({1, {2.5, "é\\n"}}))""")
    text = (h.ROOT / "scripts/dashboards/grafana.json").read_text()
    [report] = launch(tmp_path, "annotate", path, input=text)
    assert annotated_lines(report) == hooked_by_lua(path, input=text)
    assert {"scanstring", "json.encode"} <= set(by_function(report, "calls"))


@root
def test_a_long_file_with_many_functions_is_listed_whole(tmp_path):
    path = script(tmp_path, "do local function f() end\nf() end\n" * 700 + "x = 1\n" * 5000)
    [report] = launch(tmp_path, "annotate", path)
    assert annotated_lines(report) == hooked_by_lua(path)


@root
def test_an_attach_counts_and_times_coroutines_that_began_before_it():
    vm = start(HAZARDS)
    do_round(vm)
    tracers = [attach(vm, *command.split(), *AS_JSON)
               for command in ["annotate", "hist --by line", "calls", "top -i 100s"]]
    do_round(vm)
    do_round(vm)
    h.wait_for(lambda: stack_of(vm)["state"] == "blocked")
    annotated, hist, calls, top = (json.loads(tracer.stop(status=0).stdout) for tracer in tracers)
    expected = hooked_by_lua(HAZARDS, input="\n" * 3) - hooked_by_lua(HAZARDS, input="\n")
    assert annotated_lines(annotated) == lines_of(hist["rows"]) == expected
    wanted = {"round": 2, "countdown": 20, "recurse": 8, "fail": 22}
    for report in (annotated, calls, top):
        assert wanted.items() <= by_function(report, "calls").items()
    unwound = by_function(calls, "errors")
    assert (unwound["fail"], unwound["countdown"], unwound["step"]) == (22, 0, 0)
    do_round(vm)
    assert vm.stdout == h.run(["lua5.4", HAZARDS], input="\n" * 4).stdout


@root
def test_the_scripts_own_hook_and_the_hosts_agree_and_the_scripts_outlasts_it(tmp_path):
    vm = start(script(tmp_path, """local function work()
          for i = 1, 5 do
            local _ = i
          end
        end
        local seen = 0
        local function hook(_, line) seen = seen + (line == 3 and 1 or 0) end
        io.stdout:setvbuf("line")
        print("ready")
        while io.read() do
          if not debug.gethook() then debug.sethook(hook, "l") end
          work()
          print(seen, debug.gethook() == hook, select(2, debug.gethook()), "end of round")
        end"""))
    tracer = attach(vm, "hist", "--by", "line", *AS_JSON)
    do_round(vm)
    do_round(vm)
    assert lines_of(json.loads(tracer.stop(status=0).stdout)["rows"])["script.lua", 3] == 10
    do_round(vm)
    assert re.findall(r"(\d+)\ttrue\tl\t", vm.stdout) == ["5", "10", "15"]


@root
def test_a_count_hook_still_ends_a_loop_while_it_is_watched(tmp_path):
    path = script(tmp_path, """debug.sethook(function() error("too long", 0) end, "", 1000)
        print(pcall(function() while true do end end))
        debug.sethook()""")
    assert "false\ttoo long" in h.run([h.TAPSTAT, "hist", "--", HOST, path]).stdout


@root
def test_the_hook_is_set_only_while_somebody_watches(tmp_path):
    (tmp_path / "peek.c").write_text("""#include <lua5.4/lua.h>
        int peek(lua_State *L) { lua_pushinteger(L, lua_gethookmask(L)); return 1; }""")
    h.run(["cc", "-shared", "-fPIC", "peek.c", "-o", "peek.so"], cwd=tmp_path)
    vm = start(script(tmp_path, f"""local peek = package.loadlib("{tmp_path}/peek.so", "peek")
        io.stdout:setvbuf("line")
        print("ready")
        while io.read() do print(peek(), "end of round") end"""))

    def mask():
        do_round(vm)
        return int(vm.stdout.splitlines()[-1].split()[0])
    assert mask() == 0
    stack_of(vm)
    assert mask() == 0
    tracer = attach(vm, "calls")
    assert mask() == 3  # calls and returns, but no lines
    tracer.close()
    h.wait_for(lambda: mask() == 0, "the hook's removal")


@root
def test_stacks_shows_a_script_that_waits_and_one_that_spins_in_a_coroutine(tmp_path):
    vm = start(script(tmp_path, """local function spin()
          while true do end
        end
        local function wait()
          io.stdout:write("ready\\n"):flush()
          io.read()
          spin()
        end
        coroutine.wrap(wait)()"""))

    def places(stack):
        return [(frame["function"], frame.get("line", 0)) for frame in stack["frames"]]
    outer = [("coroutine.wrap", 0), ("main chunk", 9)]
    waiting = h.wait_for(lambda: (stack := stack_of(vm))["state"] == "blocked" and stack)
    assert (waiting["import_module"], waiting["host_call"]) == ("io", "read")
    assert places(waiting) == [("wait", 6), *outer]
    vm.send("\n")
    h.wait_for(lambda: places(stack_of(vm)) == [("spin", 2), ("wait", 7), *outer])


@root
def test_a_flame_graph_has_luas_names(tmp_path):
    vm = h.start([HOST, ORDERS])
    vm.send("10\n1e15\n")
    vm.wait_for_line(r"^\d+$")
    graph = tmp_path / "flame.svg"
    h.wait_for(lambda: re.search(r"^main chunk;serve;pcall;price;parse\b", h.run(
        [h.TAPSTAT, "profile", "--hz", 999, "-d", "300ms", "-p", vm.pid]).stdout, re.M))
    h.run([h.TAPSTAT, "profile", "--hz", 999, "-d", "500ms", "-o", graph, "-p", vm.pid])
    assert ">main chunk" in graph.read_text() and ">serve" in graph.read_text()


@root
def test_a_profile_of_wall_time_has_the_waits_that_begin_during_it():
    vm = waiting_shop()
    profile = attach(vm, "profile", "--wall", "-i", "200ms")
    sell(vm, 1)
    seen = len(profile.stdout)
    profile.wait_until(lambda: profile.stdout[seen:].count("main chunk;read [host] ") > 1)


@root
def test_annotate_gives_the_time_in_a_c_function_to_the_line_that_called_it(tmp_path):
    vm = start(script(tmp_path, """io.stdout:write("ready\\n"):flush()
        while true do
          local _ = string.rep("ab", 100000)
        end"""))
    run = h.run([h.TAPSTAT, "annotate", *AS_JSON, "-d", "500ms", "-p", vm.pid])
    report = json.loads(run.stdout)
    samples = lines_of(report["rows"][0]["lines"], "samples")
    assert samples["script.lua", 3] > report["samples"] / 2


@root
def test_calls_shows_luas_values_and_stacks(tmp_path):
    *calls, _ = launch(tmp_path, "calls --filter parse,Basket --show arg0,ret --stack", ORDERS,
                       input="1\n")
    assert [call["function"] for call in calls] == ["parse", "Basket:total"]
    assert calls[0]["values"]["arg0"] == "tea=1,biscuits=1" and calls[1]["values"]["ret"] == 33
    assert calls[0]["values"]["ret"] == calls[1]["values"]["arg0"] != "table"
    assert [frame["function"] for frame in calls[0]["frames"]] == [
        "parse", "price", "pcall", "serve", "main chunk"]
    *failed, _ = launch(tmp_path, 'calls --filter parse --show ret --where str(arg0)==""', ORDERS,
                        input="20\n")
    assert [call["unwound"] for call in failed] == [True, True]


@root
def test_trace_hostcalls_timeline_and_coverage_follow_a_run(tmp_path):
    *lines, _ = launch(tmp_path, "trace --filter Basket", ORDERS, input="1\n")
    assert [line["line"] for line in lines] == [6, 7, 8, 7, 8, 7, 9, 10]
    [report] = launch(tmp_path, "hostcalls", ORDERS, input="10\n")
    calls = {(row["import_module"], row["function"]): row["calls"] for row in report["rows"]}
    assert {("string", "gmatch"): 10, ("C", "error"): 1, ("io", "read"): 2}.items() <= calls.items()
    timeline = tmp_path / "timeline.json"
    h.run([h.TAPSTAT, "timeline", "--filter", "serve", "-o", timeline, "--", HOST, ORDERS],
          input="1\n")
    assert "serve" in {event["name"] for event in json.loads(timeline.read_text())["traceEvents"]}
    lcov = h.run([h.TAPSTAT, "annotate", "--format", "lcov", "--", HOST, ORDERS],
                 input="9\n").stdout
    assert f"SF:{ORDERS}\n" in lcov and "\nDA:19,0\n" in lcov and "\nFNDA:9,parse\n" in lcov


@root
@pytest.mark.parametrize("ending, cause, status", [
    ("local _ = nil + 1", "trap", 1), ("os.exit(3, true)", "exit", 3)])
def test_traps_shows_how_a_script_ended(tmp_path, ending, cause, status):
    path = script(tmp_path, f"local function last()\n{ending}\nend\nlast()")
    end, _ = launch(tmp_path, "traps", path, status=status)
    assert end["cause"] == cause
    if cause == "trap":
        assert "arithmetic on a nil value" in end["message"]
        assert [(frame["function"], frame["line"]) for frame in end["frames"]] == [
            ("last", 2), ("main chunk", 4)]
    else:
        assert end["code"] == 3


@root
def test_bpftrace_counts_lines_and_calls_and_obeys_a_selection():
    vm = waiting_shop()
    tracer = h.Bpftrace("""usdt::tapvm:function__count { @lines[str(arg0)] = sum(arg3) }
        usdt::tapvm:function__entry /str(arg0) == "parse"/ { @calls[str(arg0)] = count() }
        usdt::tapvm:batch__done /arg1 && !arg2/ { printf("batch") }""", vm.pid)
    tracer.wait_until(lambda: len(tracer.printed) > 1)
    sell(vm, 10)
    batches = len(tracer.printed)
    tracer.wait_until(lambda: len(tracer.printed) > batches + 2)
    maps = tracer.stop().maps
    assert maps["@calls"] == {"parse": 10} and maps["@lines"]["Basket:total"] == 9 * 8
    program = 'usdt::tapvm:selected__function__entry { printf("in %s\\n", str(arg0)); exit() }'
    vm.send("1e15\n")
    selected = h.run([h.TAPSTAT, "select", "--filter", "Basket", "-p", vm.pid, "--",
                      "bpftrace", "-p", vm.pid, "-e", program])
    assert set(re.findall("^in (.*)", selected.stdout, re.M)) == {"Basket:total"}


@root
def test_ps_doctor_serve_and_diff_know_lua(tmp_path):
    vm = waiting_shop()
    assert json.loads(h.run([h.TAPSTAT, "ps", *AS_JSON, "-p", vm.pid]).stdout)["pid"] == vm.pid
    assert "Lua" in h.run([h.TAPSTAT, "doctor", "-p", vm.pid], status=None).stdout
    exporter = Exporter("--functions", 10, "-p", vm.pid)
    sell(vm, 10)
    h.wait_for(lambda: re.search(r'calls_total.*function="parse".* 10\n',
                                 get(f"{exporter.url}/metrics")))
    for count in (1, 2):
        launch(tmp_path, "hist --by function", ORDERS, input=f"{count}\n")
        shutil.copy(tmp_path / "report.json", tmp_path / str(count))
    assert "Basket:total" in h.run([h.TAPSTAT, "diff", tmp_path / "1", tmp_path / "2"]).stdout


@root
@pytest.mark.parametrize("command", ["jit", "perf-map", "memory", "events", "watch --address 0+4"])
def test_a_command_that_lua_cannot_serve_says_so(command):
    refusal = h.run([h.TAPSTAT, *command.split(), "-p", waiting_shop().pid], status=1)
    assert "runs Lua, which " in refusal.stderr
