"""WASI through `tapvm run`: the process's world, files, standard descriptors, poll and sockets."""

import errno
import os
import pty
import socket
import time

import pytest

import harness as h
from wasi_guests import PRELUDE, guest, listen, run_in


def test_the_guest_gets_its_arguments_and_only_the_variables_that_it_was_given():
    module = guest("""
        for (int i = 1; i < argc; i++) printf("[%s]", argv[i]);
        for (char **v = environ; *v; v++) printf("{%s}", *v);
        return 7;""")
    options = ["--env", "A=1", "--env", "AB=x=y", "--env", "A=2"]
    result = h.run(h.tapvm_run(module, "two words", "", "é", options=options), status=7,
                   env={"SECRET": "1"})
    assert result.stdout == "[two words][][é]{A=2}{AB=x=y}"


def test_clocks_tell_the_time_and_sleeps_are_never_short():
    module = guest("""
        uint64_t start, end, wall, resolution;
        OK(__wasi_clock_time_get(__WASI_CLOCKID_MONOTONIC, 1, &start));
        usleep(20000);
        struct timespec until = {(start + 40000000) / 1000000000, (start + 40000000) % 1000000000};
        OK(__wasi_clock_time_get(__WASI_CLOCKID_MONOTONIC, 1, &end));
        assert(end - start >= 20000000);
        OK(clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL));
        OK(__wasi_clock_time_get(__WASI_CLOCKID_MONOTONIC, 1, &end));
        assert(end - start >= 40000000);
        OK(__wasi_clock_res_get(__WASI_CLOCKID_PROCESS_CPUTIME_ID, &resolution));
        assert(resolution > 0 && __wasi_clock_res_get(4, &resolution) == EINVAL);
        OK(__wasi_clock_time_get(__WASI_CLOCKID_REALTIME, 1, &wall));
        printf("%llu", wall);""")
    before = time.time_ns()
    assert before <= int(h.run(h.tapvm_run(module)).stdout) <= time.time_ns()


def test_random_bytes_fill_the_whole_buffer_and_differ_between_runs():
    module = guest("""
        static uint8_t bytes[1 << 20];
        OK(__wasi_random_get(bytes, sizeof bytes));
        fwrite(bytes + sizeof bytes - 32, 1, 32, stdout);""")
    assert len({h.run(h.tapvm_run(module)).stdout_bytes for _ in range(2)}) == 2


def test_a_file_can_be_written_read_resized_and_dated(tmp_path):
    run_in(tmp_path, guest("""
        char text[8] = {0};
        int file = open("/f", O_RDWR | O_CREAT | O_EXCL);
        assert(write(file, "abcdef", 6) == 6 && pwrite(file, "X", 1, 1) == 1);
        assert(lseek(file, -2, SEEK_END) == 4 && pread(file, text, 3, 0) == 3);
        assert(read(file, text + 3, 4) == 2 && strcmp(text, "aXcef") == 0);
        OK(posix_fallocate(file, 0, 100) || posix_fadvise(file, 0, 0, POSIX_FADV_RANDOM));
        struct stat status;
        assert(fstat(file, &status) == 0 && status.st_size == 100 && S_ISREG(status.st_mode));
        OK(ftruncate(file, 4) || fsync(file) || fdatasync(file));
        OK(fcntl(file, F_SETFL, O_APPEND));
        assert(lseek(file, 0, SEEK_SET) == 0 && write(file, "!", 1) == 1);
        file = open("/f", O_WRONLY | O_APPEND);
        OK(fcntl(file, F_SETFL, 0));
        assert(write(file, "A", 1) == 1);
        FAILS(read(file, text, 1), EBADF);
        FAILS(open("/f", O_WRONLY | O_CREAT | O_EXCL), EEXIST);
        OK(__wasi_fd_filestat_set_times(file, 1, 5000000007, __WASI_FSTFLAGS_MTIM));"""))
    assert (tmp_path / "f").stat().st_mtime_ns == 5000000007
    assert (tmp_path / "f").stat().st_atime_ns > 5000000007
    assert (tmp_path / "f").read_text() == "AXcd!"


def test_names_can_be_made_linked_renamed_and_removed(tmp_path):
    (tmp_path / "old").write_text("text")
    run_in(tmp_path, guest("""
        OK(mkdir("/d/", 0777) || mkdir("/d/gone", 0777) || rename("/old", "/d/../d/new"));
        OK(link("/d/new", "/hard") || symlink("d/new", "/soft") || rmdir("/d/gone/"));
        char text[8] = {0};
        assert(readlink("/soft", text, 3) == 3 && strcmp(text, "d/n") == 0);
        FAILS(readlink("/hard", text, 8), EINVAL);
        FAILS(readlink("/missing", text, 8), ENOENT);
        struct stat status;
        assert(stat("/soft", &status) == 0 && status.st_nlink == 2);
        assert(lstat("/soft", &status) == 0 && S_ISLNK(status.st_mode));
        OK(__wasi_path_filestat_set_times(3, 0, "soft", 0, 1000000000, __WASI_FSTFLAGS_MTIM));
        FAILS(rmdir("/d"), ENOTEMPTY);
        FAILS(unlink("/hard/"), ENOTDIR);
        FAILS(symlink("d", "/hard/"), ENOTDIR);
        OK(unlink("/hard"));"""))
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["d", "new", "soft"]
    assert (tmp_path / "soft").read_text() == "text"
    assert (tmp_path / "soft").lstat().st_mtime == 1 != (tmp_path / "soft").stat().st_mtime


def test_a_large_directory_is_listed_once_while_it_is_emptied(tmp_path):
    names = [f"{number}-" + "x" * (number % 240) for number in range(1000)]
    for name in names:
        (tmp_path / name).touch()
    result = run_in(tmp_path, guest("""
        DIR *directory = opendir("/");
        for (int i = 0; i < 500; i++) readdir(directory);
        long middle = telldir(directory);
        ino_t inode = readdir(directory)->d_ino;
        seekdir(directory, middle);
        assert(readdir(directory)->d_ino == inode);
        rewinddir(directory);
        for (struct dirent *entry; (entry = readdir(directory));)
            if (entry->d_type == DT_REG && unlink(entry->d_name) == 0) puts(entry->d_name);"""))
    assert sorted(result.stdout.split()) == sorted(names)


def test_the_right_to_seek_includes_the_right_to_tell(tmp_path):
    (tmp_path / "f").write_text("text")
    run_in(tmp_path, guest("""
        __wasi_fd_t file;
        __wasi_filesize_t at;
        OK(__wasi_path_open(3, 0, "f", 0, __WASI_RIGHTS_FD_SEEK, 0, 0, &file));
        OK(__wasi_fd_seek(file, 3, __WASI_WHENCE_SET, &at));
        assert(__wasi_fd_tell(file, &at) == 0 && at == 3);
        assert(__wasi_fd_seek(file, 0, __WASI_WHENCE_CUR, &at) == 0 && at == 3);
        OK(__wasi_path_open(3, 0, "f", 0, __WASI_RIGHTS_FD_TELL, 0, 0, &file));
        assert(__wasi_fd_tell(file, &at) == 0 && at == 0);
        assert(__wasi_fd_seek(file, 3, __WASI_WHENCE_SET, &at) == ENOTCAPABLE);"""))


def test_rights_can_be_dropped_but_not_regained(tmp_path):
    (tmp_path / "f").write_text("kept")
    run_in(tmp_path, guest("""
        __wasi_fdstat_t all;
        OK(__wasi_fd_fdstat_get(3, &all));
        OK(__wasi_fd_fdstat_set_rights(3, __WASI_RIGHTS_PATH_OPEN, __WASI_RIGHTS_FD_READ));
        assert(__wasi_fd_fdstat_set_rights(3, all.fs_rights_base, 0) == ENOTCAPABLE);
        assert(__wasi_path_unlink_file(3, "f") == ENOTCAPABLE);
        int file;
        assert(__wasi_path_open(3, 0, "f", __WASI_OFLAGS_TRUNC, 0, 0, 0, &file) == ENOTCAPABLE);
        assert(__wasi_path_open(3, 0, "f", 0, __WASI_RIGHTS_FD_WRITE, 0, 0, &file) == ENOTCAPABLE);
        OK(__wasi_path_open(3, 0, "f", 0, __WASI_RIGHTS_FD_READ, 0, 0, &file));"""))
    assert (tmp_path / "f").read_text() == "kept"


def test_renumbering_redirects_output_and_the_lowest_number_is_reused(tmp_path):
    result = run_in(tmp_path, guest("""
        int file = open("/log", O_WRONLY | O_CREAT);
        assert(file == 4 && open("/log", O_RDONLY) == 5 && __wasi_fd_renumber(4, 9) == EBADF);
        OK(__wasi_fd_renumber(4, 4) || __wasi_fd_renumber(4, 1) || close(0));
        assert(open("/log", O_RDONLY) == 4);
        puts("moved");"""))
    assert (result.stdout, (tmp_path / "log").read_text()) == ("", "moved\n")


def test_a_pointer_outside_memory_is_an_error_before_anything_is_done(tmp_path):
    result = run_in(tmp_path, guest("""
        size_t count;
        char *end = (char *)(__builtin_wasm_memory_size(0) * 65536);
        __wasi_ciovec_t text = {(void *)"x", 1}, wrapping = {(void *)16, -8};
        __wasi_ciovec_t late[] = {text, {(void *)(end - 1), 2}};
        assert(__wasi_fd_write(1, &text, 1, (void *)(end - 3)) == EFAULT);
        assert(__wasi_fd_write(1, &wrapping, 1, &count) == EFAULT);
        assert(__wasi_fd_write(1, late, 2, &count) == EFAULT);
        assert(__wasi_fd_write(1, (void *)-8, 2, &count) == EFAULT);
        assert(__wasi_args_get((void *)-4, (void *)16) == EFAULT);
        assert(__wasi_random_get((void *)1, -1) == EFAULT);
        assert(__wasi_fd_readdir(3, (void *)end, 1, 0, &count) == EFAULT);
        assert(__wasi_poll_oneoff((void *)(end - 47), (void *)16, 1, &count) == EFAULT);
        assert(__wasi_path_open(3, 0, "f", __WASI_OFLAGS_CREAT, 0, 0, 0, (void *)-1) == EFAULT);
        OK(__wasi_random_get((void *)(end - 1), 1) || __wasi_random_get((void *)end, 0));"""))
    assert (result.stdout, list(tmp_path.iterdir())) == ("", [])


def test_a_module_without_memory_gets_an_error():
    module = h.wat("""(module
        (import "wasi_snapshot_preview1" "random_get" (func $random (param i32 i32) (result i32)))
        (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
        (func (export "_start") (call $exit (call $random (i32.const 0) (i32.const 1)))))""")
    wasi_efault = 21
    h.run(h.tapvm_run(module), status=wasi_efault)


def test_too_many_buffers_or_subscriptions_and_too_long_a_path_are_refused(tmp_path):
    run_in(tmp_path, guest("""
        static __wasi_ciovec_t buffers[1025];
        static char path[4097];
        size_t count;
        OK(__wasi_fd_write(1, buffers, 1024, &count));
        assert(__wasi_fd_write(1, buffers, 1025, &count) == EINVAL);
        assert(__wasi_poll_oneoff(NULL, NULL, 262145, &count) == EINVAL);
        assert(__wasi_poll_oneoff(NULL, NULL, 0, &count) == EINVAL);
        memset(path, '/', 4096);
        path[0] = 'd';
        assert(__wasi_path_create_directory(3, path) == ENAMETOOLONG);
        path[4095] = 0;
        OK(__wasi_path_create_directory(3, path));"""))


def test_closing_standard_error_leaves_the_hosts_open():
    result = h.run(h.tapvm_run(guest("OK(close(2)); __builtin_trap();")), status=134)
    assert "unreachable" in result.stderr


def test_only_a_terminal_is_a_terminal():
    module = guest('printf("%d", isatty(0));')
    controller, terminal = pty.openpty()
    with open(controller), open(terminal), open(os.devnull) as null:
        answers = [h.run(h.tapvm_run(module), stdin=each).stdout for each in (terminal, null)]
    assert answers == ["1", "0"]


def test_a_non_blocking_guest_leaves_the_hosts_pipe_blocking():
    module = guest("""
        char byte;
        OK(fcntl(0, F_SETFL, O_NONBLOCK));
        assert(fcntl(0, F_GETFL) & O_NONBLOCK);
        FAILS(read(0, &byte, 1), EAGAIN);
        say("waiting");
        assert(poll(&(struct pollfd){0, POLLIN}, 1, -1) == 1 && read(0, &byte, 1) == 1);""")
    reader, writer = os.pipe()
    with open(reader), open(writer):
        process = h.start(h.tapvm_run(module), stdin=reader)
        process.wait_for_line("waiting")
        assert os.get_blocking(reader)
        os.write(writer, b"x")
        process.wait()


def test_a_non_blocking_write_to_a_full_pipe_does_not_wait():
    module = guest("""
        static char bytes[1 << 20];
        OK(fcntl(1, F_SETFL, O_NONBLOCK));
        while (write(1, bytes, sizeof bytes) > 0) {}
        assert(errno == EAGAIN);""")
    reader, writer = os.pipe()
    with open(reader), open(writer):
        h.run(h.tapvm_run(module), stdout=writer)


def test_a_blocking_guest_waits_on_a_pipe_that_the_host_made_non_blocking():
    module = guest('say("waiting"); assert(getchar() == 120);')
    reader, writer = os.pipe2(os.O_NONBLOCK)
    with open(reader), open(writer):
        process = h.start(h.tapvm_run(module), stdin=reader)
        process.wait_for_line("waiting")
        process.wait_until(lambda: ") S " in open(f"/proc/{process.pid}/stat").read())
        os.write(writer, b"x")
        process.wait()


def test_poll_reports_each_subscription_that_is_ready_or_wrong():
    module = guest("""
        __wasi_subscription_t in[] = {
            {1, {__WASI_EVENTTYPE_CLOCK, {.clock = {__WASI_CLOCKID_MONOTONIC, UINT64_MAX}}}},
            {2, {__WASI_EVENTTYPE_FD_READ, {.fd_read = {0}}}},
            {3, {__WASI_EVENTTYPE_FD_READ, {.fd_read = {0}}}},
            {4, {__WASI_EVENTTYPE_FD_WRITE, {.fd_write = {99}}}},
            {5, {__WASI_EVENTTYPE_CLOCK, {.clock = {__WASI_CLOCKID_REALTIME, 1, 0, 1}}}}};
        __wasi_event_t *out = (void *)in;
        size_t count;
        OK(__wasi_poll_oneoff(in, out, 5, &count));
        for (size_t i = 0; i < count; i++)
            printf("%llu %d %llu %d\\n", out[i].userdata, out[i].error == EBADF,
                   out[i].fd_readwrite.nbytes, out[i].fd_readwrite.flags);""")
    reader, writer = os.pipe()
    os.write(writer, b"abc")
    os.close(writer)
    with open(reader):
        result = h.run(h.tapvm_run(module), stdin=reader)
    assert result.stdout.splitlines() == ["2 0 3 1", "3 0 3 1", "4 1 0 0", "5 0 0 0"]


@pytest.mark.parametrize("call", ["read", "sleep", "accept", "open"])
def test_a_timeout_ends_a_guest_that_is_blocked(call, tmp_path):
    module = guest("""
        int number;
        if (strcmp(argv[1], "read") == 0) getchar();
        if (strcmp(argv[1], "sleep") == 0) sleep(1000);
        if (strcmp(argv[1], "accept") == 0) (void)__wasi_sock_accept(4, 0, &number);
        if (strcmp(argv[1], "open") == 0) open("/fifo", O_RDONLY);
        say("went on");""")
    os.mkfifo(tmp_path / "fifo")
    options = ["--timeout", "200ms", "--dir", f"{tmp_path}::/", "--listen", "127.0.0.1:0"]
    process = h.start(h.tapvm_run(module, call, options=options)).wait(status=None)
    assert process.returncode > 0 and "time" in process.stderr and process.stdout == ""


def test_a_guest_accepts_peeks_receives_sends_and_shuts_down():
    process, address = listen(guest("""
        int peer;
        char text[8] = {0};
        OK(__wasi_sock_accept(3, 0, &peer));
        assert(recv(peer, text, 1, MSG_PEEK) == 1 && recv(peer, text, 6, MSG_WAITALL) == 6);
        assert(send(peer, text, 3, 0) == 3 && write(peer, text + 3, 3) == 3);
        OK(shutdown(peer, SHUT_WR));
        assert(read(peer, text, 1) == 0);
        FAILS(send(peer, text, 1, 0), EPIPE);
        FAILS(recv(0, text, 1, 0), ENOTSOCK);
        FAILS(shutdown(3, SHUT_RDWR), ENOTCAPABLE);
        OK(fcntl(3, F_SETFL, O_NONBLOCK));
        assert(__wasi_sock_accept(3, 0, &peer) == EAGAIN);"""))
    with socket.create_connection(address, h.LIMIT_SECONDS) as client:
        client.sendall(b"abc")
        client.sendall(b"def")
        assert client.makefile("rb").read() == b"abcdef"
    process.wait()


def test_a_directory_that_cannot_be_opened_is_named(tmp_path):
    result = h.run(h.tapvm_run(guest(""), options=["--dir", tmp_path / "absent"]), status=1)
    assert f"{tmp_path}/absent: {os.strerror(errno.ENOENT)}" in result.stderr


def test_a_guest_of_preview_0_gets_its_own_layouts(tmp_path):
    (tmp_path / "f").write_text("0123456789")
    os.link(tmp_path / "f", tmp_path / "link")
    os.utime(tmp_path / "f", ns=(5, 7))
    module = h.c(PRELUDE + r"""
        #define OLD(name) __attribute__((import_module("wasi_unstable"), import_name(#name)))
        struct filestat { uint64_t device, inode; uint8_t type; uint32_t links;
                          uint64_t size, accessed, modified, changed, beyond; };
        struct subscription { uint64_t userdata; uint8_t type; uint64_t identifier_or_fd;
                              uint32_t clock; uint64_t timeout, precision; uint16_t flags; };
        OLD(fd_seek) int old_seek(int, int64_t, int, uint64_t *);
        OLD(fd_filestat_get) int old_fstat(int, struct filestat *);
        OLD(path_filestat_get) int old_stat(int, int, const char *, int, struct filestat *);
        OLD(poll_oneoff) int old_poll(struct subscription *, __wasi_event_t *, int, int *);
        OLD(fd_prestat_dir_name) int old_name(int, char *, int);
        OLD(proc_exit) void old_exit(int);
        int main(void) {
            enum { CUR, END, SET };
            int file = open("f", O_RDONLY), count;
            uint64_t at, start, end;
            assert(old_seek(file, 3, SET, &at) == 0 && at == 3);
            assert(old_seek(file, 2, CUR, &at) == 0 && at == 5);
            assert(old_seek(file, -1, END, &at) == 0 && at == 9);
            assert(old_seek(file, 0, 3, &at) == EINVAL);
            struct filestat a = {.beyond = 1}, b = {.beyond = 1};
            OK(old_fstat(file, &a) || old_stat(3, 0, "f", 1, &b) || memcmp(&a, &b, sizeof a));
            assert(a.type == __WASI_FILETYPE_REGULAR_FILE && a.links == 2 && a.size == 10);
            assert(a.accessed == 5 && a.modified == 7 && a.beyond == 1);
            OK(__wasi_clock_time_get(1, 1, &start));
            struct subscription in[] = {{1, 0, 99, 1, UINT64_MAX},
                                        {2, 0, 99, 1, start + 20000000, 0, 1}, {3, 1, file}};
            __wasi_event_t out[3];
            assert(old_poll(in, out, 2, &count) == 0 && count == 1 && out[0].userdata == 2);
            assert(!out[0].error && !__wasi_clock_time_get(1, 1, &end) && end >= in[1].timeout);
            assert(old_poll(in, out, 3, &count) == 0 && count == 2);
            assert(out[1].userdata == 3 && out[1].fd_readwrite.nbytes == 1);
            char name;
            assert(old_name(3, &name, 1) == 0 && name == '.');
            old_exit(7);
        }""", flags=["-O0"])
    h.run(h.tapvm_run(module, options=["--dir", "."]), cwd=tmp_path, status=7)
