{{- with .Values.dashboards }}
{{- if .enabled }}
{{- $metadata := pick . "labels" "annotations" }}
{{- range $path, $_ := $.Files.Glob "files/dashboards/*.json" }}
---
apiVersion: v1
kind: ConfigMap
{{ include "spanjudge.metadata" (merge (dict "root" $ "suffix" (base $path | trimSuffix ".json")) $metadata) }}
data:
  spanjudge-{{ base $path }}: |
    {{- include "spanjudge.linkedFile" (dict "root" $ "path" $path) | nindent 4 }}
{{- end }}
{{- end }}
{{- end }}
