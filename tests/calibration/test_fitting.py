"""The numbers: weights, confidences, the guarantee and the plan for sparing seats."""

import random
from dataclasses import replace
from statistics import fmean

import pytest

from roundtable.domain.calibration import VERDICT
from roundtable.fitting.acceptance import Scored, acceptance_of
from roundtable.fitting.examples import Example, Target
from roundtable.fitting.sparing import Policy, until_sure
from roundtable.workflow.weighing.chances import weigh
from roundtable.workflow.weighing.subjects import Votes
from tests.support.voters import SKILLS, fitted, pilot, truth, vote, voting


def outcomes(calibration, others):
    subject = others.subjects[VERDICT]
    weighed = ((weigh(calibration.weights[VERDICT], subject, one.votes[VERDICT]), one) for one in others.examples)
    return sorted((own.confidence, own.winner == one.labels[VERDICT]) for own, one in weighed)


def test_weights_repair_a_vote_that_weak_seats_spoil_and_confidences_come_true():
    calibration = fitted(pilot(range(300)))
    scored = outcomes(calibration, pilot(range(1000, 2500)))
    assert calibration.measured.plain_accuracy < 0.8
    assert fmean(is_right for _, is_right in scored) > 0.91
    for third in (scored[:500], scored[500:1000], scored[1000:]):
        confidence, accuracy = map(fmean, zip(*third, strict=True))
        assert confidence == pytest.approx(accuracy, abs=0.06)


def test_seats_that_always_agree_count_as_one():
    def copied(numbers):
        one = pilot(numbers, {"ann": 0.7})
        votes = [dict.fromkeys(SKILLS, example.votes[VERDICT].last["ann"]) for example in one.examples]
        examples = [replace(e, votes={VERDICT: Votes(v, v)}) for e, v in zip(one.examples, votes, strict=True)]
        return replace(one, costs=dict.fromkeys(SKILLS), examples=examples)

    calibration = fitted(copied(range(300)))
    assert fmean(confidence for confidence, _ in outcomes(calibration, copied(range(20)))) == pytest.approx(
        0.7, abs=0.06
    )
    assert calibration.acceptance.threshold is None
    assert "even those may not do" in calibration.findings[0]


def test_a_seat_that_never_votes_breaks_nothing():
    silent = replace(pilot(range(40), {"ann": 0.9}), costs={"ann": 1.0, "bob": 0.0})
    seats = fitted(silent, voting(seats=["ann", "bob"])).measured.seats
    assert (seats["ann"].is_needed, seats["bob"].is_needed, seats["bob"].accuracy) == (True, False, 0)


def test_the_blind_votes_say_how_sure_a_debated_verdict_is():
    def debated(example):
        first = example.votes[VERDICT].first
        most_held = max(sorted(first.values()), key=list(first.values()).count)
        return Example({VERDICT: Votes(dict.fromkeys(first, most_held), first)}, example.labels)

    skills = dict.fromkeys(SKILLS, 0.65)
    labelled, others = (pilot(numbers, skills) for numbers in (range(300), range(300, 700)))
    calibration = fitted(replace(labelled, examples=list(map(debated, labelled.examples))))
    scored = outcomes(calibration, replace(others, examples=list(map(debated, others.examples))))
    assert fmean(is_right for _, is_right in scored[:100]) + 0.2 < fmean(is_right for _, is_right in scored[-100:])


@pytest.mark.parametrize(("labels", "needed"), [(44, 5), (20, 25), (45, None)])
def test_it_takes_45_right_labels_to_show_95_percent(labels, needed):
    rows = [Scored(0.99, True)] * labels
    acceptance = acceptance_of(rows, rows, Target(accuracy=0.95, risk=0.1))
    assert (acceptance.threshold, acceptance.labels_needed) == (None if needed else 0.99, needed)


def test_rows_with_equal_votes_are_accepted_together_or_not_at_all():
    sure = [Scored(0.99, True)] * 100
    # By chance, the folds gave the wrong ones of these the lowest confidences.
    spread = [Scored(0.8 - at / 1000, at < 30) for at in range(100)]
    alike = [row._replace(confidence=0.79) for row in spread]
    assert acceptance_of(sure + spread, sure + alike, Target(accuracy=0.8)).share == 0.5


def test_where_confidences_barely_differ_all_rows_are_tested_first():
    # By chance, the mistakes are among the rows that seem a little surer.
    rows = [Scored(0.88 if at < 200 else 0.76, not 100 < at <= 145) for at in range(300)]
    assert acceptance_of(rows, rows, Target(accuracy=0.8)).share == 1


def test_the_guarantee_holds_even_if_the_confidences_are_too_high():
    chance = random.Random(0)

    def threshold():
        levels = [chance.random() for _ in range(200)]
        rows = [Scored(0.7 + 0.3 * level, chance.random() < 0.4 + 0.6 * level) for level in levels]
        return acceptance_of(rows, rows, Target(accuracy=0.8, risk=0.1)).threshold

    accepted = list(filter(None, (threshold() for _ in range(200))))
    # The rows above a confidence of 0.8 are right 80% of the time.
    assert len(accepted) > 20
    assert sum(one < 0.8 for one in accepted) <= 20


def test_a_guaranteed_recall_sends_more_rows_to_review():
    def screening(numbers):
        # One in four is to be included, and seats are wrong as often on either kind.
        labels = {"A": "include", "B": "exclude", "C": "exclude", "D": "exclude"}
        skills = dict.fromkeys(SKILLS, 0.72)
        examples = []
        for number in numbers:
            right = labels[truth(number)]
            wrong = "exclude" if right == "include" else "include"
            votes = {seat: right if vote(number, seat, skills) == truth(number) else wrong for seat in skills}
            examples.append(Example({VERDICT: Votes(votes, votes)}, {VERDICT: right}))
        return replace(pilot([], skills, ["include", "exclude"]), examples=examples)

    plain = fitted(screening(range(500)), accuracy=0.8)
    careful = fitted(screening(range(500)), accuracy=0.8, recall={"include": 0.9})
    assert plain.measured.recall["include"] < 0.8 < plain.measured.recall["exclude"]
    assert plain.measured.balanced_accuracy == pytest.approx(fmean(plain.measured.recall.values()), abs=1e-4)
    assert plain.acceptance.share == 1 > careful.acceptance.share > 0.3
    assert "90% of the true 'include' rows" in careful.findings[0]
    others = screening(range(500, 2000))
    wanted = replace(others, examples=[one for one in others.examples if one.labels[VERDICT] == "include"])
    assert fmean(is_right or sure < careful.acceptance.threshold for sure, is_right in outcomes(careful, wanted)) >= 0.9


def test_sparing_asks_the_best_seat_first_and_loses_little():
    calibration = fitted(pilot(range(300)), accuracy=0.8)
    sparing = calibration.sparing
    others = pilot(range(1000, 2000))
    stops = [(until_sure(others.subjects, Policy.of(calibration), one.votes), one) for one in others.examples]
    right = [stop.weighed[VERDICT].winner == one.labels[VERDICT] for stop, one in stops]
    assert sparing.order[0] == "eve"
    assert fmean(len(stop.unasked) for stop, _ in stops) > 2
    assert fmean(right) > fmean(is_right for _, is_right in outcomes(calibration, others)) - 0.01


def test_a_dear_seat_is_asked_last_and_a_useless_one_is_named():
    skills = {"dear": 0.9, "ann": 0.85, "bob": 0.85, "noise": 0.5}
    costs = {"dear": 0.97, "ann": 0.01, "bob": 0.01, "noise": 0.01}
    calibration = fitted(pilot(range(300), skills, costs=costs), voting(seats=skills))
    assert calibration.sparing.order[-1] == "dear"
    assert "The seat noise (1% of the seats' cost) adds nothing" in str(calibration)
