# promtool test rules docker/prometheus/tests/*.yml
rule_files: [../rules/recording.yml, ../rules/alerts.yml]
evaluation_interval: 1m
group_eval_order: [calclip, calclip-day, calclip-trust, calclip-serving]
tests:
  - name: nothing is served
    interval: 1m
    input_series:
      - {series: 'up{job="any", instance="one"}', values: 0x9}
    promql_expr_test:
      - eval_time: 4m
        expr: &firing 'group by (alertname) (ALERTS{alertstate="firing"})'
        exp_samples: []
      - eval_time: 5m
        expr: *firing
        exp_samples: [{labels: '{alertname="CalclipDown"}', value: 1}]

  - name: a replica that used to answer is down
    interval: 1m
    input_series:
      - &served {series: 'calclip_model_info{model="pets", version="v1", run="a", classes="fixed"}', values: 1x200}
      - {series: 'up{job="any", instance="one"}', values: 1 0x9}
      - {series: 'calclip_queued_images{job="any", instance="one"}', values: 0 stale}
    promql_expr_test:
      - eval_time: 2m
        expr: *firing
        exp_samples: []
      - eval_time: 3m
        expr: *firing
        exp_samples: [{labels: '{alertname="CalclipReplicaDown"}', value: 1}]

  - name: another program's target is none of ours
    interval: 1m
    input_series:
      - *served
      - {series: 'up{job="any", instance="one"}', values: 1 0x9}
    promql_expr_test:
      - eval_time: 5m
        expr: *firing
        exp_samples: []

  - name: failures of the service alert
    interval: 1m
    input_series:
      - *served
      - {series: 'calclip_errors_total{reason="inference_failed"}', values: 0+2x9}
    promql_expr_test:
      - eval_time: 5m
        expr: *firing
        exp_samples: [{labels: '{alertname="CalclipFailing"}', value: 1}]

  - name: callers' mistakes do not
    interval: 1m
    input_series:
      - *served
      - {series: 'calclip_errors_total{reason="invalid_image"}', values: 0+99x9}
    promql_expr_test:
      - eval_time: 5m
        expr: *firing
        exp_samples: []

  - name: lasting overload alerts
    interval: 1m
    input_series:
      - *served
      - {series: 'calclip_errors_total{reason="overloaded"}', values: 0+10x9}
      - {series: 'calclip_requests_total{route="/classify"}', values: 0+100x9}
    promql_expr_test:
      - eval_time: 3m
        expr: *firing
        exp_samples: []
      - eval_time: 7m
        expr: *firing
        exp_samples: [{labels: '{alertname="CalclipOverloaded"}', value: 1}]

  - name: an adapter folder does not load
    interval: 1m
    input_series:
      - *served
      - {series: 'calclip_damaged_adapters{job="any", instance="one"}', values: 0 1x9}
    promql_expr_test:
      - eval_time: 2m
        expr: *firing
        exp_samples: []
      - eval_time: 3m
        expr: *firing
        exp_samples: [{labels: '{alertname="CalclipAdapterDamaged"}', value: 1}]

  - name: the adapters folder is lost, and comes back
    interval: 1m
    input_series:
      - *served
      - {series: 'calclip_adapters_folder_lost{job="any", instance="one"}', values: 0 1x3 0x4}
    promql_expr_test:
      - eval_time: 2m
        expr: *firing
        exp_samples: []
      - eval_time: 3m
        expr: *firing
        exp_samples: [{labels: '{alertname="CalclipAdaptersFolderLost"}', value: 1}]
      - eval_time: 6m
        expr: *firing
        exp_samples: []

  - name: labels that trickle in over hours are judged together
    interval: 1m
    input_series:
      - *served
      - {series: 'calclip_feedback_total{model="pets", version="v1", run="a", default="true", bin="14"}', values: 0+2x120}
      - {series: 'calclip_feedback_correct_total{model="pets", version="v1", run="a", default="true", bin="14"}', values: 0+1x120}
      - {series: 'calclip_feedback_confidence_total{model="pets", version="v1", run="a", default="true", bin="14"}', values: 0+1.8x120}
    promql_expr_test:
      - eval_time: 90m
        expr: *firing
        exp_samples: []
      - eval_time: 110m
        expr: *firing
        exp_samples: [{labels: '{alertname="CalclipMiscalibrated"}', value: 1}]
