"""Binds the socket, opens the state, and serves until a signal or a fatal error."""

import contextlib
import gc
import logging
import socket
from collections.abc import Iterator

import uvicorn

from streamdedup.core.errors import SettingError, StreamdedupError
from streamdedup.server.app import create_app
from streamdedup.server.request_validation import is_loopback
from streamdedup.server.service import Service
from streamdedup.settings import Settings

_SHUTDOWN_TIMEOUT_SECONDS = 8  # below Docker's 10 seconds between SIGTERM and SIGKILL

_log = logging.getLogger(__name__)


class Server(uvicorn.Server):
    """A uvicorn server that shuts down if the state fails permanently."""

    def __init__(self, service: Service) -> None:
        config = uvicorn.Config(
            create_app(service),
            lifespan="off",
            ws="none",
            proxy_headers=False,
            server_header=False,
            log_config=None,
            access_log=False,
            timeout_graceful_shutdown=_SHUTDOWN_TIMEOUT_SECONDS,
        )
        super().__init__(config)
        self._service = service

    async def on_tick(self, counter: int) -> bool:
        return await super().on_tick(counter) or self._service.has_failed


def run_server(settings: Settings) -> None:
    with bind_socket(settings) as listener, Service(settings) as service:
        service.warm_up()
        server = Server(service)
        gc.freeze()  # otherwise a full collection would delay a request
        listener.listen()
        _log.info("Serving on %s", get_url(listener))
        if settings.state is None:
            _log.info("With no --state, documents are stored only until the service stops.")
        with contextlib.suppress(KeyboardInterrupt):  # uvicorn re-raises the signal after shutdown
            server.run([listener])
        if service.last_error is not None and service.has_failed:
            raise service.last_error


@contextlib.contextmanager
def bind_socket(settings: Settings) -> Iterator[socket.socket]:
    """Bind the configured address without listening, so connections are refused until ready.

    Raises `SettingError` for an invalid host, or for a non-loopback host without a token.
    """
    host, port = settings.host, settings.port
    try:
        # asyncio disables Nagle's algorithm only on a socket with an explicit protocol.
        family, socket_type, protocol, _, address = socket.getaddrinfo(
            host.strip("[]"), port, type=socket.SOCK_STREAM
        )[0]
    except (OSError, UnicodeError):
        raise SettingError(f"host cannot be {host!r}: use a local address") from None
    if not settings.token and not is_loopback(str(address[0])):
        raise SettingError(
            f"on {host}, other machines could read and change the state: set STREAMDEDUP_TOKEN to "
            "a long random string, or omit host"
        )
    with contextlib.ExitStack() as stack:
        try:
            listener = stack.enter_context(socket.socket(family, socket_type, protocol))
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            listener.bind(address)
        except OSError as error:
            raise StreamdedupError(
                f"cannot serve on {host}:{port} ({error.strerror}): choose another host or port"
            ) from None
        yield listener


def get_url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
