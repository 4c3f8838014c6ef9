"""The `milter` section of the settings."""

from winnow_milter.settings.section import Section


class MilterSettings(Section, frozen=True):
    pass
