"""Each table gives a position, and the ways to write it. Under None are those that must abstain."""

import pytest

from roundtable.models.prose import read_prose
from roundtable.models.reasoning import without_reasoning
from roundtable.workflow.positions import normalised, position_in

LETTERS = list("ABCDEFGHIJ")


def read(reply, vote, *, cut_off=False):
    return position_in(read_prose(reply, cut_off=cut_off), vote, cut_off=cut_off)


def misread(ways, vote, form="Some working.\nANSWER: %s"):
    readings = ((way, read(form % way, vote), position) for position, written in ways.items() for way in written)
    return [(way, found) for way, found, position in readings if found != position]


NUMBERS = {
    "36": [
        *(r"\(36\)", r"$\mathbf{36}$", r"\[ \boxed{36} \]", r"$\boxed{\textbf{36}}$.", r"$\$36$", "$$36$$", "$ 36 $"),
        *(r"36\%", r"36^\circ", "36°C", "36º", r"36\,\text{cm}^2", r"36 \mathrm{m/s^2}", "36 km/h", "36 m", "36kg"),
        *("[36]", "(36)", "<36>", "{36}", '"36"', "“36”.", "【36】", "<b>36</b>", "*36*", "__36__", "**36** eggs"),
        *("３６", "+36", "36.0", "036", "\u200b36", "36 ✅", "36<|im_end|>", "~~35~~ 36", "thirty-six", "72/2"),
        *("US$36", "36 USD", "EUR 36", "36 €", "Rs. 36", "R$ 36,00", "36元", "36 dollars a day", "$36/hour"),
        *("≈ 36", "~36", "approximately 36 miles", "probably 36", "The answer is 36.", "答案是36。", "36 sq. ft."),
        *("She has 36 apples left.", "Total cost: $36", "n = 36", "x_1 = 36", "f(2) = 36", "x = 4 × 9 = 36"),
        *("36 (4 × 9)", "36 (four rows of 9)", "36, because 4 × 9 = 36", "36 — the whole tray", "(C) 36"),
        *("36 minutes", "36 millimetres", "36 milliohms", "36th", "36 is the answer", "36 more cups", "36 times"),
    ],
    "-6.5": [
        *("−6.5", "－６．５", "- 6.5", "-€6.50", "€-6.50", "−CHF 6.5", "**-6.5**", "-**6.5**", "minus 6,5", "[-6.5]"),
        *(r"-\frac{13}{2}", r"\dfrac{-13}{2}", r"\frac{13}{-2}", r"-6\tfrac12", "-6½", "-6 1/2", r"$-\$6.50$"),
        r"-\boxed{6.5}",
    ],
    "0.625": [r"\frac58", r"\frac{5}8", r"\frac 5 8", "⅝", "5 / 8", r"\frac{2.5}{4}", "5/8 = 0.625", "0.625 (5/8)"],
    "0.666666666667": ["2/3", "2/3 ≈ 0.667", r"\boxed{\dfrac{2}{3}}", "4/6"],
    "2.5": ["2 and a half", "two and a half hours", "2 and 1/2", "2,5"],
    "3400000": [
        *("3,400,000", "3.400.000", "3 400 000", "3'400'000", "34,00,000", r"3{,}400{,}000", r"3,\!400,\!000"),
        *("3.4 million", "**3.4** million", r"3.4\text{ million}", "$3.4M", "3.4M USD", "£3.4mn", "3,4 Mio. €"),
        *("3400k", "34 lakh", "340万", "3,4 millones", "3,4 млн", "3.4e6", "3.4E+06", r"3.4 \times 10^6", "3.4·10⁶"),
        *("34 hundred thousand", "3.4~million"),
    ],
    None: [
        *("4 or 5", "4 (or 5)", "4 (maybe 5)", "4 (5 if it rains)", "4 (5)", "4, 5", "4; 5", "4 and 5", "4–5"),
        *("4 to 5", "y = 4 or y = 5", "a = 4, b = 5", "a=4 b=5", "(4,5)", "[4,5]", "4、5", r"\boxed{4}\boxed{5}", "±4"),
        *(r"4 \pm 1", "not 4", "It isn't 4", "< 4", "≥4", r"\leq 4", "x > 4", "x != 4", "x <= 4", "at least 4"),
        *("under 4", "up to 4", "4+", "4 or more", "4 at most", "4?", "maybe 4", "4 is wrong", "4以上"),
        *("no solution for 4", "mindestens 4"),
        *("4. Wait, 5", "4, no, 5", "4 → 5", "4, but that is wrong", "4. Adding one gives 5", "4 hours 5 minutes"),
        *("4:05", "4!", "4²", "4^5", "4**2", "4*5*6", "√4", "4π", r"4\pi", "4 pi", "4x", "4i", "4 squared", "3(4)"),
        "3 (4+1)",
        *(r"\frac{\pi}{4}", r"\frac{1}{4}^2", r"10^{1/4}", "log 4", "half of 4", "twice 4", "3x = 12", "100₂", "4 + 5"),
        *("0.444...", r"0.\overline{4}", "4 thirds", "4 dozen", "4 thousandths", "4 (in millions)", "4 mil", "4 K"),
        *("4M", "4 below zero", "($4)", "--4", "4.500 €", "4/5/2024", "1 5/4", "4 hours = 240 minutes"),
        *("4 values are missing", "Draft 4", "B4", "<one number, without units or working>", "N/A", "∞"),
    ],
}


def test_numbers():
    assert misread(NUMBERS, "number") == []


def test_letters():
    ways = {
        "C": [
            *("c", "(c)", "C)", "C.", "[C]", "<C>", "'C'", "Ｃ", "（C）", "**C**", "**(C)**", "$C$", r"\(\text{C}\)"),
            *(r"\boxed{\textbf{(C)}}", r"$\boxed{\text{(C) } 12}$", "Option C", "option (C)", "选C", "答案是 C。"),
            *("C) Lyon", "(C) A longer lever", "C. 12", "C: I am sure", "**C** - it floats", "C. Both A and B"),
            *("C. No", "C) A and B", 'C [a.md: "B is out"]', "C is correct", "I think it's C", "Probably C"),
            *("C, not B", "C (not A)", "C, because A or B would sink"),
        ],
        "B": ["<B>", "<b>B</b>", "B. Hepatitis C", "(B) Vitamin D"],
        "A": ["A", "a", "(A) A cat", "A, since a lever helps"],
        "I": ["I", "(I)", "I choose I"],
        None: [
            *("A cat", "A good question", "I cannot say", "I'd rather not", "E.g. a lever", "B12", "A-level", "K"),
            *("not C", "Not (C)", "anything but C", "C is wrong", "(C) is not right", "C?", r"\neg C", "不是C"),
            *("B or C", "B/C", "B, C", "b, c", "BC", "B & C", "[B, C]", "(B), (C)", "**B** or **C**", "$B$ and $C$"),
            *("B (or C)", "B, maybe C", "B. Or perhaps A.", "B) Nice C) Lyon", "B. Actually, no.", "B -> C", "B - D"),
        ],
    }
    assert misread(ways, LETTERS) == []


@pytest.mark.parametrize(
    ("choices", "ways"),
    [
        (
            ["yes", "no"],
            {
                "yes": ["YES!", "Yes, there is no risk", "[yes]", r"\text{Yes}", "Yes (with care)"],
                "no": ["No.", "No, it is not", "“No”"],
                None: [
                    "yes/no",
                    "Yes and no",
                    "No doubt",
                    "no idea",
                    "Yes, if it rains; otherwise no",
                    "nope",
                    "Not yes",
                ],
            },
        ),
        (
            ["error", "no_error"],
            {
                "no_error": ["no error", "No-Error", r"\text{no\_error}"],
                "error": ["Error."],
                None: ["error: no", "errors"],
            },
        ),
        (
            ["accept", "accept with changes", "do not accept"],
            {
                "accept with changes": ["Accept, with changes", "accept (with changes)"],
                "do not accept": ["I do not accept"],
                None: ["Accept, with minor changes", "accept with care", "don't accept"],
            },
        ),
        (["A*", "A", "A-"], {"A*": ["A*"], "A": ["*A*", "**A**"], "A-": ["A−"], None: ["A+"]}),
        (
            ["-1", "0.5", "1"],
            {"-1": ["–1", "- 1", "$-1$"], "0.5": [r"\frac12"], "1": ["+1", "1.0"], None: ["1.5", "1,000", "±1"]},
        ),
        (["<5", "5", ">5"], {"<5": ["<5", "**<5**"], "5": ["(5)", "<5>"], None: ["≤5"]}),
        (["同意", "不同意"], {"不同意": ["不同意。"], "同意": ["「同意」"], None: ["不太同意", "同意或不同意"]}),
    ],
)
def test_choices_that_are_words_or_hold_one_another(choices, ways):
    assert misread(ways, choices) == []


def test_short_texts():
    ways = {
        "Lyon": ["Lyon.", "**Lyon**", '"Lyon".', "«Lyon»", "`Lyon`", r"$\boxed{\text{Lyon}}$", "The answer is Lyon."],
        "St. Ives": ["<St. Ives>", "[St. Ives]"],
        "<div>": ["<div>"],
        "Washington, D.C.": ["Washington, D.C."],
        "2*3*4": ["2*3*4"],
        "[1, 2]": ["`[1, 2]`"],
        None: ["I don't know", "Not sure", "?", "word " * 60],
    }
    assert misread(ways, "text") == []


def test_texts_are_compared_apart_from_case_spacing_quotes_and_markdown():
    assert len(set(map(normalised, ["New York, NY", "new  york,ny.", "“New **York**, NY”", "`NEW YORK, NY`"]))) == 1
    different = ["A", "A*", "A+", "-1", "1", "1 2", "12", "1.2", "2**3", "2*3", "23", "2³", "C#", "C", "?", "!"]
    assert len(set(map(normalised, different))) == len(different)


def test_without_a_vote_emphasis_goes_and_names_stay():
    ways = {
        "Try pg_dump or rsync": ["Try `pg_dump` or `rsync`", "**Try** pg_dump or **rsync**", "*Try* pg_dump or rsync"]
    }
    assert misread(ways, None) == []


def test_closing_statements_of_a_number():
    ways = {
        "36": [
            *("So the answer is 36.", "Since 4 × 9 = 36, the final answer is **36** eggs.", "**The answer is: 36**"),
            *("The answer is:\n\n$$\n36\n$$", "## Final Answer\n\n36", "Answer = 36", "<answer>36</answer>", "#### 36"),
            *("Die Antwort ist 36.", "Réponse : 36", "所以答案是36。", "The answer is 36. I hope that helps!"),
            *("\\[\n\\boxed{36}\n\\]", r"So $\boxed{36}$ eggs are left after 3 days.", r"4 \times 9 = \boxed{36}"),
            "I got \\boxed{35}. Wait, that is wrong. It is \\boxed{36}.",
        ],
        "12": [
            *("ANSWER 12", "**12**", r"If she buys 3, she pays $\boxed{12}$.", r"\therefore \boxed{12}"),
            *("Hence the result is 12.", r"It is \mathbf{\boxed{12}}.", "Adding, we find that the answer is 12."),
            "The answer is 12.\n\nLet me know if you need more.",
        ],
        "36000000": [r"It costs $\boxed{36}$ million."],
        None: [
            *(r"\boxed{36} is wrong.", r"\boxed{36} was my first guess.", r"$-\boxed{36}$", r"\boxed{36}\pi"),
            *("That makes 36.", "If it rains, the answer is 36.", "Draft A says the answer is 36."),
            *("The answer is not 36.", "The answer is 36 if it rains.", "The answer is 36.\nAdding the last gives 37."),
            "Is the answer 36?",
            *("I doubt the answer is 36.", "The answer is 36. But that seems odd.", "A tempting answer: 36"),
            *(r"$\boxed{3}$ or $\boxed{6}$", "x = \\boxed{3}\ny = \\boxed{6}", r"It is not \boxed{36}.", r"2\boxed{3}"),
            *(r"I got \boxed{36}, but it counts one twice.", r"Put it in \boxed{}.", r"\boxed{36", r"x > \boxed{36}"),
        ],
    }
    assert misread(ways, "number", "Four rows of 9.\n\n%s") == []


def test_a_box_that_is_one_of_two_or_denied_is_no_position():
    ways = {
        None: [r"The answer is 4 and \boxed{5}.", r"It is 4 or [\boxed{5}].", r"x = 4, \boxed{5}", r"不是\boxed{5}"]
    }
    assert misread(ways, "number", "Some working.\n\n%s") == []


def test_closing_statements_of_a_choice_or_a_text():
    ways = {
        "C": [
            "Thus the correct option is (C) Lyon.",
            "Option C is correct.",
            "So (C) is the best choice.",
            "I choose C.",
            r"Option \boxed{C} fits best.",
            "答案：C",
        ],
        None: [
            "The answer is a lever.",
            "The answer is B or C.",
            "The answer is C.\n\nB would do too.",
            "The answer is I think unclear.",
        ],
    }
    assert misread(ways, LETTERS, "A is too slow.\n%s") == []
    ways = {"Lyon": ["The answer is Lyon.", r"So \boxed{\text{Lyon}}."], None: ["The answer is hard to find."]}
    assert misread(ways, "text", "Let me see.\n%s") == []


def test_a_reply_that_is_only_a_value():
    assert misread({"36": ["36", "**$36**."], None: ["36 of them look odd to me", "Step 1"]}, "number", "%s") == []
    assert misread({"Lyon": ["Lyon"], None: ["Hm.", "Let me think"]}, "text", "%s") == []


def test_several_answer_lines_and_what_follows_them():
    ways = {
        "36": [
            "ANSWER: 35\nNo, one more.\nANSWER: 36",
            "ANSWER: 36\n\nOne draft ended:\n> ANSWER: 35",
            'ANSWER: 36\n\nOne draft wrote "ANSWER: 35".',
            "ANSWER: 36\n\nThere are 4 rows, but only 9 columns.",
            "> ANSWER: 35\n\nThat misses one. The answer is 36.",
            "ANSWER:\n\n**36**",
            r"\boxed{\text{ANSWER: } 36}",
            "ANSWER: 36\n\nThe form is:\n```\nANSWER: 7\n```",
            "In the format that was asked for:\n```text\nANSWER: 36\n```",
            "ANSWER: 35\nOne more.\n```\nANSWER: 36\n```",
        ],
        None: [
            "ANSWER: 35\nWait, I missed one.",
            "ANSWER: 35\n\nCounting again, the answer is 36.",
            "ANSWER: 35\nor 36",
            "Answer: 35\nThat leaves one out, so 36.",
            "```\nANSWER: 35\n```\nThat is the form.",
            "ANSWER: 35\nWait, I missed one. In the right form:\n```\nANSWER: 36\n```",
        ],
    }
    assert misread(ways, "number", "%s") == []


@pytest.mark.parametrize("reply", ["The answer is 3", r"So \boxed{3} and", "ANSWER: 35\nOne more.\nANSWER: 3"])
def test_a_reply_that_was_cut_off_has_no_last_word(reply):
    assert read(reply, "number", cut_off=True) is None


def test_a_number_that_is_a_factor_or_is_disowned_is_no_position():
    factors = ["3 sin x", "2 log n", "5 xy", "log x = 2", "-x = 3", "12 gross"]
    disowned = ["My previous answer was 18", "The others say: 18", "18 seems unlikely", "18 (rejected)"]
    no_answers = ["I need 2 more facts", "I would need 2 more days of data", "Error: 429", "API error code: 500"]
    answers = ["I maintain 18", "$18 gross pay", "We need 18 buses", "Standard error: 18"]
    assert misread({None: factors + disowned + no_answers, "18": answers}, "number") == []


def test_a_word_that_may_multiply_or_divide_the_number_gives_no_position():
    ways = {
        None: [
            *("4 score", "four score years", "4 dozen eggs", "4 gross pencils", "4 gross of pens", "4 myriad"),
            *("4 tens", "4 Dutzend", "4 docenas", "4 quintillion", "4 millionths", "3 sixteenths", "1 fifth of it"),
        ],
        "4": ["The score is 4", "Score: 4", "score = 4", "4 scores", "4 pairs", "4 fifth graders", "4 months"],
    }
    assert misread(ways, "number") == []


def test_a_slash_makes_a_fraction_unless_it_may_part_something_else():
    ways = {
        None: ["24/7 support", "03/04", "9/05", "2023/24", "50/50", "120/80 mmHg"],
        "3.42857142857": ["24/7", r"\frac{24}{7}", "x = 24/7"],
        "0.999505928854": ["2023/2024"],
        "1": ["5/5 = 1"],
    }
    assert misread(ways, "number") == []


def test_an_equation_that_leaves_its_unknown_open_gives_no_position():
    ways = {
        None: [
            *("|x| = 3", r"\left|x\right| = 3", r"\lvert x \rvert = 3", "abs(x) = 3", "⌊x⌋ = 3", "x squared = 3"),
            *("x + x = 3", "x × x = 3", r"|\theta| = 3", "|x_1| = 3", "r^2 = 3", r"2\theta = 3"),
            *("2x + 1 = 3", "2t + 1 = 3", "x^2 - 1 = 3", "1 + x + 1 = 3", "|x - 1| + 2 = 3"),
        ],
        "3": [
            *("x = 3", r"\theta = 3", "E[X] = 3", "P(A|B) = 3", "Year-end total = 3", "miles/hour = 3", "|-3| = 3"),
            *("1 x 3 = 3", "3 eggs x $1 = $3", "1 m × 3 m = 3", "1 m/s × 3 s = 3", "$1 a day * 3 days = $3"),
        ],
    }
    assert misread(ways, "number") == []


def test_a_formula_that_a_task_may_ask_for_is_read_as_its_value():
    ways = {
        "3": [
            *("m + n = 3", "$m+n = 3$", "a + b + c = 3", "The sum a+b = 3", "a/b = 3", r"\frac{dy}{dx} = 3"),
            *(r"\alpha + \beta = 3", "x_1 + x_2 = 3", "|S| = 3", "|PQ| = 3", "[H+] = 3", "Miles / gallon = 3"),
            *("R^2 = 3", "χ² = 3", r"\sigma^2 = 3", "gcd(12, 9) = 3", "Area = length × width = 3", "A = l × w = 3"),
            *("1g + 2g = 3g", "1h + 2h = 3h", "1m × 3m = 3 m²", "3 sixth-graders"),
        ],
        "1": ["1/1", "5/5"],
        None: [r"\sin\theta = 0.6", "x = y = 3", "x + y = 3, x - y = 1", "1h + 2x = 3h"],
    }
    assert misread(ways, "number") == []


@pytest.mark.parametrize("tag", ["analysis", "reason"])
def test_a_block_of_working_is_shown_and_votes_only_as_the_last_word(tag):
    working = f"<{tag}>Perhaps.\nANSWER: 8\nTo be checked."
    ways = {
        None: [f"{working}</{tag}>\nThere is one more."],
        "9": [f"{working}</{tag}>\nANSWER: 9", f"{working}</{tag}>\nThe answer is 9."],
        "8": [f"{working}</{tag}>", f"<{tag}>Why.</{tag}>\nANSWER: 8\nDone.", f"ANSWER: 8\n<{tag}>Why.</{tag}>"],
    }
    assert misread(ways, "number", "%s") == []
    assert read(working, "number", cut_off=True) is None
    assert without_reasoning(working) == working


def test_a_second_thought_after_the_answer_line_takes_it_back_and_a_courtesy_does_not():
    ways = {
        None: ["Hmm, I get 43.", "Edit: 43", "No, it's 43.", "43", "Sorry for that, it is 43.", "Actually, who knows."],
        "42": ["Sorry for the confusion.", "This is actually a classic.", "Hmm, 6 times 7 is 42.", "42"],
    }
    assert misread(ways, "number", "ANSWER: 42\n\n%s") == []
    assert misread({None: ["Hmm, no: C.", "On checking again, C fits.", "C"]}, LETTERS, "ANSWER: B\n%s") == []


def test_a_choice_that_is_named_only_to_be_set_aside_is_no_rival():
    letters = {
        "B": ["B (changed from A)", "B — A and C are wrong", "I stay with B"],
        None: ["B (changed from A to C)", "B — A and B are wrong", "B - eliminated"],
    }
    assert misread(letters, LETTERS) == []
    screening = {
        "exclude": ["Excluded (not a trial)", "EXCLUDE - does not include adults"],
        "include": ["Included", "include (no reason to exclude it)"],
        None: ["exclude (does not include adults, but maybe include)", "Included or excluded"],
    }
    assert misread(screening, ["include", "exclude", "unsure"]) == []


@pytest.mark.parametrize(("reply", "position"), [("<think >\nANSWER: 1", None), ("<think>1</think >\nANSWER: 2", "2")])
def test_a_space_in_a_reasoning_tag_changes_nothing(reply, position):
    assert read(without_reasoning(reply), "number") == position


def test_a_remark_that_offers_another_number_gives_no_position():
    ways = {
        None: [
            *("41 (should be 42)", "41 (edit: 42)", "41 (the correct value is 42)", "41 (Korrektur: 42)"),
            *("41 (更正:42)", "41.6 (so 42 buses)", "41.6, which rounds to 42", "41 (upper bound)", "41 이상"),
            *("41 ist falsch", "41 divided by n", "2 to the n", "2 et demi", "(1,200.00)", "Confidence: 90%"),
            "41% decrease",
        ],
        "41": ["41 (out of 50)", "41 (see Table 3)", "41 (confidence: 90%)", "41 (not 42)", "41 (n = 90)", "41<br>"],
        "2.35": ["2.35 (to 2 d.p.)", "2.35 (rounded to 2 decimal places)", "2.35 (4.7 / 2)", r"\num{2.35}"],
        "1200000": ["1200 Tsd.", "1,2 εκατομμύρια"],
    }
    assert misread(ways, "number") == []


def test_words_after_the_answer_line_that_end_on_another_value_take_it_back():
    ways = {
        None: [
            *("It should be 42.", "I miscounted; there are 42.", "Checking, I get 42 instead.", "Ignore that. 42."),
            *("Das ist falsch. Es sind 42.", "Espera, son 42.", "算错了，应该是42。"),
        ],
        "41": ["Confidence: 90%", "**Confidence:** 0.9", "[1] Smith 2020", "See p. 3.", "With 41 here, the rest is 9."],
    }
    assert misread(ways, "number", "ANSWER: 41\n%s") == []
    ways = {None: ["Hold on, B fits better.", "I misread it. B is right."], "A": ["I misread it as B, but it is A."]}
    assert misread(ways, LETTERS, "ANSWER: A\n%s") == []


def test_a_rating_may_name_the_top_of_its_own_scale():
    assert misread({"4": ["4 out of 5", "Decision: 4"], None: ["4 out of 10", "4/5"]}, list("12345")) == []


def test_a_citation_is_no_part_of_a_text_and_a_placeholder_is_none():
    assert misread({"Lyon": ['Lyon [a.pdf: "born in Lyon"]'], None: ["<position>", "..."]}, "text") == []
