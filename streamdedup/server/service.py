"""A long-lived detector with background maintenance."""

import logging
import threading

from streamdedup.api.detector import Detector
from streamdedup.core.documents import DocumentBatch
from streamdedup.core.errors import StreamdedupError, UnavailableError
from streamdedup.engine.warmup import warm_up_kernels
from streamdedup.settings import Settings

_MAINTENANCE_INTERVAL_SECONDS = 0.25
_WARM_UP_TEXT = "The café has 2 rooms."

_log = logging.getLogger(__name__)


class Service(Detector):
    """A detector whose background thread reads other processes' writes and advances the window."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(**settings.get_values(settings.explicit_names))
        self.last_error: StreamdedupError | None = None  # from maintenance or a request
        self._stop_event = threading.Event()
        self._maintenance_thread = threading.Thread(
            target=self._run_maintenance_loop, name="streamdedup-maintenance", daemon=True
        )
        self._maintenance_thread.start()

    @property
    def has_failed(self) -> bool:
        """Whether the error is permanent: the state is corrupt or has lost writes."""
        return self.last_error is not None and not isinstance(self.last_error, UnavailableError)

    def warm_up(self) -> None:
        """Load the kernels and data that the settings need, so that no request waits for them."""
        warm_up_kernels(self.settings)
        self._engine.check_batch(
            self._engine.analyze_batch(DocumentBatch([_WARM_UP_TEXT.encode()], id=["sample"]))
        )

    def close(self) -> None:
        self._stop_event.set()
        self._maintenance_thread.join()
        super().close()

    def _run_maintenance_loop(self) -> None:
        while not self._stop_event.wait(_MAINTENANCE_INTERVAL_SECONDS) and not self.has_failed:
            try:
                self._engine.refresh_head()
                self._engine.run_maintenance()
            except StreamdedupError as error:
                if self.last_error is None and isinstance(error, UnavailableError):
                    _log.warning("Responding with 503 until the state is reachable: %s", error)
                self.last_error = error
            else:
                if isinstance(self.last_error, UnavailableError):
                    _log.info("The state is reachable again.")
                    self.last_error = None
