"""Builds kafka-python's configuration: brokers, TLS, SASL and the user's `kafka_option`."""

import ssl
from typing import Any, Literal, get_args

import msgspec
from kafka import KafkaConsumer, KafkaProducer

from streamdedup.core.errors import SettingError
from streamdedup.settings import Settings, make_unknown_name_error
from streamdedup.settings.secrets import read_secret

_CONNECT_TIMEOUT_MS = 5000

_DEFAULTS = KafkaConsumer.DEFAULT_CONFIG | KafkaProducer.DEFAULT_CONFIG
# Types that cannot be inferred from the default value. The client treats an unknown security
# protocol as plain text.
_OPTION_TYPES = {
    "receive_buffer_bytes": int,
    "send_buffer_bytes": int,
    "compression_type": Literal["gzip", "snappy", "lz4", "zstd"],
    "security_protocol": Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"],
    "sasl_mechanism": Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "GSSAPI", "AWS_MSK_IAM"],
    "client_dns_lookup": Literal["use_all_dns_ips", "resolve_canonical_bootstrap_servers_only"],
}
# Each of these has a dedicated setting, is required for exactly-once delivery, or takes a Python
# object.
_RESERVED_OPTIONS = {
    "bootstrap_servers", "group_id", "session_timeout_ms", "ssl_cafile", "ssl_certfile",
    "ssl_keyfile", "sasl_plain_username", "sasl_plain_password",
    "acks", "allow_auto_create_topics", "auto_offset_reset", "enable_auto_commit",
    "enable_idempotence", "isolation_level", "max_request_size", "retries", "transactional_id",
    "default_offset_commit_callback", "kafka_client", "key_deserializer", "key_serializer",
    "metric_reporters", "partition_assignment_strategy", "partitioner", "sasl_oauth_token_provider",
    "selector", "socket_options", "ssl_context", "value_deserializer", "value_serializer",
}  # fmt: skip


def build_client_options(client_class: Any, settings: Settings, **overrides: Any) -> dict[str, Any]:
    """Return the keyword arguments for `client_class`.

    `overrides` take precedence over the connection settings, and the `kafka_option` entries that
    the class accepts take precedence over both. Raises `SettingError` for an invalid setting.
    """
    user_options = dict(map(_parse_option, settings.kafka_option))
    has_certificate = settings.kafka_ca_file or settings.kafka_cert_file or settings.kafka_key_file
    implies_tls = (
        bool(has_certificate or settings.kafka_user) and "kafka_tls" not in settings.explicit_names
    )
    protocol = "SSL" if settings.kafka_tls or implies_tls else "PLAINTEXT"
    options = {
        "bootstrap_servers": _parse_brokers(settings),
        "client_id": "streamdedup",
        "bootstrap_timeout_ms": _CONNECT_TIMEOUT_MS,
        "reconnect_backoff_max_ms": 1000,
        "security_protocol": f"SASL_{protocol}" if settings.kafka_user else protocol,
        **_build_sasl_options(settings),
        **overrides,
        **{
            name: value
            for name, value in user_options.items()
            if name in client_class.DEFAULT_CONFIG
        },
    }
    if options["security_protocol"].endswith("SSL"):
        options["ssl_context"] = _build_ssl_context(settings, user_options)
    return options


def _parse_brokers(settings: Settings) -> list[str]:
    brokers = [broker.strip() for broker in settings.brokers.split(",")]
    for broker in brokers:
        host, _, port = broker.rpartition(":")
        if "/" in broker or "@" in broker or not host or not port.isdecimal() or int(port) > 65535:
            raise SettingError("brokers must be host:port pairs, separated by commas")
    return brokers


def _build_sasl_options(settings: Settings) -> dict[str, str]:
    password = read_secret("kafka-password", settings.kafka_password, settings.kafka_password_file)
    if bool(password) != bool(settings.kafka_user):
        raise SettingError("set both kafka-user and kafka-password (or its file), or neither")
    credentials = {"sasl_plain_username": settings.kafka_user, "sasl_plain_password": password}
    return credentials | {"sasl_mechanism": settings.kafka_sasl} if password else {}


def _build_ssl_context(settings: Settings, user_options: dict[str, Any]) -> ssl.SSLContext:
    """Load the TLS files once, and raise `SettingError` if one is invalid.

    The client would read them on every connection, and treat an invalid file as an outage.
    """
    context, setting_names = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), "kafka-ca-file"
    context.check_hostname = user_options.get("ssl_check_hostname", True)
    try:
        if settings.kafka_ca_file:
            context.load_verify_locations(settings.kafka_ca_file)
        else:
            context.load_default_certs()
        setting_names = "kafka-cert-file and kafka-key-file"
        if settings.kafka_cert_file or settings.kafka_key_file:
            key_file, password = (
                settings.kafka_key_file or None,
                user_options.get("ssl_password", ""),
            )
            context.load_cert_chain(settings.kafka_cert_file, key_file, password)
        setting_names = "ssl_crlfile or ssl_ciphers"
        if "ssl_crlfile" in user_options:
            context.load_verify_locations(user_options["ssl_crlfile"])
            context.verify_flags |= ssl.VERIFY_CRL_CHECK_LEAF
        if "ssl_ciphers" in user_options:
            context.set_ciphers(user_options["ssl_ciphers"])
    except OSError as error:
        raise SettingError(
            f"cannot use {setting_names} ({error.strerror}): use PEM files, "
            "and for an encrypted key, kafka-option ssl_password"
        ) from None
    return context


def _parse_option(option: str) -> tuple[str, Any]:
    """Parse `name=value`. Error messages omit the value, which may be a secret."""
    name, separator, value = option.partition("=")
    name = name.strip().replace(".", "_").replace("-", "_")
    if not separator:
        raise SettingError("write each kafka-option as name=value")
    if name not in _DEFAULTS:
        raise make_unknown_name_error(
            name, _DEFAULTS.keys() - _RESERVED_OPTIONS, " in kafka-option"
        )
    if name in _RESERVED_OPTIONS:
        raise SettingError(
            f"kafka-option {name} is set by streamdedup: remove it, and see --help for settings"
        )
    option_type: Any = _OPTION_TYPES.get(
        name, str if _DEFAULTS[name] is None else type(_DEFAULTS[name])
    )
    try:
        return name, msgspec.convert(value, option_type, strict=False)
    except msgspec.ValidationError:
        expected = " or ".join(get_args(option_type)) or f"of type {option_type.__name__}"
        raise SettingError(f"kafka-option {name} must be {expected}") from None
