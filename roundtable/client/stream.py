"""Server-sent events that go on where they were, whenever the connection breaks."""

import time
from collections.abc import AsyncGenerator

import httpx2

from roundtable.client.link import Link
from roundtable.client.patience import Patience
from roundtable.client.problems import bad_response, parsed
from roundtable.domain.errors import RoundtableError
from roundtable.domain.events import Event
from roundtable.domain.limits import HEARTBEAT_SECONDS

# A connection that has missed three heartbeats is dead, whatever the operating system thinks.
SILENCE_SECONDS = 3.5 * HEARTBEAT_SECONDS
# One that held for this long was a success, even if nothing happened meanwhile.
_STEADY_SECONDS = 1.0
_EVENT_BYTES = 64_000_000


async def stream(link: Link, path: str, after: int) -> AsyncGenerator[Event]:
    """No stored event comes twice. It ends only if the server says that there is no more, and else raises."""
    patience = Patience(link.connection.retry_seconds)
    while (response := await _open(link, path, after, patience)).status_code != httpx2.codes.NO_CONTENT:
        opened = time.monotonic()
        response.encoding = "utf-8-sig"  # As the standard has it, whatever charset a proxy names.
        try:
            async for frame in httpx2.EventSource(response, _EVENT_BYTES):
                if not frame.data:
                    continue
                event = parsed(Event, frame.data)
                if event.seq is None:
                    after = event.data.get("cursor", after) if event.type == "stream.gap" else after
                    yield event
                elif event.seq > after:
                    after = event.seq
                    patience.restore()
                    yield event
        except (httpx2.SSEError, httpx2.DecodingError) as error:
            raise bad_response(str(error).rstrip(".")) from None
        except httpx2.TransportError as error:
            opened += SILENCE_SECONDS if isinstance(error, httpx2.ReadTimeout) else 0
        finally:
            await response.aclose()
        link.connection.check_open()
        if time.monotonic() - opened > _STEADY_SECONDS:
            patience.restore()
        if not await patience.lasts():
            raise _lost("It keeps breaking off.")
    await response.aclose()


async def _open(link: Link, path: str, after: int, patience: Patience) -> httpx2.Response:
    headers = {"Accept": "text/event-stream", "Last-Event-ID": str(after)}
    timeout = httpx2.Timeout(link.connection.timeout, read=SILENCE_SECONDS)
    try:
        return await link.send("GET", path, headers=headers, stream=True, patience=patience, timeout=timeout)
    except RoundtableError as error:
        raise _lost(error.message) if error.code == "unreachable" else error from None


def _lost(cause: str) -> RoundtableError:
    return RoundtableError(f"The stream of events was lost, and the run may still go on. {cause}", code="stream_lost")
