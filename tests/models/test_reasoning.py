import pytest

from roundtable.models.prose import settled_text
from roundtable.models.reasoning import without_reasoning

TAGS = [
    ("<think>", "</think>"),
    ("<THINKING>", "</THINKING>"),
    ('<thinking mode="deep">', "</think>"),
    ("<thought>", "</thought>"),
    ("<scratchpad>", "</scratchpad>"),
    ("<seed:think>", "</seed:think>"),
    ("[THINK]", "[/THINK]"),
    ("◁think▷", "◁/think▷"),
    ("<|begin_of_thought|>", "<|end_of_thought|>"),
    ("<|START_THINKING|>", "<|END_THINKING|>"),
    ("<|channel>thought", "<channel|>"),
    ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"),
]
PRIVATE = 'Perhaps `7" or\nANSWER: 7\nthough'


@pytest.mark.parametrize(("opening", "closing"), TAGS)
def test_reasoning_is_dropped_wherever_it_stands_and_is_never_streamed(opening, closing):
    block = opening + PRIVATE + closing
    for raw, shown in {
        f"{block}\n\nSix.": "Six.",
        f"Well. {block}Six.{block}": "Well. Six.",
        f"Let me see {block}now.": "Let me see now.",
        f"Six.\n{opening}{PRIVATE}": "Six.\n",
    }.items():
        assert without_reasoning(raw) == shown
        assert all(shown.startswith(settled_text(raw[:end])) for end in range(len(raw) + 1))
    assert without_reasoning(f"{PRIVATE}{closing}Six.") == "Six."


@pytest.mark.parametrize(
    "text",
    [
        "Such models open with a <think> tag.",
        "It stands between <think> and </think>, as a rule.",
        "Strip the </think> tag.",
        "```xml\n<reasoning>Why.</reasoning>\n```",
        '{"answer": "<think>Why.</think>"}',
        "I [think] that a < b.",
    ],
)
def test_a_tag_that_the_reply_talks_about_stays(text):
    assert without_reasoning(text) == text


def test_in_a_reply_that_was_cut_off_any_open_tag_is_reasoning():
    assert without_reasoning("Let me <think> about\nANSWER: 7\nor", cut_off=True) == "Let me "


def test_a_spare_closing_tag_does_not_take_the_answer():
    assert without_reasoning("<think>Hm.</think>Six.</think>") == "Six."
