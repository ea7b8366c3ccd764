{{- $volume := .Values.standalone.persistence }}
{{- if not (or .Values.postgresql.existingSecret $volume.existingClaim) }}
apiVersion: v1
kind: PersistentVolumeClaim
{{ include "spanjudge.metadata" (dict "root" . "annotations" (dict "helm.sh/resource-policy" "keep")) }}
spec:
  accessModes: [ReadWriteOnce]
  {{- with $volume.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests:
      storage: {{ $volume.size }}
{{- end }}
