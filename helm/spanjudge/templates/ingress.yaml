{{- with .Values.ingress }}
{{- if .enabled }}
{{- $name := include "spanjudge.name" $ }}
apiVersion: networking.k8s.io/v1
kind: Ingress
{{ include "spanjudge.metadata" (dict "root" $ "annotations" .annotations) }}
spec:
  {{- with .className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- if .tlsSecret }}
  tls:
    - hosts: [{{ quote .host }}]
      secretName: {{ quote .tlsSecret }}
  {{- end }}
  rules:
    - host: {{ quote .host }}
      http:
        paths:
          - path: /v1
            pathType: Prefix
            backend: {service: {name: {{ $name }}, port: {name: otlp-http}}}
          # /metrics needs no token and names the agents, so it goes to a port that does not serve it.
          - path: /metrics
            pathType: Prefix
            backend: {service: {name: {{ $name }}, port: {name: otlp-http}}}
          - path: /
            pathType: Prefix
            backend: {service: {name: {{ $name }}, port: {name: web}}}
{{- end }}
{{- end }}
