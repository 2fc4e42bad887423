"""From a turn to the messages that its model reads, and to shorter ones if those do not fit."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

from cachetools import LRUCache

from roundtable.domain.runs import Citation
from roundtable.domain.table import Table, outside_agent_of
from roundtable.domain.text import clip
from roundtable.models.prose import Prose
from roundtable.models.protocol import Attachment, MarkedMessage, Message
from roundtable.tools.line_numbers import numbered_if_code
from roundtable.tools.sources.run_sources import Passage
from roundtable.workflow.positions import line_as_written
from roundtable.workflow.prompts import Prompts
from roundtable.workflow.state import RoundtableState
from roundtable.workflow.turns import Clarification, RecordedTurn, Turn

_SYSTEM = {
    "manager": "manager",
    "seat": "seat",
    "position": "seat",
    "fields": "seat",
    "fields_chair": "chair",
    "ranking": "seat",
    "chair": "chair",
    "data": "chair",
}
_FRAME_END = re.compile("</(?=draft|passage|critique)")
_SENTENCE_BREAK = re.compile(r"[.!?]\s+|[。\n]\s*")
_ENDING_CHARS = 160
_SHORTEST_DRAFT_CHARS = 250
# Instructions this long are worth caching from one run to the next, so they stay ahead of the task.
_LONG_INSTRUCTIONS_CHARS = 2000
# What a template finds in the variables that its turn does not set.
_UNSET: dict[str, Any] = {
    **dict.fromkeys(("brief", "verdict", "answer", "backers", "voters", "outweighs", "workspace")),
    **dict.fromkeys(("decisions", "absent", "ranking", "problems", "sources", "passages"), ()),
    **dict.fromkeys(("expected_files", "tools", "actions", "disputes"), ()),
    "seat_tools": {},
}


@dataclass(frozen=True, slots=True)
class Exchange:
    """An earlier run of the session. `replies` has each seat's last words there: its thread."""

    task: str
    answer: str | None
    clarifications: Sequence[Clarification] = ()
    replies: Mapping[str, str] = field(default_factory=dict)
    notes: Sequence[str] = ()


class _Opening(NamedTuple):
    """How one agent's calls with one prompt begin."""

    system: Message
    # Empty if the system message has them.
    instructions: str


class TablePrompts:
    """What a table's prompts hold in every run. The system messages are rendered once."""

    def __init__(self, table: Table, prompts: Prompts) -> None:
        self.prompts = prompts
        self._agents = {agent.id: {"id": agent.id, "instructions": agent.instructions} for agent in table.agents}
        self._openings: dict[tuple[str, str], _Opening] = {}
        self._twins = _twins(table)
        self._sharers: dict[tuple[str, str], bool] = {}
        self._first_runs = LRUCache[int, str](1024)
        self._constants = {
            "seats": [
                {
                    "id": seat.id,
                    "description": seat.description or (seat.table and seat.table.description),
                    "tools": seat.tools,
                }
                for seat in table.seats
            ],
            "mode": table.mode,
            "vote": table.vote,
            "max_rounds": table.max_rounds,
            "output_schema": table.output_schema and json.dumps(table.output_schema, ensure_ascii=False),
        }

    def variables(self, agent_id: str) -> dict[str, Any]:
        agent = self._agents[agent_id]
        return {**self._constants, "agent": agent, "instructions": agent["instructions"]}

    def opening(self, prompt: str, agent_id: str) -> _Opening:
        """The system message, which sees nothing of the run, and the instructions that it leaves to the prompt."""
        if (prompt, agent_id) not in self._openings:
            name = f"{_SYSTEM[prompt]}_system"
            variables = self.variables(agent_id)
            instructions = variables["instructions"]
            in_system = self._has_instructions_in_system(agent_id, name, prompt)
            text = self.prompts.render(name, variables | {"instructions": instructions if in_system else ""})
            self._openings[prompt, agent_id] = _Opening(Message("system", text), "" if in_system else instructions)
        return self._openings[prompt, agent_id]

    def marks(self, turn: Turn, text: str, run_id: str) -> list[int]:
        """Where the text ends that a seat's prompt shares with other runs, and then that shared with other seats."""
        task = f"<task>\n{turn.task}\n</task>"
        if turn.agent_id not in self._twins or (start := text.find(task)) < 0:
            return []
        marks = []
        if start and self._first_runs.setdefault(hash(text[:start]), run_id) != run_id:
            marks.append(start)
        if start + len(task) < len(text) and self._opens_like_a_twin(turn.prompt, turn.agent_id):
            marks.append(start + len(task))
        return marks

    def _opens_like_a_twin(self, prompt: str, seat: str) -> bool:
        if (prompt, seat) not in self._sharers:
            theirs = [self.opening(prompt, twin).system for twin in self._twins[seat]]
            self._sharers[prompt, seat] = self.opening(prompt, seat).system in theirs
        return self._sharers[prompt, seat]

    def _has_instructions_in_system(self, agent_id: str, system: str, prompt: str) -> bool:
        """Whether the system message gives the instructions, or the prompt. Users' templates have the first say."""
        in_system = self.prompts.names_in(system)
        in_prompt = self.prompts.names_in(prompt)
        if ".instructions" in in_prompt or not in_system & {"instructions", ".instructions"}:
            return False
        if ".instructions" in in_system or "instructions" not in in_prompt:
            return True
        return not self._twins.get(agent_id) or len(self._agents[agent_id]["instructions"]) >= _LONG_INSTRUCTIONS_CHARS


@dataclass(slots=True)
class MessageBuilder:
    """All that a run's agents may be told."""

    table_prompts: TablePrompts
    history: Sequence[Exchange]
    state: RoundtableState
    closed: Mapping[str, Clarification]
    recall: Callable[[str], RecordedTurn]
    position: Callable[[str], str | None]
    citations: Mapping[str, Sequence[Citation]]
    date: str | None = None
    attachments: Sequence[Attachment] = ()
    # Every agent of a round reads the same drafts.
    _shown: dict[tuple[str, str | None, int | None], dict[str, Any]] = field(default_factory=dict)

    def versions(self, turn: Turn, tool_use: Sequence[Message] = ()) -> Iterator[list[Message]]:
        """The whole prompt, then ever shorter ones. The oldest material goes first, and the task never."""
        for dropped in range(len(self.history) + 1):
            yield [*self._messages(turn, self.history[dropped:], None), *tool_use]
        drafts = [turn.own_draft, *(draft.key for draft in turn.drafts)]
        keys = filter(None, [*drafts, *(critique.key for critique in turn.critiques)])
        texts = [*(self.recall(key).prose.text for key in keys), *(message.content for message in tool_use)]
        passages = [*turn.facts.get("passages", ()), *turn.facts.get("brief_passages", ())]
        chars = max(map(len, [*texts, "".join(passage.text for passage in passages)]))
        # The results that the model has not yet read are the last to be cut.
        read = max((at for at, message in enumerate(tool_use) if message.role == "assistant"), default=0)
        while (chars := chars // 2) >= _SHORTEST_DRAFT_CHARS:
            messages = self._messages(turn, (), chars)
            if read:
                yield [*messages, *_clip_results(tool_use[:read], chars), *tool_use[read:]]
            yield [*messages, *_clip_results(tool_use, chars)]

    def as_task(self, turn: Turn) -> str:
        """A seat's prompt as the task of the table that takes the seat, whose own seats get passages and date."""
        variables = self._variables(turn, self.history, None) | {"date": None}
        return self.table_prompts.prompts.render("inner_task", variables)

    def _messages(self, turn: Turn, history: Sequence[Exchange], chars: int | None) -> list[Message]:
        variables = self._variables(turn, history, chars)
        render = self.table_prompts.prompts.render
        system, variables["instructions"] = self.table_prompts.opening(turn.prompt, turn.agent_id)
        text = render(turn.prompt, variables)
        # In a session, each seat has a history of its own.
        marks = () if history else self.table_prompts.marks(turn, text, self.state.run_id)
        user = partial(MarkedMessage, marks=marks) if marks else Message
        messages = [system, user("user", text, attachments=self.attachments)]
        if turn.repair:
            variables["problems"] = turn.repair.problems
            messages.append(Message("assistant", self.recall(turn.repair.key).text.strip() or "(nothing)"))
            messages.append(Message("user", render("repair", variables)))
        return messages

    def _variables(self, turn: Turn, history: Sequence[Exchange], chars: int | None) -> dict[str, Any]:
        clarifications = [self.closed[key] for key in self.state.clarification_keys]
        told = {item.assumption for item in clarifications if item.answer is None}
        return {
            **self.table_prompts.variables(turn.agent_id),
            **_UNSET,
            **turn.facts,
            "task": turn.task,
            "date": self.date,
            "round": turn.round,
            "clarifications": clarifications,
            "assumptions": [text for text in self.state.assumptions if text not in told],
            "notes": [self.recall(key).text for key in self.state.note_keys],
            "history": [_as_seen_by(turn.agent_id, exchange) for exchange in history],
            "passages": self._passages(turn.facts.get("passages", ()), chars),
            "brief_passages": self._passages(turn.facts.get("brief_passages", ()), chars),
            "own_draft": turn.own_draft and self._draft("", turn.own_draft, chars),
            "drafts": [self._draft(draft.label, draft.key, chars) for draft in turn.drafts],
            "critiques": self._critiques(turn, chars),
        }

    def _passages(self, passages: Sequence[Passage], chars: int | None) -> list[Passage]:
        """As many as fit. They are never cut, since a quote across a cut would not verify."""
        if not passages:
            return []
        sizes = accumulate(len(passage.text) for passage in passages)
        fitting = [passage for passage, size in zip(passages, sizes, strict=True) if chars is None or size <= chars]
        whole = {passage.source for passage in fitting if passage.is_whole}
        needed = [passage for passage in fitting if passage.is_whole or passage.source not in whole]
        if self.state.workflow_version >= 2:
            needed = [replace(one, text=numbered_if_code(one.source, one.locator, one.text)) for one in needed]
        return [replace(passage, text=_framed(passage.text)) for passage in needed]

    def _critiques(self, turn: Turn, chars: int | None) -> list[dict[str, Any]]:
        """The rankings that say more than their ballot."""
        return [
            {"labels": critique.labels, "text": _framed(clip(prose.text, chars))}
            for critique in turn.critiques
            if (prose := self.recall(critique.key).prose).text != prose.answer
        ]

    def _draft(self, label: str, key: str, chars: int | None) -> dict[str, Any]:
        prose = self.recall(key).prose
        position = self.position(key) if self.state.workflow_version >= 2 else line_as_written(prose)
        if (key, position, chars) not in self._shown:
            self._shown[key, position, chars] = self._as_shown(key, prose, position, chars)
        return {"label": label, **self._shown[key, position, chars]}

    def _as_shown(self, key: str, prose: Prose, position: str | None, chars: int | None) -> dict[str, Any]:
        # A line that could not be counted is still part of what the seat said.
        is_uncounted = position is None and prose.answer not in (None, prose.text)
        text = f"{prose.text}\n\n{prose.answer}" if is_uncounted else prose.text
        return {
            "text": _framed(clip(text, chars)),
            "ending": _framed(_ending(text)),
            "position": position and _framed(position),
            "failed_quotes": [_framed(cited.quote) for cited in self.citations.get(key, ()) if not cited.verified],
        }


def _twins(table: Table) -> dict[str, list[str]]:
    """For each seat, the others that have its model and its tools. Only they can share a cache."""
    seats = [seat for seat in table.seats if not (seat.table or outside_agent_of(seat))]
    set_ups = {seat.id: (seat.model or table.model, seat.tools) for seat in seats}
    return {
        seat: [other for other in set_ups if other != seat and set_ups[other] == own] for seat, own in set_ups.items()
    }


def _ending(text: str) -> str:
    """The end of a draft, where seats are told to conclude, from the start of a sentence if one is near."""
    if len(text) <= _ENDING_CHARS:
        return text
    end = text[-_ENDING_CHARS:]
    start = _SENTENCE_BREAK.search(end, 0, _ENDING_CHARS * 2 // 3)
    return f"[…] {end[start.end() if start else 0 :]}"


def _framed(text: str) -> str:
    """Material must not be able to close its own frame and speak as the prompt."""
    return _FRAME_END.sub(r"<\\/", text) if "<" in text else text


def _clip_results(messages: Sequence[Message], chars: int) -> list[Message]:
    return [replace(m, content=clip(m.content, chars)) if m.role == "tool" else m for m in messages]


def _as_seen_by(agent_id: str, exchange: Exchange) -> dict[str, Any]:
    return {
        "task": exchange.task,
        "clarifications": exchange.clarifications,
        "notes": exchange.notes,
        "own_reply": exchange.replies.get(agent_id),
        "answer": exchange.answer,
    }
