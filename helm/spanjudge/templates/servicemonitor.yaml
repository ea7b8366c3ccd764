{{- with .Values.serviceMonitor }}
{{- if .enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "spanjudge.metadata" (dict "root" $ "labels" .labels) }}
spec:
  selector:
    matchLabels:
      {{- include "spanjudge.selector" $ | nindent 6 }}
      app.kubernetes.io/component: metrics
  jobLabel: app.kubernetes.io/instance
  endpoints:
    - port: web
      interval: {{ .interval }}
      # Otherwise the Kubernetes Service's name replaces each agent's `service` label.
      honorLabels: true
{{- end }}
{{- end }}
