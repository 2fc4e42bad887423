"""From a model's name to a model. Provider libraries are slow to import, so each waits until it is needed."""

from pathlib import PurePath

from roundtable.domain.errors import SetupError
from roundtable.domain.table import ModelConfig
from roundtable.models.protocol import OwnedModel

DEFAULT_MODEL = "local:HuggingFaceTB/SmolLM2-1.7B-Instruct"


def is_small(name: str) -> bool:
    """Whether this is one of the local models that need short prompts and cannot manage a table."""
    source = _local_source(name)
    return source is not None and "smollm2" in PurePath(source).name.lower()


def connect(config: ModelConfig) -> OwnedModel:
    """Make the model that `config` names, without touching the network. Raises `SetupError`.

    Tables may share a model, so their `settings` come with each request, not from `config`.
    """
    name = config.model
    assert name is not None
    source = _local_source(name)
    if source is None:
        from roundtable.models.hosted.endpoints import find_endpoint
        from roundtable.models.hosted.model import HostedModel

        return HostedModel(find_endpoint(name, config.base_url, config.api_key_env))
    if config.base_url:
        raise SetupError(
            f"'{name}' runs in this process, so it takes no base_url. "
            "Remove base_url, or give the name that the server knows the model by.",
            code="unknown_model",
        )
    from roundtable.models.local.model import LocalModel

    return LocalModel(source, config.context_tokens, small=is_small(name))


def _local_source(name: str) -> str | None:
    provider, _, source = name.partition(":")
    return (source or DEFAULT_MODEL.removeprefix("local:")) if provider == "local" else None
