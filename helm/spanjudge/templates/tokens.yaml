{{- if not .Values.tokens.existingSecret }}
{{- $kept := (lookup "v1" "Secret" .Release.Namespace (include "spanjudge.tokenSecret" .)).data | default dict }}
apiVersion: v1
kind: Secret
{{ include "spanjudge.metadata" (dict "root" . "suffix" "tokens") }}
data:
  {{- range list "ingest-token" "web-token" }}
  {{ . }}: {{ get $kept . | default (randAlphaNum 40 | b64enc) | quote }}
  {{- end }}
{{- end }}
