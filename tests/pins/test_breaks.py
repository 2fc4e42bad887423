"""Planted changes: those that would break a user are reported, and the others are not."""

import gzip
import json
from typing import Annotated, Literal

import pytest
from cyclopts import App, Parameter
from pydantic import BaseModel

from tests.pins import RELEASED, commands, openapi, python

NAMES = {"__name__": "roundtable", "Annotated": Annotated, "BaseModel": BaseModel, "Literal": Literal, "P": Parameter}

PYTHON = """
class Usage(BaseModel):
    calls: int = 0

class Table(BaseModel, extra="forbid"):
    seats: list[str]
    mode: Literal["council", "debate"] = "council"

class Run(BaseModel):
    id: str
    status: Literal["queued", "failed"]
    error: str | None
    usage: Usage = Usage()

async def start(table: Table, task: str, *, limit: int = 5, kind: Literal["a", "b"] = "a", user: str) -> Run: ...
"""

COMMAND = """
def run(task: str, note: str = "", /, *, limit: int = 5, kind: Literal["a", "b"] = "a", json: bool = False,
        source: list[str] | None = None, out: str): ...
"""


def defined(source):
    exec(source, names := dict(NAMES))
    return {name: thing for name, thing in names.items() if name not in NAMES and callable(thing)}


def python_surface(source):
    return {name: one for thing in defined(source).values() for name, one in python.members_of(thing, []).items()}


def command_surface(source):
    app = App(default_parameter=Parameter(negative=()))
    for function in defined(source).values():
        app.command(function)
    return commands.describe(app)


def changed(source, old, new):
    assert source.count(old) == 1
    return source.replace(old, new)


def check(found, expected):
    assert any(expected in line for line in found) if expected else found == [], found


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("def start", "def begin", "start is gone"),
        ("async def", "def", "sync and async"),
        ("limit: int = 5, ", "", "has lost limit"),
        ("limit: int = 5", "limit: int", "limit is now required"),
        ("limit: int = 5", "limit: int = 6", "another default"),
        ("limit: int = 5", "limit: str = 5", "no longer accepts int"),
        ("user: str", "user: str, tenant: str", "now requires tenant"),
        ("table: Table, task: str", "task: str, table: Table", "in this order"),
        ("task: str, *", "*, task: str", "in this order"),
        ("task: str, *", "task: str, /, *", "by name"),
        ('Literal["a", "b"]', 'Literal["a"]', "no longer accepts b"),
        ("task: str", 'task: Literal["a"]', "no longer accepts str"),
        ("    id: str\n", "", "Run.id is gone"),
        ("id: str", "id: int", "Run.id has gained or lost"),
        ("id: str", "id: str | None", "Run.id has gained or lost"),
        ('"failed"', '"failed", "lost"', "Run.status has gained or lost lost"),
        ("seats: list[str]", "seats: list[str]\n    name: str", "Table.name is new and required"),
        ('= "council"', '= "debate"', "another default"),
        ("user: str", 'user: str = "local"', None),
        ("user: str", "user: str | int, tenant: str = ''", None),
        ("task: str, *, limit: int = 5,", "task: str, limit: float = 5, *,", None),
        ('Literal["a", "b"]', "str", None),
        ('"debate"', '"debate", "vote"', None),
        ("seats: list[str]", "seats: list[str] = []\n    name: str = ''", None),
        ("id: str", "id: str\n    tally: int", None),
        ("calls: int = 0", "calls: int = 0\n    cached: int = 0", None),
        ("error: str | None", "error: str", None),
        ("async def start", "def stop(run): ...\nasync def start", None),
    ],
)
def test_a_change_to_python(old, new, expected):
    check(list(python.breaks(python_surface(PYTHON), python_surface(changed(PYTHON, old, new)))), expected)


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("def run", "def go", "run is gone"),
        ("limit:", "most:", "has lost --limit"),
        ("= 5", "= 6", "another default"),
        ('note: str = ""', "note: str", "NOTE is now required"),
        ('task: str, note: str = ""', 'note: str, task: str = ""', "in this order"),
        ("out: str", "out: str, db: str", "now requires --db"),
        ('"a", "b"', '"a"', "no longer accepts b"),
        ("json: bool", "json: str", "another number of words"),
        ("list[str]", "str", "no longer be repeated"),
        ("out: str", 'out: str = "a.csv", db: str = ""', None),
        ('"a", "b"', '"a", "b", "c"', None),
        ("limit: int", 'most: Annotated[int, P(name=["--most", "--limit"])]', None),
        ("def run", "def show(run): ...\ndef run", None),
    ],
)
def test_a_change_to_a_command(old, new, expected):
    check(list(commands.breaks(command_surface(COMMAND), command_surface(changed(COMMAND, old, new)))), expected)


GONE = object()
TEXT = {"type": "string"}
NULL = {"type": "null"}
ROLES = ["user", "operator", "service", "admin"]


@pytest.fixture(scope="module")
def document():
    return json.dumps(json.loads(gzip.decompress((RELEASED / "d7e6da5.json.gz").read_bytes()))["openapi"])


@pytest.mark.parametrize(
    ("place", "new", "expected"),
    [
        ("/v1/runs post", GONE, "POST /v1/runs is gone"),
        ("/v1/runs post operationId", "other", "no longer called"),
        ("/v1/runs post security", GONE, "needs a key"),
        ("/v1/runs post responses 202", GONE, "has lost 202"),
        ("/v1/runs post responses 202 content application/json schema", TEXT, "202 may hold"),
        ("/v1/runs get parameters 0", GONE, "in the query"),
        ("/v1/runs get parameters 0 required", True, "now requires"),
        ("/v1/runs/{run_id}/fork post requestBody required", True, "now requires a body"),
        ("Launch properties model", GONE, "Launch has lost model"),
        ("Launch properties model", TEXT, "model accepts less"),
        ("Launch properties task maxLength", 9, "task accepts less"),
        ("Launch properties kind default", "code", "another default"),
        ("Launch properties kind enum", ["general"], "kind accepts less"),
        ("Launch required", ["task", "model"], "Launch now requires model"),
        ("ExpectedFile properties contains", GONE, "ExpectedFile has lost contains"),
        ("SheetForm properties concurrency maximum", 100, "concurrency accepts less"),
        ("RunAgentInput additionalProperties", False, "RunAgentInput accepts less"),
        ("Usage", GONE, "Usage is gone"),
        ("Usage properties estimated", GONE, "Usage has lost estimated"),
        ("Problem properties title", GONE, "Problem has lost title"),
        ("RunError required", ["code"], "may now lack message"),
        ("Run properties task", {"anyOf": [TEXT, NULL]}, "task may hold"),
        ("Run properties round type", "number", "round may hold"),
        ("Run properties pauses items", TEXT, "pauses may hold"),
        ("Key properties role enum", [*ROLES, "guest"], "role may hold"),
        ("Key properties role enum", GONE, "role may hold"),
        ("Key properties role enum", ROLES[1:], "role has lost a type or a value"),
        ("QueueStatus properties counts propertyNames enum", ["paused"], "counts may hold"),
        ("/v1/runs put", {"operationId": "new", "responses": {}}, None),
        ("/v1/runs post requestBody required", False, None),
        ("/v1/runs post description", "Reworded.", None),
        ("Launch required", [], None),
        ("Launch properties priority", TEXT, None),
        ("Launch properties task", {"anyOf": [TEXT, NULL]}, None),
        ("KeyRequest properties role enum", [*ROLES, "guest"], None),
        ("SheetForm properties concurrency maximum", 1000, None),
        ("TokenRequest properties ttl_seconds type", "number", None),
        ("Run properties tally", TEXT, None),
        ("Run properties batch", TEXT, None),
        ("BatchSummary properties usage default cached_tokens", 0, None),
    ],
)
def test_a_change_to_the_http_api(document, place, new, expected):
    after = json.loads(document)
    *steps, last = (int(step) if step == "0" else step for step in place.split())
    parent = after["paths"] if place.startswith("/") else after["components"]["schemas"]
    for step in steps:
        parent = parent[step]
    if new is GONE:
        del parent[last]
    else:
        parent[last] = new
    check(list(openapi.breaks(json.loads(document), after)), expected)
