"""The bounds of a journal."""

from typing import Annotated

import msgspec

_Days = Annotated[float, msgspec.Meta(gt=0)]


class Keep(msgspec.Struct, frozen=True):
    days: _Days = 730  # after which any lesson is erased
    confirmation_days: _Days = 180  # after which a quiet confirmation is
    megabytes: Annotated[float, msgspec.Meta(gt=0)] = (
        500  # of stored lessons; those that taught least go first
    )
