"""Has `esbuild --service` minify one file for ever, and writes the time of each reply and whether
it is right. Usage: esbuild_client.py ITS_INPUT ITS_OUTPUT FILE"""

import sys
import time
from pathlib import Path
from typing import BinaryIO

Value = bool | str | bytes | list[str] | dict[str, "Value"]


def number(value: int) -> bytes:
    return value.to_bytes(4, "little")


def sized(content: bytes) -> bytes:
    return number(len(content)) + content


def encode(value: Value) -> bytes:
    """The service's own format, in which a byte gives the type."""
    if isinstance(value, bool):
        return bytes([1, value])
    if isinstance(value, str):
        return b"\3" + sized(value.encode())
    if isinstance(value, bytes):
        return b"\4" + sized(value)
    if isinstance(value, list):
        return b"\5" + number(len(value)) + b"".join(map(encode, value))
    return b"\6" + number(len(value)) + b"".join(sized(key.encode()) + encode(member)
                                                 for key, member in value.items())


def receive(replies: BinaryIO) -> bytes:
    if not (size := replies.read(4)):
        sys.exit("esbuild has ended")
    return replies.read(int.from_bytes(size, "little"))


def main() -> None:
    request = sized(number(0) + encode({"command": "transform", "flags": ["--minify"],
                                        "inputFS": False, "input": Path(sys.argv[3]).read_bytes()}))
    with open(sys.argv[1], "wb") as requests, open(sys.argv[2], "rb") as replies:
        receive(replies)  # its version
        first = b""
        while True:
            requests.write(request)
            requests.flush()
            reply = receive(replies)
            first = first or reply
            is_right = reply == first and sized(b"errors") + encode([]) in reply
            sys.stderr.write(f"{time.time()} {'ok' if is_right else 'failed'}\n")


if __name__ == "__main__":
    main()
