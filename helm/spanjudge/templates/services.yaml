apiVersion: v1
kind: Service
{{ include "spanjudge.metadata" (dict "root" . "annotations" .Values.service.annotations) }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- include "spanjudge.selector" . | nindent 4 }}
    app.kubernetes.io/component: {{ include "spanjudge.front" . }}
  ports:
    - {name: otlp-grpc, port: 4317, targetPort: otlp-grpc, appProtocol: grpc}
    - {name: otlp-http, port: 4318, targetPort: otlp-http, appProtocol: http{{ if .Values.tls.existingSecret }}s{{ end }}}
    - {name: web, port: 9464, targetPort: web, appProtocol: http}
---
# Every pod, for scraping. One that is not ready has the most to tell.
apiVersion: v1
kind: Service
{{ include "spanjudge.metadata" (dict "root" . "suffix" "metrics" "labels" (dict "app.kubernetes.io/component" "metrics")) }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "spanjudge.selector" . | nindent 4 }}
  ports:
    - {name: web, port: 9464, targetPort: web, appProtocol: http}
