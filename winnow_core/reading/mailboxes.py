"""The files that users bring, as raw messages: .eml, mbox, Maildir and folders, compressed or not.

Input that is empty, unreadable or not mail raises an InputError that names it. In a folder, a file that is
empty or not mail is passed over with a warning.
"""

import codecs
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from itertools import chain
from pathlib import Path
from typing import IO

import msgspec

from winnow_core import limits
from winnow_core.errors import InputError
from winnow_core.lesson import Label
from winnow_core.message import Message
from winnow_core.reading import mbox
from winnow_core.reading.tables import LABELS, read_text

_CHUNK_BYTES = 256 * limits.KIB
_COMPRESSION = {b"\x1f\x8b": "gzip", b"BZh": "bz2", b"\xfd7zXZ\0": "lzma"}
_MBOX = re.compile(rb"\s*From (?![ \t]*:)")
_HEADER = re.compile(rb"\s*(?:From |[!-9;-~]+[ \t]*:)")
_BINARY = re.compile(rb"[\0-\x08]")
_APPLE_LENGTH = re.compile(rb"(\d{1,9}) *\n(?=[!-9;-~]+:)")
# What mail stores and file managers keep beside the mail.
_BOOKKEEPING = re.compile(
    r"\..*|(?:dovecot[-.]|courier|cyrus\.)(?!.*\.(?:eml|mbox)).*|subscriptions|maildirfolder|maildirsize"
    r"|table_of_contents|desktop\.ini|Thumbs\.db|.*\.(?:msf|dat|plist|lock|cmeta|ibex\.index.*)"
)
# The folders of a mailbox that hold no good mail, as Maildir++, Thunderbird and Apple Mail name them.
_NOT_HAM = re.compile(
    r"\.?(?:inbox\.)?(?:junk(?:[ -](?:e-?)?mail)?|spam|trash|deleted (?:items|messages)|misfiled)"
    r"(?:\.mbox|\.sbd)?(?:\.gz)?|\.(?:inbox\.)?(?:junk|spam|trash)\..*",
    re.IGNORECASE,
)


class Mail(msgspec.Struct, frozen=True):
    source: str  # the file's path; in an mbox of several messages, followed by ":" and a number from 1
    raw: bytes


class _NoMailError(InputError):
    pass


def read(path: str | os.PathLike[str], *, ham: bool = False, without: Sequence[Path] = ()) -> Iterator[Mail]:
    """Leaves out what a folder holds of the paths in `without`, and for `ham` its Junk and Trash."""
    path = Path(path)
    with _naming(path):
        if not path.is_dir():
            with path.open("rb") as file:
                yield from read_stream(file, _name(path))
            return
        found = False
        seen = {os.path.realpath(each) for each in without} - {os.path.realpath(path)}
        for mail in _read_folder(path, seen, ham):
            found = True
            yield mail
    if not found:
        raise InputError(f"{_name(path)}: no messages in this folder")


def read_stream(file: IO[bytes], name: str, *, single: bool = False) -> Iterator[Mail]:
    """The messages in an open file or pipe. With `single`, it is one message whatever its body holds."""
    with _naming(name):
        chunks = _chunks(file)
        first = next(chunks, b"")
        if not first.strip():
            raise _NoMailError(f"{name} is empty")
        if _BINARY.search(first, 0, 1024) and not _HEADER.match(first):
            raise _NoMailError(f"{name} is not mail: unpack it, or export it as mbox or .eml")
        if single or not _MBOX.match(first):
            yield Mail(name, _whole(first, chunks))
            return
        messages = filter(mbox.is_present, mbox.split(chain([first.lstrip()], chunks)))
        opening, second = next(messages, None), next(messages, None)
        if opening is None:
            raise _NoMailError(f"{name} holds only deleted messages")
        if second is None:
            yield Mail(name, opening)
            return
        for number, raw in enumerate(chain([opening, second], messages), 1):
            yield Mail(f"{name}:{number}", raw)


def read_index(path: str | os.PathLike[str]) -> Iterator[tuple[Label, Mail]]:
    """Lines of `spam PATH` or `ham PATH`, with paths relative to the index: the TREC spam track's format."""
    path = Path(path)
    entries = []
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        word, *target = line.strip().split(None, 1)
        if word.lower() not in LABELS or not target or "\0" in line:
            raise InputError(f"{path}, line {number}: expected 'spam PATH' or 'ham PATH', not {line[:60]!r}")
        entries.append((number, LABELS[word.lower()], target[0].strip('"').replace("\\", "/")))
    if not entries:
        raise InputError(f"{path} lists no messages")
    for number, label, relative in entries:
        file = path.parent / relative
        with _naming(f"{path}, line {number}: {file}"), file.open("rb") as opened:
            mail = Mail(_name(file), _whole(b"", _chunks(opened)))
        if not mail.raw:
            _warn(f"{path}, line {number}: {file} is empty")
        yield label, mail


def arrival(message: Message) -> float | None:
    """When the message came, in seconds since 1970: by its top Received header, or else by its Date."""
    from email.utils import mktime_tz, parsedate_tz

    for text in message.header("received").rpartition(";")[2], message.header("date"):
        try:
            if date := parsedate_tz(text):
                return float(mktime_tz(date))
        except (ValueError, OverflowError, IndexError):
            continue
    return None


def _read_folder(folder: Path, seen: set[str], ham: bool, *, single: bool = False) -> Iterator[Mail]:
    if (real := os.path.realpath(folder)) in seen:
        return
    seen.add(real)
    with _naming(folder), os.scandir(folder) as listing:
        entries = sorted(listing, key=lambda entry: (len(entry.name) * entry.name.isdigit(), entry.name))
    maildir = any(entry.name in ("cur", "new") and entry.is_dir() for entry in entries)
    for entry in entries:
        if f"{real}/{entry.name}" in seen:
            continue
        if ham and _NOT_HAM.fullmatch(entry.name):
            _warn(f"Skipped: {entry.path} is not taken for ham unless it is named itself")
        elif entry.is_dir():
            if entry.name not in (".git", ".imap", ".notmuch") and not (maildir and entry.name == "tmp"):
                holds_messages = maildir and entry.name in ("cur", "new")
                yield from _read_folder(Path(entry), seen, ham, single=holds_messages)
        elif entry.is_file() and not _BOOKKEEPING.fullmatch(entry.name):
            yield from _read_member(Path(entry), single)


def _read_member(path: Path, single: bool) -> Iterator[Mail]:
    with _naming(path):
        try:
            with path.open("rb") as file:
                yield from read_stream(file, _name(path), single=single)
        except (_NoMailError, FileNotFoundError) as error:  # a live Maildir renames its files
            _warn(f"Skipped: {error}")


def _warn(text: str) -> None:
    import logging

    logging.getLogger(__name__).warning("%s", repr(text)[1:-1])  # a file's name may hold anything


def _chunks(file: IO[bytes]) -> Iterator[bytes]:
    """The content, uncompressed, without a byte-order mark, and with LF in every line end."""
    first = file.read(_CHUNK_BYTES)
    rest = iter(lambda: file.read(_CHUNK_BYTES), b"")
    for magic, module in _COMPRESSION.items():
        if first.startswith(magic):
            rest = _unpacked(import_module(module).open(_Rewound(first, file)))
            first = next(rest, b"")
    chunks = chain([first.removeprefix(codecs.BOM_UTF8)], rest)
    if first.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return map(str.encode, codecs.iterdecode(chunks, "utf-16", "replace"))
    if b"\n" not in first:
        return (chunk.replace(b"\r", b"\n") for chunk in chunks)
    return chunks


def _unpacked(file: IO[bytes]) -> Iterator[bytes]:
    try:
        while chunk := file.read(_CHUNK_BYTES):
            yield chunk
    except Exception as error:  # each library has errors of its own
        raise OSError(f"cannot be unpacked: {error}") from None


class _Rewound:
    """A stream with its first bytes put back, as a pipe cannot seek."""

    def __init__(self, first: bytes, file: IO[bytes]) -> None:
        self._first, self._file = first, file

    def read(self, size: int) -> bytes:
        data, self._first = self._first[:size], self._first[size:]
        return data + self._file.read(size - len(data))


def _whole(first: bytes, chunks: Iterator[bytes]) -> bytes:
    pieces, size = [first], len(first)
    while size < limits.MESSAGE_BYTES and (chunk := next(chunks, b"")):
        pieces.append(chunk)
        size += len(chunk)
    raw = b"".join(pieces)
    if raw[:1].isspace() and _HEADER.match(raw):
        return raw.lstrip()
    # Apple Mail's .emlx is a length, the message, and a property list.
    if length := _APPLE_LENGTH.match(raw):
        end = length.end() + int(length[1])
        if raw[end : end + 16].lstrip().startswith(b"<?xml"):
            return raw[length.end() : end]
    return raw


def _name(path: Path) -> str:
    return os.fsencode(path).decode(errors="replace")


@contextmanager
def _naming(name: object) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{name}: {error.strerror or error}") from None
