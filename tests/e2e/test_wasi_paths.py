"""However --dir is spelt, programs in C, Rust and Go find their files."""

import pytest

import harness as h

# Each prints the files that its arguments name.
C = r"""
#include <stdio.h>
int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        char text[16] = "";
        FILE *file = fopen(argv[i], "r");
        if (!file) return perror(argv[i]), 1;
        printf("%s\n", fgets(text, sizeof text, file));
    }
}"""

RUST = """
fn main() {
    for path in std::env::args().skip(1) {
        println!("{}", std::fs::read_to_string(&path).expect(&path));
    }
}"""

GO = """
package main

import ("fmt"; "os"; "path/filepath")

func main() {
    for _, path := range os.Args[1:] {
        text, err := os.ReadFile(path)
        if err != nil { panic(err) }
        if _, err := os.Stat(path); err != nil { panic(err) }
        if _, err := os.ReadDir(filepath.Dir(path)); err != nil { panic(err) }
        fmt.Println(string(text))
    }
}"""

# From the directory TOP/a: the directories, and the paths that lead to the file of each name.
SPELLINGS = [
    (".", {"a": "f ./f /f x/../f", "x": "x/f"}),
    ("./", {"a": "f"}), ("./.", {"a": "f"}), ("x/..", {"a": "f"}),
    ("x::.", {"x": "f /f"}), ("x/::./", {"x": "f"}), ("..::/", {"top": "f", "a": "a/f"}),
    ("TOP//a", {"a": "TOP/a/f TOP//a/f"}), ("TOP/a/", {"a": "TOP/a/f TOP/a//f"}),
    ("TOP/a/.", {"a": "TOP/a/f TOP/a/./f"}), ("TOP/./a", {"a": "TOP/a/f TOP/./a/f"}),
    ("TOP/b/../a", {"a": "TOP/a/f TOP/b/../a/f"}),
    ("x::/data/", {"x": "/data/f"}), ("x:://data//in/.", {"x": "/data/in/f"}),
    (". ../b::data", {"a": "f", "b": "data/f /data/f"}),
    (". ../b::./data/", {"b": "data/f"}),
    (". x", {"a": "f", "x": "x/f", "xf": "xf"}),
    ("TOP/b/ ./", {"b": "TOP/b/f", "a": "f /f"}),
    ("x", {"x": "x/f /x/f"}), ("x/", {"x": "x/f x//f"}), ("x/.", {"x": "x/f x/./f"}),
    ("./x", {"x": "x/f"}), ("x::data/", {"x": "data/f"}),
    ("..", {"top": "../f", "b": "../b/f"}), ("../", {"top": "../f"}),
    ("..//b", {"b": "..//b/f ../b/f"}), ("x ../b/.", {"x": "x/f", "b": "../b/f"}),
]


@pytest.fixture
def top(tmp_path):
    for directory, name in (".", "top"), ("a", "a"), ("a/x", "x"), ("b", "b"):
        (tmp_path / directory).mkdir(exist_ok=True)
        (tmp_path / directory / "f").write_text(name)
    (tmp_path / "a/xf").write_text("xf")
    return tmp_path


def read(module, top, directories, paths, *options):
    def words(text):
        return [word.replace("TOP", str(top)) for word in text.split()]
    options = [*options, *(f"--dir={directory}" for directory in words(directories))]
    return h.run(h.tapvm_run(module, *words(paths), options=options), cwd=top / "a")


@pytest.mark.parametrize("language", ["c", "rust", pytest.param("go", marks=pytest.mark.go)])
def test_every_spelling_of_a_directory_works(language, top):
    module = getattr(h, language)({"c": C, "rust": RUST, "go": GO}[language])
    for directories, files in SPELLINGS:
        expected = [name for name, paths in files.items() for _ in paths.split()]
        result = read(module, top, directories, " ".join(files.values()))
        assert (result.stdout.split(), result.stderr) == (expected, ""), directories
    assert read(module, top, "x/", "x/f", "--listen=127.0.0.1:0").stdout == "x\n"


def test_two_directories_in_one_place_get_a_warning(top):
    assert "x and . are both at /" in read(h.c(C), top, "x::/ .", "").stderr


def test_a_second_spelling_never_takes_a_listeners_number(top):
    module = h.c("""
        #include <wasi/api.h>
        int main(void) {
            __wasi_fdstat_t status;
            return __wasi_fd_fdstat_get(4, &status) ||
                   status.fs_filetype != __WASI_FILETYPE_SOCKET_STREAM;
        }""")
    result = read(module, top, "TOP//a", "", "--listen=127.0.0.1:0")
    assert f"the guest sees {top}//a only as {top}/a\n" in result.stderr
