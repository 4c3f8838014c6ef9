"""The `keep` section of the settings: how long and how large the journal may get."""

from winnow_core.store.keep import Keep


class KeepSettings(Keep, frozen=True, forbid_unknown_fields=True):
    pass
