"""The container images under podman, and the DaemonSet: its privileges, and a real API server."""

import os
import shutil
from pathlib import Path

import pytest
import yaml

import harness as h
from exporting import Exporter, Scrape
from observing import (CONTAINER, NOBODY, XORS, Namespace, Worker, innermost, private_tapvm,
                       worker_module)
from test_http_client import Client
from wasi_puppet import clean_ends, failure_of, puppet_file  # noqa: F401

pytestmark = pytest.mark.root

MANIFEST = h.ROOT / "scripts/deploy/daemonset.yml"
_, DAEMON_SET = yaml.safe_load_all(MANIFEST.read_text())
(EXPORTER,) = DAEMON_SET["spec"]["template"]["spec"]["containers"]
CAPABILITIES = EXPORTER["securityContext"]["capabilities"]["add"]


def with_only(capabilities):
    return ["setpriv", "--no-new-privs",
            "--bounding-set=-all" + "".join(f",+{name.lower()}" for name in capabilities)]


@pytest.fixture
def node(tmp_path):
    """A PID namespace with one VM, in a container and of a user without privileges."""
    node = Namespace()
    h.run([*node.enter, "mount", "-t", "tmpfs", "none", "/mnt"])
    for file in private_tapvm(tmp_path), worker_module(name="tenant"):
        h.run([*node.enter, "install", "-o", 65534, "-m", 700, file, "/mnt"])
    node.vm = Worker(argv=["/mnt/tapvm", "run", "/mnt/tenant.wasm"],
                     prefix=[*node.enter, *CONTAINER, *NOBODY])
    return node


def test_the_daemon_sets_capabilities_suffice_for_another_users_container(node):
    exporter = Exporter(prefix=[*node.enter, "unshare", "--cgroup", *with_only(CAPABILITIES)])
    node.vm.work(3)
    scrape = exporter.scrape_until(lambda scrape: scrape.xors(module="tenant.wasm") == 3 * XORS)
    assert scrape.sum("tapstat_attach_errors_total") == scrape.sum("tapstat_skipped_processes") == 0
    assert "warning" not in exporter.stderr


# Without the fourth, LEASE, only a defence is lost.
@pytest.mark.parametrize("dropped", ["SYS_ADMIN", "SYS_PTRACE", "DAC_READ_SEARCH"])
def test_with_one_capability_fewer_tapstat_says_that_it_cannot_see_the_vm(node, dropped):
    assert dropped in CAPABILITIES
    fewer = with_only(set(CAPABILITIES) - {dropped})
    tracer = h.run([*node.enter, *fewer, h.TAPSTAT, "hist", "--all", "-d", "1ms"], status=None)
    assert "attached to 1 process" not in tracer.stderr
    assert "needs root" in tracer.stderr or "denied" in tracer.stderr


class Host:
    """Network, mount and PID namespaces that hold all that a test starts, with loopback up."""

    def __init__(self):
        script = "ip link set lo up; mount -t cgroup2 none /sys/fs/cgroup; echo up; read line"
        keeper = h.start([*CONTAINER, "--net", "sh", "-ec", script])
        keeper.wait_for_line("up")
        self.enter = ["nsenter", "--target", innermost(keeper), "--pid", "--mount", "--net"]

    def get(self, url):
        return h.run([*self.enter, "curl", "-sfk", "--noproxy", "*", url], status=None).stdout


@pytest.fixture
def podman(tmp_path):
    host, cgroup = Host(), f"/tapvm-test-{os.getpid()}"
    host.podman = [*host.enter, f"--wdns={h.ROOT}", "podman", "--root", tmp_path / "root",
                   "--tmpdir", tmp_path / "tmp", "--runroot", "/mnt/run",
                   "--cgroup-manager", "cgroupfs", "--events-backend", "none"]
    h.run([*host.enter, "mount", "-t", "tmpfs", "none", "/mnt"])
    # The limits that podman would set are above what a nested container may have.
    host.run = [*host.podman, "run", "--rm", "--ulimit", "nofile=1024:1024",
                "--ulimit", "nproc=1024:1024", "--pids-limit", 0]
    host.cgroup = cgroup
    yield host
    h.run([*host.podman, "rm", "--all", "--force", "--time", 0], status=None)
    h.wait_for(lambda: not h.run([*host.enter, "find", f"/sys/fs/cgroup{cgroup}", "-depth", "-type",
                                  "d", "-delete"], status=None).stderr.count("busy"))


@pytest.mark.podman
def test_the_exporters_image_counts_a_guest_in_another_container(podman, tmp_path):
    build = " ".join(map(str, podman.podman))
    h.make(f"BUILD={h.BUILD}", "--assume-old=all", "image", f"IMAGE_DIR={tmp_path}/context",
           f"PODMAN={build}", timeout=170)
    version = EXPORTER["image"].partition(":")[2]
    module = Path(shutil.copy(worker_module(name="boxed"), tmp_path))
    module.chmod(0o644)
    guest = Worker(argv=[*podman.run, "-i", "--cgroups=disabled", "--network", "none",
                         "--read-only", "-v", f"{module}:/boxed.wasm:ro", f"tapvm:{version}",
                         "tapvm", "run", "--tier", "compiled", "/boxed.wasm"])
    exporter = h.start([*podman.run, "--privileged", "--pid", "host", "--network", "host",
                        "--read-only", "--cgroup-parent", podman.cgroup, EXPORTER["image"],
                        *EXPORTER["command"]])
    exporter.wait_for_line("attached to 1 process", stream="stderr")
    guest.work(2)
    url = f"http://127.0.0.1:{EXPORTER['ports'][0]['containerPort']}"
    assert podman.get(url + EXPORTER["readinessProbe"]["httpGet"]["path"]) == "ok\n"
    exporter.wait_until(lambda: Scrape(podman.get(f"{url}/metrics")).xors(
        module="boxed.wasm", tier="compiled") == 2 * XORS, "the compiled code was counted")
    assert guest.stderr == ""

    client = Client("--allow-net=127.0.0.1", program="tapvm", prefix=[
        *podman.run, "-i", "--cgroups=disabled", "--network", "host", "--read-only",
        "-v", f"{puppet_file()}:{puppet_file()}:ro", f"tapvm:{version}"])
    authority = url.removeprefix("http://")
    assert client.fetch(authority, EXPORTER["readinessProbe"]["httpGet"]["path"]) == (200, b"ok\n")
    # Without its authorities, it would fail before the handshake.
    assert failure_of(lambda: client.fetch(authority, scheme="HTTPS")) == "TLS-protocol-error"
    client.process.close_input()
    client.process.wait()


@pytest.mark.kubernetes
def test_an_api_server_accepts_the_manifest_and_admits_its_pod(tmp_path):
    programs, host = Path(os.environ["KUBERNETES"]).resolve(), Host()
    h.run(["openssl", "genrsa", "-out", tmp_path / "key", 2048])
    (tmp_path / "tokens").write_text('secret,tester,1,"system:masters"\n')
    h.start([*host.enter, programs / "etcd", "--data-dir", tmp_path / "etcd", "--unsafe-no-fsync"])
    server = h.start([
        *host.enter, programs / "kube-apiserver", "--etcd-servers=http://127.0.0.1:2379",
        "--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", f"--cert-dir={tmp_path}",
        "--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.0.0.0/24",
        f"--token-auth-file={tmp_path}/tokens", "--disable-admission-plugins=ServiceAccount",
        f"--service-account-key-file={tmp_path}/key", "--service-account-issuer=test",
        f"--service-account-signing-key-file={tmp_path}/key"])

    def kubectl(*arguments, **options):
        return h.run([*host.enter, programs / "kubectl", "--server=https://127.0.0.1:6443",
                      "--insecure-skip-tls-verify", "--token=secret",
                      f"--cache-dir={tmp_path}/cache", *arguments], **options)

    def create(text, status=0):
        return kubectl("create", "--validate=strict", "--warnings-as-errors", "-f", "-", input=text,
                       status=status)

    server.wait_until(lambda: kubectl("get", "--raw", "/readyz", status=None).returncode == 0)
    assert "daemonset.apps/tapstat created" in create(MANIFEST.read_text()).stdout
    # No controller runs here, so the test makes the pod, which is what Pod Security judges.
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "one", "namespace": "tapstat"},
           "spec": DAEMON_SET["spec"]["template"]["spec"]}
    assert "pod/one created" in create(yaml.dump(pod)).stdout
    assert "unknown field" in create(yaml.dump(pod).replace("hostPID", "hostPid"), status=1).stderr
