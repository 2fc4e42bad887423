"""A receiver of webhooks. Its URL may hold a secret, so only its host is ever shown, and only a hash is stored."""

import asyncio
import base64
import os
from collections.abc import Iterable, Sequence
from contextlib import aclosing, suppress
from datetime import UTC, datetime
from typing import NamedTuple

import httpx2
from standardwebhooks import Webhook

from roundtable.domain.errors import InvalidInputError, SetupError
from roundtable.domain.text import excerpt, fingerprint
from roundtable.tools.protocol import ToolError
from roundtable.tools.web import pinned
from roundtable.tools.web.guard import PrivateAddressError, checked_addresses

SECRET_VARIABLE = "ROUNDTABLE_WEBHOOK_SECRET"
_SECRET_BYTES = 24
_HOW = f'Make one with: export {SECRET_VARIABLE}="whsec_$(openssl rand -base64 32)"'

TIMEOUT_SECONDS = 15.0

_PRIVATE = "it is at a private or local address. Allow that with --allow-webhook-host, or `webhook_hosts`"


class Signer:
    """Signs by the Standard Webhooks convention, once for each secret, so that one can be replaced."""

    def __init__(self, secrets: str | None) -> None:
        given = os.environ.get(SECRET_VARIABLE, "") if secrets is None else secrets
        self._keys = [_key(secret) for secret in given.split()]
        if not self._keys:
            raise SetupError(f"Webhooks need a secret to sign with. {_HOW}")

    def headers(self, message_id: str, body: bytes) -> dict[str, str]:
        now = datetime.now(UTC)
        return {
            "webhook-id": message_id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": " ".join(key.sign(message_id, now, body) for key in self._keys),
        }


def _key(secret: str) -> Webhook:
    """Decode a secret. The library would skip what is not base64, and so take any phrase for a short key."""
    text = secret.removeprefix("whsec_").rstrip("=")
    with suppress(ValueError):
        if len(key := base64.b64decode(text + "=" * (-len(text) % 4), validate=True)) >= _SECRET_BYTES:
            return Webhook(key)
    raise SetupError(f"A webhook secret is whsec_ and at least {_SECRET_BYTES} random bytes in base64. {_HOW}")


class Failure(NamedTuple):
    reason: str
    retry_after: float = 0


class Endpoint:
    def __init__(self, url: str, signer: Signer, allow_hosts: Sequence[str]) -> None:
        self._url = _parsed(url)
        self.host = pinned.host_of(self._url)
        self.id = fingerprint(str(self._url))
        self._signer = signer
        self._allow_hosts = allow_hosts

    async def check(self) -> None:
        """Refuse now what every try would refuse. A host that is not found may be back later."""
        with suppress(ToolError, TimeoutError):
            try:
                await asyncio.wait_for(checked_addresses(self.host, self._allow_hosts), TIMEOUT_SECONDS)
            except PrivateAddressError:
                raise InvalidInputError(f"The webhook at {self.host} is refused: {_PRIVATE}.") from None

    async def post(self, transport: httpx2.AsyncHTTPTransport, message_id: str, body: bytes) -> Failure | None:
        """Send one webhook, and return the failure if there is one. The reply's body is never read."""
        headers = {"Content-Type": "application/json", **self._signer.headers(message_id, body)}
        try:
            async with (
                asyncio.timeout(TIMEOUT_SECONDS),
                aclosing(await pinned.send(transport, self._url, self._allow_hosts, headers, body)) as response,
            ):
                return None if response.is_success else _refusal(response)
        except TimeoutError:
            return Failure(f"it gave no answer in {TIMEOUT_SECONDS:g} s")
        except PrivateAddressError:
            return Failure(_PRIVATE)
        except (ToolError, httpx2.HTTPError, OSError) as error:
            return Failure(excerpt(str(error), 200).rstrip(".") or type(error).__name__)


def endpoints(urls: Iterable[str], secret: str | None, allow_hosts: Iterable[str]) -> list[Endpoint]:
    if not (urls := list(urls)):
        return []
    signer = Signer(secret)
    allowed = list(allow_hosts)
    return list({endpoint.id: endpoint for endpoint in (Endpoint(url, signer, allowed) for url in urls)}.values())


def _parsed(text: str) -> httpx2.URL:
    with suppress(httpx2.InvalidURL, UnicodeError, TypeError, ToolError):
        if "%" not in pinned.host_of(url := httpx2.URL(text)):  # What no name can hold has been percent-encoded.
            return url
    raise InvalidInputError("A webhook needs a valid http:// or https:// URL, with no login in it.")


def _refusal(response: httpx2.Response) -> Failure:
    note = ", and redirects are not followed" if response.is_redirect else ""
    asked = response.headers.get("Retry-After", "")
    return Failure(f"it answered {response.status_code}{note}", float(asked) if asked.isdecimal() else 0)
