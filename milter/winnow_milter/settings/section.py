"""What all sections of the settings have in common."""

import msgspec


class Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A ValueError from `__post_init__` is shown to the user with the section's file and line."""
