# A demo of the whole stack: `docker compose up --build`, then http://localhost:3000. See docs/dashboards.md.
name: spanjudge

x-spanjudge: &spanjudge
  build: .
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  spanjudge:
    <<: *spanjudge
    environment:
      SPANJUDGE_INGEST__TOKEN: ${INGEST_TOKEN:-demo}
      SPANJUDGE_WEB__TOKEN: ${WEB_TOKEN:-demo}
      SPANJUDGE_JUDGE__MODEL: ${JUDGE_MODEL:-}
      SPANJUDGE_JUDGE__BASE_URL: ${JUDGE_BASE_URL:-}
      SPANJUDGE_JUDGE__API_KEY: ${JUDGE_API_KEY:-}
    ports: ["127.0.0.1:4317:4317", "127.0.0.1:4318:4318", "127.0.0.1:9464:9464"]
    volumes: ["store:/data"]
    stop_grace_period: 25s
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9464/readyz')"]
      interval: 5s

  agents:
    <<: *spanjudge
    command:
      - demo
      - --send-to=http://spanjudge:4318
      - --regress-after=${REGRESS_AFTER:-1200}
      - --recover-after=${RECOVER_AFTER:-1800}
    environment:
      OTEL_EXPORTER_OTLP_HEADERS: authorization=Bearer%20${INGEST_TOKEN:-demo}
    depends_on:
      spanjudge: {condition: service_healthy}

  prometheus:
    image: prom/prometheus:v3.5.0
    command:
      - --config.file=/etc/prometheus/prometheus.yaml
      - --storage.tsdb.path=/prometheus
      - --enable-feature=exemplar-storage
      - --web.external-url=http://localhost:9090
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./deploy/prometheus.yaml:/etc/prometheus/prometheus.yaml:ro
      - ./deploy/floors.yaml:/etc/prometheus/floors.yaml:ro
      - ./helm/spanjudge/files/rules.yaml:/etc/prometheus/rules.yaml:ro
      - metrics:/prometheus

  alertmanager:
    image: prom/alertmanager:v0.28.1
    command:
      - --config.file=/etc/alertmanager/alertmanager.yaml
      - --storage.path=/alertmanager
      - --cluster.listen-address=
    ports: ["127.0.0.1:9093:9093"]
    volumes: ["./deploy/alertmanager.yaml:/etc/alertmanager/alertmanager.yaml:ro"]

  grafana:
    image: grafana/grafana:12.2.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/quality.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./deploy/grafana/datasource.yaml:/etc/grafana/provisioning/datasources/spanjudge.yaml:ro
      - ./deploy/grafana/dashboards.yaml:/etc/grafana/provisioning/dashboards/spanjudge.yaml:ro
      - ./helm/spanjudge/files/dashboards:/etc/grafana/dashboards:ro

volumes:
  store:
  metrics:
