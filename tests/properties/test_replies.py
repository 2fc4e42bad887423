import json
from decimal import Decimal
from functools import reduce

from hypothesis import given
from hypothesis import strategies as st

from roundtable.models.json_replies import json_values
from roundtable.models.prose import read_prose, settled_text
from roundtable.models.reasoning import without_reasoning
from roundtable.workflow.decision import KINDS, Decision, read_decision
from roundtable.workflow.positions import position_in, position_of
from tests.properties import seeded


def joined(pieces, most, between=""):
    return st.lists(st.sampled_from(pieces), min_size=1, max_size=most).map(between.join)


AWKWARD = joined(["a", "{", "}", "[", "]", '"', "'", "\\", ":", ",", "```", "é", "北", "😀", "//", "x y", "x\ny"], 6)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | AWKWARD,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(AWKWARD, inner, max_size=3),
    max_leaves=5,
)
AROUND_JSON = st.sampled_from(
    [
        "%s",
        "[%s]",
        "```json\n%s\n```",
        "Here it is:\n\n%s\n\nThanks!",
        "I weighed {both} [options]. %s",
        'For example {"decision": "finish"}. Mine: %s',
        "%s\nSee [1] and {this}.",
        '%s\nI left out {"seats": ...}.',
        'The form is {"decision": ...}. Mine:\n%s',
    ]
)
FIELDS = st.fixed_dictionaries(
    {
        "decision": st.sampled_from(KINDS),
        "question": AWKWARD,
        "options": st.lists(AWKWARD, unique=True, max_size=3),
        "answer": AWKWARD,
        "seats": st.lists(st.fixed_dictionaries({"id": st.sampled_from(["ann", "bob"]), "brief": AWKWARD}), max_size=2),
    }
)


def meant(fields):
    seats = [(seat["id"], seat["brief"]) for seat in fields["seats"]]
    texts = {name: fields[name] for name in ("question", "options", "answer")}
    return Decision(fields["decision"], missing_fields=[], seats=seats, **texts)


@seeded(60)
@given(st.lists(st.dictionaries(AWKWARD, VALUES, max_size=2), max_size=3), st.sampled_from(["\n", " and ", " {so} "]))
def test_json_values_among_prose_come_back_whole_and_last_first(values, between):
    assert json_values("Well:" + between.join(map(json.dumps, values))) == values[::-1]


@seeded(100)
@given(FIELDS, AROUND_JSON, st.sampled_from([None, 2]), st.booleans(), st.sampled_from([str, str.upper, str.title]))
def test_a_decision_reads_the_same_however_it_is_wrapped(fields, around, indent, escaped, case):
    written = {case(key): case(value) if key == "decision" else value for key, value in fields.items()}
    assert read_decision(around % json.dumps(written, indent=indent, ensure_ascii=escaped)) == meant(fields)


@seeded(30)
@given(FIELDS)
def test_no_start_of_a_decision_that_was_cut_off_passes_for_one(fields):
    text = json.dumps({"example": {"decision": "finish"}, **fields})
    assert not any(read_decision(text[:end], cut_off=True) for end in range(len(text)))


SENTENCES = [
    "It is so.",
    "The data: sparse.",
    "**Bold** and `code`",
    "- an item",
    "1. First",
    "> quoted",
    "## A final word",
    "An answer is hard",
    "No dissent",
    "```py\nx = 1\n```",
    "因为：这样。",
    "a < b",
    "A",
]
BODIES = st.builds(str.join, st.sampled_from(["\n", "\n\n", "\r\n"]), st.lists(st.sampled_from(SENTENCES), min_size=1))
THOUGHTS = st.sampled_from(["", "\n ", "<think>ANSWER: 0</think>", "<Reasoning>\nHm.\n</Reasoning>\n\n"])
LINES = st.sampled_from(
    ["%s: %s", "**%s:** %s", "**%s**: %s", "**%s: %s**", "### %s: `%s`", "- %s：%s", "> _%s_: %s", "%s:\n%s"]
)
LABELS = st.sampled_from(["ANSWER", "Answer", "answer", "Final Answer", "FINAL ANSWER", "FINAL_ANSWER"])
POSITIONS = joined(["42", "-3", "yes", "10:30", "a_b", "北京", "(B)", "$1,200.50"], 3, " ")


@st.composite
def replies(draw):
    """A reply, and the text, answer and dissent in it."""
    body, answer, dissent = draw(BODIES), draw(POSITIONS), draw(st.sampled_from([None, "none", "A, C"]))
    lines = [draw(LINES) % (draw(LABELS), answer)]
    if dissent:
        lines.append(draw(LINES) % (draw(st.sampled_from(["DISSENT", "Dissent"])), dissent))
    closing = draw(st.sampled_from(["\n%s", "\r\n\r\n%s\r\n", "\n\n```\n%s\n```", "\n\n```text\n%s\n```\n"]))
    return draw(THOUGHTS) + body + closing % "\n".join(draw(st.permutations(lines))), body, answer, dissent


@seeded(150)
@given(replies())
def test_closing_lines_read_the_same_however_they_are_decorated(reply):
    raw, *parts = reply
    prose = read_prose(without_reasoning(raw))
    assert [prose.text, prose.answer, prose.dissent] == parts


@seeded(100)
@given(replies())
def test_streamed_text_only_ever_grows_towards_the_final_text(reply):
    raw, body, *_ = reply
    for end in range(len(raw) + 1):
        assert body.startswith(settled_text(raw[:end])), raw[:end]
    # No more than a few words are held back.
    assert len(settled_text(raw)) > len(body) - 25


NUMBERS = st.builds(lambda n, places: Decimal(n).scaleb(-places), st.integers(-(10**12), 10**12), st.integers(0, 2))
NOTATIONS = [
    "{:f}".format,
    "{:,f}".format,
    "{:.4f}".format,
    "{:e}".format,
    lambda number: f"{number:,.2f}".translate(str.maketrans(",.", ".,")),
    lambda number: f"{number:,f}".replace(",", "\u202f").replace("-", "−"),
    lambda number: f"{number:,f}".replace(",", "{,}"),
    lambda number: f"{number:f}".translate(str.maketrans("0123456789.", "٠١٢٣٤٥٦٧٨٩٫")),
    lambda number: f"{number.scaleb(-6):f} million",
]
AROUND_NUMBER = ["%s", "$%s", "%s.", "about %s km", r"\boxed{%s}", "x = %s", "%s (3 at $2)", "%s%%", "**%s**", "%s m²"]


@seeded(200)
@given(NUMBERS, st.sampled_from(NOTATIONS), st.sampled_from(AROUND_NUMBER))
def test_a_number_is_one_vote_however_it_is_written(number, notation, around):
    assert position_of(around % notation(number), "number") == f"{number.normalize():f}"


@seeded(50)
@given(NUMBERS, NUMBERS, st.sampled_from(["%s or %s", "%s to %s", "%s-%s", "between %s and %s", "%s, not %s"]))
def test_two_numbers_are_no_vote(one, other, form):
    assert position_of(form % (one, other), "number") is None


CHOICES = ["Approve", "Approve with changes", "Reject", "No", "No-go", "C", "C++", "Option B", "A (new)", "同意"]
AROUND_CHOICE = ["%s", "**%s**", '"%s".', "I vote for %s", "%s, because it fits", "My answer is %s!", "%s (mostly)"]


@seeded(100)
@given(st.permutations(CHOICES), st.sampled_from(AROUND_CHOICE), st.sampled_from([str, str.upper, str.lower]))
def test_a_choice_is_one_vote_however_it_is_written_and_none_if_denied_or_hedged(choices, around, case):
    choice, other = choices[:2]
    assert position_of(around % case(choice), choices) == choice
    assert position_of(around % f"not {choice}", choices) is None
    assert position_of(f"{choice} or {other}", choices) is None


DRESSES = ["%s", "**%s**", r"\boxed{%s}", r"\(%s\)", r"\mathbf{%s}", "[%s]", '"%s"', "`%s`"]
CLOSINGS = ["ANSWER: %s", "**Final answer:** %s", "ANSWER:\n%s", "So the answer is %s.", "答案是%s。"]
DOUBTS = ["not {0}", "{0} or {1}", "{0} (or {1})", "{0}, maybe {1}", "{0}. Wait, {1}", "{0} and {1}", "{0} is wrong"]


@st.composite
def votes(draw):
    """A kind of vote, and two different positions under it, each with a way to write it."""
    if draw(st.booleans()):
        vote, pair = (
            "number",
            [f"{n.normalize():f}" for n in draw(st.lists(NUMBERS, min_size=2, max_size=2, unique=True))],
        )
    else:
        vote = draw(st.sampled_from([list("ABCDEFGHIJ"), ["include", "exclude", "unsure"], ["-1", "0", "1"]]))
        pair = draw(st.permutations(vote))[:2]
    dresses = [draw(st.lists(st.sampled_from(DRESSES), max_size=2, unique=True)) for _ in pair]
    written = [reduce(lambda text, dress: dress % text, worn, one) for worn, one in zip(dresses, pair, strict=True)]
    return vote, pair[0], written


@seeded(300)
@given(votes(), BODIES, st.sampled_from(CLOSINGS))
def test_a_position_survives_any_markup_and_any_closing(case, body, closing):
    vote, position, (written, _) = case
    assert position_in(read_prose(f"{body}\n\n{closing % written}"), vote) == position


@seeded(300)
@given(votes(), st.sampled_from(CLOSINGS), st.sampled_from(DOUBTS))
def test_no_markup_makes_a_position_of_a_denial_or_of_two(case, closing, doubt):
    vote, _, (one, other) = case
    corrected = position_in(read_prose(closing % other), vote) if "Wait" in doubt else None
    assert position_in(read_prose(f"Well.\n\n{closing % doubt.format(one, other)}"), vote) in (None, corrected)


SLIPS = [
    lambda text: text[:-1] + ",}",
    lambda text: text.replace('{"first"', "{first", 1),
    lambda text: text[:-1] + " // That is all.\n}",
    lambda text: text.replace(', "last"', '\n"last"'),
]


@seeded(100)
@given(VALUES, VALUES, st.sampled_from(SLIPS))
def test_mended_json_has_the_values_that_were_written(first, last, slip):
    data = {"first": first, "last": last}
    assert json_values(slip(json.dumps(data, ensure_ascii=False))) == [data]
