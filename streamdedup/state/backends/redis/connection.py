"""The base class of Redis connections: pipelining, failover retries and error translation."""

import contextlib
import logging
import ssl
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, TypeVar

import redis
import tenacity
from redis import exceptions
from redis.sentinel import MasterNotFoundError

from streamdedup.core.errors import SettingError, StateError, StreamdedupError, UnavailableError

Command = tuple[Any, ...]
T = TypeVar("T")

_REPLICA_WAIT_TIMEOUT_MS = 2000
_FAILOVER_TIMEOUT_SECONDS = 60  # twice Sentinel's default down-after-milliseconds
_MIN_BACKOFF_SECONDS, _MAX_BACKOFF_SECONDS, _WARNING_DELAY_SECONDS = 0.01, 0.25, 2.0
_KEYS_PER_SCAN = 10_000
_CONNECTION_ERRORS = (redis.ConnectionError, redis.TimeoutError, redis.InvalidResponse)
_TOPOLOGY_ERRORS = (exceptions.ClusterDownError, exceptions.TryAgainError, redis.ReadOnlyError)
_WRITE_REJECTION_PREFIXES = ("BUSY", "MISCONF", "NOREPLICAS")
# WAIT's errors on a server that has become a replica before the command, or during it.
_DEMOTION_PREFIXES = ("WAIT cannot be used with", "UNBLOCKED")

_logger = logging.getLogger(__name__)


class RedisConnection(ABC):
    """A connection to a deployment. Commands may be delivered twice, so must be idempotent."""

    supports_failover = False  # whether a replica can replace a failed primary
    is_sharded = False  # whether the keys are distributed over several primaries

    def __init__(self, name: str, replica_count: int) -> None:
        self.name, self.replica_count = name, replica_count

    def execute_command(self, *command: Any) -> Any:
        return self.execute_pipeline([command])[0]

    def execute_transaction(self, commands: Sequence[Command]) -> Any:
        """Execute `commands` atomically with MULTI and EXEC, and return the last reply."""
        replies = self.execute_pipeline([("MULTI",), *commands, ("EXEC",)])[-1]
        with self._translate_errors():
            return check_replies(replies)[-1]

    def execute_pipeline(
        self,
        commands: Sequence[Command],
        wait_for_replicas: bool = False,
        wait_for_failover: bool = True,
    ) -> list[Any]:
        """Execute `commands` and return their replies. Raise a `StreamdedupError` on failure.

        With `wait_for_replicas`, block until `replica_count` replicas have acknowledged every write
        up to the last one in `commands`. With `wait_for_failover`, retry connection and topology
        errors for `_FAILOVER_TIMEOUT_SECONDS` if the deployment supports failover.
        """
        execute = partial(
            self._execute_once, commands, wait_for_replicas and self.replica_count > 0
        )
        return self._run_operation(execute, wait_for_failover)

    def scan_keys(self, pattern: str) -> Iterator[str]:
        """Yield the keys that match the glob `pattern` and have string values."""
        cursor, options = None, ("MATCH", pattern, "COUNT", _KEYS_PER_SCAN, "TYPE", "string")
        while cursor != 0:
            cursor, keys = self.execute_command("SCAN", cursor or 0, *options)
            yield from (key.decode(errors="replace") for key in keys)

    def check_wait_command(self) -> None:
        """Raise `SettingError` if `replica_count` is nonzero and WAIT is unsupported."""
        if self.replica_count:
            # Too few replicas is an outage, which only matters to a later write.
            with contextlib.suppress(UnavailableError), self._translate_errors():
                [reply] = self._send_pipeline(self._get_primary_client(), [("WAIT", 0, 1)], False)
                self._check_wait_reply(reply)

    @abstractmethod
    def fetch_server_info(self) -> list[dict[str, Any]]:
        """Return the INFO reply of each primary."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _get_primary_client(self) -> Any:
        """Return the redis-py client of any one primary."""

    @abstractmethod
    def _execute_once(self, commands: Sequence[Command], wait_for_replicas: bool) -> list[Any]: ...

    def _run_operation(self, operation: Callable[[], T], wait_for_failover: bool = True) -> T:
        """Call `operation` with errors translated. Only a failure pays for setting up retries."""
        start_time = time.monotonic()
        try:
            return operation()
        except redis.RedisError as error:
            if not (wait_for_failover and self._is_failover_error(error)):
                raise self._translate_error(error) from None
        return self._retry_operation(operation, start_time)

    def _retry_operation(self, operation: Callable[[], T], start_time: float) -> T:
        """Retry with exponential backoff, until `_FAILOVER_TIMEOUT_SECONDS` after `start_time`."""
        has_warned = False

        def warn_if_slow(_: tenacity.RetryCallState) -> None:
            nonlocal has_warned
            if not has_warned and time.monotonic() - start_time > _WARNING_DELAY_SECONDS:
                has_warned = True
                _logger.warning("Waiting for a failover or a resharding of %s.", self.name)

        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(self._is_failover_error),
            wait=tenacity.wait_exponential(_MIN_BACKOFF_SECONDS, _MAX_BACKOFF_SECONDS),
            stop=tenacity.stop_after_delay(
                start_time + _FAILOVER_TIMEOUT_SECONDS - time.monotonic()
            ),
            before=warn_if_slow,
            reraise=True,
        )
        with self._translate_errors():
            return retrying(operation)

    def _is_failover_error(self, error: BaseException) -> bool:
        return (
            self.supports_failover
            and isinstance(error, _CONNECTION_ERRORS + _TOPOLOGY_ERRORS)
            and isinstance(self._translate_error(error), UnavailableError)
        )

    def _send_pipeline(
        self, client: Any, commands: Sequence[Command], wait_for_replicas: bool
    ) -> list[Any]:
        """Send `commands` to `client` in one round trip. Command errors are returned as replies."""
        pipeline = client.pipeline(transaction=False)  # at maxmemory, Redis rejects transactions
        for command in commands:
            pipeline.execute_command(*command)
        if not wait_for_replicas:
            return list(pipeline.execute(raise_on_error=False))
        # WAIT covers the last write on its connection, and therefore every earlier write.
        pipeline.wait(self.replica_count, _REPLICA_WAIT_TIMEOUT_MS)
        *replies, acknowledged_count = pipeline.execute(raise_on_error=False)
        self._check_wait_reply(acknowledged_count)
        if acknowledged_count < self.replica_count:
            raise UnavailableError(
                f"only {acknowledged_count} of {self.replica_count} replicas of {self.name} "
                "are up to date: start the others, or lower replicas"
            )
        return list(replies)

    def _check_wait_reply(self, reply: int | redis.RedisError) -> None:
        if not isinstance(reply, redis.RedisError):
            return
        if str(reply).startswith(_DEMOTION_PREFIXES):
            raise redis.ReadOnlyError(str(reply))
        is_denied = isinstance(reply, exceptions.NoPermissionError)
        if is_denied or isinstance(self._translate_error(reply), UnavailableError):
            raise reply
        raise SettingError(
            f"replicas is {self.replica_count}, but {self.name} does not support the WAIT command "
            f"({str(reply).strip()}): enable WAIT on the server, or set replicas to 0"
        )

    @contextlib.contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except redis.RedisError as error:
            raise self._translate_error(error) from None

    def _translate_error(self, error: redis.RedisError) -> StreamdedupError:
        name, cause = self.name, str(error)
        if isinstance(error, redis.AuthenticationError):
            return StateError(f"{name} refused access: check the user and password")
        if isinstance(error, exceptions.NoPermissionError):
            return StateError(f"{name} refused access ({cause}): grant it to this user")
        if isinstance(error.__context__, ssl.SSLCertVerificationError):
            return StateError(
                f"cannot trust {name} ({error.__context__.verify_message}): set the CA "
                "certificate with ?ssl_ca_certs= in the URL, and check the host name"
            )
        if isinstance(error.__context__, ssl.SSLError) and "ALERT" in cause:
            return StateError(
                f"{name} refused the TLS connection ({error.__context__.reason}): "
                "check ssl_certfile and ssl_keyfile in the URL"
            )
        if isinstance(error, MasterNotFoundError):  # its message may contain the password
            return UnavailableError(
                f"cannot find {name}: check that the sentinels are running and monitor that "
                "primary name, and check sentinel-password and any certificates"
            )
        if isinstance(error, _CONNECTION_ERRORS):
            return UnavailableError(
                f"cannot reach {name} ({cause}): start it, or set state to its URL, "
                "with rediss:// and any certificates if it uses TLS"
            )
        if isinstance(error, redis.OutOfMemoryError):
            return UnavailableError(
                f"{name} is full: raise its maxmemory, or reduce the window with "
                "streamdedup set-window"
            )
        if isinstance(error, _TOPOLOGY_ERRORS) or cause.startswith(_WRITE_REJECTION_PREFIXES):
            return UnavailableError(f"{name} rejects writes ({cause}): see its log")
        return StateError(f"{name} refused a command ({cause}): check the state URL and namespace")


def check_replies(replies: list[Any]) -> list[Any]:
    """Return `replies`, or raise the first reply that is an exception."""
    for reply in replies:
        if isinstance(reply, Exception):
            raise reply
    return replies
