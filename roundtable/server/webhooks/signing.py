"""The headers of the Standard Webhooks convention."""

import base64
import os
from contextlib import suppress
from datetime import UTC, datetime

from standardwebhooks import Webhook

from roundtable.domain.errors import SetupError

SECRET_VARIABLE = "ROUNDTABLE_WEBHOOK_SECRET"
_SECRET_BYTES = 24
_HOW = f'Make one with: export {SECRET_VARIABLE}="whsec_$(openssl rand -base64 32)"'


class Signer:
    """Several secrets, with spaces between them, give several signatures. That is how one is replaced."""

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
    """The library would skip what is not base64, and so take any phrase for a short key."""
    text = secret.removeprefix("whsec_").rstrip("=")
    with suppress(ValueError):
        if len(key := base64.b64decode(text + "=" * (-len(text) % 4), validate=True)) >= _SECRET_BYTES:
            return Webhook(key)
    raise SetupError(f"A webhook secret is whsec_ and at least {_SECRET_BYTES} random bytes in base64. {_HOW}")
