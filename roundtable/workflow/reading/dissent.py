"""Reading a chair's `DISSENT` line."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from roundtable.workflow.reading.markup import plain
from roundtable.workflow.reading.mentions import split_at_labels, without_asides
from roundtable.workflow.reading.remarks import retracts

_LINE_CHARS = 1000


def _pattern(text: str) -> re.Pattern[str]:
    return re.compile(text, re.IGNORECASE)


_NOBODY = _pattern(
    r"\W*(?:there (?:is|are|was) )?(?:none|no|nobody|nothing|n/a|na|nil|aucune?|keine[rs]?|ningun[oa]|nenhum|нет)\b"
    r"|\W*(?:无|没有|なし)|\W*\Z|\W*(?:all(?: \w+){0,2} (?:agree|concur)|everyone agrees|unanimous)\W*\Z"
)
_NOBODY_AGREES = _pattern(r"\W*no(?:ne|body| one)?(?: of \w+(?: drafts)?| drafts?)? (?:agree|concur|consensus|support)")
_EXCEPTION = _pattern(r"\W*no(?:ne|body| one| drafts?)\W+(?:except|but|apart from|other than)(?: for)? (.*)")
_EVERYONE = _pattern(r"\W*(?:all(?: of them| (?:the )?drafts)?|everyone)\W*")
# As in "A (and maybe B)" and "A-C".
_UNSURE_LIST = re.compile(
    r"(?:\(|\bor )(?i:and |also |maybe |possibly |perhaps |partly |or |draft )+[A-Z]\b|\b[A-Z]-[A-Z]\b"
)
_JOINS = _pattern(r"[\W\d]*?(?:(?:and|as well as|plus|also|then|und|et|y|和|与)\W*)*")
_OPENS = _pattern(r"[\W\d]*(?:(?:only|just|both|the|mainly|partly|yes|from|dissent from)\W+)*")
_AGREES = _pattern(
    r"\W*(?:(?:both|all|fully|also) )?(?:(?:do(?:es)? not|do(?:es)?n't) (?:dissent|disagree|conflict|differ)"
    r"|(?:agrees?|concurs?|aligns?)(?! with (?!me|us|my|this|it|the (?:answer|verdict|conclusion|majority)))"
    r"|(?:backs?|supports?|match(?:es)?|shares?|sides? with)"
    r" (?:me|us|my|mine|this|it|the (?:answer|verdict|conclusion))"
    r"|(?:is|are) (?:in agreement|consistent|right|correct|fine)|do(?:es)? not(?=\W*\Z)|no(?:ne)?(?=\W*\Z))\b"
)
_DISAGREES = _pattern(
    r"\W*(?:(?:both|all|also|partly|slightly) )?(?:disagree|dissent|differ|conflict|object|oppose"
    r"|(?:do(?:es)? not|do(?:es)?n't) (?:agree|concur))"
)
# In a draft's own clause, these leave it open whether the draft is named as a dissenter.
_MAY_AGREE = _pattern(r"[^;.]*?\b(?:now agrees?|no longer|in line with|the same (?:answer|conclusion)|abstain\w*)\b")
_DOES_NOT = _pattern(r" do(?:es)?(?: not|n't)\W*\Z")
_QUALIFIES = _pattern(r"\b(?:but|partly|partially|only|except|mostly)\b(?!\W*\Z)")
_REFERS = _pattern(r"\b(?:with|unlike|from|than|to|against|not|versus|vs|contradicts?|opposes?)\W*\Z")
_REASON = _pattern(r"\b(?:because|since|as)\b[^;.]*\Z")
_NEXT_ITEM = _pattern(r"(?:[,;.]|\band|\bas well as|\balso)\W*\Z")
_TOPIC = _pattern(r"\s*(?:(?:on|about|over|regarding|for|in|who|which|because|since|too)\b|[:—-]|\W*\Z)")


class _Group(NamedTuple):
    """Labels that are listed together, and the words around them."""

    labels: list[str]
    before: str
    after: str
    has_comma: bool


def read_dissent(line: str, labels: Mapping[str, str]) -> list[str] | None:
    """The seats that the line says dissent. None if that is not clear."""
    line = plain(line[:_LINE_CHARS])
    if exception := _EXCEPTION.match(line):
        line = exception[1]
    if _NOBODY_AGREES.match(line):
        return None
    if _EVERYONE.fullmatch(line):
        return list(labels.values())
    if _UNSURE_LIST.search(line):
        return None
    groups = _groups(without_asides(re.sub(r"\A\(([^()]*)\)\W*\Z", r"\1", line)), labels)
    if _NOBODY.match(line):
        is_qualified = re.search(r"\b(?:but|though|although|except|however)\b", line) and re.search(r" [A-Z]\b", line)
        dissents = any(_DISAGREES.match(group.after) and not re.search(r"\bof $", group.before) for group in groups)
        return None if is_qualified or dissents else []
    roles = [_dissents(group, groups[0]) for group in groups]
    if not groups or None in roles or retracts(line):
        return None
    named = [label for group, dissents in zip(groups, roles, strict=True) if dissents for label in group.labels]
    seats = list(dict.fromkeys(labels[label] for label in named if label in labels))
    everyone_agrees = not named and {label for group in groups for label in group.labels} >= labels.keys()
    return seats if seats or everyone_agrees else None


def _groups(line: str, labels: Mapping[str, str]) -> list[_Group]:
    found, gaps = split_at_labels(line, labels)
    groups: list[_Group] = []
    for label, before, after in zip(found, gaps, gaps[1:], strict=False):
        if groups and _JOINS.fullmatch(before) and not re.search(r";|(?<!\d)\. ", before):
            last = groups.pop()
            groups.append(_Group([*last.labels, label], last.before, after, last.has_comma or "," in before))
        else:
            groups.append(_Group([label], before, after, has_comma=False))
    return groups


def _dissents(group: _Group, first: _Group) -> bool | None:
    """Whether the line says that these drafts dissent, or only mentions them. None if that is not clear."""
    if group is not first and _REFERS.search(group.before):
        # In "A differs from B, and C too" there is no telling where the list ends.
        return None if group.has_comma else False
    if group is not first and _DOES_NOT.match(group.after) and _AGREES.match(first.after):
        # After "A agrees", "C does not" dissents. After "A does not dissent", it does not.
        return None if re.match(r"\W*(?:do|no)", first.after) else True
    if _AGREES.match(group.after):
        is_unclear = (group.has_comma and group is first) or _QUALIFIES.search(re.split("[;.]", group.after)[0])
        return None if is_unclear else False
    if group is first:
        return True if _OPENS.fullmatch(group.before) and not _MAY_AGREE.match(group.after) else None
    if _DISAGREES.match(group.after):
        return None if re.search(r"\b(?:or|nor|neither|if)\W*\Z", group.before) else True
    if _REASON.search(group.before) and not _NEXT_ITEM.search(group.before):
        return False
    if not _NEXT_ITEM.search(group.before) or _AGREES.match(first.after):
        return None
    is_parallel = group.after.split()[:1] == first.after.split()[:1] and not re.match(r" (?:is|has|was)\b", group.after)
    return True if _TOPIC.match(group.after) or (is_parallel and "." not in group.before) else None
