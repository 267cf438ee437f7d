"""Authorizes requests and enforces the limits on their bodies.

Without a token, only local programs are served. A browser is one, so a web page could send requests
through it. Such a request has an Origin header or the site's name as its Host, and it cannot be
JSON without a CORS preflight, which the service never approves.
"""

import hashlib
import hmac
import ipaddress
import re
from http import HTTPStatus
from typing import IO

from starlette.exceptions import HTTPException
from starlette.requests import Request

from streamdedup.settings import Settings

JSON_MEDIA_TYPE = "application/json"

_PORT_SUFFIX = re.compile(r":\d*\Z")


def is_loopback(address: str) -> bool:
    try:
        return ipaddress.ip_address(address).is_loopback
    except ValueError:
        return False


def authorize_request(request: Request, settings: Settings, is_public: bool = False) -> None:
    """Raise `HTTPException` unless `request` is authorized. `is_public` waives the token."""
    if not settings.token:
        _validate_local_request(request, settings.host)
    elif not is_public and not _has_token(request, settings.token):
        raise HTTPException(
            HTTPStatus.UNAUTHORIZED,
            "the token is missing or wrong: send the header Authorization: Bearer <token>",
            {"WWW-Authenticate": "Bearer"},
        )


async def receive_body(request: Request, max_bytes: int, body: IO[bytes]) -> None:
    """Write the request's body to `body`. Raise `HTTPException` if it is over `max_bytes`."""
    headers = request.headers
    if request.scope["query_string"]:
        raise HTTPException(
            HTTPStatus.BAD_REQUEST,
            "query parameters are not supported: pass settings to the serve command",
        )
    if headers.get("content-type", "").partition(";")[0].strip().lower() != JSON_MEDIA_TYPE:
        raise HTTPException(
            HTTPStatus.UNSUPPORTED_MEDIA_TYPE,
            f"send JSON, with the header Content-Type: {JSON_MEDIA_TYPE}",
        )
    if headers.get("content-encoding", "identity") != "identity":
        raise HTTPException(
            HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "the body is compressed: send it uncompressed"
        )
    _validate_body_size(int(headers.get("content-length", 0)), max_bytes)
    async for chunk in request.stream():
        _validate_body_size(body.tell() + len(chunk), max_bytes)
        try:
            body.write(chunk)
            body.flush()
        except OSError as error:
            raise HTTPException(
                HTTPStatus.SERVICE_UNAVAILABLE,
                f"the body cannot be buffered in the service's TMPDIR ({error.strerror}): "
                "retry, or send it in parts",
                {"Retry-After": "1"},
            ) from None


def _validate_body_size(size_bytes: int, max_bytes: int) -> None:
    if size_bytes > max_bytes:
        raise HTTPException(
            HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
            f"the request is over {max_bytes:,} bytes: "
            "send it in parts, or raise max-request-bytes",
        )


def _has_token(request: Request, token: str) -> bool:
    scheme, _, credentials = request.headers.get("authorization", "").partition(" ")
    # Digests have a fixed length, so timing does not reveal the token's length either.
    digests = (hashlib.sha256(text.strip().encode()).digest() for text in (credentials, token))
    return hmac.compare_digest(*digests) and scheme.lower() == "bearer"


def _validate_local_request(request: Request, configured_host: str) -> None:
    host = _PORT_SUFFIX.sub("", request.headers.get("host", "")).strip("[]").lower()
    if host not in ("localhost", configured_host.lower()) and not is_loopback(host):
        raise HTTPException(
            HTTPStatus.FORBIDDEN,
            "the Host header is not a loopback host: use localhost, or serve with a token",
        )
    if "origin" in request.headers:
        raise HTTPException(
            HTTPStatus.FORBIDDEN,
            "a request with an Origin header comes from a web page: call from a program instead",
        )
