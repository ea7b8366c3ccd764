"""Bearer tokens."""

from hmac import compare_digest

from pydantic import SecretStr


def is_token(offered: str, token: SecretStr) -> bool:
    return compare_digest(offered.encode(errors="replace"), token.get_secret_value().encode())


def bears_token(authorization: str | None, token: SecretStr) -> bool:
    scheme, _, offered = (authorization or "").partition(" ")
    return scheme.lower() == "bearer" and is_token(offered.strip(), token)
