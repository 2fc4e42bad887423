"""Asking a server, as one user, until it answers. A repeat does nothing twice."""

from collections.abc import AsyncGenerator, Mapping
from dataclasses import dataclass
from typing import Any, Generic
from urllib.parse import quote

import httpx2
from pydantic import BaseModel

from roundtable.client import wire
from roundtable.client.connection import Backoff, Connection
from roundtable.client.problems import PASSING, M, bad_response, error_of, parsed, retry_after
from roundtable.domain import inputs, limits
from roundtable.domain.access import Principal
from roundtable.domain.errors import ForbiddenError, RoundtableError

# For a server that has never answered. Its address is more likely wrong than it is restarting.
FIRST_CONTACT_SECONDS = 2.0

_NEVER_SENT = (httpx2.ConnectError, httpx2.ConnectTimeout)


class _Me(Principal, frozen=True, extra="ignore"):
    pass


class _Page(BaseModel, Generic[M]):
    items: list[M]
    next: str | None = None


@dataclass(frozen=True, slots=True)
class Api:
    connection: Connection
    user_id: str | None = None

    def acting_for(self, user_id: str | None) -> "Api":
        return self if user_id is None else Api(self.connection, inputs.text("user_id", user_id))

    async def is_own_tenant(self, tenant_id: str | None) -> bool:
        return tenant_id is None or inputs.text("tenant_id", tenant_id) == (await self.get(_Me, "me")).tenant_id

    async def require_tenant(self, tenant_id: str | None) -> None:
        if not await self.is_own_tenant(tenant_id):
            raise ForbiddenError("A key works only in its own tenant. Use a key of that one.")

    async def able_to_see(self, user_id: str | None) -> "Api":
        """The caller that can list a user's runs. An operator can as it is, and a service only by acting for them."""
        if user_id is None or self.user_id is not None:
            return self
        me = await self.get(_Me, "me")
        return self.acting_for(user_id) if me.may("users:act") and not me.oversees else self

    async def get(self, model: type[M], path: str) -> M:
        return parsed(model, (await self.send("GET", path)).content)

    async def post(self, model: type[M], path: str, fields: Mapping[str, Any] = {}, key: str | None = None) -> M:
        headers = {"Idempotency-Key": wire.idempotency_key(key)}
        return parsed(model, (await self.send("POST", path, json=wire.body(fields), headers=headers)).content)

    async def each(
        self, model: type[M], path: str, params: Mapping[str, Any] = {}, most: int | None = None
    ) -> AsyncGenerator[M]:
        """The items of a list, through all its pages."""
        params = wire.body(params)
        while most != 0:
            size = {} if most is None else {"limit": min(most, limits.HTTP_PAGE)}
            response = await self.send("GET", path, params=params | size)
            page = parsed(_Page[model], response.content)  # type: ignore[valid-type]
            for item in page.items:
                yield item
            if page.next is None:
                return
            params["after"] = page.next
            most = most and max(0, most - len(page.items))

    async def all(self, model: type[M], path: str, params: Mapping[str, Any] = {}, most: int | None = None) -> list[M]:
        return [item async for item in self.each(model, path, params, most)]

    async def send(
        self,
        method: str,
        path: str,
        *,
        headers: Mapping[str, str] = {},
        repeatable: bool = True,
        stream: bool = False,
        backoff: Backoff | None = None,
        **content: Any,
    ) -> httpx2.Response:
        """Send a request until it succeeds. What is not `repeatable` is sent again only if it cannot have been done."""
        connection = self.connection
        backoff = backoff or Backoff(connection.retry_seconds)
        headers = {**headers, "On-Behalf-Of": quote(self.user_id, safe="")} if self.user_id else headers
        while True:
            try:
                response = await self._once(method, path, stream, headers=headers, **content)
            except httpx2.TransportError as error:
                connection.check_open()
                never_sent = isinstance(error, _NEVER_SENT)
                within = FIRST_CONTACT_SECONDS if never_sent and not connection.has_answered else None
                if not ((repeatable or never_sent) and await backoff.wait(within=within)):
                    raise self._unreachable(error, may_be_done=method != "GET" and not never_sent) from None
                continue
            except (httpx2.RequestError, httpx2.InvalidURL) as error:
                raise bad_response(type(error).__name__) from None
            connection.has_answered = True
            if response.is_success:
                return response
            may_pass = response.status_code in (PASSING if repeatable else (429,))
            if not (may_pass and await backoff.wait(at_least=retry_after(response))):
                raise error_of(response, connection.url, connection.secret)

    async def _once(self, method: str, path: str, stream: bool, **request: Any) -> httpx2.Response:
        http = self.connection.http
        response = await http.send(http.build_request(method, path, **request), stream=stream)
        if not response.is_success:
            try:
                await response.aread()
            finally:
                await response.aclose()
        return response

    def _unreachable(self, error: httpx2.TransportError, *, may_be_done: bool) -> RoundtableError:
        # A protocol error quotes what was sent or received.
        is_quoting = isinstance(error, httpx2.ProtocolError)
        cause = ("" if is_quoting else str(error).rstrip(".")) or type(error).__name__
        advice = "It may have done what was asked." if may_be_done else "Is `roundtable serve` running there?"
        return RoundtableError(f"No answer from {self.connection.url} ({cause}). {advice}", code="unreachable")
