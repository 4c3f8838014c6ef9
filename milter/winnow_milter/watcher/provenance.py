"""Which verdict headers of a stored message are ours.

Mail that never passed the milter keeps whatever its sender wrote. But a sender cannot write above the
Received header that records that very connection, and that is where the milter puts its headers.
"""

import ipaddress
import re
from contextlib import suppress

from msgspec.structs import replace

from winnow_core import stamp
from winnow_core.lesson import Label
from winnow_core.message import Message

_INSIDE = [
    ipaddress.ip_network(network)
    for network in (
        *("127.0.0.0/8", "10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "169.254.0.0/16"),
        *("::1/128", "fc00::/7", "fe80::/10"),
    )
]
_RECEIVED = re.compile(r"^received: .*", re.M)
# The comment holds the name that the client chose and its certificate's, so what it says does not count.
_BY_LMTP = re.compile(r"received: from \S+ \([^()]*\) by \S+ (?:\([^()]*\) )?with LMTP", re.I)
_ADDRESS = re.compile(r"[\[(](?:IPv6:)?([0-9a-f.:]+)[\])]", re.I)
_STAMP = re.compile(rf"^{stamp.HEADER.lower()}: ", re.M)
_VERDICT = re.compile(r"^x-spam-(?:flag|status):\s*(yes|no)\b", re.I | re.M)


def vetted(message: Message) -> Message:
    """The message, without a stamp that came from outside."""
    if message.stamp and not _STAMP.search(_written_here(message)):
        return replace(message, stamp=None)
    return message


def verdict_given(message: Message) -> Label | None:
    """What a vetted message was delivered as, or nothing if we never scored it."""
    if message.stamp and message.stamp.verdict:
        return "spam" if message.stamp.verdict in ("spam", "reject") else "ham"
    return verdict_in(_written_here(message))


def verdict_in(headers: str) -> Label | None:
    """What the X-Spam headers among these say, whoever wrote them. One yes is enough, as it is for Sieve."""
    answers = {answer.lower() for answer in _VERDICT.findall(headers)}
    return "spam" if "yes" in answers else "ham" if answers else None


def _written_here(message: Message) -> str:
    """The headers above the latest hop from outside."""
    for hop in _RECEIVED.finditer(message.headers):
        if not _BY_LMTP.match(hop[0]) and any(map(_is_outside, _ADDRESS.findall(hop[0]))):
            return message.headers[: hop.start()]
    return message.headers


def _is_outside(text: str) -> bool:
    with suppress(ValueError):
        address = ipaddress.ip_address(text)
        address = getattr(address, "ipv4_mapped", None) or address
        return not any(address in network for network in _INSIDE)
    return False
