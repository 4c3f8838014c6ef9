"""Personal taste: a user's own weights, on top of the shared ones. All users share one salted table."""

import numpy as np

from winnow_core.features import views
from winnow_core.features.views import Features
from winnow_core.features.words import Hashes
from winnow_core.learners.base import Arrays, Layout
from winnow_core.learners.weights import Floats, Weights, spread

# What a view has of a personal step. The sender counts most, so that the next issue of a newsletter follows.
SHARES = {views.HEADERS: 3.0, views.ROUTE: 0.5, views.BUILD: 1.0, views.OPENING: 1.0, views.WORDS: 1.0}

LAYOUT: Layout = {"taste": ("f4", views.SLOTS)}


class Taste:
    def __init__(self, arrays: Arrays, shared: Weights) -> None:
        self._table = arrays["taste"]
        self._shared = shared

    def parts(self, features: Features, user: int) -> Floats:
        """What each of the message's first features adds to this user's leaning."""
        values = _values(features)
        parts: Floats = self._table.take(_salted(features, user)) * values
        return parts

    def leaning(self, features: Features, user: int) -> float:
        return float(self.parts(features, user).sum())

    def move(self, features: Features, user: int, distance: float) -> None:
        """Changes the leaning by that much, through the rare features, so that other mail hardly moves."""
        values = _values(features)
        steps = values * self._shared.rarity(features.slots[: len(values)])
        if reach := float(steps @ values):
            np.add.at(self._table, _salted(features, user), steps * (distance / reach))


def with_taste(shared: float, leaning: float) -> float:
    """The sum of two scores about the threshold, but a leaning of one silences a shared score that opposes it."""
    return leaning + shared * (max(1 - leaning * leaning, 0) if shared * leaning < 0 else 1)


def _values(features: Features) -> Floats:
    bounds = features.bounds
    by_view = {
        view: (share / max(bounds[view + 1] - bounds[view], 1)) ** 0.5 for view, share in SHARES.items()
    }
    return spread(features, by_view)[: bounds[views.FRAGMENTS]]


def _salted(features: Features, user: int) -> Hashes:
    return features.slots[: features.bounds[views.FRAGMENTS]] ^ np.uint32(user % views.SLOTS)
