"""The product's spine, on real servers: the mail server asks, Winnow scores, and a drag teaches it."""

from benchmarks.loop import loop
from tests import mail


def test_spam_is_filed_mistakes_are_learned_and_a_restart_changes_no_score(winnow, mail_server, dovecot):
    # Mail that reads like the other kind: a shop's that is wanted, and a stranger's that is not.
    wanted = [("ham", mail.spam(seed, From="orders@chemist.example")) for seed in (901, 902)]
    unwanted = [("spam", mail.ham(seed, From="pest@stranger.example")) for seed in (903, 904)]
    counts = loop(mail.mixed(196) + wanted + unwanted, winnow, mail_server, dovecot)
    del counts["other mistakes then"]
    assert counts == {
        "trained": 100,
        "ham in INBOX": 48,
        "ham in Junk": 2,
        "spam in Junk": 48,
        "spam in INBOX": 2,
        "dragged": 4,
        "learned": 4,
        "moved to the right folder": 4,
        "right when sent again": 4,
        "same score after the restart": 100,
    }
