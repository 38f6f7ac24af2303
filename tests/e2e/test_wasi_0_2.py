"""WASI 0.2 apart from the network: cli, io, clocks, random and filesystem."""

import os
import pty
import resource
import signal
import time

import pytest

from wasi_puppet import Failure, Puppet, clean_ends, failure_of  # noqa: F401

MS, NEVER = 10**6, 2**64 - 1


def puppet_in(directory, *options, **popen):
    puppet = Puppet("--dir", f"{directory}::/data", *options, **popen)
    [(root, name)] = puppet.get_directories()
    assert name == "/data"
    return puppet, root


def names_in(directory):
    listing, found = directory.read_directory(), set()
    while True:
        try:
            entry = listing.read_directory_entry()
        except Failure as failure:
            entry = failure.args
        if entry is None:
            return found
        found.add(entry)


def test_a_component_gets_only_the_arguments_and_variables_that_it_is_given():
    puppet = Puppet("--env", "A=b=ü", "--env", "EMPTY=", arguments=["", "größe"])
    assert puppet.get_arguments()[1:] == ["", "größe"]
    assert puppet.get_environment() == [("A", "b=ü"), ("EMPTY", "")]
    assert puppet.get_directories() == []


def test_an_argument_that_is_not_utf8_is_named():
    puppet = Puppet(arguments=["fine", os.fsdecode(b"\xff")])
    puppet.begin("get-arguments")
    assert "argument 2 is not UTF-8" in puppet.process.wait(2).stderr


@pytest.mark.parametrize("function, value, status",
                         [("exit", "ok", 0), ("exit", "err", 1), ("exit-with-code", 42, 42)])
def test_exit_gives_the_status(function, value, status):
    puppet = Puppet()
    puppet.begin(function, value)
    assert puppet.process.wait(status).stderr == ""


def test_only_a_terminal_is_one():
    assert Puppet().get_terminal_stderr() is None
    master, slave = pty.openpty()
    with open(master), open(slave):
        assert Puppet(stderr=slave).get_terminal_stderr() is not None


def test_clocks_and_random_bytes_are_the_hosts():
    puppet = Puppet()
    before = time.time_ns()
    seconds, nanoseconds = puppet.now()
    assert before <= seconds * 10**9 + nanoseconds <= time.time_ns()
    deadline = time.monotonic_ns() + 30 * MS
    never, soon = puppet.subscribe_duration(NEVER), puppet.subscribe_instant(deadline)
    assert puppet.poll([never, soon, never, soon]) == [1, 3]
    assert time.monotonic_ns() >= deadline and soon.ready() and not never.ready()
    data = puppet.get_random_bytes(100_000)
    assert len(data) == 100_000 and len(set(data[-10_000:])) == 256
    assert puppet.get_random_bytes(0) == b""


@pytest.mark.parametrize("call, text", [
    (lambda puppet: ("poll", []), "poll of an empty list"),
    (lambda puppet: ("get-random-bytes", 2**40), "the limit for one is 64 MiB"),
    (lambda puppet: ("output-stream.write-zeroes", puppet.get_stderr(), 2**40), "check-write"),
], ids=["poll", "random", "write"])
def test_a_call_that_breaks_the_rules_is_a_trap(call, text):
    puppet = Puppet()
    puppet.begin(*call(puppet))
    assert text in puppet.process.wait(134).stderr


def test_streams_read_write_append_skip_and_splice(tmp_path):
    puppet, root = puppet_in(tmp_path)
    file = root.open_at("", "a", "create", "read write")
    output, appending = file.write_via_stream(2), file.append_via_stream()
    assert output.check_write() > 0
    output.write(b"abc")
    output.blocking_write_zeroes_and_flush(1)
    appending.blocking_write_and_flush(b"end")
    output.write(b"E")
    assert (tmp_path / "a").read_bytes() == b"\0\0abc\0End"
    assert file.read(100, 6) == (b"End", False) and file.read(1, 9) == (b"", True)

    source = file.read_via_stream(1)
    ready = source.subscribe()
    file.drop()
    assert source.read(0) == b"" and source.blocking_skip(1) == 1
    assert puppet.get_stderr().blocking_splice(source, 3) == 3
    assert puppet.process.stderr == "abc"
    assert source.read(NEVER) == b"\0End"
    assert [failure_of(source.read, size) for size in (1, 0)] == ["closed"] * 2
    source.drop()
    assert ready.ready()


def test_a_pipe_is_ready_only_with_data_and_an_expired_timer_does_not_hide_that(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    puppet, root = puppet_in(tmp_path)
    with open(os.open(tmp_path / "pipe", os.O_RDWR), "wb", buffering=0) as pipe:
        source = root.open_at("", "pipe", "", "read").read_via_stream(0)
        both = [puppet.subscribe_duration(0), source.subscribe()]
        assert source.read(10) == b"" and puppet.poll(both) == [0]
        pipe.write(b"x")
        assert puppet.poll(both) == [0, 1]
    assert source.blocking_read(10) == b"x"
    assert failure_of(source.blocking_read, 10) == "closed"


WAITS = {
    "timer": lambda puppet, root: ("pollable.block", puppet.subscribe_duration(NEVER)),
    "open": lambda puppet, root: ("descriptor.open-at", root, "", "pipe", "", "read"),
    "read": lambda puppet, root: ("input-stream.blocking-read", root.open_at(
        "", "pipe", "", "read write").read_via_stream(0), 1),
    "write": lambda puppet, root: ("output-stream.blocking-write-zeroes-and-flush", root.open_at(
        "", "pipe", "", "read write").write_via_stream(0), NEVER),
}


@pytest.mark.parametrize("wait", WAITS)
def test_a_signal_ends_every_wait(tmp_path, wait):
    os.mkfifo(tmp_path / "pipe")
    puppet, root = puppet_in(tmp_path)
    puppet.begin(*WAITS[wait](puppet, root))
    puppet.wait_until_blocked()
    puppet.process.stop(signal.SIGTERM, status=-signal.SIGTERM)


def test_a_timeout_ends_a_wait_for_input():
    assert "timeout: the guest was stopped" in Puppet("--timeout", "50ms").process.wait(1).stderr


def test_a_guest_ends_when_the_reader_of_its_output_has_gone():
    puppet = Puppet()
    puppet.process.popen.stdout.close()
    puppet.begin("get-arguments")
    puppet.process.wait(-signal.SIGPIPE)


def test_a_failed_write_gives_its_cause_once_and_no_signal(tmp_path):
    puppet, root = puppet_in(
        tmp_path, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)))
    file = root.open_at("", "a", "create", "write")
    assert failure_of(file.set_size, 2000) == "file-too-large"
    output = file.write_via_stream(0)
    with pytest.raises(Failure, match="last-operation-failed") as failure:
        output.blocking_write_and_flush(bytes(2000))
    error = failure.value.args[1]
    assert puppet.filesystem_error_code(error) == "file-too-large"
    assert error.to_debug_string() == "File too large"
    assert failure_of(output.check_write) == "closed"


def test_a_descriptor_does_only_what_it_was_opened_for(tmp_path):
    (tmp_path / "a").write_text("text")
    _, root = puppet_in(tmp_path)
    reading, writing = (root.open_at("", "a", "", mode) for mode in ("read", "write"))
    assert (root.get_flags(), writing.get_flags()) == ("read mutate-directory", "write")
    assert reading.is_same_object(writing) and not reading.is_same_object(root)
    assert {failure_of(reading.write, b"x", 0), failure_of(reading.append_via_stream),
            failure_of(reading.set_size, 0), failure_of(writing.read, 1, 0)} == {"bad-descriptor"}
    assert failure_of(reading.read, 1, NEVER) == "invalid"
    assert failure_of(reading.read_directory) == "not-directory"
    assert failure_of(root.read_via_stream, 0) == "is-directory"


def test_paths_are_made_listed_changed_and_removed(tmp_path):
    _, root = puppet_in(tmp_path)
    root.create_directory_at("d")
    inner = root.open_at("", "d", "directory", "read")
    root.open_at("", "a", "create exclusive", "write").write(b"abc", 0)
    identity = root.metadata_hash_at("", "a")
    root.rename_at("a", inner, "b")
    inner.link_at("", "b", root, "c")
    root.symlink_at("d/b", "link")
    root.set_times_at("symlink-follow", "link", "no-change", ("timestamp", (5, 6)))
    kind, links, size, _, modified, _ = root.stat_at("", "c")
    assert (kind, links, size, modified) == ("regular-file", 2, 3, (5, 6))
    assert root.metadata_hash_at("", "c") == identity != root.metadata_hash_at("", "link")
    assert root.readlink_at("link") == "d/b"
    assert failure_of(root.open_at, "", "link", "", "read") == "loop"
    assert failure_of(root.remove_directory_at, "d") == "not-empty"
    assert failure_of(root.stat_at, "", "c\0") == "invalid"
    assert failure_of(root.stat_at, "", "x/" * 3000) == "name-too-long"
    inner.unlink_file_at("b")
    (tmp_path / os.fsdecode(b"\xff")).touch()
    assert names_in(root) == {("directory", "d"), ("regular-file", "c"), ("symbolic-link", "link"),
                              ("illegal-byte-sequence",)}


def test_no_path_leads_out_of_a_directory(tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "secret").write_text("secret")
    (tmp_path / "in/file").touch()
    (tmp_path / "in/up").symlink_to("..")
    (tmp_path / "in/absolute").symlink_to(tmp_path)
    _, root = puppet_in(tmp_path / "in")
    for path in "../secret", "up/secret", "absolute/secret", str(tmp_path / "secret"):
        attempts = [
            (root.open_at, "symlink-follow", path, "truncate", "write"), (root.stat_at, "", path),
            (root.metadata_hash_at, "", path), (root.set_times_at, "", path, "now", "now"),
            (root.readlink_at, path), (root.unlink_file_at, path), (root.remove_directory_at, path),
            (root.create_directory_at, path), (root.symlink_at, "file", path),
            (root.rename_at, path, root, "x"), (root.rename_at, "file", root, path),
            (root.link_at, "", path, root, "x"), (root.link_at, "", "file", root, path)]
        assert [failure_of(*each) for each in attempts] == ["not-permitted"] * len(attempts)
    assert failure_of(root.symlink_at, "/", "x") == "not-permitted"
    assert failure_of(root.readlink_at, "absolute") == "not-permitted"
    assert (tmp_path / "secret").read_text() == "secret"


def test_dropped_handles_close_their_files(tmp_path):
    puppet, root = puppet_in(tmp_path)
    before = os.listdir(f"/proc/{puppet.process.pid}/fd")
    file = root.open_at("", "a", "create", "read")
    stream = file.read_via_stream(0)
    for handle in file, stream.subscribe(), stream, root.read_directory():
        handle.drop()
    links = (os.readlink(f"/proc/{puppet.process.pid}/fd/{each}")
             for each in set(os.listdir(f"/proc/{puppet.process.pid}/fd")) - set(before))
    assert not [link for link in links if link.startswith(str(tmp_path))]
