"""Carries erasures, the window and `seq` from a group's previous state into a rebuilt one."""

import logging
from collections.abc import Iterable

import numpy as np

from streamdedup.connectors.kafka.backlog import get_partition
from streamdedup.connectors.kafka.clients.types import GroupOffset, Partition, Record
from streamdedup.connectors.kafka.messages import get_origin
from streamdedup.connectors.kafka.positions import PositionTracker, parse_offset_metadata
from streamdedup.core.errors import SettingError, StateError
from streamdedup.engine.engine import Engine
from streamdedup.state.predecessor import Predecessor, read_predecessor

_log = logging.getLogger(__name__)


class Carryover:
    """Filters the records of a rebuild by the erasures and the window of the previous state.

    If there is no previous state, it selects every record and logs what cannot be restored.
    """

    def __init__(
        self, engine: Engine, positions: PositionTracker, committed: Iterable[GroupOffset]
    ) -> None:
        self._engine, self._positions = engine, positions
        self._partitions_in_window: set[tuple[str, int]] = set()
        self._erased_count = self._expired_count = 0
        metadata = filter(None, map(parse_offset_metadata, committed))
        identities = {entry_id.identity for entry_id, _ in metadata}
        self._is_same_state = identities == {engine.header.identity}
        self._previous = None
        if not self._is_same_state:
            self._previous = self._read_previous_state(identities - {engine.header.identity})
        if self._previous:
            self._restore_seq_and_window(self._previous)

    def select_records(self, records: list[Record]) -> list[Record]:
        """Return `records` without those that the previous state had erased or expired."""
        if (previous := self._previous) is None:
            return records
        return [record for record in records if self._is_restorable(record, previous)]

    def finish_rebuild(self, restored_count: int) -> None:
        """Store the erasures, for a later rebuild, and log what could not be restored."""
        if (previous := self._previous) is None:
            if self._is_same_state and restored_count:
                _log.warning(
                    "Not restored: any forget or change of window among the lost writes. "
                    "Repeat those commands."
                )
            return
        self._engine.store_tombstones(previous.erased_origins)
        _log.info(
            "Left out %s forgotten and %s expired records of %s.",
            f"{self._erased_count:,}", f"{self._expired_count:,}", previous.name,
        )  # fmt: skip
        seqs = self._engine.find_stored_seqs(previous.live_origins)
        if missing_count := int(np.count_nonzero(seqs == 0)):
            _log.warning(
                "Not restored: %s of the %s documents of %s. They did not come from the input "
                "topics, are no longer on them, or are rejected or expired by the new settings.",
                f"{missing_count:,}", f"{len(seqs):,}", previous.name,
            )  # fmt: skip
        if restored_count and self._engine.get_head().window.seconds:
            _log.warning("Not restored: arrival times. The window counts from now.")

    def _read_previous_state(self, identities: set[str]) -> Predecessor | None:
        settings, cause = self._engine.settings, "was not found"
        try:
            previous = read_predecessor(settings, identities)
        except StateError as error:  # corruption is one of the reasons to rebuild
            if settings.rebuild_from:
                raise
            previous, cause = None, f"cannot be read ({error})"
        if previous is None and settings.rebuild_from:
            raise SettingError(
                f"rebuild-from does not have the state that group {settings.group} committed its "
                "offsets with: correct or omit it"
            )
        if previous is None:
            _log.warning(
                "The previous state of group %s %s, so its erasures, window and seq are not "
                "restored: forgotten ids come back, the window is %s, and seq continues at %d. "
                "If it still exists, stop now and rebuild into a new state with --rebuild-from.",
                settings.group, cause, self._engine.get_head().window,
                self._engine.get_head().next_seq,
            )  # fmt: skip
        return previous

    def _restore_seq_and_window(self, previous: Predecessor) -> None:
        engine = self._engine
        is_explicit = "window" in engine.settings.explicit_names
        window = engine.get_head().window if is_explicit else previous.head.window
        if engine.start_at_seq(previous.head.next_seq, window):
            _log.info(
                "Continuing %s at seq %d, with window %s.",
                previous.name, previous.head.next_seq, window,
            )  # fmt: skip
        elif engine.get_head().window_start_seq < previous.head.next_seq:  # not a resumed rebuild
            _log.warning(
                "Not restored: the seq and window of %s, because the new state is not empty.",
                previous.name,
            )

    def _is_restorable(self, record: Record, previous: Predecessor) -> bool:
        if record.value is None:
            return True  # a tombstone
        origin, partition = get_origin(record), get_partition(record)
        if origin in previous.erased_origins:
            self._erased_count += 1
            return False
        if not previous.has_expired_documents or partition in self._partitions_in_window:
            return True
        # A partition's records expire in order, and nothing shows which of those were forgotten.
        source = previous.head.sources.get(self._positions.get_source_name(Partition(*partition)))
        index = previous.live_origins.searchsorted(np.uint64(origin))
        is_live = origin in previous.live_origins[index : index + 1].tolist()
        if is_live or source is None or record.offset >= source.position:
            self._partitions_in_window.add(partition)
            return True
        self._expired_count += 1
        return False
