"""Reaching Temporal, with the settings that its own tools read: TEMPORAL_* variables and temporal.toml."""

import asyncio
import logging
import os
from dataclasses import dataclass, field, replace
from functools import cache

from temporalio.client import Client
from temporalio.envconfig import ClientConfig, ClientConnectConfig
from temporalio.runtime import LogForwardingConfig, LoggingConfig, Runtime, TelemetryConfig

from roundtable.domain.errors import InvalidInputError, RoundtableError

TASK_QUEUE = "roundtable"
CONNECT_SECONDS = 20.0


@dataclass(frozen=True, slots=True)
class Settings:
    address: str
    task_queue: str
    config: ClientConnectConfig = field(repr=False)

    @classmethod
    def load(cls, address: str) -> "Settings":
        if "@" in address or "/" in address:  # Not repeated, since it may hold a password.
            raise InvalidInputError("Give Temporal's address as host:port, such as localhost:7233.")
        try:
            config = ClientConfig.load_client_connect_config()
        except (OSError, RuntimeError, ValueError) as error:
            # The further lines quote the file, which may hold the key.
            cause = str(error).partition("\n")[0]
        else:
            config["target_host"] = address
            return cls(address, os.environ.get("TEMPORAL_TASK_QUEUE") or TASK_QUEUE, config)
        raise InvalidInputError(f"Cannot read Temporal's settings: {cause}")

    async def connect(self) -> Client:
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                return await Client.connect(**self.config, runtime=_runtime(self._secrets()))
        except (RuntimeError, ValueError, TimeoutError) as error:
            failure = self.failure(error)
        raise failure  # Out here, it does not carry the original along.

    def failure(self, error: BaseException) -> RoundtableError:
        cause = _without(self._secrets(), str(error)) or "it did not answer"
        return RoundtableError(f"Cannot use Temporal at {self.address}: {cause.rstrip('.')}.", code="temporal_error")

    def _secrets(self) -> tuple[str, ...]:
        given = self.config.get("api_key", ""), *self.config.get("rpc_metadata", {}).values()
        return tuple(secret.strip() for secret in given if secret.strip())


def _without(secrets: tuple[str, ...], text: str) -> str:
    """A server or a proxy may echo what it refuses."""
    for secret in secrets:
        text = text.replace(secret, "***")
    return text


@cache
def _runtime(secrets: tuple[str, ...]) -> Runtime:
    """The library's core would print to the console by itself. This sends it through `logging`."""

    def clean(record: logging.LogRecord) -> bool:
        record.msg = _without(secrets, record.msg)
        return True

    logger = logging.getLogger("roundtable.temporal")
    logger.addFilter(clean)
    forwarding = LogForwardingConfig(logger, append_target_to_name=False)
    return Runtime(telemetry=TelemetryConfig(logging=replace(LoggingConfig.default, forwarding=forwarding)))
