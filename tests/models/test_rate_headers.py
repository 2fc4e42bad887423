from datetime import UTC, datetime, timedelta

import pytest

from roundtable.models import ModelError
from roundtable.models.rate_headers import RateLimit, on_rate_limits, read_rate_limits
from tests.models.test_hosted import ask, request
from tests.models.test_hosted_protocols import Anthropic, Google, Responses
from tests.support.openai_server import Body, OpenAIServer, in_turn


def stated(form, limit, remaining, reset):
    return {form.format("limit"): limit, form.format("remaining"): remaining, form.format("reset"): reset}


@pytest.mark.parametrize(
    ("reset", "seconds"), [("1s", 1), ("6m0s", 360), ("20ms", 0.02), ("1h2m3.5s", 3723.5), ("12", 12), ("soon", None)]
)
def test_openais_form(reset, seconds):
    headers = stated("X-RateLimit-{}-Requests", "60", "59", reset) | {"x-ratelimit-remaining-tokens": "0"}
    assert read_rate_limits(headers) == {"requests": RateLimit(60, 59, seconds), "tokens": RateLimit(None, 0, None)}


def test_of_anthropics_limits_on_tokens_the_tightest_counts():
    tomorrow = (datetime.now(UTC) + timedelta(days=1)).strftime("%Y-%m-%dT%H:%M:%SZ")
    limits = read_rate_limits(
        stated("anthropic-ratelimit-input-tokens-{}", "40000", "9000", tomorrow)
        | stated("anthropic-ratelimit-output-tokens-{}", "8000", "7000", tomorrow)
        | stated("anthropic-ratelimit-requests-{}", "50", "49", "2020-01-01T00:00:00Z")
    )
    assert limits["requests"] == (50, 49, 0)
    assert limits["tokens"][:2] == (40_000, 9000)
    assert round(limits["tokens"].reset_seconds / 3600) == 24


@pytest.mark.parametrize("junk", ["", "-1", "nan", "inf", "1e999", "2020-01-01"])
def test_what_is_no_limit_is_passed_over(junk):
    assert read_rate_limits(stated("x-ratelimit-{}-tokens", junk, junk, junk)) == {}


@pytest.mark.filterwarnings("ignore::pydantic_ai.exceptions.DeprecatedModelWarning")
@pytest.mark.parametrize("is_custom", [True, False], ids=["base_url", "the provider's own client"])
@pytest.mark.parametrize(
    ("wire", "name", "maker"),
    [
        (Responses(), "openai-responses:gpt-5", "OPENAI"),
        (Anthropic(), Anthropic.model, "ANTHROPIC"),
        (Google(), Google.model, "GOOGLE_GEMINI"),
    ],
)
async def test_the_caller_hears_of_limits_in_replies_and_refusals(monkeypatch, wire, name, maker, is_custom):
    answers = [
        Body(wire.whole("Four."), 200, {"x-ratelimit-remaining-requests": "1"}),
        Body({"error": {"message": "Not now."}}, 429, {"x-ratelimit-remaining-requests": "0"}),
    ]
    heard = []
    on_rate_limits.set(heard.append)
    with OpenAIServer(in_turn(*answers)) as server:
        monkeypatch.setenv(f"{maker}_BASE_URL", server.origin)
        monkeypatch.setenv(f"{maker.partition('_')[0]}_API_KEY", "made-up-key")
        config = {"model": name, "base_url": server.origin if is_custom else None}
        await ask(server, request(settings={"max_tokens": 100}), **config)
        with pytest.raises(ModelError):
            await ask(server, request(settings={"max_tokens": 100}), **config)
    assert [limits["requests"].remaining for limits in heard] == [1, 0]
