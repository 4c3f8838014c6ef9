"""The `dns` section of the settings."""

from winnow_milter.settings.section import Section


class DnsSettings(Section, frozen=True):
    pass
