# Each Prometheus job is assumed to be the workers of one group. docs/operations.md has the remedies.
groups:
  - name: streamdedup
    rules:
      - alert: StreamdedupNoWorker
        # The second condition detects a job whose workers have all disappeared.
        expr: >-
          sum by (job) (streamdedup_ready) == 0
          or (count by (job) (last_over_time(streamdedup_ready[1d])) unless count by (job) (streamdedup_ready))
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No worker of {{ $labels.job }} is ready. Read their last log lines.

      - alert: StreamdedupWaiting
        expr: max by (job, dependency) (streamdedup_waiting) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Workers of {{ $labels.job }} are waiting for {{ $labels.dependency }}. Their log gives the cause.

      - alert: StreamdedupPartitionsNotStarted
        expr: sum by (job) (streamdedup_unstarted_partitions) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Partitions of {{ $labels.job }} are assigned and not read. Look for an open transaction on the group's offsets.

      - alert: StreamdedupInputSkipped
        # The second condition detects a worker that skipped before its first scrape.
        expr: >-
          increase(streamdedup_skipped_offsets_total[1h]) > 0
          or (streamdedup_skipped_offsets_total > 0 unless streamdedup_skipped_offsets_total offset 1h)
        labels: {severity: critical}
        annotations:
          summary: Worker {{ $labels.instance }} skipped input that Kafka had deleted. Its log names the offsets.

      - alert: StreamdedupRestarting
        expr: changes(process_start_time_seconds[30m]) > 2 and on (job, instance) last_over_time(streamdedup_ready[30m])
        labels: {severity: warning}
        annotations:
          summary: Worker {{ $labels.instance }} keeps restarting. Check its log and its memory limit.

      - alert: StreamdedupFallingBehind
        expr: >-
          sum by (job) (streamdedup_lag_records) > 50000
          and sum by (job) (streamdedup_lag_records) > sum by (job) (streamdedup_lag_records offset 10m)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The lag of {{ $labels.job }} is {{ $value | humanize }} records and growing. Add workers.

      - alert: StreamdedupRejecting
        expr: >-
          sum by (job) (rate(streamdedup_rejections_total[10m]))
          > 0.05 * sum by (job) (rate(streamdedup_documents_total[10m]))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 5% of the records of {{ $labels.job }} are rejected. The rejected topic has the reasons.

      - alert: StreamdedupSearchesCutShort
        expr: >-
          sum by (job) (rate(streamdedup_searches_cut_short_total[10m]))
          > 0.01 * sum by (job) (rate(streamdedup_documents_total[10m]))
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Many documents of {{ $labels.job }} share a template, so some duplicates may be missed.

      - alert: StreamdedupTurnSaturated
        expr: sum by (job) (rate(streamdedup_turn_seconds_total{phase="holding"}[5m])) > 0.8
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The write lease of {{ $labels.job }} is saturated, so more workers will not add throughput. Split it by scope.
