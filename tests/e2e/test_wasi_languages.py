"""Programs from Rust's and Go's own toolchains run, with their standard libraries."""

import http.client
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

import harness as h
from wasi_guests import listen, run_in

RUST = """
use std::{collections::HashMap, env, fs, io, process, thread, time};

fn main() -> io::Result<()> {
    let mut counts = HashMap::new();
    for line in io::stdin().lines() {
        *counts.entry(line?).or_insert(0) += 1;
    }
    fs::create_dir_all("/a/b")?;
    fs::write("/a/b/count", counts[&env::args().nth(1).unwrap()].to_string())?;
    fs::copy("/a/b/count", "/count")?;
    fs::remove_dir_all("/a")?;
    let start = time::Instant::now();
    thread::sleep(time::Duration::from_millis(5));
    assert!(start.elapsed().as_millis() >= 5);
    for entry in fs::read_dir("/")? {
        println!("{}", entry?.path().display());
    }
    process::exit(3)
}
"""

# One program for both tests, because Go is slow to build. With no argument it serves.
GO = """
package main

import ("fmt"; "io"; "io/fs"; "net"; "net/http"; "os"; "syscall"; "time")

func must[T any](value T, err error) T {
    if err != nil { panic(err) }
    return value
}

func main() {
    if len(os.Args) == 1 {
        syscall.SetNonblock(3, true)
        listener := must(net.FileListener(os.NewFile(3, "listener")))
        panic(http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
            time.Sleep(time.Millisecond)
            fmt.Fprintf(w, "%s %d", r.URL.Path, len(must(io.ReadAll(r.Body))))
        })))
    }
    go func() { time.Sleep(time.Millisecond); fmt.Println("not blocked") }()
    input := must(io.ReadAll(os.Stdin))
    must(0, os.MkdirAll("/a/b", 0o777))
    root := must(os.OpenRoot("/a"))
    must(must(root.Create(os.Args[1])).Write(input))
    fs.WalkDir(os.DirFS("/a"), ".", func(path string, _ fs.DirEntry, err error) error {
        fmt.Println(must(path, err))
        return nil
    })
}
"""


def test_a_rust_program_uses_input_files_and_clocks(tmp_path):
    result = run_in(tmp_path, h.rust(RUST), "a", input="a\nb\na\n", status=3)
    assert (result.stdout, (tmp_path / "count").read_text()) == ("/count\n", "2")


@pytest.mark.go
def test_a_go_program_runs_goroutines_while_it_waits_for_input(tmp_path):
    reader, writer = os.pipe()
    with open(reader):
        with open(writer, "w") as pipe:
            command = h.tapvm_run(h.go(GO), "b/copy", options=["--dir", f"{tmp_path}::/"])
            process = h.start(command, stdin=reader)
            process.wait_for_line("not blocked")
            pipe.write("text")
        assert process.wait().stdout.splitlines()[1:] == [".", "b", "b/copy"]
        assert os.get_blocking(reader)
    assert (tmp_path / "a/b/copy").read_text() == "text"


@pytest.mark.go
def test_a_go_http_server_serves_concurrent_clients_on_its_listener():
    _, address = listen(h.go(GO))

    def converse(client):
        connection = http.client.HTTPConnection(*address, timeout=h.LIMIT_SECONDS)
        for size in 0, 10, 300_000:
            connection.request("POST", f"/{client}", body=bytes(size))
            assert connection.getresponse().read().decode() == f"/{client} {size}"
        connection.close()
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(converse, range(8)))
