"""A browser's login, as a cookie that scripts cannot read."""

from fastapi import Request, Response

from roundtable.domain.access import NewKey
from roundtable.runtime.keys import LOGIN_SECONDS
from roundtable.server.callers import cookie_name


def root_of(request: Request) -> str:
    """Where the application is mounted, with a slash at its end."""
    return f"{request.scope.get('root_path', '').rstrip('/')}/"


def set_login(response: Response, request: Request, login: NewKey | None) -> None:
    response.set_cookie(
        cookie_name(request),
        login.key if login else "",
        max_age=LOGIN_SECONDS if login else 0,
        path=root_of(request),
        secure=request.url.scheme == "https",
        httponly=True,
        samesite="lax",
    )
