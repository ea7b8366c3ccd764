rule_files: [floors.yaml, rules.yaml]

scrape_configs:
  - job_name: spanjudge
    scrape_interval: 15s
    # A target label called service or environment must not replace an agent's own.
    honor_labels: true
    static_configs:
      - targets: ["spanjudge:9464"]

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]
