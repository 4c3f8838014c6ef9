"""Who decides a verdict: the allow and block lists, then the reply rule, then the model.

Several recipients get the mildest of their verdicts. They share one copy of the headers, so a
personal entry is named in the reason only when its owner is the sole recipient.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from winnow_core.classifier import Classifier
from winnow_core.lists import Lists, Rule
from winnow_core.message import Message
from winnow_core.store.model import Model
from winnow_core.verdict import Judgement, Verdict

ALLOWED_SCORE = -100.0
BLOCKED_SCORE = 100.0


def judge(
    model: Model, lists: Lists, message: Message, users: Sequence[str], evidence: int, number: str | None
) -> Judgement:
    if not lists:
        return _unlisted(model, message, users, evidence)
    classifier, sender = model.classifier, lists.sender(message, number)
    found = {user: lists.decide(sender, user) for user in users or [""]}
    rules = [rule for rule, _ in found.values() if rule]
    allowing = [rule for rule in rules if rule.action == "allow"]
    undecided = [user for user, (rule, _) in found.items() if not rule]

    def may_show(rule: Rule | None) -> bool:
        return rule is not None and (len(found) == 1 or not rule.user)

    if allowing or not undecided:
        score = ALLOWED_SCORE if allowing else BLOCKED_SCORE
        verdict = classifier.thresholds.verdict(score)
        if rule := next(filter(may_show, allowing or rules), None):
            judgement = Judgement(verdict, score, f"{rule.entry} is on the {rule.action} list")
        else:
            judgement = _discreet(classifier, message, verdict)
    else:
        judgement = _unlisted(model, message, undecided, evidence)
        if rules and not judgement.reason:
            judgement = replace(
                _discreet(classifier, message, judgement.verdict), evidence=judgement.evidence
            )
    if not allowing and (unproven := next((rule for _, rule in found.values() if may_show(rule)), None)):
        note = f"{unproven.entry} is on the allow list, but the sender is not authenticated"
        return replace(judgement, reason="; ".join(filter(None, [judgement.reason, note])))
    return judgement


def wants_authentication(lists: Lists, message: Message, users: Sequence[str]) -> bool:
    if not lists:
        return False
    sender = replace(lists.sender(message), authenticated=False)
    return any(lists.decide(sender, user)[1] for user in users or [""])


def _unlisted(model: Model, message: Message, users: Sequence[str], evidence: int) -> Judgement:
    judgement = model.classifier.judge(message, users, evidence=evidence)
    # Only a message that would be marked is looked up.
    if judgement.verdict != "ham" and model.replies.is_answer(message):
        return Judgement("ham", model.classifier.typical("ham"), "a reply to mail that was sent from here")
    return judgement


def _discreet(classifier: Classifier, message: Message, verdict: Verdict) -> Judgement:
    """This verdict, with a score that does not tell whose list or lessons led to it."""
    shared = classifier.judge(message)
    return Judgement(verdict, shared.score if shared.verdict == verdict else classifier.typical(verdict))
