apiVersion: 1
datasources:
  - name: Prometheus
    uid: prometheus
    type: prometheus
    access: proxy
    url: http://prometheus:9090
    isDefault: true
    jsonData:
      timeInterval: 15s
      exemplarTraceIdDestinations:
        - name: trace_id
          urlDisplayLabel: Open the turn
          # Provisioning reads $$ as $.
          url: http://localhost:9464/traces/$${__value.raw}
