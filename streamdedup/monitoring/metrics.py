"""Declares every metric. Values are read from `WorkerStats` only during a scrape."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, get_args

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.metrics_core import Metric as Family
from prometheus_client.registry import Collector

from streamdedup.monitoring.worker_stats import Dependency, WorkerStats
from streamdedup.state.format import STATUSES

Samples = dict[tuple[object, ...], float]  # keyed by label values


class Metric(NamedTuple):
    """A metric definition: a counter if `name` ends in `_total`, and otherwise a gauge."""

    name: str
    labels: tuple[str, ...]
    description: str
    read_samples: Callable[[WorkerStats], Samples]


def _read_lease_seconds(stats: WorkerStats) -> Samples:
    pairs = zip(("queuing", "holding"), stats.lease_stopwatches, strict=False)
    return {(phase,): stopwatch.elapsed_seconds for phase, stopwatch in pairs}


def _make_size_reader(field_name: str) -> Callable[[WorkerStats], Samples]:
    return lambda stats: {(): getattr(stats.state_size, field_name)} if stats.state_size else {}


METRICS = [
    Metric("streamdedup_documents_total", ("status",), "Documents whose results are committed.",
           lambda stats: {(status,): getattr(stats.summary, status) for status in STATUSES}),
    Metric("streamdedup_rejections_total", (), "Records sent to the rejected topic.",
           lambda stats: {(): stats.summary.rejected}),
    Metric("streamdedup_revisions_total", (), "Documents that revise an earlier id.",
           lambda stats: {(): stats.summary.revisions}),
    Metric("streamdedup_searches_cut_short_total", (),
           "Documents for which the search limit left candidates unchecked.",
           lambda stats: {(): stats.summary.cut_short}),
    Metric("streamdedup_batches_total", (), "Committed batches.",
           lambda stats: {(): stats.batch_count}),
    Metric("streamdedup_last_commit_timestamp_seconds", (),
           "Unix time of the last batch commit.",
           lambda stats: {(): stats.last_commit_time} if stats.batch_count else {}),
    Metric("streamdedup_lag_records", ("topic", "partition"),
           "Offsets between this worker and a partition's end, as of its last fetch.",
           lambda stats: {partition: float(lag) for partition, lag in stats.lag.items()}),
    Metric("streamdedup_unstarted_partitions", (),
           "Partitions that are assigned to this worker and not yet being read.",
           lambda stats: {(): stats.unstarted_partition_count}),
    Metric("streamdedup_skipped_offsets_total", (),
           "Input offsets that Kafka had deleted, and that skip-lost-input skipped.",
           lambda stats: {(): stats.skipped_offset_count}),
    Metric("streamdedup_stage_seconds_total", ("stage",),
           "Time in each stage of the loop. The fetch stage includes waiting for input.",
           lambda stats: {(stage,): timer.elapsed_seconds
                          for stage, timer in stats.stage_timers.items()}),
    Metric("streamdedup_turn_seconds_total", ("phase",),
           "Time spent queuing for the write lease, and holding it.",
           _read_lease_seconds),
    Metric("streamdedup_state_documents", (), "Documents in the window.",
           _make_size_reader("document_count")),
    Metric("streamdedup_state_terms", (), "Terms that are counted.",
           _make_size_reader("term_count")),
    Metric("streamdedup_state_bytes", (), "Size of the state in its backend.",
           _make_size_reader("size_bytes")),
    Metric("streamdedup_waiting", ("dependency",), "1 while the dependency is unavailable.",
           lambda stats: {(name,): name in stats.unavailable_dependencies
                          for name in get_args(Dependency)}),
    Metric("streamdedup_ready", (), "1 while /readyz answers 200.",
           lambda stats: {(): stats.get_readiness_failure() is None}),
]  # fmt: skip


class WorkerStatsCollector(Collector):
    def __init__(self, stats: WorkerStats) -> None:
        self._stats = stats

    def collect(self) -> Iterator[Family]:
        for name, labels, description, read_samples in METRICS:
            family_class = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
            family = family_class(name, description, labels=labels)
            for label_values, value in read_samples(self._stats).items():
                family.add_metric(list(map(str, label_values)), value)
            yield family
