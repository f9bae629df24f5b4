# Run with `promtool test rules alerts_test.yml`. Samples are a minute apart.
rule_files:
  - alerts.yml

tests:
  - name: ChanceryUnreachable fires
    interval: 1m
    input_series:
      - {series: 'up{job="chancery"}', values: 0x60}
    alert_rule_test:
      - alertname: ChanceryUnreachable
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: chancery, severity: critical}
            exp_annotations:
              summary: "Prometheus cannot scrape Chancery"
              description: "Check that the gateway runs, and that the key in the scrape configuration is still valid."
  - name: ChanceryUnreachable stays quiet
    interval: 1m
    input_series:
      - {series: 'up{job="chancery"}', values: 1x28 0 1x30}
    alert_rule_test: [{alertname: ChanceryUnreachable, eval_time: 30m}]

  - name: ChanceryServiceDown fires
    interval: 1m
    input_series:
      - {series: 'chancery_service_up{job="chancery",service="llm"}', values: 0x60}
      - {series: 'chancery_service_up{job="chancery",service="tools"}', values: 1x60}
    alert_rule_test:
      - alertname: ChanceryServiceDown
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: chancery, severity: critical, service: llm}
            exp_annotations:
              summary: "No replica of llm answers"
              description: "Accepted work waits for it. Run `chancery status` and read the service's log."
  - name: ChanceryServiceDown stays quiet
    interval: 1m
    input_series:
      - {series: 'chancery_service_up{job="chancery",service="llm"}', values: 1x29 0 1x30}
    alert_rule_test: [{alertname: ChanceryServiceDown, eval_time: 30m}]

  - name: ChanceryBusDown fires
    interval: 1m
    input_series:
      - {series: 'chancery_bus_up{job="chancery",service="session",replica="a"}', values: 0x60}
    alert_rule_test:
      - alertname: ChanceryBusDown
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: chancery, severity: critical, service: session}
            exp_annotations:
              summary: "A replica of session has lost NATS"
              description: "Check the NATS nodes and the network to them."
  - name: ChanceryBusDown stays quiet
    interval: 1m
    input_series:
      - {series: 'chancery_bus_up{job="chancery",service="session",replica="a"}', values: 1x60}
    alert_rule_test: [{alertname: ChanceryBusDown, eval_time: 30m}]

  - name: ChanceryStoreDown fires
    interval: 1m
    input_series:
      - {series: 'chancery_store_up{job="chancery",service="session",replica="a"}', values: 0x60}
    alert_rule_test:
      - alertname: ChanceryStoreDown
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: chancery, severity: critical, service: session}
            exp_annotations:
              summary: "The database of session does not answer"
              description: "Check PostgreSQL, or the disk that holds the SQLite files."
  - name: ChanceryStoreDown stays quiet
    interval: 1m
    input_series:
      - {series: 'chancery_store_up{job="chancery",service="session",replica="a"}', values: 1x60}
    alert_rule_test: [{alertname: ChanceryStoreDown, eval_time: 30m}]

  - name: ChanceryServiceRestarting fires
    interval: 1m
    input_series:
      - {series: 'chancery_process_start_time_seconds{job="chancery",service="tools",replica="a"}', values: _x21 1 stale}
      - {series: 'chancery_process_start_time_seconds{job="chancery",service="tools",replica="b"}', values: _x23 1 stale}
      - {series: 'chancery_process_start_time_seconds{job="chancery",service="tools",replica="c"}', values: _x25 1 stale}
      - {series: 'chancery_process_start_time_seconds{job="chancery",service="tools",replica="d"}', values: _x27 1x10}
    alert_rule_test:
      - alertname: ChanceryServiceRestarting
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: chancery, severity: warning, service: tools}
            exp_annotations:
              summary: "tools keeps restarting"
              description: "Its replicas were each replaced more than twice in 15 minutes. Its log has the cause."
  - name: ChanceryServiceRestarting stays quiet
    interval: 1m
    input_series:
      - {series: 'chancery_process_start_time_seconds{job="chancery",service="tools",replica="a"}', values: 1x24 stale}
      - {series: 'chancery_process_start_time_seconds{job="chancery",service="tools",replica="b"}', values: _x25 1x10}
    alert_rule_test: [{alertname: ChanceryServiceRestarting, eval_time: 30m}]

  - name: ChanceryQueueBacklog fires
    interval: 1m
    input_series:
      - {series: 'chancery_queue_waiting{job="chancery",queue="tasks"}', values: 40x60}
    alert_rule_test:
      - alertname: ChanceryQueueBacklog
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: chancery, severity: warning, queue: tasks}
            exp_annotations:
              summary: "The tasks queue has had messages waiting for 15 minutes"
              description: "Check that session runs, or raise `limits.concurrent_tasks`."
  - name: ChanceryQueueBacklog stays quiet
    interval: 1m
    input_series:
      - {series: 'chancery_queue_waiting{job="chancery",queue="tasks"}', values: 40x20 0 40x30}
    alert_rule_test: [{alertname: ChanceryQueueBacklog, eval_time: 30m}]

  - name: ChanceryQueueNearlyFull fires
    interval: 1m
    input_series:
      - {series: 'chancery_queue_waiting{job="chancery",queue="tasks"}', values: 70x60}
      - {series: 'chancery_queue_in_hand{job="chancery",queue="tasks"}', values: 15x60}
      - {series: 'chancery_queue_capacity{job="chancery",queue="tasks"}', values: 100x60}
    alert_rule_test:
      - alertname: ChanceryQueueNearlyFull
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: chancery, severity: critical, queue: tasks}
            exp_annotations:
              summary: "The tasks queue is over 80% full"
              description: "A full queue refuses new tasks. Slow the senders, or raise `limits.queued_tasks`."
  - name: ChanceryQueueNearlyFull stays quiet
    interval: 1m
    input_series:
      - {series: 'chancery_queue_waiting{job="chancery",queue="tasks"}', values: 60x60}
      - {series: 'chancery_queue_in_hand{job="chancery",queue="tasks"}', values: 15x60}
      - {series: 'chancery_queue_capacity{job="chancery",queue="tasks"}', values: 100x60}
    alert_rule_test: [{alertname: ChanceryQueueNearlyFull, eval_time: 30m}]

  - name: ChanceryOutboxStuck fires
    interval: 1m
    input_series:
      - {series: 'chancery_outbox_due{job="chancery",service="permissions"}', values: 3x60}
    alert_rule_test:
      - alertname: ChanceryOutboxStuck
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: chancery, severity: warning, service: permissions}
            exp_annotations:
              summary: "permissions cannot empty its outbox"
              description: "Wake-ups and receipts are late. Its log has the cause."
  - name: ChanceryOutboxStuck stays quiet
    interval: 1m
    input_series:
      - {series: 'chancery_outbox_due{job="chancery",service="permissions"}', values: 0x27 3x30}
    alert_rule_test: [{alertname: ChanceryOutboxStuck, eval_time: 30m}]

  - name: ChanceryNeedsReview fires
    interval: 1m
    input_series:
      - {series: 'chancery_waiting_for_person{job="chancery",kind="dead_letter"}', values: 1x60}
    alert_rule_test:
      - alertname: ChanceryNeedsReview
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: chancery, severity: warning, kind: dead_letter}
            exp_annotations:
              summary: "A person must resolve each dead_letter"
              description: "Nothing else will. Open the dashboard."
  - name: ChanceryNeedsReview stays quiet
    interval: 1m
    input_series:
      - {series: 'chancery_waiting_for_person{job="chancery",kind="approval"}', values: 4x60}
    alert_rule_test: [{alertname: ChanceryNeedsReview, eval_time: 30m}]

  - name: ChanceryLongWait fires
    interval: 1m
    input_series:
      - {series: 'chancery_longest_wait_seconds{job="chancery",kind="approval"}', values: 600+60x60}
    alert_rule_test:
      - alertname: ChanceryLongWait
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: chancery, severity: info, kind: approval}
            exp_annotations:
              summary: "The oldest approval has waited for half an hour"
              description: "Its task is parked until someone answers or it expires."
  - name: ChanceryLongWait stays quiet
    interval: 1m
    input_series:
      - {series: 'chancery_longest_wait_seconds{job="chancery",kind="approval"}', values: _x10 0+60x50}
    alert_rule_test: [{alertname: ChanceryLongWait, eval_time: 30m}]

  - name: ChanceryTasksFailing fires
    interval: 1m
    input_series:
      - {series: 'chancery_tasks_total{job="chancery",service="session",replica="a",status="failed"}', values: 0+2x60}
      - {series: 'chancery_tasks_total{job="chancery",service="session",replica="a",status="completed"}', values: 0+8x60}
    alert_rule_test:
      - alertname: ChanceryTasksFailing
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: chancery, severity: warning}
            exp_annotations:
              summary: "Over 10% of tasks fail"
              description: "`chancery_task_failures_total` has the causes."
  - name: ChanceryTasksFailing stays quiet
    interval: 1m
    input_series:
      - {series: 'chancery_tasks_total{job="chancery",service="session",replica="a",status="failed"}', values: 0+1x60}
      - {series: 'chancery_tasks_total{job="chancery",service="session",replica="a",status="completed"}', values: 0+50x60}
    alert_rule_test: [{alertname: ChanceryTasksFailing, eval_time: 30m}]

  - name: ChanceryModelFailing fires
    interval: 1m
    input_series:
      - {series: 'chancery_model_calls_total{job="chancery",model="m",outcome="model_unreachable"}', values: 0+5x60}
    alert_rule_test:
      - alertname: ChanceryModelFailing
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: chancery, severity: warning, model: m}
            exp_annotations:
              summary: "Over 25% of calls to m fail"
              description: "The `outcome` label has the causes."
  - name: ChanceryModelFailing stays quiet
    interval: 1m
    input_series:
      - {series: 'chancery_model_calls_total{job="chancery",model="m",outcome="model_unreachable"}', values: 0+1x60}
      - {series: 'chancery_model_calls_total{job="chancery",model="m",outcome="abandoned"}', values: 0+5x60}
      - {series: 'chancery_model_calls_total{job="chancery",model="m",outcome="completed"}', values: 0+5x60}
    alert_rule_test: [{alertname: ChanceryModelFailing, eval_time: 30m}]

  - name: ChancerySpendHigh fires
    interval: 1m
    input_series:
      - {series: 'chancery_model_cost_dollars_total{job="chancery",replica="a"}', values: 0+0.5x60}
      - {series: 'chancery_model_cost_dollars_total{job="chancery",replica="b"}', values: 0+0.5x60}
    alert_rule_test:
      - alertname: ChancerySpendHigh
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: chancery, severity: warning}
            exp_annotations:
              summary: "Models have cost over $25 in an hour"
              description: "Set this rule's threshold to suit your budget."
  - name: ChancerySpendHigh stays quiet
    interval: 1m
    input_series:
      - {series: 'chancery_model_cost_dollars_total{job="chancery",replica="a"}', values: 900+0.5x60}
    alert_rule_test: [{alertname: ChancerySpendHigh, eval_time: 30m}]

  - name: ChanceryBudgetNearlySpent fires
    interval: 1m
    input_series:
      - {series: 'chancery_budget_warnings{job="chancery",scope="org"}', values: 0 0 1 1}
    alert_rule_test:
      - alertname: ChanceryBudgetNearlySpent
        eval_time: 3m
        exp_alerts:
          - exp_labels: {job: chancery, scope: org, severity: warning}
            exp_annotations:
              summary: "A budget for the scope org is 80% spent"
              description: "`chancery budgets` says which. Once it is spent, its tasks fail until it resets."
  - name: ChanceryBudgetNearlySpent stays quiet
    interval: 1m
    input_series:
      - {series: 'chancery_budget_warnings{job="chancery",scope="org"}', values: 1 1 0 0}
      - {series: 'chancery_budget_warnings{job="chancery",scope="task"}', values: 3 3 3 3}
    alert_rule_test: [{alertname: ChanceryBudgetNearlySpent, eval_time: 3m}]

  - name: ChanceryHttpErrors fires
    interval: 1m
    input_series:
      - {series: 'chancery_http_requests_total{job="chancery",route="/v1/tasks",status="503"}', values: 0+2x60}
      - {series: 'chancery_http_requests_total{job="chancery",route="/v1/tasks",status="200"}', values: 0+8x60}
    alert_rule_test:
      - alertname: ChanceryHttpErrors
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: chancery, severity: warning}
            exp_annotations:
              summary: "Over 5% of HTTP requests get a server error"
              description: "The `route` label says which."
  - name: ChanceryHttpErrors stays quiet
    interval: 1m
    input_series:
      - {series: 'chancery_http_requests_total{job="chancery",route="/v1/tasks",status="404"}', values: 0+9x60}
      - {series: 'chancery_http_requests_total{job="chancery",route="/readyz",status="503"}', values: 0+9x60}
    alert_rule_test: [{alertname: ChanceryHttpErrors, eval_time: 30m}]
