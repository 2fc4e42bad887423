"""From a reply to the position that is counted: the value that a careful person would read, or else None."""

import re
from collections.abc import Callable
from decimal import Decimal

from roundtable.domain.table import Vote
from roundtable.models.prose import POSITION_CHARS, Prose
from roundtable.workflow.reading.choices import prepared
from roundtable.workflow.reading.markup import plain, without_markdown, without_variants
from roundtable.workflow.reading.numbers import ends_on_a_rival, read_number
from roundtable.workflow.reading.remarks import casts_doubt, retracts
from roundtable.workflow.reading.short_texts import looks_like_a_name, read_short_text
from roundtable.workflow.reading.statements import Statement, last_sentence, last_statement
from roundtable.workflow.state import RoundtableState, place_of
from roundtable.workflow.turns import RecordedTurn

# No grammar sees more than this, so none can be made slow.
_LINE_CHARS = 2 * POSITION_CHARS
_SPACE_BY_PUNCTUATION = re.compile(r"(?<=\W) | (?=\W)")
_SECOND_THOUGHT = re.compile(
    r"\W*(?:h+m+\b|no[,:]|(?:edit|update|revised)\W*:|(?:up)?on (?:re|checking)|hold on|but wait|apologies|ignore that"
    r"|i (?:mis\w+|forgot|overlooked|change my \w+ to))",
    re.IGNORECASE,
)
# These take nothing back, unless another value comes with them.
_POLITE_OR_EMPHATIC = re.compile(r"\bsorry for\b|(?<= is )actually(?= (?:an?|the) )", re.IGNORECASE)

Recall = Callable[[str], RecordedTurn | None]


def position_of(line: str | None, vote: Vote) -> str | None:
    """The position that a line states: a canonical vote or, if the table does not vote, the line's words."""
    if not line or vote == "fields":
        return None
    if vote is None:
        return (without_markdown(line) if len(line) <= _LINE_CHARS else line) or None
    if isinstance(vote, list) and line in vote:
        return line
    if len(line) > _LINE_CHARS:
        return None
    if isinstance(vote, list):
        return prepared(tuple(vote)).read(plain(line))
    if vote == "text":
        return read_short_text(line)
    if line.isascii() and line.isdigit():
        return line.lstrip("0") or "0"
    return read_number(plain(line))


def position_in(prose: Prose, vote: Vote, *, cut_off: bool = False) -> str | None:
    """The position of a whole reply: its `ANSWER` line or, with a vote and no such line, its closing statement."""
    if vote is None:
        return position_of(prose.answer, vote)
    if prose.answer:
        if cut_off and re.search(r"(?i)answer\W{0,4}:", prose.after_answer):
            return None  # A later line was on its way.
        position = position_of(prose.answer, vote)
        return None if position is None or _is_taken_back(position, prose.after_answer, vote) else position
    if cut_off:
        return None  # Whatever it said last, it had more to say.
    if statement := last_statement(prose.text):
        return _stated(statement, vote)
    return _bare(prose.text, vote)


def position_of_turn(state: RoundtableState, recorded: RecordedTurn) -> str | None:
    """The position of one reply, by the rules of the run's version."""
    if state.workflow_version not in recorded.positions:
        recorded.positions[state.workflow_version] = _read_position(state, recorded)
    return recorded.positions[state.workflow_version]


def _read_position(state: RoundtableState, recorded: RecordedTurn) -> str | None:
    if state.workflow_version < 2:
        line = line_as_written(recorded.prose)
        return position_of(line, state.vote) if state.vote else line
    return position_in(recorded.prose, state.vote, cut_off=recorded.cut_off)


def counted_position(state: RoundtableState, recall: Recall, draft: RecordedTurn) -> str | None:
    """The position of a draft: its own, or else the one that its seat gave when it was asked."""
    return position_of_turn(state, recall(position_key(draft.key)) or draft)


def position_key(draft_key: str) -> str:
    """The key of the turn that asks for a draft's position."""
    return f"{place_of(draft_key)}/position"


def line_as_written(prose: Prose) -> str | None:
    """The `ANSWER` line as runs of workflow version 1 show it. Their recorded requests hold it in this form."""
    return prose.answer and prose.answer.strip("*_`")


def normalised(position: str) -> str:
    """The form in which positions are compared: without case, spacing, Markdown, quotes or a full stop."""
    if position.isascii() and position.isalnum():
        return position.lower()
    text = without_variants(position).casefold().translate(str.maketrans('"“”‘«»', "''''''"))
    text = without_markdown(text) if len(text) <= _LINE_CHARS else " ".join(text.split())
    return _SPACE_BY_PUNCTUATION.sub("", text).strip("'_").rstrip(".!'") or text


def _is_taken_back(position: str, after: str, vote: Vote) -> bool:
    """Whether the text after an `ANSWER` line corrects it, adds another answer, or ends on a different one."""
    if not after:
        return False
    start = plain(after[:_LINE_CHARS])
    if _names_another(position, start, vote):
        if retracts(after) or (vote != "text" and _reconsiders(position, start, vote)):
            return True
    elif retracts(_POLITE_OR_EMPHATIC.sub("", after)):
        return True
    if re.match(r"(?i)\W*or\b", after):
        return True
    if (statement := last_statement(after)) and (stated := _stated(statement, vote)):
        return normalised(stated) != normalised(position)
    if vote == "number" and ends_on_a_rival(plain(after[-_LINE_CHARS:]), Decimal(position)):
        return True
    ending = plain(last_sentence(after)[-_LINE_CHARS:])
    concludes = vote != "text" and re.search(r"(?i)\b(?:so|thus|therefore|hence)\b", ending)
    return bool(concludes) and position not in ending.replace(",", "") and _names_another(position, ending, vote)


def _reconsiders(position: str, after: str, vote: Vote) -> bool:
    """Whether a text that names another value opens as a second thought does, or is only that value."""
    if _SECOND_THOUGHT.match(after):
        return not re.search(rf"(?<![\w.]){re.escape(position)}\W*\Z", after)
    return _bare(after, vote) not in (None, position)


def _stated(statement: Statement, vote: Vote) -> str | None:
    """The position in a statement, if nothing after it gives reason to doubt it."""
    # Of the words after a box, only those after a number can change it.
    line = statement.box if statement.box and vote != "number" else statement.line
    if vote == "text" and not looks_like_a_name(line):
        return None
    position = position_of(line, vote)
    _, _, further = line.partition(". ")
    rest = f"{further} {statement.after}"
    if isinstance(vote, list):
        rest += statement.line.removeprefix(line)
    return None if position is None or casts_doubt(rest) or _names_another(position, rest, vote) else position


def _names_another(position: str, text: str, vote: Vote) -> bool:
    if isinstance(vote, list):
        return prepared(tuple(vote)).names_other_than(position, text)
    return bool(re.search(r"\d" if vote == "number" else r"\w", text))


def _bare(text: str, vote: Vote) -> str | None:
    """The position of a reply that is nothing but a value."""
    if "\n" in text or len(text) > POSITION_CHARS or casts_doubt(text):
        return None
    if vote == "text" and (text.endswith((".", "。")) or not looks_like_a_name(text)):
        return None
    # Without a label, a number within a sentence may be any step of the working.
    if vote == "number" and len(re.findall(r"[^\W\d_]+", plain(text))) > 2:
        return None
    return position_of(text, vote)
