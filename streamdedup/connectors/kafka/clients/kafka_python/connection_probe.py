"""Opens a single connection to diagnose why Kafka is unreachable.

The clients retry until they time out, whatever the cause, and then report only the timeout.
"""

import re
from typing import Any

from kafka import KafkaAdminClient, errors
from kafka.net.manager import KafkaConnectionManager
from kafka.net.selector import NetworkSelector
from kafka.protocol.metadata import MetadataRequest

from streamdedup.connectors.kafka.clients.kafka_python.config import build_client_options
from streamdedup.connectors.kafka.clients.kafka_python.errors import build_unreachable_error
from streamdedup.core.errors import StreamdedupError, UnavailableError
from streamdedup.settings import Settings

_VERIFY_FAILURE_PATTERN = re.compile(r"certificate verify failed: (.*?)\.? \(")
_TLS_ALERT_PATTERN = re.compile(r"alert ((?:\w+ )*(?:certificate|ca|failure)(?: \w+)*)")


class _ConnectionManager(KafkaConnectionManager):  # type: ignore[misc]
    """Keeps a response that arrives together with a disconnect, such as a login failure.

    The base class discards such a response.
    """

    async def _build_transport(self, *arguments: Any, **options: Any) -> Any:
        transport = await super()._build_transport(*arguments, **options)
        receive = transport._sock_recv

        def receive_response_before_error() -> tuple[bytes, Exception | None]:
            response, error = receive()
            return response, None if response else error

        transport._sock_recv = receive_response_before_error
        return transport


def probe_brokers(settings: Settings) -> None:
    """Return if any broker accepts a connection. Only `UnavailableError` is retriable."""
    options = KafkaAdminClient.DEFAULT_CONFIG | build_client_options(KafkaAdminClient, settings)
    selector, failures = NetworkSelector(**options), []
    manager = _ConnectionManager(selector, **options)

    async def connect_to_broker(broker: Any) -> None:
        timeout_ms = options["bootstrap_timeout_ms"]
        connection = manager.get_connection(broker, timeout_ms, refresh_metadata_on_err=False)
        await manager.wait_for(connection.init_future, timeout_ms)
        # A listener that requires SASL disconnects only at the first real request.
        await manager.wait_for(connection.send_request(MetadataRequest(topics=[])), timeout_ms)

    try:
        for broker in manager.cluster.bootstrap_brokers():
            try:
                manager.run(connect_to_broker, broker.node_id)
                return
            except (errors.KafkaError, OSError, ValueError) as error:
                failures.append(_translate_error(error, settings))
    finally:
        manager.close()
        selector.close()
    raise min(failures, key=lambda failure: isinstance(failure, UnavailableError))


def _translate_error(error: Exception, settings: Settings) -> StreamdedupError:
    cluster_name, cause = f"Kafka at {settings.brokers}", str(error)
    if isinstance(error, errors.SaslAuthenticationFailedError):
        return StreamdedupError(
            f"{cluster_name} refused the login: check kafka-user, kafka-password and kafka-sasl"
        )
    if isinstance(error, errors.UnsupportedSaslMechanismError | errors.IllegalSaslStateError):
        return StreamdedupError(
            f"{cluster_name} does not support {settings.kafka_sasl} on this port: check kafka-sasl"
        )
    if match := _VERIFY_FAILURE_PATTERN.search(cause):
        return StreamdedupError(
            f"cannot trust {cluster_name} ({match[1]}): check kafka-ca-file and the host name"
        )
    if match := _TLS_ALERT_PATTERN.search(cause):
        return StreamdedupError(
            f"{cluster_name} refused the TLS connection ({match[1]}): "
            "check kafka-cert-file and kafka-key-file"
        )
    if re.search("Handshake failed|disconnected|reset|Broken pipe|EOF|frame", cause):
        return UnavailableError(  # a broker that is shutting down also does this
            f"{cluster_name} closed the connection: check that kafka-tls, the certificates and "
            "kafka-user match this port"
        )
    return build_unreachable_error(settings)
