"""The Winnow spam filter as a library. `Filter` is its front."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from winnow_core.filter import Filter

__all__ = ["Filter"]


def __getattr__(name: str) -> object:
    """Loads `Filter`, and numpy with it, only for those who ask."""
    if name != "Filter":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from winnow_core.filter import Filter

    return Filter
