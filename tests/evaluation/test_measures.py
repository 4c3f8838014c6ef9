import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from winnow_core.errors import InputError
from winnow_core.evaluation.measures import Curve, Outcome, measure
from winnow_core.verdict import Judgement, Thresholds

scores = st.lists(st.integers(-8, 12), min_size=1, max_size=30)


def outcomes(ham, spam):
    labelled = [("ham", score) for score in ham] + [("spam", score) for score in spam]
    return [
        Outcome(label, Judgement(Thresholds(reject=10).verdict(score), score)) for label, score in labelled
    ]


@given(scores, scores)
def test_the_area_is_the_share_of_pairs_in_the_wrong_order(ham, spam):
    wrong = sum((one > other) + (one == other) / 2 for one in ham for other in spam)
    assert measure(outcomes(ham, spam)).roca_percent == pytest.approx(100 * wrong / len(ham) / len(spam))


def test_unsure_counts_as_ham_and_reject_as_spam():
    result = measure(outcomes(ham=[0, 0, 3, 3, 11], spam=[-1, 4, 5, 6, 12]))
    assert (result.ham_flagged, result.spam_missed) == (1, 2)
    assert (result.ham_flagged_rate, result.spam_missed_rate) == (0.2, 0.4)
    assert (result.precision, result.recall, result.f1) == pytest.approx((3 / 4, 3 / 5, 2 / 3))


def test_the_strict_threshold_flags_at_most_one_ham_in_a_thousand():
    spam = [7, 8, 8.5, 20]
    assert measure(outcomes([0] * 998 + [8, 9], spam)).strict_spam_missed_rate == 0.5
    assert measure(outcomes([0] * 997 + [8, 9], spam)).strict_spam_missed_rate == 0.75


def test_the_interval_agrees_with_resampling_message_by_message():
    chance = random.Random(0)
    ham, spam = ([round(chance.gauss(mean, 3), 1) for _ in range(150)] for mean in (0, 6))
    resampled = (outcomes(chance.choices(ham, k=150), chance.choices(spam, k=150)) for _ in range(400))
    areas = sorted(measure(each).roca_percent for each in resampled)
    interval = Curve(outcomes(ham, spam)).interval()
    assert interval == pytest.approx((areas[10], areas[-10]), rel=0.1)
    assert interval == Curve(outcomes(ham, spam)).interval()


def test_one_class_alone_cannot_be_measured():
    with pytest.raises(InputError, match="no spam among the 2 messages"):
        measure(outcomes([1, 2], []))
