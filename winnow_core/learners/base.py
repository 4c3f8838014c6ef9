"""The one interface of the three Winnows."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, Generic, TypeVar

from numpy.typing import NDArray

from winnow_core.lesson import Label, Origin
from winnow_core.message import Message
from winnow_core.verdict import Evidence

Layout = Mapping[str, tuple[str, int]]  # array name: numpy type and length
Arrays = Mapping[str, NDArray[Any]]
FeaturesT = TypeVar("FeaturesT")


class Learner(ABC, Generic[FeaturesT]):
    """All that a learner knows is in its arrays, which start as zeros and which other processes may map.

    The same lessons in the same order give the same arrays.
    """

    LAYOUT: ClassVar[Layout]
    IN_ROUNDS: ClassVar[bool] = False  # whether `train` must see all its examples at once, on empty arrays

    def __init__(self, arrays: Arrays) -> None:
        self.arrays = arrays

    @staticmethod
    @abstractmethod
    def extract(message: Message, *, keep_dates: bool = False) -> FeaturesT:
        """The message's features. They depend on no weights, and can be pickled."""

    @abstractmethod
    def score(self, features: FeaturesT, user: str = "") -> float:
        """Points on the scale where SPAM_SCORE is spam."""

    @abstractmethod
    def learn(self, features: FeaturesT, label: Label, origin: Origin, user: str = "") -> None: ...

    @abstractmethod
    def explain(self, features: FeaturesT, user: str = "") -> list[Evidence]:
        """Every part of the score, in any order. The points add up to it."""

    def strongest(self, features: FeaturesT, count: int, spam: bool) -> list[Evidence]:
        """The shared model's best few tokens for one side, strongest first."""
        sign = 1 if spam else -1
        side = [each for each in self.explain(features) if each.text and sign * each.points > 0]
        return sorted(side, key=lambda each: -abs(each.points))[:count]

    def train(self, examples: Iterable[tuple[FeaturesT, Label, Origin, str]]) -> None:
        for example in examples:
            self.learn(*example)
