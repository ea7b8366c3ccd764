{{- $name := include "spanjudge.name" . }}
{{- with .Values.receiver.autoscaling }}
{{- if .enabled }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
{{ include "spanjudge.metadata" (dict "root" $ "suffix" "receiver") }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ $name }}-receiver}
  minReplicas: {{ .minReplicas }}
  maxReplicas: {{ .maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: {{ .cpuPercent }}}
{{- end }}
{{- end }}
{{- with .Values.worker.autoscaling }}
{{- if .enabled }}
---
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
{{ include "spanjudge.metadata" (dict "root" $) }}
spec:
  secretTargetRef:
    - parameter: connection
      name: {{ quote $.Values.postgresql.existingSecret }}
      key: {{ quote $.Values.postgresql.key }}
---
# Workers mostly wait for the judge, so their CPU says little about their load.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
{{ include "spanjudge.metadata" (dict "root" $ "suffix" "worker") }}
spec:
  scaleTargetRef: {name: {{ $name }}-worker}
  minReplicaCount: {{ .minReplicas }}
  maxReplicaCount: {{ .maxReplicas }}
  triggers:
    - type: postgresql
      authenticationRef: {name: {{ $name }}}
      metadata:
        query: SELECT count(*) FROM jobs
        targetQueryValue: {{ int .judgeJobs | quote }}
    - type: postgresql
      authenticationRef: {name: {{ $name }}}
      metadata:
        query: SELECT coalesce(sum(spans), 0) FROM pieces WHERE due_at <= extract(epoch FROM now())::float8
        targetQueryValue: {{ int .overdueSpans | quote }}
{{- end }}
{{- end }}
