"""Serves /metrics, /livez and /readyz."""

import contextlib
import socket
import threading
from collections.abc import Iterator
from http import HTTPStatus
from http.server import ThreadingHTTPServer

from prometheus_client import CollectorRegistry, MetricsHandler, ProcessCollector

from streamdedup.core.errors import StreamdedupError
from streamdedup.monitoring.metrics import WorkerStatsCollector
from streamdedup.monitoring.worker_stats import WorkerStats


class _MetricsServer(ThreadingHTTPServer):
    def __init__(self, stats: WorkerStats, host: str, port: int) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self.checks = {"/livez": stats.get_liveness_failure, "/readyz": stats.get_readiness_failure}
        registry = CollectorRegistry()
        registry.register(WorkerStatsCollector(stats))
        ProcessCollector(registry=registry)
        super().__init__((host, port), _RequestHandler.factory(registry))


class _RequestHandler(MetricsHandler):
    server: _MetricsServer
    timeout = 10  # socket timeout, in seconds

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):  # a client disconnect needs no traceback
            super().handle()

    def do_GET(self) -> None:  # noqa: N802
        path = self.path.partition("?")[0]
        if path == "/metrics":
            super().do_GET()
        elif check := self.server.checks.get(path):
            failure_reason = check()
            self._send_text(
                HTTPStatus.SERVICE_UNAVAILABLE if failure_reason else HTTPStatus.OK, failure_reason
            )
        else:
            self._send_text(HTTPStatus.NOT_FOUND, "see /metrics, /livez or /readyz")

    def _send_text(self, status: HTTPStatus, text: str | None) -> None:
        self.send_response(status)
        self.send_header("Content-Type", "text/plain")
        self.end_headers()
        self.wfile.write(f"{text or 'ok'}\n".encode())


@contextlib.contextmanager
def serve_endpoints(stats: WorkerStats, host: str, port: int) -> Iterator[None]:
    try:
        server = _MetricsServer(stats, host, port)
    except (OSError, TypeError) as error:
        raise StreamdedupError(
            f"cannot serve metrics on {host}:{port} ({getattr(error, 'strerror', error)}): "
            "change metrics-port or metrics-host"
        ) from None
    with server:
        threading.Thread(target=server.serve_forever, name="metrics", daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()
