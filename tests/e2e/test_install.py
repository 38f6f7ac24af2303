"""make install and make deb, and their results as a user meets them, away from the checkout."""

import re
import shlex
import shutil
import stat

import pytest

import harness as h
import manual
from observing import XORS, counts, one_round

VERSION = re.search(r'TAPVM_VERSION "(.*)"', (h.ROOT / "include/tapvm/base.h").read_text())[1]

# What is under test is what was built, whatever flags it was built with.
AS_BUILT = [f"BUILD={h.BUILD}", "--assume-old=all"]
MAKE = shlex.join(["env", "MAKEFLAGS=", "make", "-C", str(h.ROOT), *AS_BUILT])

MANUAL_PAGES = ["tapvm", "tapstat", "tapvm-probes", "tapvm-words", "tapvm-security"]

SHARED_HOST = "cc embed.c $(pkg-config --cflags --libs tapvm) -o host"
STATIC_HOST = ("cc embed.c $(pkg-config --cflags tapvm) -Wl,-Bstatic -ltapvm -Wl,-Bdynamic "
               "-Wl,--as-needed $(pkg-config --static --libs tapvm) -o host")


def files_under(directory):
    return {str(path.relative_to(directory)) for path in directory.rglob("*") if not path.is_dir()}


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    directory = tmp_path_factory.mktemp("install") / "with space"
    h.make(*AS_BUILT, "install", f"PREFIX={directory}", "LDCONFIG=true")
    return directory


def test_a_staged_install_names_only_its_prefix_and_uninstall_takes_only_its_own(tmp_path):
    where = [f"DESTDIR={tmp_path}", "PREFIX=/opt/vm", "LIBDIR=/opt/vm/lib64"]
    root = tmp_path / "opt/vm"
    (root / "share/tapvm/bpftrace").mkdir(parents=True)
    (root / "share/tapvm/bpftrace/mine.bt").touch()
    h.make(*AS_BUILT, "install", *where, umask=0o077)

    installed = files_under(root) - {"share/tapvm/bpftrace/mine.bt"}
    assert installed >= {
        "bin/tapvm", "bin/tapstat", "include/tapvm/tapvm.h", "lib64/libtapvm.a",
        "share/man/man1/tapvm.1", "share/doc/tapvm/copyright", "share/doc/tapvm/examples/embed.c",
        "share/tapvm/bpftrace/opcodes.bt", "share/tapvm/dashboards/grafana.json"}
    assert all((root / name).stat().st_mode & stat.S_IROTH for name in installed)
    assert (root / "lib64/libtapvm.so").resolve() == root / f"lib64/libtapvm.so.{VERSION}"
    flags = h.run(["pkg-config", "--cflags", "--libs", root / "lib64/pkgconfig/tapvm.pc"]).stdout
    assert flags.split() == ["-I/opt/vm/include", "-L/opt/vm/lib64", "-ltapvm"]
    unit = (root / "lib/systemd/system/tapstat.service").read_text()
    assert "\nExecStart=/opt/vm/bin/tapstat " in unit

    h.make(*AS_BUILT, "uninstall", *where)
    assert files_under(tmp_path) == {"opt/vm/share/tapvm/bpftrace/mine.bt"}
    assert list(tmp_path.rglob("tapvm")) == [root / "share/tapvm"]


@pytest.mark.parametrize("target", ["install", "uninstall"])
def test_a_relative_prefix_is_refused(target, tmp_path):
    refusal = h.make(*AS_BUILT, target, f"DESTDIR={tmp_path}/", "PREFIX=~/vm", status=2)
    assert "PREFIX must be an absolute path" in refusal.stderr and not list(tmp_path.iterdir())


@pytest.mark.parametrize("command, needs", [(SHARED_HOST, ["libtapvm.so.0"]), (STATIC_HOST, [])],
                         ids=["shared", "static"])
def test_a_host_builds_with_pkg_config_alone(prefix, command, needs, tmp_path):
    assert command.replace("embed.c", "host.c") in (h.ROOT / "docs/installing.md").read_text()
    shutil.copy(prefix / "share/doc/tapvm/examples/embed.c", tmp_path)
    # pkg-config escapes the prefix's space for a shell to read, as make's would.
    h.run(["sh", "-c", f'eval "{command}"'], cwd=tmp_path,
          env={"PKG_CONFIG_PATH": prefix / "lib/pkgconfig"})
    dynamic = h.run(["readelf", "--dynamic", tmp_path / "host"]).stdout
    assert re.findall(r"\[(libtapvm.*)\]", dynamic) == needs
    host = h.run([tmp_path / "host"], input="7\n", env={"LD_LIBRARY_PATH": prefix / "lib"})
    assert host.stdout == "the guest reports 49\n"


def test_the_programs_and_pkg_config_give_one_version(prefix):
    for program in ("tapvm", "tapstat"):
        assert h.run([prefix / "bin" / program, "--version"]).stdout == f"{program} {VERSION}\n"
    asked = h.run(["pkg-config", "--modversion", "tapvm"],
                  env={"PKG_CONFIG_PATH": prefix / "lib/pkgconfig"})
    assert asked.stdout == f"{VERSION}\n"


@pytest.mark.parametrize("page", MANUAL_PAGES)
def test_a_manual_page_has_every_word_of_its_source(prefix, page):
    def words(text):
        return set(re.findall(r"-*[a-z][\w-]*", text.lower()))
    shown = h.run(["man", "--warnings", "--no-hyphenation", "-M", prefix / "share/man", page],
                  env={"MANWIDTH": 2000, "LC_ALL": "C.UTF-8"})
    assert shown.stderr == "" and re.search(rf"^NAME\s+{page} - \w", shown.stdout, re.M)
    source = manual.text_of(page.removeprefix("tapvm-"))
    # Left out are the title, the tables' headings, the links' targets and the fences' languages.
    source = re.sub(r"\A.*|^\|.*\n\|-.*|(?<=\])\(\S+?\)|^```\w+", "", source, flags=re.M)
    assert words(source) - words(shown.stdout) == set()


class Machine:
    """A mount namespace in which changes to the system's folders are the test's own."""

    def __init__(self, directory):
        self.home = directory / "home"
        self.home.mkdir()
        shutil.copy(one_round(), self.home / "once.wasm")
        keeper = h.start(["unshare", "--mount", "sh", "-ec", """
            mkdir layers; mount -t tmpfs none layers
            for top in usr etc var; do
                mkdir layers/$top layers/$top.work
                mount -t overlay none /$top \
                    -o lowerdir=/$top,upperdir=layers/$top,workdir=layers/$top.work
            done
            mount -t tmpfs none /run
            rm -f /var/lib/man-db/auto-update /etc/dpkg/dpkg.cfg.d/*
            echo up; read line"""], cwd=directory)
        keeper.wait_for_line("up")
        self.enter = ["nsenter", "--target", keeper.pid, "--mount", f"--wdns={self.home}"]

    def shell(self, script, **options):
        path = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
        return h.run([*self.enter, "sh", "-ec", script], env={"PATH": path}, **options).stdout

    def without_checkout(self, script):
        hide = "".join(f"mount -t tmpfs none {shlex.quote(str(folder))}; "
                       for folder in (h.BUILD, h.ROOT))
        return self.shell(shlex.join(["unshare", "--mount", "sh", "-ec", hide + script]))

    def check_the_main_job(self, share):
        histogram = self.without_checkout(
            "tapstat hist --by tier --format json -- tapvm run --tier compiled once.wasm")
        assert counts(h.json_lines(histogram), "tier", opcode="i32.xor") == {"compiled": XORS}
        host = self.without_checkout(f"""cp {share}/doc/tapvm/examples/embed.c .; {SHARED_HOST}
                                         echo 7 | tapstat hist -- ./host""")
        assert "the guest reports 49" in host and "i64.mul" in host
        size = self.without_checkout("""bpftrace --include tapvm/usdt.h -e \
            'interval:ms:1 { @size = sizeof(struct tapvm_usdt_value); exit() }'""")
        assert "@size: 24" in size
        assert "observe running WebAssembly" in self.without_checkout("man tapstat")


@pytest.mark.root
def test_after_make_install_the_main_job_runs_without_the_checkout(tmp_path):
    machine = Machine(tmp_path)
    machine.shell(f"{MAKE} install")
    machine.check_the_main_job("/usr/local/share")
    machine.shell(f"{MAKE} uninstall")
    assert machine.shell("find /usr/local -maxdepth 4 -name '*tapvm*' -o -name 'tapstat*'") == ""
    assert "/usr/local/lib/libtapvm" not in machine.shell("ldconfig --print-cache")


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    directory = tmp_path_factory.mktemp("deb")
    h.make(*AS_BUILT, "deb", f"DEB_DIR={directory}", timeout=170,
           env={"DEB_BUILD_OPTIONS": "noautodbgsym", "DPKG_DEB_COMPRESSOR_TYPE": "none"})
    return {path.name.partition("_")[0]: path for path in directory.glob("*.deb")}


def test_the_runtime_needs_llvm_and_no_bpf_and_the_tracer_the_reverse(packages):
    def depends(name):
        field = h.run(["dpkg-deb", "--field", packages[name], "Depends"]).stdout
        return {item.split()[0] for item in field.split(",")}
    assert sorted(packages) == ["libtapvm-dev", "libtapvm-instrument-dev", "libtapvm-instrument0",
                                "libtapvm0", "tapstat", "tapvm"]
    assert depends("libtapvm-instrument0") == {"libc6", "libjansson4"}
    assert depends("libtapvm-instrument-dev") == {"libtapvm-instrument0", "libjansson-dev"}
    assert depends("tapvm") == depends("libtapvm0") == {
        "libc6", "libjansson4", "libllvm19", "libdw1"}
    assert depends("tapstat") & {"libbpf1", "libllvm19", "tapvm", "libtapvm0"} == {"libbpf1"}
    assert depends("libtapvm-dev") == {
        "libtapvm0", "libtapvm-instrument-dev", "libjansson-dev", "libiberty-dev"}


def test_the_notices_name_each_file_that_is_linked_from_libiberty(tmp_path):
    trace = h.run(["cc", "-shared", "-Wl,--trace,--trace,--whole-archive", h.BUILD / "libtapvm.a",
                   "-Wl,--no-whole-archive", "-liberty", "-o", tmp_path / "all.so"]).stdout
    notices = (h.BUILD / "copyright").read_text()
    assert sorted(re.findall(r"libiberty\.a\)(.*)\.o", trace)) == sorted(
        re.findall(r"libiberty/(\S+)\.c", notices))
    assert "Permission is hereby granted" in notices


@pytest.mark.root
def test_from_the_packages_the_main_job_runs_without_the_checkout(packages, tmp_path):
    machine = Machine(tmp_path)
    machine.shell(shlex.join(["dpkg", "--install", *map(str, packages.values())]))
    machine.check_the_main_job("/usr/share")
    assert machine.shell("find /etc/systemd -name tapstat.service -type l") == ""
    machine.shell("test -f /lib/systemd/system/tapstat.service")
    machine.shell(f"dpkg --purge {' '.join(packages)}; test ! -e /usr/share/tapvm")
