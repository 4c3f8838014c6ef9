"""Who has taught, and how far a lesson that contradicts the model is to be believed from each of them."""

import math

import xxhash

from winnow_core.learners.base import Arrays, Layout

PLACES = 1 << 17
SITE = 0  # the number that stands for lessons without a user

FAR = 0.5  # a lesson contradicts the model if the score is this far on the other side
MEMORY = 0.999  # of a teacher's counts, at each of their lessons
GOOD_FAITH_LESSONS, GOOD_FAITH_RATE = 100, 0.002  # the record that everyone starts with
HIGHEST_RATE = 0.95
SURENESS = 4.0  # the log odds that one unit of score stands for
UNRELIABLE_RATE = 0.25

LAYOUT: Layout = {
    "records": ("f4", 2 * PLACES),  # of each teacher: lessons, and those that contradicted the model
    "only_user": ("i8", 1),  # their number, while there is one
}
_SEVERAL = -1


def number(user: str) -> int:
    return xxhash.xxh32_intdigest(user.encode(errors="replace")) + 1 if user else SITE


class Teachers:
    def __init__(self, arrays: Arrays) -> None:
        self._records = arrays["records"].data
        self._only = arrays["only_user"].data

    def only_user(self) -> int:
        """While one reliable user alone has taught, their number: their taste is the site's."""
        only: int = self._only[0]
        return only if only > SITE and self._rate(only) < UNRELIABLE_RATE else SITE

    def belief(self, teacher: int, agreement: float) -> float:
        """The chance that a label is right, by Bayes' rule, given the score on that label's side."""
        rate = self._rate(teacher)
        return 1 / (1 + rate / (1 - rate) * math.exp(min(-SURENESS * agreement, 50)))

    def record(self, teacher: int, agreement: float) -> None:
        at = 2 * (teacher % PLACES)
        self._records[at] = self._records[at] * MEMORY + 1
        self._records[at + 1] = self._records[at + 1] * MEMORY + (agreement < -FAR)
        if teacher != SITE:
            self._only[0] = teacher if self._only[0] in (SITE, teacher) else _SEVERAL

    def _rate(self, teacher: int) -> float:
        at = 2 * (teacher % PLACES)
        wrong: float = self._records[at + 1] + GOOD_FAITH_LESSONS * GOOD_FAITH_RATE
        return min(wrong / (self._records[at] + GOOD_FAITH_LESSONS), HIGHEST_RATE)
