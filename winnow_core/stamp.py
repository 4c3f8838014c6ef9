"""What only the milter knows about a message, carried in one header so that it reaches the lesson."""

import re
from typing import Self

import msgspec

HEADER = "X-Winnow-Stamp"
# Facts, each that the message came without this header. Sendmail adds them after the milter has run.
UNSET = {"unset:from": "from", "unset:message-id": "message-id"}

_UNSAFE = re.compile(r"[^A-Za-z0-9.:_/-]")
_LONGEST_VALUE = 100


class Stamp(msgspec.Struct, frozen=True, omit_defaults=True):
    """The verdict that we gave, and the client and DNS answers that went into it."""

    verdict: str = ""
    hops: int = 0  # Received headers that the milter saw; any more above them came with delivery
    address: str = ""
    host: str = ""  # the client's verified name
    helo: str = ""
    facts: tuple[str, ...] = ()  # such as spf:pass, listed:zen:sbl, vouched:dnswl, unset:message-id

    @classmethod
    def of_client(cls, hops: int, address: str, host: str, helo: str, facts: tuple[str, ...] = ()) -> Self:
        """A stamp whose values come back unchanged from its header, whatever the client sent."""
        return cls("", hops, _safe(address), _safe(host), _safe(helo), tuple(map(_safe, facts)))

    @classmethod
    def from_header(cls, value: str) -> Self:
        pairs = [item.partition("=")[::2] for item in value.split()]
        fields = dict(pairs)
        hops = re.fullmatch(r"[0-9]{1,6}", fields.get("hops", ""))
        return cls(
            verdict=fields.get("verdict", ""),
            hops=int(hops[0]) if hops else 0,
            address=fields.get("address", ""),
            host=fields.get("host", ""),
            helo=fields.get("helo", ""),
            facts=tuple(text for name, text in pairs if name == "fact"),
        )

    def to_header(self) -> str:
        """The header's value: ASCII, folded with LF as the milter protocol wants."""
        lines = [
            f"verdict={self.verdict} hops={self.hops} address={self.address}",
            f"host={self.host} helo={self.helo}",
        ]
        facts = [f"fact={fact}" for fact in self.facts]
        lines += [" ".join(facts[at : at + 3]) for at in range(0, len(facts), 3)]
        return "\n\t".join(lines)


def _safe(text: str) -> str:
    return _UNSAFE.sub("_", text[:_LONGEST_VALUE])
