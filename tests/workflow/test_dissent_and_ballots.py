from roundtable.workflow.reading.ballots import read_ballot
from roundtable.workflow.reading.dissent import read_dissent

LABELS = {"A": "a", "B": "b", "C": "c"}


def misread(read, ways):
    readings = ((line, read(line, LABELS), seats) for seats, lines in ways.items() for line in lines)
    return [(line, found) for line, found, seats in readings if found != (seats if seats is None else list(seats))]


def test_dissent_names_only_those_who_dissent_or_is_unclear():
    ways = {
        "b": [
            *("**B**", "[B]", "draft b", "Only Draft B.", "B (A and C are with me)", "B, as A and C support my answer"),
            *("B; A and C agree", "A and C agree, but B disagrees", "B, unlike A", "B, not C", "None except B"),
            *("B, because A and C chose rail", "B differs from A", "B: a weak case", "B does not agree"),
        ],
        "ab": [
            *("A & B", "A/B", "Drafts A and B", "A、B", "A about cost, and B about time", "A (cost) and B (time)"),
            *("A prefers road; B prefers air", "A disagrees and B objects too", "A on cost; B on time; C agrees"),
        ],
        "abc": ["all", "A, B, and C"],
        "": ["none", "None.", "N/A", "-", "No dissent", "None (A, B and C agree)", "All drafts agree"],
        None: [
            *("A or B", "maybe B", "not B", "all but B", "A minority", "B (and partly C)", "None, though B hesitates"),
            *("A-C", "D", "the second draft", "B, A and C agree", "B; C is close", "B agrees only in part"),
        ],
    }
    assert misread(read_dissent, ways) == []


def test_a_ballot_is_in_the_order_that_was_meant_or_is_unclear():
    ways = {
        "cab": [
            *("C, A, B", "c a b", "C > A > B", "C → A → B", "[C, A, B]", "(C, A, B)", "**C**, **A**, **B**"),
            *("$C > A > B$", "1. C 2. A 3. B", "1st: C, 2nd: A, 3rd: B", "C (best), A, B (worst)"),
            "C, A, B (best first)",
            *("C is best, followed by A and then B", "C first, A second, B last", "C beats A beats B", "B < A < C"),
            *("Worst to best: B, A, C", "From best to worst: Draft C, Draft A, Draft B", "C, A, B. A is close to C."),
            *("C (beats A), A (vague), B", "C - clear, A - vague, B - wrong", "C, A, B, D"),
        ],
        "c": ["C", "C is best"],
        None: [
            *("C > A < B", "C = A > B", "C or A, then B", "C is worse than A", "C after A after B", "C is worst"),
            *("A (worst), B, C (best)", "A: 3, B: 1, C: 2", "A second, B third, C first", "not C", "C, A, C", "A tie"),
            *("A, B (best), C", "C is wrong"),
        ],
    }
    assert misread(read_ballot, ways) == []


def test_a_dissent_line_is_never_read_as_its_opposite():
    ways = {
        "c": ["A agrees, B agrees, C does not"],
        None: ["No one agrees with me", "No consensus", "C no longer dissents", "A and B reached the same answer"],
    }
    assert misread(read_dissent, ways) == []


def test_a_ballot_whose_remarks_gainsay_its_order_is_unclear():
    ways = {
        "bac": ["B (9/10), A (7/10), C (7/10)", "B (rank 1), A (rank 2), C (rank 3)"],
        None: [
            *("A (7/10), B (9/10), C (5/10)", "A (score 6), B (score 9), C", "A (rank 3), B (rank 1), C (rank 2)"),
            *("A (weakest overall), B (the best), C", "A, B, C (no particular order)", "A, B, C. All are tied."),
        ],
    }
    assert misread(read_ballot, ways) == []


def test_drafts_that_are_called_equal_have_no_order():
    assert misread(read_ballot, {None: ["A, B, C are equally good"], "cab": [r"C \succ A \succ B"]}) == []
