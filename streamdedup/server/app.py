"""The HTTP routes, and the mapping of errors to status codes."""

import asyncio
import contextlib
import tempfile
from collections.abc import Awaitable, Callable, Iterator, Mapping
from http import HTTPStatus
from typing import IO, Any

import msgspec
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from streamdedup.core.errors import SettingError, StreamdedupError, UnavailableError
from streamdedup.server import messages, openapi, request_validation
from streamdedup.server.messages import OPERATIONS, Health, Operation, Problem
from streamdedup.server.service import Service

_UNKNOWN_ROUTE_MESSAGE = (
    "unknown route or method: use POST /add, /check or /forget, or GET /openapi.json"
)
# Processing takes about ten times a body's size. So a larger body waits in a temporary file, where
# a slow upload delays no other request, and is processed when no other large one is.
_MAX_SMALL_BODY_BYTES = 256 << 10


def create_app(service: Service) -> Starlette:
    settings = service.settings
    specification = openapi.build_specification(settings)
    large_request_lock = asyncio.Lock()

    def create_endpoint(operation: Operation) -> Callable[[Request], Awaitable[Response]]:
        def process_body(body: IO[bytes]) -> Response:
            body.seek(0)
            return _build_json_response(
                operation.handler(
                    service, messages.decode_body(body.read(), operation.request_type)
                )
            )

        async def handle_operation(request: Request) -> Response:
            request_validation.authorize_request(request, settings)
            with _create_body_buffer() as body:
                await request_validation.receive_body(request, settings.max_request_bytes, body)
                is_large = body.tell() > _MAX_SMALL_BODY_BYTES
                async with large_request_lock if is_large else contextlib.nullcontext():
                    if service.last_error is not None:  # fail fast instead of timing out
                        return _build_error_response(service.last_error)
                    return await run_in_threadpool(process_body, body)

        return handle_operation

    async def handle_openapi(request: Request) -> Response:
        request_validation.authorize_request(request, settings)
        return _build_json_response(specification)

    async def handle_health(request: Request) -> Response:
        request_validation.authorize_request(request, settings, is_public=True)
        if service.last_error is not None:  # the route is public, so omit the state's address
            return _build_error_response(
                UnavailableError("the state is unreachable: see the service's log")
            )
        return _build_json_response(Health())

    async def handle_service_error(_: Request, error: Any) -> Response:
        if not isinstance(error, SettingError | UnavailableError):
            service.last_error = error
        return _build_error_response(error)

    routes = [
        Route(f"/{operation.name}", create_endpoint(operation), methods=["POST"])
        for operation in OPERATIONS
    ]
    routes += [Route("/openapi.json", handle_openapi), Route("/health", handle_health)]
    handlers = {
        HTTPException: _handle_http_error,
        ClientDisconnect: _handle_disconnect,
        StreamdedupError: handle_service_error,
    }
    app = Starlette(routes=routes, exception_handlers=handlers)
    app.router.redirect_slashes = False
    return app


@contextlib.contextmanager
def _create_body_buffer() -> Iterator[IO[bytes]]:
    body = tempfile.SpooledTemporaryFile(_MAX_SMALL_BODY_BYTES)  # noqa: SIM115
    try:
        yield body
    finally:
        with contextlib.suppress(OSError):  # on a full disk, closing repeats the failed write
            body.close()


async def _handle_http_error(_: Request, error: Any) -> Response:
    is_unknown_route = error.status_code in (HTTPStatus.NOT_FOUND, HTTPStatus.METHOD_NOT_ALLOWED)
    problem = Problem(_UNKNOWN_ROUTE_MESSAGE if is_unknown_route else error.detail)
    return _build_json_response(problem, error.status_code, error.headers)


async def _handle_disconnect(_: Request, _error: Any) -> Response:
    return _build_json_response(
        Problem("the body is incomplete: send it again"), HTTPStatus.BAD_REQUEST
    )


def _build_error_response(error: StreamdedupError) -> Response:
    problem = Problem(str(error))
    if isinstance(error, UnavailableError):
        return _build_json_response(problem, HTTPStatus.SERVICE_UNAVAILABLE, {"Retry-After": "1"})
    is_client_error = isinstance(error, SettingError)
    return _build_json_response(
        problem, HTTPStatus.BAD_REQUEST if is_client_error else HTTPStatus.INTERNAL_SERVER_ERROR
    )


def _build_json_response(
    value: Any, status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    headers = {"X-Content-Type-Options": "nosniff", **(headers or {})}
    return Response(msgspec.json.encode(value), status, headers, request_validation.JSON_MEDIA_TYPE)
