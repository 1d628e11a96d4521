# For `promtool test rules`. Each case lists every alert that fires, so a rule that fires wrongly fails it too.
rule_files: [../monitoring/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: nothing is scraped
    promql_expr_test:
      - expr: &firing sum without (alertstate, severity) (ALERTS{alertstate="firing"})
        eval_time: 6m
        exp_samples:
          - {value: 1, labels: '{alertname="GitfnRouterDown"}'}
          - {value: 1, labels: '{alertname="GitfnPoolmgrDown"}'}
          - {value: 1, labels: '{alertname="GitfnReconcilerDown"}'}

  - name: passing trouble, old failures and previews wake nobody
    interval: 1m
    input_series:
      - &router {series: gitfn_requests_waiting, values: 0x1500}
      - &poolmgr {series: gitfn_cold_start_duration_seconds_count, values: 0x1500}
      - &reconciler {series: gitfn_push_to_live_seconds_count, values: 0x1500}
      - {series: 'gitfn_repository_state{namespace="shop", repository="main", state="Rejected"}', values: 0x30 1x10 0x20}
      - {series: 'gitfn_requests_total{namespace="shop", function="cart", code="200"}', values: 0+1000x60}
      - {series: 'gitfn_requests_total{namespace="shop", function="cart", code="500"}', values: 0+10x60}
      - {series: 'gitfn_requests_total{namespace="shop", function="cart", code="404"}', values: 0+500x60}
      - {series: 'gitfn_requests_total{namespace="shop", function="cart@try", code="500"}', values: 0+10x60}
      - {series: 'gitfn_requests_total{code="502"}', values: 0+10x60}
      - {series: 'gitfn_function_failing{namespace="shop", function="cart@try"}', values: 1x60}
      - {series: 'gitfn_queue_backlog{namespace="shop", trigger="orders"}', values: 9000-10x60}
      - {series: 'gitfn_certificate_expiry_timestamp_seconds{name="shop.example"}', values: 2592000x60}
      - {series: 'gitfn_instances_lost_total{namespace="shop", function="cart"}', values: 1x35 2x25}
      - {series: 'gitfn_timer_runs_total{namespace="shop", trigger="nightly", result="Succeeded"}', values: 0+1x60}
      - {series: 'gitfn_timer_runs_total{namespace="shop", trigger="nightly", result="Failed"}', values: 1x20 stale _x8 1x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 41m, exp_samples: []}

  - name: Repositories
    interval: 1m
    input_series:
      - *router
      - *poolmgr
      - *reconciler
      - {series: 'gitfn_repository_state{namespace="a", repository="main", state="Rejected"}', values: 1x1500}
      - {series: 'gitfn_repository_state{namespace="b", repository="main", state="Held"}', values: 1x1500}
      - {series: 'gitfn_repository_state{namespace="c", repository="main", state="Pending"}', values: 1x1500}
      - {series: 'gitfn_repository_state{namespace="d", repository="main", state="Unreachable"}', values: 1x1500}
      - {series: 'gitfn_repository_state{namespace="e", repository="main", state="Suspended"}', values: 1x1500}
    promql_expr_test:
      - expr: *firing
        eval_time: 24h1m
        exp_samples:
          - {value: 1, labels: '{alertname="GitfnCommitRejected", namespace="a", repository="main"}'}
          - {value: 1, labels: '{alertname="GitfnCommitHeld", namespace="b", repository="main"}'}
          - {value: 1, labels: '{alertname="GitfnCommitStuck", namespace="c", repository="main"}'}
          - {value: 1, labels: '{alertname="GitfnSourceUnreachable", namespace="d", repository="main"}'}
          - {value: 1, labels: '{alertname="GitfnRepositorySuspended", namespace="e", repository="main"}'}

  - name: functions, and the first failure of each kind of trigger
    interval: 1m
    input_series:
      - *router
      - *poolmgr
      - *reconciler
      - {series: 'gitfn_requests_total{namespace="shop", function="cart", code="200", pod="a"}', values: 0+70x60}
      - {series: 'gitfn_requests_total{namespace="shop", function="cart", code="502", pod="b"}', values: 0+20x60}
      - {series: 'gitfn_requests_total{namespace="shop", function="cart", code="429", pod="b"}', values: 0+10x60}
      - {series: 'gitfn_function_failing{namespace="shop", function="pay"}', values: 1x60}
      - {series: 'gitfn_instances_lost_total{namespace="shop", function="pay"}', values: 0+1x60}
      - {series: 'gitfn_cold_start_duration_seconds_bucket{le="2.048"}', values: 0+1x60}
      - {series: 'gitfn_cold_start_duration_seconds_bucket{le="4.096"}', values: 0+2x60}
      - {series: 'gitfn_cold_start_duration_seconds_bucket{le="+Inf"}', values: 0+2x60}
      - {series: 'gitfn_queue_backlog{namespace="shop", trigger="orders"}', values: 2000+10x60}
      - {series: 'gitfn_certificate_expiry_timestamp_seconds{name="shop.example"}', values: 86400x60}
      - {series: gitfn_access_log_dropped_total, values: 0+5x60}
      - {series: 'gitfn_trigger_failing{namespace="shop", kind="MessageQueueTrigger", trigger="orders"}', values: 1x60}
      - {series: 'gitfn_timer_runs_total{namespace="shop", trigger="nightly", result="Failed"}', values: _x35 1x25}
      - {series: 'gitfn_timer_runs_total{namespace="shop", trigger="hourly", result="Missed"}', values: 1x35 2x25}
      - {series: 'gitfn_queue_messages_total{namespace="shop", trigger="orders", result="Failed"}', values: _x35 1x25}
      - {series: 'gitfn_watch_events_total{namespace="shop", trigger="audit", result="Failed"}', values: _x35 1x25}
      - {series: 'gitfn_failed_work{namespace="shop", function="hook"}', values: 3x60}
      - {series: 'gitfn_failed_work{namespace="shop", function="hook@preview"}', values: 3x60}
      - {series: 'gitfn_work_room_full{namespace="shop", function="hook"}', values: 1x60}
      - {series: 'gitfn_work_room_full{namespace="shop", function="cart"}', values: 0x60}
    promql_expr_test:
      - expr: *firing
        eval_time: 40m
        exp_samples:
          - {value: 1, labels: '{alertname="GitfnFunctionErrors", namespace="shop", function="cart"}'}
          - {value: 1, labels: '{alertname="GitfnFunctionThrottled", namespace="shop", function="cart"}'}
          - {value: 1, labels: '{alertname="GitfnFunctionCannotStart", namespace="shop", function="pay"}'}
          - {value: 1, labels: '{alertname="GitfnFunctionCrashing", namespace="shop", function="pay"}'}
          - {value: 1, labels: '{alertname="GitfnColdStartsSlow"}'}
          - {value: 1, labels: '{alertname="GitfnQueueFallsBehind", namespace="shop", trigger="orders"}'}
          - {value: 1, labels: '{alertname="GitfnCertificateEnding", name="shop.example"}'}
          - {value: 1, labels: '{alertname="GitfnAccessLogDropping"}'}
          - {value: 1, labels: '{alertname="GitfnTriggerFailing", namespace="shop", kind="MessageQueueTrigger", trigger="orders"}'}
          - {value: 1, labels: '{alertname="GitfnTimerFailed", namespace="shop", trigger="nightly", result="Failed"}'}
          - {value: 1, labels: '{alertname="GitfnTimerFailed", namespace="shop", trigger="hourly", result="Missed"}'}
          - {value: 1, labels: '{alertname="GitfnMessagesFailed", namespace="shop", trigger="orders", result="Failed"}'}
          - {value: 1, labels: '{alertname="GitfnWatchEventsDropped", namespace="shop", trigger="audit"}'}
          - {value: 1, labels: '{alertname="GitfnFailedWork", namespace="shop", function="hook"}'}
          - {value: 1, labels: '{alertname="GitfnWorkRefused", namespace="shop", function="hook"}'}
    alert_rule_test:
      - alertname: GitfnFunctionErrors
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: shop, function: cart}
            exp_annotations:
              summary: shop/cart fails 20% of its requests
              description: See `gitfn logs cart`. If a commit brought it, run `gitfn rollback`.
