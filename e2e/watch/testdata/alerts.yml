rule_files: [../../../deploy/prometheus/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'carpool_mysql_server_state{instance="a",node="n1",server="x",state="up"}', values: 1+0x4 0+0x5}
      - {series: 'carpool_mysql_server_state{instance="a",node="n1",server="y",state="up"}', values: 1+0x10}
      - {series: 'carpool_mysql_server_primary{instance="a",node="n1",server="x"}', values: 1+0x10}
      - {series: 'carpool_mysql_server_primary{instance="a",node="n1",server="y"}', values: 0+0x10}
    alert_rule_test:
      - {eval_time: 4m, alertname: CarpoolNodeHasNoPrimary}
      - eval_time: 7m
        alertname: CarpoolNodeHasNoPrimary
        exp_alerts:
          - exp_labels: {instance: a, node: n1, severity: critical}
            exp_annotations: {summary: Node n1 has no primary that is up}
