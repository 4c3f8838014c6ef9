"""The one way to the DNS. Answers are cached, and a question that is already out is not asked again.

Everything here belongs to one event loop, so no look-up holds a thread.
"""

import asyncio
import logging
import time
from collections import OrderedDict
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import dns.asyncresolver
import dns.exception
import dns.name
import dns.nameserver
import dns.resolver

from winnow_milter.settings.dns import DnsSettings

# Each takes a file descriptor, which a dead resolver must not use up.
MOST_OPEN_QUERIES = 400
CACHE_BYTES = 4 << 20
LONGEST_TTL = 300
NEGATIVE_TTL = 60

_ENTRY_BYTES = 400
_RECORD_BYTES = 60
_SILENCES_BEFORE_WARNING = 20

Question = tuple[str, str]  # name and type
Records = tuple[str, ...]
Ask = Callable[[str, str], Awaitable[Records]]

_TEXT: dict[str, Callable[[Any], str]] = {
    "A": lambda record: record.address,
    "AAAA": lambda record: record.address,
    "MX": lambda record: record.exchange.to_text(omit_final_dot=True),
    "PTR": lambda record: record.target.to_text(omit_final_dot=True),
    "TXT": lambda record: b"".join(record.strings).decode("latin-1"),
}

_logger = logging.getLogger(__name__)


class UnansweredError(Exception):
    """A time-out or a server's failure. It says nothing about the sender."""


class Resolver:
    def __init__(self, settings: DnsSettings) -> None:
        self._resolver = dns.asyncresolver.Resolver(configure=False)
        servers = settings.servers() or _system_servers()
        self._resolver.nameservers = [dns.nameserver.Do53Nameserver(*each) for each in servers]
        self._resolver.use_edns(0, 0, 1232)
        self._resolver.lifetime = settings.timeout_seconds
        self._resolver.timeout = settings.timeout_seconds / len(servers)
        self.name = ", ".join(host if port == 53 else f"{host} port {port}" for host, port in servers)
        self._cache: OrderedDict[Question, tuple[float, Records]] = OrderedDict()
        self._cached_bytes = 0
        self._out: dict[Question, asyncio.Task[Records | None]] = {}
        self._slots = asyncio.Semaphore(MOST_OPEN_QUERIES)
        self._silences = 0

    async def ask(self, name: str, kind: str) -> Records:
        """The records as text: none if the name has none or cannot exist. Raises UnansweredError."""
        question = name.lower(), kind
        expiry, cached = self._cache.get(question, (0.0, ()))
        if time.monotonic() < expiry:
            return cached
        if question not in self._out:
            self._out[question] = asyncio.create_task(self._fetch(question))
        records = await self._out[question]
        if records is None:
            raise UnansweredError
        return records

    async def ask_afresh(self, name: str, kind: str) -> Records:
        return (await self._query(name, kind))[1]

    async def _fetch(self, question: Question) -> Records | None:
        try:
            ttl, records = await self._query(*question)
        except UnansweredError:
            return None
        finally:
            del self._out[question]
        if question in self._cache:
            self._cached_bytes -= _size(self._cache.pop(question)[1])
        self._cache[question] = time.monotonic() + ttl, records
        self._cached_bytes += _size(records)
        while self._cached_bytes > CACHE_BYTES:
            self._cached_bytes -= _size(self._cache.popitem(last=False)[1][1])
        return records

    async def _query(self, name: str, kind: str) -> tuple[float, Records]:
        try:
            absolute = dns.name.Name([*name.removesuffix(".").encode(errors="replace").split(b"."), b""])
        except dns.exception.DNSException:
            return 0, ()
        try:
            async with asyncio.timeout(self._resolver.lifetime), self._slots:
                answer = await self._resolver.resolve(absolute, kind, raise_on_no_answer=False)
        except dns.resolver.NXDOMAIN:
            answer = None
        except (dns.exception.DNSException, OSError) as error:
            self._note_silence()
            raise UnansweredError from error
        if self._silences >= _SILENCES_BEFORE_WARNING:
            _logger.info("the resolver at %s answers again", self.name)
        self._silences = 0
        if answer is None or answer.rrset is None:
            return NEGATIVE_TTL, ()
        return min(answer.expiration - time.time(), LONGEST_TTL), tuple(map(_TEXT[kind], answer))

    def _note_silence(self) -> None:
        self._silences += 1
        if self._silences == _SILENCES_BEFORE_WARNING:
            _logger.warning(
                "the last %d look-ups at %s failed, so mail is scored on its content; try `winnow doctor`",
                self._silences,
                self.name,
            )


def _system_servers() -> list[tuple[str, int]]:
    with suppress(dns.resolver.NoResolverConfiguration):
        return [(str(each), 53) for each in dns.resolver.Resolver().nameservers]
    return [("127.0.0.1", 53)]  # as the C library does


def _size(records: Records) -> int:
    return _ENTRY_BYTES + sum(len(record) + _RECORD_BYTES for record in records)
