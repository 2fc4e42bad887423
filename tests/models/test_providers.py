import subprocess
import sys
from contextlib import aclosing

import pytest

from roundtable.domain.errors import SetupError
from roundtable.domain.table import ModelConfig
from roundtable.models.providers import DEFAULT_MODEL, connect, is_small
from tests.models.test_hosted import ask, request
from tests.support.openai_server import OpenAIServer


def refusal(model, **config):
    with pytest.raises(SetupError) as raised:
        connect(ModelConfig(model=model, **config))
    return raised.value


def test_naming_the_local_model_imports_no_provider_library():
    code = (
        "import sys; from roundtable.models.providers import ModelConfig, connect;"
        "connect(ModelConfig(model='local'));"
        "print([m for m in ('pydantic_ai', 'openai', 'xllamacpp', 'huggingface_hub') if m in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


def test_only_local_smollm2_models_are_small():
    small = ["local", "local:", DEFAULT_MODEL, "local:HuggingFaceTB/SmolLM2-135M-Instruct"]
    other = ["local:qwen.gguf", "local:smollm2/qwen.gguf", "ollama:smollm2", "openai:gpt-5", "locally"]
    assert [name for name in small + other if is_small(name)] == small


@pytest.mark.parametrize(
    ("name", "sent"),
    [
        ("openai:gpt-4o", "gpt-4o"),
        ("qwen", "qwen"),
        ("llama3:8b", "llama3:8b"),
        ("mistral:7b", "mistral:7b"),
        ("ollama:llama3:8b", "llama3:8b"),
    ],
)
async def test_a_custom_address_takes_any_name_and_is_not_given_openais_key(monkeypatch, name, sent):
    for variable in ("OPENAI_API_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(variable, "for-the-provider")
    with OpenAIServer() as server:
        await ask(server, model=name)
    [seen] = server.requests
    assert (seen.path, seen.body["model"]) == ("/v1/chat/completions", sent)
    assert "for-the-provider" not in repr(seen)


async def test_a_loopback_address_bypasses_the_proxy_that_others_use(monkeypatch):
    with OpenAIServer() as server, OpenAIServer() as proxy:
        monkeypatch.setenv("http_proxy", proxy.origin)
        monkeypatch.setenv("no_proxy", "nothing.invalid")
        await ask(server)
        await ask(server, base_url="http://models.invalid/v1")
    assert len(server.requests) == 1
    assert [seen.path for seen in proxy.requests] == ["http://models.invalid/v1/chat/completions"]


async def test_a_provider_that_needs_no_key_works_without_one(monkeypatch):
    with OpenAIServer() as server:
        monkeypatch.setenv("OLLAMA_BASE_URL", server.url)
        monkeypatch.delenv("OLLAMA_API_KEY", raising=False)
        async with aclosing(connect(ModelConfig(model="ollama:llama3:8b"))) as model:
            assert (await model.complete(request(on_text=len))).text == "Hello."


@pytest.mark.parametrize(
    ("name", "hint"),
    [
        ("antropic:claude", "'anthropic'"),
        ("locl:x", "'local'"),
        ("gpt-6-luna", "'openai:gpt-6-luna'"),
        ("opnai", "'openai'"),
        ("test", "provider:name"),
        ("openai:", "provider:name"),
    ],
)
def test_an_unknown_name_gets_a_hint(name, hint):
    error = refusal(name)
    assert error.code == "unknown_model"
    assert hint in error.message
    assert "[models]" in error.message


@pytest.mark.parametrize(
    ("name", "config", "variable"),
    [
        ("openai:gpt-5", {}, "OPENAI_API_KEY"),
        ("anthropic:claude-sonnet-4-5", {}, "ANTHROPIC_API_KEY"),
        ("openrouter:openai/gpt-5", {}, "OPENROUTER_API_KEY"),
        ("azure:gpt-5", {}, "AZURE_OPENAI_ENDPOINT"),
        ("openai:gpt-5", {"api_key_env": "MY_KEY"}, "MY_KEY"),
        ("m", {"api_key_env": "MY_KEY", "base_url": "http://models.invalid/v1"}, "MY_KEY"),
    ],
)
def test_a_missing_key_is_named(monkeypatch, name, config, variable):
    monkeypatch.setenv(variable, "")
    error = refusal(name, **config)
    assert error.code == "missing_key"
    assert variable in error.message


def test_a_key_that_cannot_be_sent_is_refused_without_being_shown(monkeypatch):
    monkeypatch.setenv("MY_KEY", "zebra\nzebra")
    error = refusal("openai:gpt-5", api_key_env="MY_KEY")
    assert error.code == "missing_key"
    assert "zebra" not in error.message


@pytest.mark.parametrize(
    ("name", "module", "extra"),
    [
        ("local", "xllamacpp", "local"),
        ("anthropic:claude-sonnet-4-5", "pydantic_ai.providers.anthropic", "anthropic"),
        ("google:gemini-2.5-flash", "pydantic_ai.providers.google", "google"),
    ],
)
def test_a_missing_extra_is_named(monkeypatch, name, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    error = refusal(name)
    assert error.code == "missing_extra"
    assert f"[{extra}]" in error.message


@pytest.mark.parametrize("source", ["absent.gguf", "models/absent.gguf", "smollm", "a/b/c", "a/b:../../c.gguf"])
def test_a_local_source_that_is_nothing_is_refused(source):
    error = refusal(f"local:{source}")
    assert error.code == "unknown_model"
    assert source in error.message


def test_the_local_model_takes_no_address():
    assert "base_url" in refusal("local", base_url="http://models.invalid/v1").message
