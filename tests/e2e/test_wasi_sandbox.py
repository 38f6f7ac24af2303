"""A guest cannot see or change anything outside the directories that it was given."""

import os
import threading

import pytest

import harness as h
from wasi_guests import guest, run_in

# Prints the outcome of each call on one path. The calls are WASI's own: libc would tidy the path.
EVERY_CALL = """
    const char *path = argv[1];
    const int follow = __WASI_LOOKUPFLAGS_SYMLINK_FOLLOW, now = __WASI_FSTFLAGS_MTIM_NOW;
    const int rights = __WASI_RIGHTS_FD_READ | __WASI_RIGHTS_FD_WRITE;
    __wasi_filestat_t status;
    uint8_t text[99];
    size_t size;
    int file;
    #define TRY(name, call) printf("%s %s\\n", name, (call) == EPERM ? "refused" : "other")
    TRY("open", __wasi_path_open(3, follow, path, 0, __WASI_RIGHTS_FD_READ, 0, 0, &file));
    TRY("truncate", __wasi_path_open(3, follow, path, __WASI_OFLAGS_TRUNC, rights, 0, 0, &file));
    TRY("stat", __wasi_path_filestat_get(3, follow, path, &status));
    TRY("touch", __wasi_path_filestat_set_times(3, follow, path, 0, 0, now));
    TRY("lstat", __wasi_path_filestat_get(3, 0, path, &status));
    TRY("ltouch", __wasi_path_filestat_set_times(3, 0, path, 0, 0, now));
    TRY("readlink", __wasi_path_readlink(3, path, text, sizeof text, &size));
    TRY("link-from", __wasi_path_link(3, 0, path, 3, "linked"));
    TRY("create", __wasi_path_open(3, follow, path, __WASI_OFLAGS_CREAT, rights, 0, 0, &file));
    TRY("link-to", __wasi_path_link(3, 0, "file", 3, path));
    TRY("symlink", __wasi_path_symlink("file", 3, path));
    TRY("mkdir", __wasi_path_create_directory(3, path));
    TRY("rmdir", __wasi_path_remove_directory(3, path));
    TRY("rename-from", __wasi_path_rename(3, path, 3, "renamed"));
    TRY("rename-to", __wasi_path_rename(3, "file", 3, path));
    TRY("unlink", __wasi_path_unlink_file(3, path));"""

FOLLOWING = {"open", "truncate", "stat", "touch"}
LOOKING_UP = FOLLOWING | {"lstat", "ltouch", "readlink", "link-from"}


@pytest.fixture
def box(tmp_path):
    """The guest's directory, with links to a sibling that must be the same after the test."""
    inside, outside = tmp_path / "inside", tmp_path / "outside"
    for directory in inside / "sub", outside / "empty":
        directory.mkdir(parents=True)
    (inside / "file").write_text("mine")
    (outside / "secret").write_text("secret")
    links = {"up": "..", "out": "../outside", "absolute": outside, "chain": "sub/../out",
             "to-secret": "../outside/secret", "to-absent": "../outside/absent"}
    for name, target in links.items():
        (inside / name).symlink_to(target)

    def snapshot():
        return {path: (path.stat().st_ctime_ns, path.stat().st_size, path.stat().st_nlink)
                for path in (tmp_path, outside, *outside.iterdir())}
    before = snapshot()
    yield inside
    assert snapshot() == before


def outcomes(box, path):
    return dict(line.split() for line in run_in(box, guest(EVERY_CALL), path).stdout.splitlines())


def refused(box, path):
    return {call for call, outcome in outcomes(box, path).items() if outcome == "refused"}


@pytest.mark.parametrize("path", [
    "..", "../", "sub/../..", "../outside/secret", "../outside/absent", "../outside/empty/",
    "../inside/file", "{outside}/secret", "{outside}/absent", "up/outside/secret", "out/secret",
    "out/absent", "out/.", "out/..", "out//empty//", "absolute/secret", "chain/secret"])
def test_every_call_refuses_a_path_that_leads_outside(box, path):
    found = outcomes(box, path.format(outside=box.parent / "outside"))
    assert len(found) == 16 and set(found.values()) == {"refused"}, found


@pytest.mark.parametrize("link", ["out", "absolute", "chain", "to-secret", "to-absent"])
def test_a_link_to_the_outside_can_be_handled_but_not_followed(box, link):
    assert refused(box, link) == FOLLOWING | {"create"}


@pytest.mark.parametrize("link", ["out/", "absolute//", "to-secret/", "to-absent/"])
def test_a_trailing_slash_does_not_make_a_call_follow_a_link_outside(box, link):
    assert refused(box, link) >= LOOKING_UP


def test_dots_and_links_that_stay_inside_are_followed(box):
    (box / "sub" / "back").symlink_to("..")
    assert refused(box, "sub/back/sub/.././/file") == set()


def test_an_opened_directory_confines_as_the_preopened_one_does(box):
    run_in(box, guest("""
        int sub = open("/sub", O_RDONLY | O_DIRECTORY);
        FAILS(openat(sub, "../file", O_RDONLY), EPERM);"""))


def test_the_guests_own_links_do_not_lead_outside(box):
    run_in(box, guest("""
        FAILS(symlink("/", "/root"), EPERM);
        OK(symlink("../outside/secret", "/sub/link") || rename("/sub/link", "/link"));
        FAILS(open("/link", O_RDONLY), EPERM);
        const int follow = __WASI_LOOKUPFLAGS_SYMLINK_FOLLOW;
        assert(__wasi_path_link(3, follow, "link", 3, "hard") == EINVAL);"""))


def test_a_magic_link_is_not_followed():
    # /proc/self/fd/0 is the temporary file that holds the guest's own input.
    run_in("/proc/self/fd", guest('FAILS(open("/0", O_RDONLY), ELOOP);'))


def test_a_directory_on_standard_input_gives_no_access_to_its_files(box):
    module = guest("""
        int file;
        assert(__wasi_path_open(0, 0, "file", 0, 0, 0, 0, &file) == ENOTCAPABLE);""")
    directory = os.open(box, os.O_RDONLY)
    try:
        h.run(h.tapvm_run(module), stdin=directory)
    finally:
        os.close(directory)


def test_renames_during_a_lookup_neither_open_a_way_out_nor_fail_it(box):
    module = guest("""
        int found = 0, refused = 0;
        while (found < 100 || refused < 100) {
            struct stat status;
            if (stat("/sub/../sub/../changing/secret", &status) == 0) {
                assert(status.st_size == 0);
                found++;
            } else {
                assert(errno == EPERM || errno == ENOENT);
                refused += errno == EPERM;
            }
        }""")
    (box / "real").mkdir()
    (box / "real" / "secret").touch()
    done = threading.Event()

    def swap():
        while not done.is_set():
            for name in "real", "out":
                (box / name).rename(box / "changing")
                done.wait(0.0001)
                (box / "changing").rename(box / name)
    swapper = threading.Thread(target=swap)
    swapper.start()
    try:
        run_in(box, module)
    finally:
        done.set()
        swapper.join()
