# promtool test rules triggerer-alerts.test.yml
rule_files: [triggerer-alerts.yml]
evaluation_interval: 1m

tests:
  - name: repeated blocks fire, and the alert clears after the last one
    interval: 1m
    input_series:
      - {series: 'airflow_triggerer_blocks_total', values: 1+1x20 21x20}
    promql_expr_test:
      - expr: count(ALERTS{alertname="TriggererBlocked", alertstate="firing"})
        eval_time: 14m
        exp_samples: []
      - expr: count(ALERTS{alertname="TriggererBlocked", alertstate="firing"})
        eval_time: 17m
        exp_samples: [{labels: '{}', value: 1}]
      - expr: count(ALERTS{alertname="TriggererBlocked", alertstate="firing"})
        eval_time: 32m
        exp_samples: []

  - name: one block does not fire, nor does a restart of the exporter
    interval: 1m
    input_series:
      - {series: 'airflow_triggerer_blocks_total', values: 5x4 6x19 _x5 1x20}
    promql_expr_test:
      - expr: count(ALERTS{alertname="TriggererBlocked", alertstate="firing"})
        eval_time: 13m
        exp_samples: []
      - expr: count(ALERTS{alertname="TriggererBlocked", alertstate="firing"})
        eval_time: 21m
        exp_samples: []
      - expr: count(ALERTS{alertname="TriggererBlocked", alertstate="firing"})
        eval_time: 47m
        exp_samples: []

  - name: a heartbeat that stops fires
    interval: 1m
    input_series:
      - {series: 'airflow_triggerer_heartbeats_total', values: 0+12x5 60x9 72+12x9}
    promql_expr_test:
      - expr: count(ALERTS{alertname="TriggererSilent", alertstate="firing"})
        eval_time: 6m
        exp_samples: []
      - expr: count(ALERTS{alertname="TriggererSilent", alertstate="firing"})
        eval_time: 10m
        exp_samples: [{labels: '{}', value: 1}]
      - expr: count(ALERTS{alertname="TriggererSilent", alertstate="firing"})
        eval_time: 18m
        exp_samples: []

  - name: a heartbeat that never came fires
    interval: 1m
    input_series:
      - {series: 'airflow_scheduler_heartbeats_total', values: 0+12x40}
    promql_expr_test:
      - expr: count(ALERTS{alertname="TriggererSilent", alertstate="firing"})
        eval_time: 2m
        exp_samples: [{labels: '{}', value: 1}]
