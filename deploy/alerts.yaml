# Example Prometheus rules for Foz. Adjust the thresholds to suit your pipelines.
# docs/monitoring.md describes the metrics.
groups:
  - name: foz
    rules:
      - alert: FozDown
        expr: up{job="foz"} == 0 # use the labels that your scrape config sets
        for: 5m
        labels: { severity: page }
        annotations:
          summary: "{{ $labels.instance }} doesn't answer."

      - alert: FozStuck
        expr: foz_stuck > 0
        for: 5m
        labels: { severity: page }
        annotations:
          summary: "{{ $labels.path }} of {{ $labels.instance }} is stuck. Its /ready names the position and the cause."

      - alert: FozMessageWaits
        expr: foz_oldest_unacknowledged_ms > 10 * 60 * 1000
        for: 1m
        labels: { severity: page }
        annotations:
          summary: "{{ $labels.instance }} has held a message for over ten minutes."

      - alert: FozFallsBehind
        expr: sum by (job, topic) (foz_kafka_lag) > 100000 and sum by (job, topic) (delta(foz_kafka_lag[15m])) > 0
        for: 15m
        labels: { severity: ticket }
        annotations:
          summary: "Topic {{ $labels.topic }} grows faster than it is read."

      - alert: FozChangesLag
        expr: foz_cdc_lag_ms > 15 * 60 * 1000
        for: 5m
        labels: { severity: ticket }
        annotations:
          summary: "{{ $labels.instance }} is over 15 minutes behind its database."

      - alert: FozSlotHoldsLog
        expr: foz_cdc_retained_bytes > 10e9
        for: 10m
        labels: { severity: page }
        annotations:
          summary: "PostgreSQL keeps over 10 GB of log for {{ $labels.instance }}."

      - alert: FozDeadLetters
        expr: increase(foz_dead_letters[10m]) > 0
        labels: { severity: ticket }
        annotations:
          summary: "{{ $labels.path }} of {{ $labels.instance }} has written dead letters ({{ $labels.reason }})."
