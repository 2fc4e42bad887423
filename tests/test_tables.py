import pytest

from roundtable import Table
from tests.support.panel import refused

GOOD = '''name = "révision"
vote = ["yes", "no"]

[models.main]
model = "openai:gpt-5-mini"
fallback = "spare"

[[seats]]
id = "first"
instructions = """
Line one.
Line two."""

[[seats]]
id = "second"
'''


@pytest.fixture
def load(tmp_path):
    def load(content):
        (tmp_path / "t.toml").write_bytes(content if isinstance(content, bytes) else content.encode())
        return Table.load(tmp_path / "t.toml")

    return load


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_file_loads_however_it_was_saved(load, encoding, newline):
    table = load(GOOD.replace("\n", newline).encode(encoding))
    assert (table.name, table.seats[0].instructions) == ("révision", "Line one.\nLine two.")


def test_only_a_seats_id_is_required(load):
    table = load('[[seats]]\nid = "solo"')
    assert (table.name, table.mode, table.max_rounds) == ("t", "structured", 3)
    assert [agent.id for agent in table.agents] == ["manager", "solo", "chair"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("max_round = 2\n" + GOOD, r"t\.toml, line 1: unknown key 'max_round'\. Did you mean 'max_rounds'\?"),
        (
            GOOD + 'instruction = "x"',
            r"line 16: unknown key 'seats\[1\]\.instruction'\. Did you mean 'instructions'",
        ),
        (GOOD + "max_rounds = 2", r"line 16: .* belongs above the first \[section\]"),
        (GOOD.replace("fallback", "fall_back"), "line 6: .*Did you mean 'fallback'"),
        ('mode = "vote"\n' + GOOD, "line 1: mode: .*'council'"),
        ("max_rounds = 0\n" + GOOD, "max_rounds: .* greater than or equal to 1"),
        ("max_rounds = 1001\n" + GOOD, "max_rounds: .* 1000"),
        ("seat_timeout_seconds = nan\n" + GOOD, "seat_timeout_seconds"),
        (GOOD.replace('["yes", "no"]', '"numbers"'), "line 2: vote"),
        (GOOD.replace('"no"', '"YES"'), "all different"),
        (GOOD.replace("second", "First"), "two agents have the id 'First'"),
        (GOOD.replace("second", "chair"), "two agents have the id 'chair'"),
        (GOOD.replace("second", "a/b"), r"line 15: seats\[1\]\.id"),
        (GOOD.replace('id = "second"', ""), r"line 14: 'seats\[1\]\.id' is required"),
        ("".join(f'[[seats]]\nid = "s{n}"\n' for n in range(101)), "at most 100"),
        ("", "'seats' is required"),
        ("name = \n", "not valid TOML: .*line 1"),
        ("name = “x”\n", "straight quotes"),
        (GOOD.encode("cp1252"), "line 1: this is not UTF-8"),
        ("#" * 1_000_001, "larger than"),
        ('output_schema = { type = "thing" }\n' + GOOD, "output_schema: not a JSON Schema"),
        ('output_schema = { "$ref" = "other.json" }\n' + GOOD, "must point inside the schema"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_wrong_file_names_the_cause(load, content, cause):
    with refused("invalid_table", cause):
        load(content)


@pytest.mark.parametrize(
    "config",
    [
        {"api_key": "sk-SECRET"},
        {"api_key_env": "sk-SECRET"},
        {"base_url": "http://me:SECRET@127.0.0.1/v1"},
        {"settings": {"extra_headers": {"Authorization": "SECRET"}}},
    ],
)
def test_a_key_in_a_table_is_refused_without_repeating_it(config):
    with refused("invalid_table", "^(?!.*SECRET).*api_key_env"):
        Table(seats=[{"id": "a"}], models={"main": config})


def test_a_missing_file_or_a_folder_is_named(tmp_path):
    with refused("invalid_table", "no table file"):
        Table.load(tmp_path / "none.toml")
    with refused("invalid_table", "Cannot read"):
        Table.load(tmp_path)
