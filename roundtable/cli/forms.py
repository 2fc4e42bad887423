"""The fields of a question's `answer_schema`, and the values that typed text gives them."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from roundtable.domain.schemas import violations
from roundtable.domain.text import clean_json

Schema = Mapping[str, Any]

_BOOLEANS = {"y": True, "yes": True, "true": True, "n": False, "no": False, "false": False}
_TYPES = {"string": "text", "integer": "whole number", "boolean": "yes or no", "array": "list"}


@dataclass(frozen=True, slots=True)
class Choice:
    value: Any
    title: str | None = None

    @property
    def name(self) -> str:
        return spelled(self.value)

    def __str__(self) -> str:
        return f"{self.name} ({self.title})" if self.title and self.title != self.name else self.name


@dataclass(frozen=True, slots=True)
class Field:
    name: str
    form: Schema

    @property
    def required(self) -> bool:
        return self.name in self.form.get("required", ())

    @property
    def default(self) -> Any:
        return self._rules.get("default")

    @property
    def description(self) -> str:
        title = self._rules.get("title", "")
        # Most titles are just the name in capitals.
        says_more = title.lower().replace(" ", "_") != self.name.lower()
        return str(self._rules.get("description") or (title if says_more else ""))

    @property
    def choices(self) -> list[Choice]:
        rules = _flat(self._rules.get("items"), self.form) if self.is_list else self._rules
        if "enum" in rules:
            titles = dict(enumerate(rules.get("enumNames") or ()))
            return [Choice(value, titles.get(place)) for place, value in enumerate(rules["enum"])]
        return [Choice(one["const"], one.get("title")) for one in _branches(rules) if "const" in one]

    @property
    def kind(self) -> str:
        """What it takes, in a few words."""
        rules = self._rules
        if self.choices:
            words = ["any of these" if self.is_list else "one of these"]
        else:
            words = [rules.get("format") or " or ".join(_TYPES.get(name, name) for name in self._types)]
        words += [
            f"{limit} {rules[key]}" for key, limit in (("minimum", "at least"), ("maximum", "at most")) if key in rules
        ]
        if self.default is not None:
            words.append(f"default {spelled(self.default)}")
        elif not self.required:
            words.append("optional")
        return ", ".join(filter(None, words)) or "any value"

    def read(self, text: str) -> Any:
        """The first reading of `text` that fits. Raises ValueError, with the cause, if there is none."""
        # Only this field is judged; the rules that span fields apply once the form is whole.
        alone = {key: self.form[key] for key in ("properties", "$defs", "definitions") if key in self.form}
        causes = []
        for value in self._readings(text):
            if not (problems := violations(alone, {self.name: value})):
                return value
            causes.append(problems[0].partition(": ")[2])
        raise ValueError(next((cause for cause in causes if "is not of type" not in cause), causes[0]))

    def _readings(self, text: str) -> Iterator[Any]:
        if self.is_list:
            items = [item.strip() for item in text.split(",") if item.strip()]
            yield [self._chosen(item) for item in items]
            yield [_json_or_text(item) for item in items]
        else:
            yield self._chosen(text)
        if "boolean" in self._types and text.lower() in _BOOLEANS:
            yield _BOOLEANS[text.lower()]
        yield _json_or_text(text)

    def _chosen(self, text: str) -> Any:
        numbered = {str(number): choice.value for number, choice in enumerate(self.choices, start=1)}
        named = {choice.name: choice.value for choice in self.choices}
        return (named | numbered if self.is_numbered else named).get(text, text)

    @property
    def is_numbered(self) -> bool:
        """Whether choices may be picked by number: not if a number could be taken for a choice."""
        return not any(choice.name.isdecimal() for choice in self.choices)

    @property
    def _rules(self) -> Schema:
        return _flat(self.form["properties"][self.name], self.form)

    @property
    def _types(self) -> list[str]:
        types = self._rules.get("type", [])
        return [name for name in ([types] if isinstance(types, str) else types) if name != "null"]

    @property
    def is_list(self) -> bool:
        return self._types == ["array"]


def fields_of(form: Schema | None) -> list[Field]:
    return [Field(name, form) for name in form.get("properties", ())] if form else []


def spelled(value: Any) -> str:
    """A value as a person would type it."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list):
        return ", ".join(map(spelled, value)) or "none"
    return value if isinstance(value, str) and value else json.dumps(value, ensure_ascii=False)


def _flat(rules: Any, form: Schema) -> Schema:
    """The rules, with "this or null" and a reference into `$defs` written out."""
    if not isinstance(rules, Mapping):
        return {}
    if len(real := [one for one in _branches(rules) if one.get("type") != "null"]) == 1:
        rules = {**real[0], **rules}
    defined = form.get("$defs", {}).get(str(rules.get("$ref")).removeprefix("#/$defs/"))
    return {**defined, **rules} if isinstance(defined, Mapping) else rules


def _branches(rules: Schema) -> list[Schema]:
    return [one for one in rules.get("oneOf") or rules.get("anyOf") or () if isinstance(one, Mapping)]


def _json_or_text(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        if (value := clean_json(json.loads(text))) is not None:
            return value
    return text
