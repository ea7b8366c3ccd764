{{- with .Values.networkPolicy }}
{{- if .enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "spanjudge.metadata" (dict "root" $) }}
spec:
  podSelector:
    matchLabels: {{- include "spanjudge.selector" $ | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 4317}, {port: 4318}]
      from: {{- toYaml .ingestFrom | nindent 8 }}
    - ports: [{port: 9464}]
      from: {{- toYaml .webFrom | nindent 8 }}
{{- end }}
{{- end }}
