apiVersion: 1
providers:
  - name: spanjudge
    type: file
    options: {path: /etc/grafana/dashboards}
