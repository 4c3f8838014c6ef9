"""What all commands share when they write: JSON lines, safe text and progress bars."""

import sys
from collections.abc import Iterable, Iterator
from typing import TypeVar

import click
import msgspec

T = TypeVar("T")

json_option = click.option("--json", "as_json", is_flag=True, help="Write JSON, one object a line.")


def echo_json(value: object) -> None:
    sys.stdout.buffer.write(msgspec.json.encode(value, enc_hook=str) + b"\n")


def printable(text: str) -> str:
    """Text from mail, with nothing left in it that could steer a terminal or start a line."""
    return text if text.isprintable() else "".join(each if each.isprintable() else "\ufffd" for each in text)


def progress(items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    """The items, with a progress bar on standard error if that is a terminal."""
    if not sys.stderr.isatty():
        return iter(items)
    from rich.console import Console
    from rich.progress import track

    return iter(track(items, description, total=total, console=Console(stderr=True), transient=True))
