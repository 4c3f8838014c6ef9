"""The `keep` section of the settings."""

from winnow_milter.settings.section import Section


class KeepSettings(Section, frozen=True):
    pass
