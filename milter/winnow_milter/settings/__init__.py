"""The settings: their names, types and defaults. A section that one program uses has a module of its own."""

from pathlib import Path

import msgspec

from winnow_core.learners import Algorithm
from winnow_core.verdict import Thresholds
from winnow_milter.settings.dns import DnsSettings
from winnow_milter.settings.imap import ImapSettings
from winnow_milter.settings.keep import KeepSettings
from winnow_milter.settings.milter import MilterSettings
from winnow_milter.settings.section import Section

_DEFAULT = Thresholds()


class Settings(Section, frozen=True):
    state: Path | None = None
    journal: str | None = None
    algorithm: Algorithm = "adaptive"
    unsure_score: float = _DEFAULT.unsure
    spam_score: float = _DEFAULT.spam
    reject_score: float | None = _DEFAULT.reject
    keep: KeepSettings = msgspec.field(default_factory=KeepSettings)
    milter: MilterSettings = msgspec.field(default_factory=MilterSettings)
    imap: ImapSettings = msgspec.field(default_factory=ImapSettings)
    dns: DnsSettings = msgspec.field(default_factory=DnsSettings)

    def __post_init__(self) -> None:
        if self.reject_score is not None and self.reject_score < self.spam_score:
            raise ValueError(f"reject_score must be at least spam_score, which is {self.spam_score}")

    @property
    def thresholds(self) -> Thresholds:
        return Thresholds(min(self.unsure_score, self.spam_score), self.spam_score, self.reject_score)
