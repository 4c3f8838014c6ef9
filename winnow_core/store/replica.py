"""Keeps this machine's model equal to a replay of the journal's standing lessons.

New lessons are learned in place, under a short lock. A lesson cannot be unlearned, so when one leaves, the
model is marked, and then built again in a new file while the old one goes on scoring and learning.
"""

import logging
import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from winnow_core.errors import InputError, WinnowError
from winnow_core.learners import Algorithm
from winnow_core.lesson import Label, Origin
from winnow_core.reading.parallel import in_order
from winnow_core.store import files, teaching
from winnow_core.store.backup import Progress
from winnow_core.store.journal import Journal
from winnow_core.store.model import DRIFTED, EXACT, NAME, WRONG, Model, now, source_of
from winnow_core.store.records import Record
from winnow_core.store.schema import Head
from winnow_core.store.teaching import Offer
from winnow_core.store.view import LISTS, has_lists
from winnow_core.verdict import Thresholds

# After a rebuild a daemon leaves a drifted model alone for this many times as long as the rebuild took.
REST = 20

_LOCK_SECONDS = 60
_FOLLOW_SECONDS = 0.25
_CLOCK_SLACK = 10_000

Example = tuple[Any, Label, Origin, str]

_logger = logging.getLogger(__name__)


def quietly(items: Iterator[Any], description: str, total: int | None) -> Iterator[Any]:
    return items


class Replica:
    def __init__(
        self, state: Path, address: str | None, algorithm: Algorithm, thresholds: Thresholds, daemon: bool
    ) -> None:
        self.journal = Journal(state, address)
        self.state, self.address, self.daemon = state, address, daemon
        self._source = source_of(address)
        self.algorithm, self._thresholds = algorithm, thresholds
        self._path = state / NAME
        self._model: Model | None = None

    def follow(self) -> Model | None:
        """Learns what is new in the journal. None if there is no model to learn it."""
        with self._level() as model:
            return model

    def settle(self, model: Model | None, progress: Progress = quietly) -> None:
        """Rebuilds the model if it is due. A daemon does not wait for a rebuild that is under way."""
        if model is None or (model.state != EXACT and not self.daemon):
            self.rebuild(progress)
        elif model.state == WRONG or (model.state and abs(now() - model.built_at) >= REST * model.build_cost):
            with suppress(files.BusyError):
                self.rebuild(progress, patience=0)

    @contextmanager
    def changing(self) -> Iterator[Model | None]:
        """For a change to the journal, which the model then follows. If we are killed between, it shows."""
        with self._level() as model:
            if model is None:
                yield None
                return
            model.writing = True
            yield model
            self._catch_up(model)

    def teach(self, offers: Sequence[Offer]) -> list[Offer]:
        """Writes a batch of lessons and learns them. Gives those that counted."""
        with self.changing() as model:
            ours = model is not None and model.algorithm == self.algorithm
            for offer in offers:
                offer.misjudged = bool(ours and model and _misjudges(model, offer))
            with self.journal.database.writing() as (connection, head):
                level = model and (model.identity, model.position) == (head.identity, head.position)
                taken = teaching.append(connection, head, offers)
            if model and ours and level:  # the features are at hand, so the journal need not be read again
                examples = [
                    (each.features, each.draft.label, origin, each.draft.user) for each, origin in taken
                ]
                _learn(model, examples, head)
        return [offer for offer, _ in taken]

    def rebuild(
        self, progress: Progress = quietly, *, patience: float = float("inf"), force: bool = False
    ) -> None:
        self.journal.head()  # a journal of a newer release is refused before anything is written
        with files.locked(self.state / "rebuild.lock", patience), files.draft(self._path) as path:
            old = self.follow()
            if old and old.state == EXACT and not force:
                return  # another process has just done it
            began, head = _cpu_seconds(), self.journal.head()
            if self.daemon and head.position and not old:
                _logger.warning(
                    "%s is missing, damaged or outdated; rebuilding it from the journal", self._path
                )
            model = Model.create(path, self.algorithm, self._thresholds)
            model.identity, model.revision, model.retraction = head.identity, head.revision, head.retraction
            model.booted_at = _booted_at()
            self._replay(model, head, progress)
            model.flush()
            with files.locked(self.state / "model.lock", _LOCK_SECONDS):
                self._catch_up(model)
                model.built_at, model.build_cost = now(), round((_cpu_seconds() - began) * 1000)
                path.replace(self._path)
                self._model = model

    @contextmanager
    def _level(self) -> Iterator[Model | None]:
        """The model, locked and with every lesson so far."""
        head = self.journal.head()  # asked outside the lock, as a database that is down is slow to say so
        with files.locked(self.state / "model.lock", _LOCK_SECONDS):
            if self._model is None or not self._model.is_at(self._path):
                self._model = Model.open(self._path, self._thresholds, writable=True)
            model = self._model
            if model:
                self._catch_up(model, head)
            yield model

    def _catch_up(self, model: Model, head: Head | None = None) -> None:
        """`head` may be from before the lock was taken, and so older than the model."""
        if head is None or model.writing or _marks(model) != _marks(head):
            head = self.journal.head()
        foreign = model.identity != head.identity or model.position > head.position
        restarted = abs(model.booted_at - _booted_at()) > _CLOCK_SLACK
        if foreign or restarted or model.learning or model.retraction != head.retraction:
            model.state = WRONG
        elif model.revision != head.revision or model.algorithm != self.algorithm:
            model.state = max(model.state, DRIFTED)
        if model.lists != head.lists or not has_lists(self.state, model):
            self._write_lists(model, head)
        if not foreign and model.position < head.position:
            _learn(model, self._examples(model, self.journal.replay(model.position, head.position)), head)
        if not foreign and model.sent != head.sent:
            _note_sent(model, self.journal.sent(model.sent, head.sent), head)
        if model.source != self._source or model.writing:  # an idle model's pages stay clean
            model.source, model.writing = self._source, False
        if self.daemon:
            model.tended_at = now()

    def _replay(self, model: Model, head: Head, progress: Progress) -> None:
        def examples(wanted: Callable[[Record], bool]) -> Iterator[Example]:
            records = filter(wanted, self._following(self.journal.replay(0, head.position)))
            return self._examples(model, progress(records, "Rebuilding", total))

        total = None if progress is quietly else self.journal.counts().total()
        if model.classifier.learner.IN_ROUNDS:
            model.classifier.train(examples(lambda record: record.origin == "training"))
            _learn(model, examples(lambda record: record.origin != "training"), head)
        else:
            _learn(model, examples(lambda _: True), head)
        _note_sent(model, self._following(self.journal.sent(0, head.sent)), head)

    def _following(self, items: Iterator[Any]) -> Iterator[Any]:
        """The items. Meanwhile the old model goes on learning what other machines write."""
        due = time.monotonic() + _FOLLOW_SECONDS
        for item in items:
            if time.monotonic() > due:
                with suppress(WinnowError):
                    self.follow()
                due = time.monotonic() + _FOLLOW_SECONDS
            yield item

    def _examples(self, model: Model, records: Iterable[Record]) -> Iterator[Example]:
        # A daemon leaves the other cores to the mail.
        each = partial(_example, model.classifier.learner.extract)
        return filter(None, map(each, records) if self.daemon else in_order(each, records))

    def _write_lists(self, model: Model, head: Head) -> None:
        data = msgspec.msgpack.encode(self.journal.rules())
        with files.draft(self.state / LISTS) as path:
            with os.fdopen(files.create(path), "wb") as file:
                file.write(data)
            path.replace(self.state / LISTS)
        model.lists_bytes, model.lists = len(data), head.lists


def _example(extract: Callable[[Any], Any], record: Record) -> Example | None:
    try:
        return extract(record.message), record.label, record.origin, record.user
    except InputError as error:
        _logger.warning("lesson %d is left out, as %s; `winnow undo` removes it", record.position, error)
        return None


def _learn(model: Model, examples: Iterable[Example], head: Head) -> None:
    classifier = model.classifier
    for example in examples:
        model.learning = True
        classifier.learn(*example)
        if classifier.learner.IN_ROUNDS and example[2] == "training":
            model.state = max(model.state, DRIFTED)
    model.position, model.learning = head.position, False


def _note_sent(model: Model, sent: Iterable[tuple[int, float]], head: Head) -> None:
    for digest, when in sent:
        model.replies.note(digest, when)
    model.sent = head.sent


def _misjudges(model: Model, offer: Offer) -> bool:
    classifier, draft = model.classifier, offer.draft
    if draft.origin != "correction" or not all(classifier.taught.values()):
        return False
    return classifier.judge(draft.message, [draft.user], features=offer.features).is_spam != (
        draft.label == "spam"
    )


def _marks(of: Model | Head) -> tuple[int, ...]:
    return of.identity, of.position, of.revision, of.retraction, of.sent, of.lists


def _booted_at() -> int:
    return now() - time.clock_gettime_ns(time.CLOCK_BOOTTIME) // 1_000_000


def _cpu_seconds() -> float:
    return sum(os.times()[:4])
