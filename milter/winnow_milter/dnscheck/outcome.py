"""What one check of the sender found."""

import msgspec


class Outcome(msgspec.Struct, frozen=True):
    result: str  # a word of RFC 8601, such as pass, fail or none
    domain: str = ""  # the name that a pass proves


UNKNOWN = Outcome("temperror")
