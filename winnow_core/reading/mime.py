"""Bytes to a Message."""

import email
import re

import webencodings

from winnow_core.message import Message
from winnow_core.stamp import Stamp


def parse(raw: bytes) -> Message:
    mail = email.message_from_bytes(raw.removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n"))
    headers = "".join(
        f"{name.lower()}: {' '.join(str(value).split())[:400]}\n" for name, value in mail.items()
    )
    texts, links, attachments, markup = [], [], [], []
    for part in mail.walk():
        kind, payload = part.get_content_type(), part.get_payload(decode=True)
        markup.append(kind)
        if not isinstance(payload, bytes):
            continue
        if not kind.startswith(("text/", "multipart/")):
            attachments.append((part.get_filename() or "", kind))
            continue
        text = webencodings.decode(payload, webencodings.lookup(part.get_content_charset() or "") or "utf-8")[
            0
        ]
        links += [(url, "") for url in re.findall(r"https?://[^\s<>\"']+", text)]
        texts.append(re.sub(r"<[^<>]*>", " ", text) if kind == "text/html" else text)
    stamp = Stamp.from_header(str(mail["x-winnow-stamp"])) if "x-winnow-stamp" in mail else None
    return Message(
        headers.encode(errors="replace").decode(),
        "\n".join(texts).strip()[:12000],
        "",
        tuple(links[:60]),
        tuple(attachments),
        " ".join(markup).encode(errors="replace").decode(),
        stamp,
    )


def from_text(text: str) -> Message:
    return Message(text=text[:12000].encode(errors="replace").decode())


class Reader:
    def __init__(self) -> None:
        self._chunks: list[bytes] = []

    def feed(self, chunk: bytes) -> None:
        self._chunks.append(chunk)

    def close(self) -> Message:
        return parse(b"".join(self._chunks))
