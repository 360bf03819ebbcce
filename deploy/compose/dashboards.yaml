apiVersion: 1
providers:
  - {name: carpool, type: file, options: {path: /etc/grafana/dashboards}}
