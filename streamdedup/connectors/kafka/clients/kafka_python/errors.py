"""Translates kafka-python's errors."""

import contextlib
from collections.abc import Iterator

from kafka import errors

from streamdedup.connectors.kafka.clients.types import PermanentKafkaError
from streamdedup.core.errors import SettingError, StreamdedupError, UnavailableError
from streamdedup.settings import Settings

# The same request would fail again. The client's own `retriable` is False for fencing and
# rebalancing too, which new clients recover from.
PERMANENT_ERRORS = (
    errors.CorruptRecordError,
    errors.InvalidCommitOffsetSizeError,
    errors.InvalidGroupIdError,
    errors.InvalidRecordError,
    errors.InvalidRequiredAcksError,
    errors.InvalidTimestampError,
    errors.InvalidTopicError,
    errors.InvalidTransactionTimeoutError,
    errors.MessageSizeTooLargeError,
    errors.OffsetMetadataTooLargeError,
    errors.PolicyViolationError,
    errors.RecordListTooLargeError,
    errors.UnsupportedCompressionTypeError,
    errors.UnsupportedForMessageFormatError,
    errors.UnsupportedVersionError,
)


@contextlib.contextmanager
def translate_errors(settings: Settings) -> Iterator[None]:
    """Translate kafka-python errors into `StreamdedupError` subclasses.

    Any error that is not listed here is treated as transient, and becomes `UnavailableError`.
    """
    try:
        yield
    except errors.AuthorizationError as error:
        raise StreamdedupError(
            "Kafka refused access: grant this client "
            f"{_describe_required_permission(error, settings)}"
        ) from None
    except errors.InvalidSessionTimeoutError:
        raise SettingError(
            "session-timeout is out of the broker's range, which by default starts at 6 seconds"
        ) from None
    except errors.InconsistentGroupProtocolError:
        raise SettingError(
            f"another program uses group {settings.group}: set another group"
        ) from None
    except (errors.KafkaConfigurationError, errors.UnsupportedCodecError) as error:
        raise SettingError(f"Kafka client setup failed ({error}): check kafka-option") from None
    except PERMANENT_ERRORS as error:
        raise PermanentKafkaError(
            f"Kafka at {settings.brokers} refused a request, and would refuse a retry ({error}): "
            "correct the configuration of the topic or the broker"
        ) from None
    except (errors.KafkaTimeoutError, errors.KafkaConnectionError):
        raise build_unreachable_error(settings) from None
    except errors.KafkaError as error:
        raise UnavailableError(format_transient_error(error, settings)) from None


def build_unreachable_error(settings: Settings) -> UnavailableError:
    return UnavailableError(
        f"cannot reach Kafka at {settings.brokers}: start it, or set brokers to its address"
    )


def format_transient_error(error: Exception, settings: Settings) -> str:
    return f"Kafka at {settings.brokers} returned an error: {error}"


def _describe_required_permission(error: Exception, settings: Settings) -> str:
    if isinstance(error, errors.GroupAuthorizationFailedError):
        return f"Read on group {settings.group}"
    if isinstance(error, errors.TransactionalIdAuthorizationFailedError):
        return f"Write on the transactional ids that start with {settings.group}-"
    return f"Read on the topics that it reads and Write on the others ({error})"
