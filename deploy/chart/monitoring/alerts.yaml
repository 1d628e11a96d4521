# Prometheus rules for gitfn; see docs/observability.md.
#
# A counter's series is born at 1, which increase() does not see. So a rule that must
# notice the first failure also looks for a series that was not there before.
groups:
  - name: gitfn-deployments
    rules:
      - alert: GitfnCommitRejected
        expr: max by (namespace, repository) (gitfn_repository_state{state="Rejected"}) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The latest commit of {{ $labels.namespace }}/{{ $labels.repository }} is rejected
          description: The last good commit serves on. `gitfn status` lists the problems; push a fix.
      - alert: GitfnCommitHeld
        expr: max by (namespace, repository) (gitfn_repository_state{state="Held"}) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The latest commit of {{ $labels.namespace }}/{{ $labels.repository }} is held
          description: It would remove most functions. If that is meant, run `gitfn approve`.
      - alert: GitfnCommitStuck
        expr: max by (namespace, repository) (gitfn_repository_state{state="Pending"}) == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.namespace }}/{{ $labels.repository }} has been Pending for an hour'
          description: '`gitfn status` says what it waits for, such as a build, storage, or requests for a canary.'
      - alert: GitfnSourceUnreachable
        expr: max by (namespace, repository) (gitfn_repository_state{state="Unreachable"}) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The source of {{ $labels.namespace }}/{{ $labels.repository }} cannot be fetched
          description: No push is seen, and the live commit serves on. `gitfn status` has the error; check the URL and the credentials.
      - alert: GitfnRepositorySuspended
        expr: max by (namespace, repository) (gitfn_repository_state{state="Suspended"}) == 1
        for: 24h
        labels: {severity: info}
        annotations:
          summary: '{{ $labels.namespace }}/{{ $labels.repository }} has been suspended for a day'
          description: A rollback leaves it so. No push goes live until `gitfn resume`.

  # A preview's functions and triggers have "@" in their names, and wake nobody.
  - name: gitfn-functions
    rules:
      - alert: GitfnFunctionErrors
        expr: |
          sum by (namespace, function) (rate(gitfn_requests_total{function!~"|.*@.*", code=~"5.."}[5m]))
            / sum by (namespace, function) (rate(gitfn_requests_total[5m])) > 0.05
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.namespace }}/{{ $labels.function }} fails {{ $value | humanizePercentage }} of its requests'
          description: See `gitfn logs {{ $labels.function }}`. If a commit brought it, run `gitfn rollback`.
      - alert: GitfnFunctionThrottled
        expr: |
          sum by (namespace, function) (rate(gitfn_requests_total{function!~"|.*@.*", code="429"}[5m]))
            / sum by (namespace, function) (rate(gitfn_requests_total[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.namespace }}/{{ $labels.function }} answers {{ $value | humanizePercentage }} of its requests with 429'
          description: If its instances are all busy, raise maxInstances or requestsPerInstance. Otherwise callers have reached a route's rateLimit.
      - alert: GitfnFunctionCannotStart
        expr: max by (namespace, function) (gitfn_function_failing{function!~".*@.*"}) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.namespace }}/{{ $labels.function }} gets no new instance'
          description: '`kubectl describe function {{ $labels.function }}` has the cause, such as a missing Secret.'
      - alert: GitfnFunctionCrashing
        expr: sum by (namespace, function) (increase(gitfn_instances_lost_total{function!~".*@.*"}[15m])) > 3
        labels: {severity: warning}
        annotations:
          summary: Instances of {{ $labels.namespace }}/{{ $labels.function }} keep dying
          description: '`gitfn logs {{ $labels.function }}` says how each ended, such as out of memory.'
      - alert: GitfnColdStartsSlow
        expr: histogram_quantile(0.9, sum by (le) (rate(gitfn_cold_start_duration_seconds_bucket[15m]))) > 2
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: One cold start in ten takes over {{ $value | humanizeDuration }}
          description: A trace shows the slow step. If it is the claim, raise the Environment's poolSize; else set minInstances.

  - name: gitfn-triggers
    rules:
      - alert: GitfnTriggerFailing
        expr: max by (namespace, kind, trigger) (gitfn_trigger_failing) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.trigger }} does not work'
          description: '`kubectl describe {{ $labels.kind }} {{ $labels.trigger }}` has the cause.'
      - alert: GitfnTimerFailed
        expr: |
          sum by (namespace, trigger, result) (
            increase(gitfn_timer_runs_total{trigger!~".*@.*", result!="Succeeded"}[15m]) > 0
            or gitfn_timer_runs_total{trigger!~".*@.*", result!="Succeeded"} > 0 unless last_over_time(gitfn_timer_runs_total[1h] offset 15m))
        labels: {severity: warning}
        annotations:
          summary: 'A run of the timer {{ $labels.namespace }}/{{ $labels.trigger }}: {{ $labels.result }}'
          description: Its status has the last runs. `gitfn timer run {{ $labels.trigger }}` runs it now.
      - alert: GitfnMessagesFailed
        expr: |
          sum by (namespace, trigger, result) (
            increase(gitfn_queue_messages_total{trigger!~".*@.*", result!="Succeeded"}[15m]) > 0
            or gitfn_queue_messages_total{trigger!~".*@.*", result!="Succeeded"} > 0 unless last_over_time(gitfn_queue_messages_total[1h] offset 15m))
        labels: {severity: warning}
        annotations:
          summary: 'Messages of {{ $labels.namespace }}/{{ $labels.trigger }}: {{ $labels.result }}'
          description: Their retries are used up. They are in the error topic, or else in `gitfn failed list`.
      - alert: GitfnQueueFallsBehind
        expr: |
          max by (namespace, trigger) (gitfn_queue_backlog{trigger!~".*@.*"}) > 1000
            and max by (namespace, trigger) (deriv(gitfn_queue_backlog[10m])) >= 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.namespace }}/{{ $labels.trigger }} has {{ $value | humanize }} messages waiting, and does not catch up'
          description: Its function is too slow or fails. See its log, and its maxInstances.
      - alert: GitfnWatchEventsDropped
        expr: |
          sum by (namespace, trigger) (
            increase(gitfn_watch_events_total{trigger!~".*@.*", result="Failed"}[15m]) > 0
            or gitfn_watch_events_total{trigger!~".*@.*", result="Failed"} > 0 unless last_over_time(gitfn_watch_events_total[1h] offset 15m))
        labels: {severity: warning}
        annotations:
          summary: The watch {{ $labels.namespace }}/{{ $labels.trigger }} has given up on events
          description: Its function failed them after the last retry. See the function's log, and `gitfn failed list`.
      - alert: GitfnFailedWork
        expr: max by (namespace, function) (gitfn_failed_work{function!~".*@.*"}) > 0
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.namespace }}/{{ $labels.function }} has failed work: {{ $value | humanize }}'
          description: It is kept until you retry or drop it. See `gitfn failed list --function {{ $labels.function }}`.
      - alert: GitfnWorkRefused
        expr: max by (namespace, function) (gitfn_work_room_full{function!~".*@.*"}) > 0
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.namespace }}/{{ $labels.function }} has no room for more work'
          description: Its asynchronous calls get 503. Let it catch up, and retry or drop its failed work.

  # The metrics in absent() are there while their part works, and on no standby.
  - name: gitfn-parts
    rules:
      - alert: GitfnRouterDown
        expr: absent(gitfn_requests_waiting)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No router of gitfn is running
          description: No function can be called. If one is running, Prometheus does not reach it.
      - alert: GitfnPoolmgrDown
        expr: absent(gitfn_cold_start_duration_seconds_count)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No poolmgr of gitfn leads
          description: Warm functions serve, but nothing starts or scales. See its log.
      - alert: GitfnReconcilerDown
        expr: absent(gitfn_push_to_live_seconds_count)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: No reconciler of gitfn leads
          description: What is live serves, but no push is deployed. See its log.
      - alert: GitfnMetricsWithheld
        expr: max(gitfn_metrics_withheld) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Prometheus scrapes gitfn without its token
          description: It gets no series of a Repository, function or trigger, so their alerts cannot fire. Send the token of `gitfn token --metrics`.
      - alert: GitfnCertificateEnding
        expr: max by (name) (gitfn_certificate_expiry_timestamp_seconds) - time() < 7 * 86400
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The certificate of {{ $labels.name }} is missing, or ends within a week
          description: The log of `gitfn up` says why it gets no new one. Check the name's DNS record, and that ports 80 and 443 are open.
      - alert: GitfnAccessLogDropping
        expr: sum(rate(gitfn_access_log_dropped_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The access log is losing lines
          description: Its disk is full, or its reader is too slow. Requests are not affected.
