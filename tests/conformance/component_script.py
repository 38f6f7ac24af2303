"""Reads a .wast script of the component model into commands for the component runner.

The components themselves stay text, since encoding them is jco's job.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

Json = str | list["Json"] | dict[str, "Json"]

TOKEN = re.compile(r'\s+|;;[^\n]*|\(;|[()]|"(?:[^"\\]|\\.)*"|[^\s()";]+', re.DOTALL)
COMMENT_MARK = re.compile(r"\(;|;\)")
ESCAPE = re.compile(rb"\\(u\{[0-9a-fA-F_]+\}|[0-9a-fA-F]{2}|.)", re.DOTALL)
ESCAPED = {b"n": b"\n", b"r": b"\r", b"t": b"\t"}
CASES = {"option.none": "none", "option.some": "some", "result.ok": "ok", "result.err": "err"}


@dataclass
class Node:
    """An atom, which has `text`, or a list in parentheses."""
    start: int
    end: int
    text: str = ""
    items: list["Node"] = field(default_factory=list)


@dataclass
class Command:
    line: int
    fields: dict[str, Json]
    source: str | bytes | None = None  # its component, as text or encoded
    skip: str | None = None


def end_of_comment(text: str, start: int) -> int:
    depth = 0
    for mark in COMMENT_MARK.finditer(text, start):
        depth += 1 if mark[0] == "(;" else -1
        if not depth:
            return mark.end()
    raise ValueError("a comment has no end")


def parse(text: str) -> list[Node]:
    open_lists, at = [Node(0, len(text))], 0
    while at < len(text):
        token = TOKEN.match(text, at)
        if not token or (token[0] == ")" and len(open_lists) == 1):
            raise ValueError(f"unexpected {text[at:at + 20]!r}")
        at = end_of_comment(text, at) if token[0] == "(;" else token.end()
        if token[0] == ")":
            open_lists.pop().end = at
        elif token[0] == "(":
            open_lists[-1].items.append(Node(token.start(), at))
            open_lists.append(open_lists[-1].items[-1])
        elif not token[0].isspace() and not token[0].startswith((";;", "(;")):
            open_lists[-1].items.append(Node(token.start(), at, token[0]))
    if len(open_lists) > 1:
        raise ValueError("a parenthesis is not closed")
    return open_lists[0].items


def unescape(escape: re.Match[bytes]) -> bytes:
    code = escape[1]
    if code.startswith(b"u{"):
        return chr(int(code[2:-1], 16)).encode()
    return bytes([int(code, 16)]) if len(code) == 2 else ESCAPED.get(code, code)


def bytes_of(node: Node) -> bytes:
    return ESCAPE.sub(unescape, node.text[1:-1].encode())


def string_of(node: Node) -> str:
    return bytes_of(node).decode()


def value_of(items: list[Node]) -> Json:
    """The runner knows each value's type, so a number is only its text."""
    form, rest = items[0].text, items[1:]
    if form in ("list.const", "tuple.const"):
        return [value_of(item.items) for item in rest]
    if form == "record.const":
        return [value_of(item.items[2:]) for item in rest]
    if form == "flags.const":
        return [string_of(item) for item in rest]
    if form in ("variant.const", "enum.const"):
        return [string_of(rest[0]), *(value_of(item.items) for item in rest[1:])]
    if form in CASES:
        return [CASES[form], *(value_of(item.items) for item in rest)]
    if form == "str.const":
        return string_of(rest[0])
    if form == "char.const":
        return str(ord(string_of(rest[0])))
    if form == "bool.const":
        return str(int(rest[0].text == "true"))
    number = rest[0].text.replace("_", "")
    if form in ("f32.const", "f64.const"):
        return number.partition(":")[0]
    return str(int(number, 16 if "0x" in number else 10) % 2**64)


def take_name(items: list[Node]) -> str:
    return items.pop(0).text if items and items[0].text.startswith("$") else ""


def read_component(text: str, node: Node, command: Command) -> None:
    keyword, *items = node.items
    if keyword.text != "component":
        command.skip = "it tests a core module"
        return
    if items and items[0].text in ("definition", "instance"):
        command.fields["form"] = items.pop(0).text
    command.fields["name"] = take_name(items)
    if command.fields.get("form") == "instance":
        command.fields["definition"] = take_name(items)
    elif items and items[0].text == "binary":
        command.source = b"".join(map(bytes_of, items[1:]))
    elif items and items[0].text == "quote":
        command.skip = "it tests the text format, and tapvm reads binaries"
    else:
        body = text[items[0].start:node.end] if items else ")"
        command.source = f"(component {command.fields['name']} {body}"


def read_action(text: str, node: Node, command: Command) -> None:
    keyword, *items = node.items
    if keyword.text != "invoke":
        read_component(text, node, command)
        return
    command.fields.update(form="invoke", name=take_name(items), function=string_of(items[0]),
                          arguments=[value_of(item.items) for item in items[1:]])


def read_script(text: str) -> Iterator[Command]:
    for node in parse(text):
        keyword, *rest = node.items
        command = Command(text.count("\n", 0, node.start) + 1, {"expect": "success"})
        if keyword.text in ("component", "module", "invoke"):
            read_action(text, node, command)
        elif keyword.text.startswith("assert_"):
            command.fields["expect"] = keyword.text.removeprefix("assert_")
            read_action(text, rest[0], command)
            if keyword.text == "assert_return":
                command.fields["results"] = [value_of(item.items) for item in rest[1:]]
            else:
                command.fields["message"] = string_of(rest[1])
        else:
            raise ValueError(f"line {command.line}: unknown command {keyword.text}")
        yield command
