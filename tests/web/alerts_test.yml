# For `promtool test rules`: each alert is silent while all is well, and fires on its fault.
rule_files: [../../deploy/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="geventpush"}', values: 1x9 0x50}
    promql_expr_test:
      - {eval_time: 9m, expr: ALERTS, exp_samples: []}
      - {eval_time: 30m, expr: 'count(ALERTS{alertname="GeventpushAllDown", alertstate="firing"})', exp_samples: [{value: 1}]}
  - interval: 1m
    input_series:
      - {series: 'up{job="geventpush"}', values: 1x60}
      - {series: 'up{job="geventpush", instance="b"}', values: 1x9 0x50}
    promql_expr_test:
      - {eval_time: 9m, expr: ALERTS, exp_samples: []}
      - {eval_time: 30m, expr: 'count(ALERTS{alertname="GeventpushDaemonDown", alertstate="firing"})', exp_samples: [{value: 1}]}
  - interval: 1m
    input_series:
      - {series: 'up{job="geventpush"}', values: 1x60}
      - {series: 'geventpush_dependency_up{dependency="redis"}', values: 1x9 0x50}
    promql_expr_test:
      - {eval_time: 9m, expr: ALERTS, exp_samples: []}
      - {eval_time: 30m, expr: 'count(ALERTS{alertname="GeventpushDependencyDown", alertstate="firing"})', exp_samples: [{value: 1}]}
  - interval: 1m
    input_series:
      - {series: 'up{job="geventpush"}', values: 1x60}
      - {series: 'geventpush_runs_stalled{app="shop"}', values: 0x9 1x50}
    promql_expr_test:
      - {eval_time: 9m, expr: ALERTS, exp_samples: []}
      - {eval_time: 30m, expr: 'count(ALERTS{alertname="GeventpushStalled", alertstate="firing"})', exp_samples: [{value: 1}]}
  - interval: 1m
    input_series:
      - {series: 'up{job="geventpush"}', values: 1x60}
      - {series: 'geventpush_lanes_held{app="shop", provider="apns"}', values: 0x9 1x50}
    promql_expr_test:
      - {eval_time: 9m, expr: ALERTS, exp_samples: []}
      - {eval_time: 30m, expr: 'count(ALERTS{alertname="GeventpushHeld", alertstate="firing"})', exp_samples: [{value: 1}]}
  - interval: 1m
    input_series:
      - {series: 'up{job="geventpush"}', values: 1x60}
      - {series: 'geventpush_provider_backed_off{app="shop", provider="apns"}', values: 0x9 1x50}
    promql_expr_test:
      - {eval_time: 9m, expr: ALERTS, exp_samples: []}
      - {eval_time: 30m, expr: 'count(ALERTS{alertname="GeventpushProviderBackedOff", alertstate="firing"})', exp_samples: [{value: 1}]}
  - interval: 1m
    input_series:
      - {series: 'up{job="geventpush"}', values: 1x60}
      - {series: 'geventpush_queue_age_seconds{kind="campaign"}', values: 900x60}
      - {series: 'geventpush_queue_age_seconds{kind="urgent"}', values: 1x9 40x50}
    promql_expr_test:
      - {eval_time: 9m, expr: ALERTS, exp_samples: []}
      - {eval_time: 30m, expr: 'count(ALERTS{alertname="GeventpushUrgentPushesLate", alertstate="firing"})', exp_samples: [{value: 1}]}
  - interval: 1m
    input_series:
      - {series: 'up{job="geventpush"}', values: 1x60}
      - {series: 'geventpush_devices_total{outcome="accepted"}', values: 0+1000x60}
      - {series: 'geventpush_devices_total{outcome="failed"}', values: 0+10x9 100+200x50}
    promql_expr_test:
      - {eval_time: 9m, expr: ALERTS, exp_samples: []}
      - {eval_time: 30m, expr: 'count(ALERTS{alertname="GeventpushManyFailures", alertstate="firing"})', exp_samples: [{value: 1}]}
  - interval: 1m
    input_series:
      - {series: 'up{job="geventpush"}', values: 1x60}
      - {series: 'geventpush_http_requests_total{route="/healthz", status="503"}', values: 0+1x60}
      - {series: 'geventpush_http_requests_total{route="/v1/pushes", status="429"}', values: 0x9 1+9x50}
    promql_expr_test:
      - {eval_time: 9m, expr: ALERTS, exp_samples: []}
      - {eval_time: 30m, expr: 'count(ALERTS{alertname="GeventpushRefusingRequests", alertstate="firing"})', exp_samples: [{value: 1}]}
  - interval: 1m
    input_series:
      - {series: 'up{job="geventpush"}', values: 1x60}
      - {series: 'geventpush_certificate_expiry_timestamp_seconds{app="shop", provider="apns"}', values: 2592900x60}
    promql_expr_test:
      - {eval_time: 9m, expr: ALERTS, exp_samples: []}
      - {eval_time: 30m, expr: 'count(ALERTS{alertname="GeventpushCertificateExpiring", alertstate="firing"})', exp_samples: [{value: 1}]}
  - interval: 1m
    input_series:
      - {series: 'up{job="geventpush"}', values: 1x60}
      - {series: 'geventpush_export_lag_seconds{app="shop"}', values: 5x9 1000x50}
    promql_expr_test:
      - {eval_time: 9m, expr: ALERTS, exp_samples: []}
      - {eval_time: 30m, expr: 'count(ALERTS{alertname="GeventpushExportBehind", alertstate="firing"})', exp_samples: [{value: 1}]}
  - interval: 1m
    input_series:
      - {series: 'up{job="geventpush"}', values: 1x60}
      - {series: 'geventpush_export_failing{app="shop"}', values: 0x9 1x50}
    promql_expr_test:
      - {eval_time: 9m, expr: ALERTS, exp_samples: []}
      - {eval_time: 30m, expr: 'count(ALERTS{alertname="GeventpushExportBehind", alertstate="firing"})', exp_samples: [{value: 1}]}
