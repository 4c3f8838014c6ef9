"""A label that someone gave to a message."""

from typing import Literal

import msgspec

from winnow_core.message import Message

Label = Literal["ham", "spam"]

# training:     one of many labelled messages. It may be mislabelled, so its step is capped.
# correction:   a person said that the verdict was wrong. The learner insists until it is right.
# confirmation: a verdict that a person let stand. It counts as part of a lesson.
Origin = Literal["training", "correction", "confirmation"]


class Lesson(msgspec.Struct, frozen=True):
    message: Message
    label: Label
    origin: Origin = "training"
    user: str = ""  # the mailbox that taught it; nothing stands for the whole site


def opposite(label: Label) -> Label:
    return "ham" if label == "spam" else "spam"
