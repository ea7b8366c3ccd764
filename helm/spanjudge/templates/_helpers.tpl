{{/* Short enough for the longest suffix within 63 characters. */}}
{{- define "spanjudge.name" -}}
{{- $name := contains "spanjudge" .Release.Name | ternary .Release.Name (printf "%s-spanjudge" .Release.Name) -}}
{{- .Values.fullnameOverride | default $name | trunc 52 | trimSuffix "-" -}}
{{- end -}}

{{- define "spanjudge.selector" -}}
app.kubernetes.io/name: spanjudge
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{/* Takes the root, a suffix for the name, and optionally labels and annotations. */}}
{{- define "spanjudge.metadata" -}}
metadata:
  name: {{ include "spanjudge.name" .root }}{{ with .suffix }}-{{ . }}{{ end }}
  namespace: {{ .root.Release.Namespace | quote }}
  labels:
    {{- include "spanjudge.selector" .root | nindent 4 }}
    app.kubernetes.io/version: {{ .root.Chart.AppVersion | quote }}
    app.kubernetes.io/managed-by: {{ .root.Release.Service }}
    helm.sh/chart: {{ printf "%s-%s" .root.Chart.Name .root.Chart.Version | replace "+" "_" }}
    {{- with .labels }}{{ toYaml . | nindent 4 }}{{ end }}
  {{- with .annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end -}}

{{/* The component that takes spans and serves the pages. */}}
{{- define "spanjudge.front" -}}
{{- if .Values.postgresql.existingSecret }}receiver{{ else }}standalone{{ end -}}
{{- end -}}

{{- define "spanjudge.tokenSecret" -}}
{{- .Values.tokens.existingSecret | default (printf "%s-tokens" (include "spanjudge.name" .)) -}}
{{- end -}}

{{/* The address that the generated rules and dashboards hold. */}}
{{- define "spanjudge.localPages" }}http://localhost:9464{{ end -}}

{{- define "spanjudge.pagesUrl" -}}
{{- if .Values.pagesUrl -}}
{{- trimSuffix "/" .Values.pagesUrl -}}
{{- else if .Values.ingress.enabled -}}
http{{ if .Values.ingress.tlsSecret }}s{{ end }}://{{ .Values.ingress.host }}
{{- else -}}
{{- include "spanjudge.localPages" . -}}
{{- end -}}
{{- end -}}

{{/* Takes the root and a path. */}}
{{- define "spanjudge.linkedFile" -}}
{{- .root.Files.Get .path | replace (include "spanjudge.localPages" .root) (include "spanjudge.pagesUrl" .root) -}}
{{- end -}}

{{/* The ConfigMap's data: the user's settings and files, with what the chart decides. */}}
{{- define "spanjudge.config" -}}
{{- $ingest := dict "token_file" "/run/spanjudge/ingest-token" -}}
{{- $own := dict "host" "0.0.0.0" "ingest" $ingest "web" (dict "token_file" "/run/spanjudge/web-token") -}}
{{- if .Values.postgresql.existingSecret -}}
{{- $_ := set $own "store_file" "/run/spanjudge/store-url" -}}
{{- else -}}
{{- $_ := set $own "store" "sqlite:////data/spanjudge.db" -}}
{{- end -}}
{{- if .Values.judge.existingSecret -}}
{{- $_ := set $own "judge" (dict "api_key_file" "/run/spanjudge/judge-api-key") -}}
{{- end -}}
{{- if .Values.tls.existingSecret -}}
{{- $_ := set $ingest "tls_cert_file" "/run/spanjudge/tls.crt" -}}
{{- $_ := set $ingest "tls_key_file" "/run/spanjudge/tls.key" -}}
{{- end -}}
{{- $settings := mergeOverwrite (deepCopy .Values.settings) $own -}}
{{- merge (dict "spanjudge.yaml" (toYaml $settings)) .Values.files | toYaml -}}
{{- end -}}
