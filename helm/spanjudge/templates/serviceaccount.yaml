apiVersion: v1
kind: ServiceAccount
{{ include "spanjudge.metadata" (dict "root" . "annotations" .Values.serviceAccount.annotations) }}
automountServiceAccountToken: false
