import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from roundtable.models.prose import read_prose, settled_text
from roundtable.models.reasoning import without_reasoning
from roundtable.workflow.decision import read_decision
from roundtable.workflow.positions import position_of
from roundtable.workflow.reading.dissent import read_dissent

LONG = "word " * 60 + "end"


@pytest.mark.parametrize(
    ("raw", "text", "answer", "dissent"),
    [
        ("Why.\nANSWER: 42", "Why.", "42", None),
        ("Why.\r\n\r\n**Answer**: 42\r\n", "Why.", "42", None),
        ("Why.\n### Final Answer: `42`", "Why.", "42", None),
        ("Why. ANSWER: 42", "Why.", "42", None),
        ("因为。ANSWER：四十二", "因为。", "四十二", None),
        ("Why.\nANSWER:\n\n42\nDISSENT: A, C", "Why.", "42", "A, C"),
        ("Why.\nANSWER: go DISSENT: none", "Why.", "go", "none"),
        ("Why.\n\n```\nANSWER: 42\n```", "Why.", "42", None),
        ("ANSWER: 41\nWait, no.\nANSWER: 42", "ANSWER: 41\nWait, no.", "42", None),
        ("Why.\nAnswer: 42\n\nAnswer: 42\nANSWER: 42", "Why.", "42", None),
        ("1 + 1?\nANSWER: 2\nANSWER: a quiz", "1 + 1?\nANSWER: 2", "a quiz", None),
        ("ANSWER: 42\nCheck this answer: 6 times 7.", "Check this answer: 6 times 7.", "42", None),
        ("Why.\n**Final Answer:**\n\\[\n\\boxed{42}\n\\]", "Why.", "\\boxed{42}", None),
        ("Why.\nANSWER: go\nDISSENT:\n- A\n- B", "Why.", "go", "A, B"),
        ("Why.\nANSWER:\n1. Draft B\n2. Draft A\n", "Why.", "Draft B, Draft A", None),
        ("Why.\nANSWER: 42\nHope that helps.", "Why.\n\nHope that helps.", "42", None),
        ("ANSWER: 42", "42", "42", None),
        ("Dissent: none\n\nAnswer: In 1932.\n\nDissent: A", "In 1932.", "In 1932.", "A"),
        ("Answer: Paris\nIt lies on the Seine.", "Answer: Paris\nIt lies on the Seine.", "Paris", None),
        ("So the answer: 42", "So the answer: 42", "42", None),
        ("```\nANSWER: 1\n```\nThat is the format.", "```\nANSWER: 1\n```\nThat is the format.", None, None),
        ("The data: sparse.\nData: none\nANSWER: 42", "The data: sparse.\nData: none", "42", None),
        ("Why.\nANSWER: the answer: no", "Why.", "the answer: no", None),
        ("No line at all.", "No line at all.", None, None),
        (f"ANSWER: {LONG}", LONG, LONG[:199] + "…", None),
    ],
)
def test_closing_lines_are_read_leniently_and_kept_out_of_the_text(raw, text, answer, dissent):
    prose = read_prose(raw)
    assert (prose.text, prose.answer, prose.dissent) == (text, answer, dissent)


@pytest.mark.parametrize(
    ("raw", "kept"),
    [("<think>a</think>b", "b"), ("a\n</think>\nb", "b"), ("<think>never ends", ""), ("Use `<think>x</think>`.", None)],
)
def test_leading_reasoning_is_dropped(raw, kept):
    assert without_reasoning(raw) == (raw if kept is None else kept)


@pytest.mark.parametrize(
    ("line", "number"),
    {
        "$1,200.00": "1200",
        "1 200 km": "1200",
        "1.200,50 €": "1200.5",
        "1,5": "1.5",
        "0,125": "0.125",
        "12,34,567": "1234567",
        "−3": "-3",
        "-$5": "-5",
        "-0.0": "0",
        ".50": "0.5",
        "3/4": "0.75",
        "1 1/2 cups": "1.5",
        r"\boxed{\frac{1}{4}}": "0.25",
        "1.2 million": "1200000",
        "1e3": "1000",
        "١٢٠٠": "1200",
        "１２": "12",
        "9 × 2 = 18": "18",
        "18 (9 eggs at $2)": "18",
        "25%.": "25",
        "123456789012345678901234567890123": "123456789012345678901234567890123",
        r"1\,200": "1200",
        r"1.5 \times 10^{3}": "1500",
        "2 × 10⁻²": "0.02",
        r"\frac{-1}{2}": "-0.5",
        "–5": "-5",
        "negative 5": "-5",
        "1¼": "1.25",
        "$1.2M": "1200000",
        "5 m": "5",
        "12 cm²": "12",
        "007": "7",
        "10²": None,
        "2^{10}": None,
        r"2\sqrt{3}": None,
        "After 3 days she has 42": None,
        "It is not 12": None,
        "more than 12": None,
        "12 or 13": None,
        "10-12": None,
        "1/0": None,
        "1.2.3": None,
        "unknown": None,
    }.items(),
)
def test_numbers_have_one_form(line, number):
    assert position_of(line, "number") == number


@pytest.mark.parametrize(
    ("line", "choice"),
    {
        "**approve**.": "Approve",
        "approve with changes": "Approve with changes",
        "I would reject it": "Reject",
        "Reject, since I cannot approve": "Reject",
        "I do not approve": None,
        "Option: Reject (too risky)": "Reject",
        "Cannot approve": None,
        "I don’t approve": None,
        "Not ready to approve": None,
        "non-approve": None,
        "不approve": None,
        "approve, reject": None,
        "disapprove": None,
        "approve or reject": None,
    }.items(),
)
def test_choices_are_matched_only_when_plain(line, choice):
    assert position_of(line, ["Approve", "Approve with changes", "Reject"]) == choice


@pytest.mark.parametrize(
    ("line", "seats"),
    {
        "B, A": "ba",
        "b and c": "bc",
        "Draft C is a poor fit": "c",
        "A > A > D > (B)": "ab",
        "nobody": "",
        "Draft B disagrees with A and C": "b",
        "B. A minority view.": "b",
        "1. C (best), 2. A": "ca",
    }.items(),
)
def test_labels_are_found_in_order(line, seats):
    assert read_dissent(line, {"A": "a", "B": "b", "C": "c"}) == list(seats)


def test_a_sketch_of_the_form_does_not_hide_the_decision_after_it():
    assert read_decision('It must be {"decision": <kind>}. So: {"DECISION": "finish"}').kind == "finish"
    assert read_decision('{"decision": "dispatch", "seats": ["ann", ...]}').kind == "dispatch"


PIECES = [
    "ANSWER",
    "Answer",
    "DISSENT",
    "DATA",
    "final",
    ":",
    "\n",
    " ",
    "**",
    "```",
    "{",
    "}",
    "[",
    '"',
    "1",
    "/",
    ".",
]
REPLIES = st.lists(st.sampled_from([*PIECES, ",", "e", "x", "٣", "²", '"decision"', '"direct"']), max_size=25).map(
    "".join
)


@settings(derandomize=True, max_examples=500, deadline=None, database=None)
@given(REPLIES)
def test_no_reply_breaks_a_parser_and_numbers_are_canonical(raw):
    read_decision(raw)
    number = position_of(read_prose(raw).answer or raw, "number")
    assert number is None or position_of(number, "number") == number


@pytest.mark.parametrize(
    "ending",
    [
        "\n\nANSWER: 42",
        " **Final ANSWER:** 42",
        "\n- Answer: 42\n- Dissent: none",
        " and so on.",
        "\n\n```text\nANSWER: 42\n```",
    ],
)
def test_what_is_shown_while_streaming_is_never_taken_back(ending):
    raw = "A **bold** claim about data: see below.\n\n- an item\n\nDone." + ending
    assert all(read_prose(raw).text.startswith(settled_text(raw[:end])) for end in range(len(raw) + 1))
    assert settled_text(raw[:45]).startswith("A **bold** claim about data")
