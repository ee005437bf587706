# Prometheus rules for /metrics, scraped as the job `chartlens` with a token of the role monitor.
groups:
  - name: chartlens
    rules:
      - alert: ChartlensDown
        expr: up{job="chartlens"} == 0
        for: 5m
        annotations: {summary: The API or its database does not answer.}
      - alert: ChartlensQueueStalled
        expr: chartlens_queue_stalled_seconds > 900
        annotations: {summary: Notes are waiting and none has finished for 15 minutes.}
      - alert: ChartlensNightMissed
        expr: chartlens_schedule_overdue_seconds > 900
        annotations: {summary: "A slot of {{ $labels.cohort }} has no run."}
      - alert: ChartlensRunNotWhole
        expr: chartlens_last_run_state{state!="done"} == 1
        annotations: {summary: "The last run of {{ $labels.cohort }} is {{ $labels.state }}."}
      - alert: ChartlensRecordsUnsealed
        expr: chartlens_unsealed_seconds > 300
        annotations: {summary: Audit records have awaited their seal for five minutes.}
      - alert: ChartlensDrift
        expr: chartlens_drifted_batches > 0
        annotations: {summary: A batch of the last day departs from the validation.}
