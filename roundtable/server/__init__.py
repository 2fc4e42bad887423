"""The HTTP service. `create_app` makes an ASGI application, to serve by itself or to mount in another."""

from roundtable.domain.access import Principal
from roundtable.domain.errors import missing_extra
from roundtable.server.limits import Limits

try:
    from roundtable.server.app import create_app
except ModuleNotFoundError as error:
    raise missing_extra("server", "The server") from error

__all__ = ["Limits", "Principal", "create_app"]
