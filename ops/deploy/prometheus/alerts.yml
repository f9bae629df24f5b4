# Alerts for Chancery. alerts_test.yml shows each one firing and staying quiet.
groups:
  - name: chancery
    rules:
      - alert: ChanceryUnreachable
        expr: up{job="chancery"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Prometheus cannot scrape Chancery"
          description: "Check that the gateway runs, and that the key in the scrape configuration is still valid."

      - alert: ChanceryServiceDown
        expr: max by (job, service) (chancery_service_up) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No replica of {{ $labels.service }} answers"
          description: "Accepted work waits for it. Run `chancery status` and read the service's log."

      - alert: ChanceryBusDown
        expr: min by (job, service) (chancery_bus_up) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "A replica of {{ $labels.service }} has lost NATS"
          description: "Check the NATS nodes and the network to them."

      - alert: ChanceryStoreDown
        expr: min by (job, service) (chancery_store_up) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The database of {{ $labels.service }} does not answer"
          description: "Check PostgreSQL, or the disk that holds the SQLite files."

      - alert: ChanceryServiceRestarting
        expr: >-
          count by (job, service) (last_over_time(chancery_process_start_time_seconds[15m]))
          - count by (job, service) (chancery_process_start_time_seconds)
          > 2 * count by (job, service) (chancery_process_start_time_seconds)
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.service }} keeps restarting"
          description: "Its replicas were each replaced more than twice in 15 minutes. Its log has the cause."

      - alert: ChanceryQueueBacklog
        expr: max by (job, queue) (chancery_queue_waiting) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.queue }} queue has had messages waiting for 15 minutes"
          description: "Check that session runs, or raise `limits.concurrent_tasks`."

      - alert: ChanceryQueueNearlyFull
        expr: max by (job, queue) ((chancery_queue_waiting + chancery_queue_in_hand) / chancery_queue_capacity) > 0.8
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The {{ $labels.queue }} queue is over 80% full"
          description: "A full queue refuses new tasks. Slow the senders, or raise `limits.queued_tasks`."

      - alert: ChanceryOutboxStuck
        expr: max by (job, service) (chancery_outbox_due) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.service }} cannot empty its outbox"
          description: "Wake-ups and receipts are late. Its log has the cause."

      - alert: ChanceryNeedsReview
        expr: max by (job, kind) (chancery_waiting_for_person{kind=~"unknown_effect|dead_letter|incident|alarm"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A person must resolve each {{ $labels.kind }}"
          description: "Nothing else will. Open the dashboard."

      - alert: ChanceryLongWait
        expr: max by (job, kind) (chancery_longest_wait_seconds{kind=~"approval|question"}) > 1800
        labels: {severity: info}
        annotations:
          summary: "The oldest {{ $labels.kind }} has waited for half an hour"
          description: "Its task is parked until someone answers or it expires."

      - alert: ChanceryTasksFailing
        expr: >-
          sum by (job) (increase(chancery_tasks_total{status="failed"}[15m])) >= 3
          and sum by (job) (rate(chancery_tasks_total{status="failed"}[15m]))
          / sum by (job) (rate(chancery_tasks_total[15m])) > 0.1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Over 10% of tasks fail"
          description: "`chancery_task_failures_total` has the causes."

      - alert: ChanceryModelFailing
        expr: >-
          sum by (job, model) (rate(chancery_model_calls_total{outcome!~"completed|abandoned"}[10m]))
          / sum by (job, model) (rate(chancery_model_calls_total[10m])) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over 25% of calls to {{ $labels.model }} fail"
          description: "The `outcome` label has the causes."

      - alert: ChancerySpendHigh
        expr: sum by (job) (increase(chancery_model_cost_dollars_total[1h])) > 25
        labels: {severity: warning}
        annotations:
          summary: "Models have cost over $25 in an hour"
          description: "Set this rule's threshold to suit your budget."

      - alert: ChanceryBudgetNearlySpent
        expr: max by (job, scope) (chancery_budget_warnings{scope!="task"}) > 0
        labels: {severity: warning}
        annotations:
          summary: "A budget for the scope {{ $labels.scope }} is 80% spent"
          description: "`chancery budgets` says which. Once it is spent, its tasks fail until it resets."

      - alert: ChanceryHttpErrors
        expr: >-
          sum by (job) (rate(chancery_http_requests_total{status=~"5..", route!="/readyz"}[5m]))
          / sum by (job) (rate(chancery_http_requests_total{route!~"/healthz|/readyz|/metrics"}[5m])) > 0.05
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Over 5% of HTTP requests get a server error"
          description: "The `route` label says which."
