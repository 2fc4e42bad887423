"""What Roundtable asks of a provider's batch API, which answers within a day and at half the price."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import IO, Any, NamedTuple, Protocol

from roundtable.domain.errors import SetupError
from roundtable.models.protocol import ModelError, ModelRequest, Reply
from roundtable.models.registry import Endpoint

# A result comes back without its request. This stands in where one is asked for.
NO_REQUEST = ModelRequest(agent_id="", stage="", round=0, messages=())

PRICE_SHARE = 0.5


class EncodedCall(NamedTuple):
    """A request in the provider's own JSON. `betas` are the features that its batch must ask for."""

    body: str
    has_schema: bool
    betas: Sequence[str] = ()


@dataclass(frozen=True, slots=True)
class Submission:
    """Calls that go to a provider together. Each call's id begins with the `label`."""

    label: str
    calls: int
    created_at: float
    file_id: str | None = None


@dataclass(frozen=True, slots=True)
class BatchState:
    has_ended: bool
    # Where its result lines are, and the files that the provider keeps for it.
    results: Sequence[str] = ()
    files: Sequence[str] = ()
    # What went wrong for the calls that have no line. None if they only did not get their turn.
    error: ModelError | None = None


class Search(Enum):
    """How a search for a submission can end without the id of its batch."""

    ABSENT = auto()
    NOT_KNOWN_YET = auto()


class QueueFullError(ModelError):
    """The provider takes no batch of this size now. `most_tokens` is how many may be queued, if it said so."""

    def __init__(self, message: str, most_tokens: int | None = None) -> None:
        super().__init__(message, code="rate_limited", retryable=True)
        self.most_tokens = most_tokens


class SchemaRefusedError(ModelError):
    """A call was refused, and might pass without its schema."""


class RequestFailedError(ModelError):
    """A request to the batch API itself failed. `http_status` is None if no response came."""

    def __init__(self, cause: ModelError, http_status: int | None) -> None:
        super().__init__(cause.message, code=cause.code, retryable=cause.retryable, retry_after=cause.retry_after)
        self.cause = cause
        self.http_status = http_status

    @property
    def is_refusal(self) -> bool:
        """Whether the request is certain to have had no effect."""
        return self.code == "model_unreachable" or (self.http_status is not None and 400 <= self.http_status < 500)


# A call's reply or error. None if the provider did not run it.
CallResult = Reply | ModelError | None


class BatchApi(Protocol):
    """One model's batch API. Nothing is retried here, and whatever uses the network raises `RequestFailedError`."""

    identity: Sequence[Any]
    most_bytes: int
    uploads_files: bool
    has_answered: bool

    async def is_offered(self) -> bool:
        """False if the server says that it has no such API."""

    async def encode(self, request: ModelRequest, *, with_schema: bool) -> EncodedCall: ...

    def line(self, call_id: str, body: str) -> bytes: ...

    async def upload(self, label: str, lines: IO[bytes]) -> str: ...

    async def create(self, submission: Submission, lines: IO[bytes], betas: Collection[str]) -> str:
        """Start the batch, and return its id. No provider makes this idempotent."""

    async def find(self, submission: Submission, others: Collection[str]) -> str | Search:
        """The id of the batch that `create` may have started. It is none of the `others`."""

    async def state(self, batch_id: str) -> BatchState: ...

    async def download(self, result: str, into: IO[bytes]) -> None: ...

    def read_lines(self, lines: IO[bytes]) -> Iterator[tuple[str, Mapping[str, Any]]]:
        """Each result line, with its call's id."""

    def decode(self, line: Mapping[str, Any]) -> CallResult:
        """A reply has the cost that it would have had as a direct call."""

    async def cancel(self, batch_id: str) -> None: ...

    async def files_labelled(self, label: str) -> list[str]: ...

    async def delete(self, file_id: str) -> None: ...


def batch_api_of(endpoint: Endpoint) -> BatchApi:
    """Raises `SetupError` if the model is of a kind that has none."""
    api: BatchApi | None = getattr(endpoint.model, "batch_api", None)
    if api is None:
        raise _none(endpoint, "Only OpenAI, Anthropic, Gemini and servers that copy their APIs have one.")
    return api


async def require_batch_api(endpoint: Endpoint) -> None:
    if not await batch_api_of(endpoint).is_offered():
        raise _none(endpoint, "Its server does not know the route that lists batches.")


def _none(endpoint: Endpoint, why: str) -> SetupError:
    return SetupError(
        f"The model '{endpoint.name}' has no batch API, so its calls cannot be deferred. {why} "
        "To defer only some models, give those deferred = true in [models].",
        code="no_batch_api",
    )
