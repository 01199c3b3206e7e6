# Prometheus rules for the triggerer, on the metrics of statsd-mapping.yml. The triggerer needs
# `[metrics] statsd_on`. Lab 19 explains them, and triggerer-alerts.test.yml tests them.
groups:
  - name: airflow-triggerer
    rules:
      # One block leaves the window before `for` is over, so it takes several. By default Airflow
      # counts every block over 0.2 s. If that is too sensitive, raise
      # `[triggerer] blocked_main_thread_warning_threshold`.
      - alert: TriggererBlocked
        expr: increase(airflow_triggerer_blocks_total[10m]) > 0
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: The triggerer's event loop is blocked repeatedly, so deferred tasks are late.

      # Airflow counts a block only when it has ended. A block that does not end stops the
      # heartbeat instead, after `[triggerer] runner_health_check_threshold`.
      # All triggerers add to one counter, so this fires only when none of them works.
      - alert: TriggererSilent
        expr: |
          increase(airflow_triggerer_heartbeats_total[3m]) == 0
          or absent(airflow_triggerer_heartbeats_total)
        for: 1m
        labels: {severity: page}
        annotations:
          summary: No triggerer has sent a heartbeat.
