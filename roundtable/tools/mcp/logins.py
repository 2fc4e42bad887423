"""OAuth logins that begin in one process and may end in another, days later."""

import asyncio
import os
import time
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import parse_qs

from mcp.client.oauth import (
    AuthorizationFailedError,
    Challenge,
    Discovery,
    FileOAuthStore,
    OAuthApp,
    OAuthSteps,
    PendingAuthorization,
    RegisteredClient,
    StepContext,
    StoreKey,
)

from roundtable.domain.text import fingerprint
from roundtable.tools.mcp.environment import logins_folder
from roundtable.tools.mcp.questions import web_address
from roundtable.tools.protocol import Answers, InputRequest, ToolError

REQUEST_ID = "login"
# How long an authorisation address works, and how long it is handed out before a new one is made.
VALID_SECONDS = 30 * 24 * 3600
OFFERED_SECONDS = 3600

# We do not listen here, as the browser may be on another machine. PKCE makes the code useless to others.
_REDIRECT = "http://127.0.0.1:47183/roundtable/{issuer_hash}"
_SESSION = "roundtable"
_OFFER = StoreKey(kind="offered_address")


class Login:
    """One user's login to one server. Its secrets are in one file that only this account can read."""

    def __init__(self, name: str, url: str, user: str) -> None:
        self._name = name
        self._lock = asyncio.Lock()
        identity = fingerprint([user, url])
        self._store = _Store(logins_folder() / identity)
        app = OAuthApp("Roundtable", store=self._store, redirect_uri=_REDIRECT, steps=_LongLivedSteps())
        self.auth = app.auth(url, user_id=identity)

    async def request(self, challenge: Challenge | None, answers: Answers | None) -> InputRequest:
        """What to ask of the person. Everyone who needs this login now gets the same address."""
        async with self._lock:
            while not (address := await self._store.get(_OFFER)):
                started = await self.auth.start_authorization(challenge, session_id=_SESSION)
                await self._store.compare_and_set(_OFFER, None, web_address(started.url), OFFERED_SECONDS)
        message = (
            f"Log in to the MCP server '{self._name}' in your browser. It will end at a page that does not "
            "load, at 127.0.0.1. Paste the whole address of that page."
        )
        if answers and REQUEST_ID in answers.by_id:
            message = f"The address that you gave is wrong or used up. {message}"
        return InputRequest(REQUEST_ID, message, url=address, needs_text=True)

    async def finish(self, answers: Answers | None) -> bool:
        """Whether the answers hold an address that completes a login, or did so before."""
        if not (answer := answers and answers.by_id.get(REQUEST_ID)):
            return False
        if not answer.accepted:
            raise ToolError(f"The login to the MCP server '{self._name}' was declined.")
        pasted = (answer.text or "").strip()
        async with self._lock:
            # An address is good for one attempt, however that ends.
            if (offered := await self._store.get(_OFFER)) and _state(offered) == _state(pasted):
                await self._store.compare_and_set(_OFFER, offered, None, None)
            try:
                await self.auth.finish_authorization(pasted, session_id=_SESSION)
            except AuthorizationFailedError:
                return False
        return True


class _LongLivedSteps(OAuthSteps):
    """Keeps a login open for days. The SDK allows half an hour, but a paused run may wait much longer."""

    async def start_authorization(
        self,
        ctx: StepContext,
        discovery: Discovery,
        client: RegisteredClient,
        scopes: Sequence[str],
        /,
        **params: str | None,
    ) -> PendingAuthorization:
        pending = await super().start_authorization(ctx, discovery, client, scopes, **params)
        return pending.model_copy(update={"expires_at": time.time() + VALID_SECONDS})


class _Store(FileOAuthStore):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder, encryption_key=None)
        self._folder = folder

    async def get(self, key: StoreKey) -> str | None:
        # A server that asks for no login leaves no file, and works where none can be written.
        return await super().get(key) if os.access(self._folder, os.F_OK) else None

    async def compare_and_set(self, key: StoreKey, expected: str | None, value: str | None, ttl: int | None) -> bool:
        ttl = VALID_SECONDS if key.kind == "pending_authorization" else ttl
        return await super().compare_and_set(key, expected, value, ttl)


def _state(address: str) -> list[str] | None:
    return parse_qs(address.partition("?")[2].partition("#")[0]).get("state")
