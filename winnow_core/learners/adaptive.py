"""Balanced Winnow with a margin and a step size for each feature."""

from typing import ClassVar

import numpy as np
import xxhash

from winnow_core.features import tokens
from winnow_core.learners.base import Layout, Learner
from winnow_core.lesson import Label, Origin
from winnow_core.message import Message
from winnow_core.verdict import Evidence

SLOTS = 1 << 22
Features = dict[int, tuple[str, str]]


class Adaptive(Learner[Features]):
    LAYOUT: ClassVar[Layout] = {"weights": ("f4", SLOTS), "personal": ("f4", SLOTS)}

    @staticmethod
    def extract(message: Message, *, keep_dates: bool = False) -> Features:
        return {xxhash.xxh32_intdigest(" ".join(t).encode()) % SLOTS: t for t in tokens(message, keep_dates)}

    def _weights(self, features: Features, user: str) -> np.ndarray:
        slots = np.fromiter(features, np.intp)
        weights = self.arrays["weights"][slots]
        if user:
            weights += self.arrays["personal"][slots ^ xxhash.xxh32_intdigest(user.encode()) % SLOTS]
        return weights / max(len(slots), 1) ** 0.5

    def score(self, features: Features, user: str = "") -> float:
        return 3 + 10 * float(self._weights(features, user).sum())

    def learn(self, features: Features, label: Label, origin: Origin, user: str = "") -> None:
        sign = 1 if label == "spam" else -1
        slots = np.fromiter(features, np.intp)
        for who in dict.fromkeys([user, ""]):
            shortfall = 1 - sign * (self.score(features, who) - 3) / 10
            if shortfall > 0 and len(slots):
                step = sign * shortfall / len(slots) ** 0.5 * (1 if origin == "correction" else 0.5)
                if who:
                    self.arrays["personal"][slots ^ xxhash.xxh32_intdigest(who.encode()) % SLOTS] += 2 * step
                else:
                    self.arrays["weights"][slots] += step

    def explain(self, features: Features, user: str = "") -> list[Evidence]:
        weights = self._weights(features, user).tolist()
        shares = [Evidence(*token, 10 * w) for token, w in zip(features.values(), weights, strict=True)]
        return [*shares, Evidence("base", "", 3)]
