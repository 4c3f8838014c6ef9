"""The `imap` section of the settings."""

from winnow_milter.settings.section import Section


class ImapSettings(Section, frozen=True):
    pass
