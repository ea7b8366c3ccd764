"""Who may see the pages and use the API."""

import hmac
import time
from urllib.parse import parse_qs, quote, urlsplit

from pydantic import SecretStr
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from collector.settings.model import Settings, is_loopback
from collector.tokens import bears_token, is_token
from collector.web.visit import Refused

SESSION_SECONDS = 12 * 3600
_COOKIE = "spanjudge_session"


def check_origin(request: Request, settings: Settings) -> None:
    """Refuse what no token could make right."""
    if settings.web.token is None:
        if not is_loopback(settings.host):
            raise Refused("beyond loopback, pages and API are served only with web.token set", 403)
        # Another name for this address is how a foreign page would get to read the answers.
        if not is_loopback(_host_name(request)):
            raise Refused("without web.token, the Host must be localhost or a loopback address", 403)
    if request.method not in ("GET", "HEAD") and _is_cross_site(request):
        raise Refused("a write from another site is refused", 403)


def is_signed_in(request: Request, token: SecretStr | None) -> bool:
    if token is None or bears_token(request.headers.get("authorization"), token):
        return True
    session = request.cookies.get(_COOKIE, "")
    ends = session.partition(".")[0]
    return is_token(session, SecretStr(_session(token, ends))) and int(ends) > time.time()


def sign_in(request: Request, form: bytes, token: SecretStr) -> Response | None:
    """The form is posted to the very link that one came by. None if the token is wrong."""
    if not is_token(parse_qs(form.decode(errors="replace")).get("token", [""])[0].strip(), token):
        return None
    # With two slashes in front it would name another host.
    path, query = "/" + quote(request.scope["path"].lstrip("/")), request.scope["query_string"].decode("latin-1")
    response = RedirectResponse(f"{path}?{query}" if query else path, 303)
    response.set_cookie(
        _COOKIE,
        _session(token, str(int(time.time()) + SESSION_SECONDS)),
        max_age=SESSION_SECONDS,
        httponly=True,
        # Strict would ask again after every link in an alert.
        samesite="lax",
        secure=request.headers.get("origin", "").startswith("https:"),
    )
    return response


async def sign_out(_request: Request) -> Response:
    response = Response(status_code=204)
    response.delete_cookie(_COOKIE, httponly=True)
    return response


def _session(token: SecretStr, ends: str) -> str:
    """Every replica can verify it, it does not give the token away, and it ends when the token changes."""
    signature = hmac.digest(token.get_secret_value().encode(), f"session until {ends}".encode(), "sha256")
    return f"{ends}.{signature.hex()}"


def _host_name(request: Request) -> str:
    host = request.headers.get("host", "")
    try:
        return "" if "@" in host else urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""


def _is_cross_site(request: Request) -> bool:
    """Browsers send Sec-Fetch-Site only to HTTPS and loopback, and Origin with every write. Programs send neither."""
    if site := request.headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    origin = request.headers.get("origin")
    return origin is not None and origin.partition("://")[2] != request.headers.get("host")
