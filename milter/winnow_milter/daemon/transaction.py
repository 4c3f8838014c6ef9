"""One message on its way in: who sends it to whom, and its content as far as it has come."""

import logging
import re

import msgspec

from winnow_core.message import Message
from winnow_core.reading.mime import Reader
from winnow_milter.daemon.headers import OUR_PREFIXES
from winnow_milter.daemon.recipients import bare
from winnow_milter.dnscheck import Checker, Session

MOST_RECIPIENTS = 10_000
MOST_FORGED = 200_000

_HEADER_BATCH = 1 << 16
# How the sendmail command of Sendmail, and that of Postfix, begin their Received header.
_SUBMITTED = re.compile(r"\(from \S+@localhost\)|by \S+ \(\w+, from userid \d+\)")

_logger = logging.getLogger(__name__)


class Peer(msgspec.Struct):
    """The SMTP client. One that did not come over IP has no address."""

    address: str = ""
    port: int = 0
    host: str = ""
    helo: str = ""

    @property
    def is_loopback(self) -> bool:
        return self.address.removeprefix("::ffff:").startswith("127.") or self.address == "::1"


class Transaction:
    """Holds a bounded amount, however much it is fed. `colon` stands between a header's name and value."""

    def __init__(self, peer: Peer, authenticated: bool, colon: bytes) -> None:
        self.peer, self.authenticated = peer, authenticated
        self.recipients: list[str] = []
        self.forged: dict[str, int] = {}  # how many headers of each name claim to be ours
        self._colon = colon
        self._head = bytearray()
        self._in_body = False
        self._reader = Reader()
        self.lookups: Session | None = None

    def look_up(self, checker: Checker, sender: bytes) -> None:
        self.lookups = checker.session(self.peer.address, self.peer.host, self.peer.helo)
        self.lookups.sender(sender.decode(errors="replace").strip("<>"))

    def recipient(self, address: bytes) -> None:
        if len(self.recipients) <= MOST_RECIPIENTS:
            self.recipients.append(bare(address.decode(errors="replace")))

    def header(self, name: str, value: bytes) -> None:
        if name[:2] in ("X-", "x-") and (lowered := name.lower()).startswith(OUR_PREFIXES):
            if lowered in self.forged or len(self.forged) <= MOST_FORGED:
                self.forged[lowered] = self.forged.get(lowered, 0) + 1
        self._head += b"%b%b%b\n" % (name.encode(), self._colon, value)
        if len(self._head) > _HEADER_BATCH:
            self._feed(b"")

    def body(self, chunk: bytes) -> None:
        if not self._in_body:
            self._in_body = True
            self._head += b"\n"
        self._feed(b"" if self.authenticated else chunk)

    def close(self) -> Message:
        """The message. Of an authenticated sender's, only the headers are read."""
        if not self._in_body:
            self.body(b"")
        return self._reader.close()

    def may_be_refused(self, message: Message) -> bool:
        """Refusing mail submitted on this machine makes a bounce; an uncounted recipient may want it."""
        peer = self.peer
        submitted = peer.is_loopback and (peer.port == 0 or _SUBMITTED.match(message.header("received")))
        return bool(peer.address) and not submitted and len(self.recipients) <= MOST_RECIPIENTS

    def _feed(self, chunk: bytes) -> None:
        if self._head:
            chunk = b"".join((self._head, chunk))
            self._head.clear()
        self._reader.feed(chunk)
        if self.lookups:
            try:
                self.lookups.feed(chunk)
            except Exception:
                _logger.exception("a fault in the DNS checks; the message is scored all the same")
