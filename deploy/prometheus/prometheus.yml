global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  # The rules and the Grafana dashboard look for this job's name.
  - job_name: carpool
    basic_auth:
      username: admin
      password_file: /run/secrets/carpool_password
    static_configs:
      - targets: ["carpool:9797"]
