# Carpool, two servers, Prometheus and Grafana, on loopback. PASSWORD is that of every account.
#
#   PASSWORD=... docker compose -f deploy/compose.yaml up --build
name: carpool

x-node: &node
  image: mariadb:10.11
  environment:
    MARIADB_ROOT_PASSWORD: &password ${PASSWORD:?set PASSWORD}
    MARIADB_DATABASE: shop
    MARIADB_USER: app
    MARIADB_PASSWORD: *password
  healthcheck:
    test: [CMD, healthcheck.sh, --connect, --innodb_initialized]
    interval: 2s
    retries: 60

services:
  db1:
    <<: *node
    volumes: ["db1:/var/lib/mysql"]
  db2:
    <<: *node
    volumes: ["db2:/var/lib/mysql"]
  carpool:
    build: {context: .., dockerfile: deploy/Dockerfile}
    environment: {PASSWORD: *password}
    volumes: ["./compose/carpool.yaml:/etc/carpool/carpool.yaml:ro", "carpool:/var/lib/carpool"]
    ports: ["127.0.0.1:9696:9696", "127.0.0.1:6379:6379", "127.0.0.1:8888:8888", "127.0.0.1:9797:9797"]
    stop_grace_period: 60s
    depends_on:
      db1: {condition: service_healthy}
      db2: {condition: service_healthy}
  prometheus:
    image: prom/prometheus:v3.5.0
    volumes: ["./prometheus:/etc/prometheus:ro"]
    secrets: [carpool_password]
    ports: ["127.0.0.1:9090:9090"]
  grafana:
    image: grafana/grafana:12.1.0
    environment: {GF_SECURITY_ADMIN_PASSWORD: *password}
    volumes:
      - ./compose/datasource.yaml:/etc/grafana/provisioning/datasources/carpool.yaml:ro
      - ./compose/dashboards.yaml:/etc/grafana/provisioning/dashboards/carpool.yaml:ro
      - ./grafana:/etc/grafana/dashboards:ro
    ports: ["127.0.0.1:3000:3000"]

secrets:
  carpool_password: {environment: PASSWORD}

volumes: {db1: {}, db2: {}, carpool: {}}
