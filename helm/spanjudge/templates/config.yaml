apiVersion: v1
kind: ConfigMap
{{ include "spanjudge.metadata" (dict "root" .) }}
data: {{- include "spanjudge.config" . | nindent 2 }}
