"""Puts a training set in a good order, while its messages wait in a file and not in memory.

Each class keeps its own order in time, and the two are spread evenly through each other. Going by the dates
alone would put a month of Junk after years of Inbox, and a learner that ends on one class leans toward it.
"""

from array import array
from collections.abc import Iterator
from typing import IO

import msgspec
import numpy as np
import xxhash

from winnow_core.store.records import Draft

_decoder = msgspec.msgpack.Decoder(Draft)


class Mixer:
    def __init__(self, spool: IO[bytes]) -> None:
        self._spool = spool
        self._ends, self._names, self._times, self._spam = array("q", [0]), array("Q"), array("d"), array("b")
        self._latest = [0.0, 0.0]

    def __len__(self) -> int:
        return len(self._names)

    def add(self, draft: Draft, arrival: float | None) -> None:
        """A message without a date stays behind the last one of its class."""
        spam = draft.label == "spam"
        if arrival is not None:
            self._latest[spam] = arrival
        self._ends.append(self._ends[-1] + self._spool.write(msgspec.msgpack.encode(draft)))
        self._names.append(xxhash.xxh3_64_intdigest(f"{draft.key}{draft.user}".encode()))
        self._times.append(self._latest[spam])
        self._spam.append(spam)

    def order(self) -> tuple[list[int], int]:
        """The messages to learn, each once with its last label; and how many were given both labels."""
        spam, times = np.array(self._spam, bool), np.array(self._times)
        _, from_end, message = np.unique(np.array(self._names)[::-1], return_index=True, return_inverse=True)
        message = message[::-1]
        agrees = spam == spam[::-1][from_end][message]
        agreeing = np.flatnonzero(agrees)
        kept = np.sort(agreeing[np.unique(message[agreeing], return_index=True)[1]])
        share = np.empty(len(spam))
        for members in kept[spam[kept]], kept[~spam[kept]]:
            in_time = members[np.argsort(times[members], kind="stable")]
            share[in_time] = (np.arange(len(members)) + 0.5) / max(len(members), 1)
        return kept[np.lexsort((spam[kept], share[kept]))].tolist(), len(np.unique(message[~agrees]))

    def drafts(self, order: list[int]) -> Iterator[Draft]:
        for number in order:
            self._spool.seek(self._ends[number])
            yield _decoder.decode(self._spool.read(self._ends[number + 1] - self._ends[number]))
