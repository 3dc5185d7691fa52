# Alert rules for Prometheus. Scrape every daemon as the job "geventpush":
#
#   rule_files: [alerts.yml]
#   scrape_configs:
#     - job_name: geventpush
#       authorization: {credentials_file: /etc/prometheus/geventpush.key}
#       static_configs: [{targets: ["127.0.0.1:8088"]}]
#
# With `--process`, list each daemon's own port instead: 8089, 8090 and so on.
# Every daemon reports the same queue, so the rules aggregate its gauges with `max`, and counters with `sum`.
groups:
  - name: geventpush
    rules:
      - alert: GeventpushAllDown
        expr: absent(up{job="geventpush"} == 1)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No daemon answers, so nothing is sent. Nobody is lost; start one.

      - alert: GeventpushDaemonDown
        expr: up{job="geventpush"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is dead or hung. Restart it."

      - alert: GeventpushDependencyDown
        expr: min by (dependency, name) (geventpush_dependency_up) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.dependency }} {{ $labels.name }} does not answer. See `dependency.down` in the log."

      - alert: GeventpushStalled
        expr: max by (app) (geventpush_runs_stalled) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Due work of {{ $labels.app }} stands still. See `stall` in the log."

      - alert: GeventpushHeld
        expr: max by (app, provider) (geventpush_lanes_held) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.provider }} refuses the settings of {{ $labels.app }}. `geventpush status` says why."

      - alert: GeventpushProviderBackedOff
        expr: max by (app, provider) (geventpush_provider_backed_off) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.provider }} is down or throttles {{ $labels.app }}. Sending goes on when it is back."

      - alert: GeventpushUrgentPushesLate
        expr: max by (app, provider) (geventpush_queue_age_seconds{kind="urgent"}) > 30
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Urgent pushes of {{ $labels.app }} wait over 30 s for {{ $labels.provider }}."

      - alert: GeventpushManyFailures
        expr: |
          sum by (app, provider) (increase(geventpush_devices_total{outcome=~"failed|expired"}[15m]))
            > 20 + 0.05 * sum by (app, provider) (increase(geventpush_devices_total[15m]))
        labels: {severity: warning}
        annotations:
          summary: "Over 5% of {{ $labels.app }}'s devices fail or expire at {{ $labels.provider }}."

      - alert: GeventpushRefusingRequests
        expr: sum(rate(geventpush_http_requests_total{status=~"429|5..", route!~"/healthz|/readyz"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The API turns callers away. Look at the backlog and at Redis.

      - alert: GeventpushExportBehind
        expr: max by (app) (geventpush_export_lag_seconds) > 900 or max by (app) (geventpush_export_failing) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The export of {{ $labels.app }} lags or fails, and retention will lose its rows in the end. `geventpush status` says why."

      - alert: GeventpushCertificateExpiring
        expr: min by (app, provider) (geventpush_certificate_expiry_timestamp_seconds) - time() < 30 * 86400
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.provider }} certificate of {{ $labels.app }} ends within 30 days. Replace it, then SIGHUP."
