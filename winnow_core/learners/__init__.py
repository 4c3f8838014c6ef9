"""The three Winnows, by name."""

from importlib import import_module
from typing import Any, Literal

from winnow_core.learners.base import Learner

Algorithm = Literal["adaptive", "balanced", "classic"]


def learner_class(algorithm: Algorithm) -> type[Learner[Any]]:
    """Imports only the one that is asked for: a word segmenter takes long to load."""
    found: type[Learner[Any]] = getattr(import_module(f"{__name__}.{algorithm}"), algorithm.title())
    return found
