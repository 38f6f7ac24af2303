"""A network of the test's own, so that nothing that it starts can reach another."""

import ctypes
import fcntl
import os
import socket
import struct

import pytest

CLONE_NEWNET, SIOCSIFFLAGS, IFF_UP = 0x40000000, 0x8914, 1
HOSTS = """127.0.0.1 localhost
127.0.0.2 good.test
127.0.0.3 other.test
127.0.0.2 both.test
127.0.0.3 both.test
0.0.0.0 zero.test
::ffff:127.0.0.3 mapped.test
169.254.7.7 link-local.test
"""


@pytest.fixture
def private_network(tmp_path):
    """Moves this thread to a network with only loopback. Gives a command's prefix for HOSTS."""
    if os.geteuid() != 0:
        pytest.skip("needs root, to make namespaces")
    files = {"hosts": HOSTS, "nsswitch.conf": "hosts: files dns\n", "host.conf": "multi on\n",
             "resolv.conf": "nameserver 127.0.0.53\noptions timeout:30\n"}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    prefix = ["unshare", "--mount", "sh", "-ec", 'mount --bind "$0" /etc; exec "$@"', tmp_path]
    libc = ctypes.CDLL(None)
    with open("/proc/thread-self/ns/net") as home:
        assert libc.unshare(CLONE_NEWNET) == 0
        try:
            with socket.socket() as any_socket:
                fcntl.ioctl(any_socket, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
            yield prefix
        finally:
            assert libc.setns(home.fileno(), CLONE_NEWNET) == 0
