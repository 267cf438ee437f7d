"""Settings for the Kafka connection and for workers."""

from dataclasses import dataclass
from typing import Annotated, Literal

from msgspec import Meta

from streamdedup.core.errors import SettingError
from streamdedup.settings.declaration import declare_setting

_TOPIC_PATTERN = r"^[A-Za-z0-9._-]{1,249}\Z"
_TopicName = Annotated[str, Meta(pattern=_TOPIC_PATTERN)]


@dataclass(frozen=True, kw_only=True, repr=False)
class KafkaSettings:
    brokers: Annotated[str, declare_setting(
        "Kafka brokers as host:port, separated by commas.", min_length=1
    )] = "localhost:9092"  # fmt: skip
    input_topic: Annotated[tuple[_TopicName, ...], declare_setting(
        "Input topic. A worker accepts this setting more than once.", min_length=1
    )] = ("documents",)  # fmt: skip
    kafka_tls: Annotated[bool, declare_setting(
        "Connect with TLS. A certificate or kafka-user enables it, unless explicitly disabled."
    )] = False  # fmt: skip
    kafka_ca_file: Annotated[str, declare_setting(
        "PEM file of the CA that signed the brokers' certificates, if not the system's."
    )] = ""  # fmt: skip
    kafka_cert_file: Annotated[str, declare_setting("PEM file of this client's certificate.")] = ""
    kafka_key_file: Annotated[str, declare_setting(
        "PEM file of the client's private key, if it is not in kafka-cert-file."
    )] = ""  # fmt: skip
    kafka_sasl: Annotated[Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"], declare_setting(
        "SASL mechanism: PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512."
    )] = "SCRAM-SHA-512"  # fmt: skip
    kafka_user: Annotated[str, declare_setting("SASL user name.")] = ""
    kafka_password: Annotated[str, declare_setting("SASL password.", secret=True)] = ""
    kafka_password_file: Annotated[
        str, declare_setting("File that contains the SASL password.")
    ] = ""
    kafka_option: Annotated[tuple[str, ...], declare_setting(
        "Any other option of kafka-python's clients, as name=value. Repeatable.", secret=True
    )] = ()  # fmt: skip

    @property
    def input_topics(self) -> tuple[str, ...]:
        """The input topics in order, without duplicates."""
        return tuple(dict.fromkeys(self.input_topic))

    @property
    def single_input_topic(self) -> str:
        """The topic to send documents to. Raises `SettingError` if several are configured."""
        if len(self.input_topics) > 1:
            raise SettingError("documents are sent to one topic: set input-topic once")
        return self.input_topics[0]


@dataclass(frozen=True, kw_only=True, repr=False)
class WorkerSettings:
    group: Annotated[str, declare_setting(
        "Consumer group. A new group starts at the earliest offset.", min_length=1
    )] = "streamdedup"  # fmt: skip
    input_format: Annotated[Literal["json", "text"], declare_setting(
        "Format of message values: json for an object, text for plain UTF-8."
    )] = "json"  # fmt: skip
    keywords_topic: Annotated[str, declare_setting("Topic for tags.", pattern=_TOPIC_PATTERN)] = (
        "keywords"
    )
    duplicates_topic: Annotated[
        str, declare_setting("Topic for alerts.", pattern=_TOPIC_PATTERN)
    ] = "duplicates"
    rejected_topic: Annotated[str, declare_setting(
        "Topic for invalid records.", pattern=_TOPIC_PATTERN
    )] = "rejected"  # fmt: skip
    unique_topic: Annotated[str, declare_setting(
        "Topic to which kept messages are forwarded.", pattern=rf"^\Z|{_TOPIC_PATTERN}"
    )] = ""  # fmt: skip
    skip_lost_input: Annotated[bool, declare_setting(
        "Log, count and skip input that Kafka deleted before it was processed, instead of stopping."
    )] = False  # fmt: skip
    rebuild_from: Annotated[str, declare_setting(
        "With --rebuild: path or URL of the previous state, if it is not on the same Redis as "
        "state.", secret=True,
    )] = ""  # fmt: skip
    session_timeout: Annotated[float, declare_setting(
        "Seconds after which an unresponsive worker loses its partitions and open transaction.",
        ge=1, le=300,
    )] = 20  # fmt: skip
    metrics_port: Annotated[int, declare_setting(
        "Port for /metrics, /livez and /readyz; 0 disables them.", ge=0, le=65535
    )] = 0  # fmt: skip
    metrics_host: Annotated[str, declare_setting(
        "Bind address for metrics-port; 0.0.0.0 is all interfaces.", min_length=1
    )] = "127.0.0.1"  # fmt: skip
    log_format: Annotated[Literal["text", "json"], declare_setting(
        "Format of a worker's log: text, or json for one object per line."
    )] = "text"  # fmt: skip
    summary_interval: Annotated[float, declare_setting(
        "Seconds between a worker's one-line summaries; 0 disables them.", ge=0, le=86400
    )] = 60  # fmt: skip
