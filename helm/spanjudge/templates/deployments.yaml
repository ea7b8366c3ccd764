{{- $name := include "spanjudge.name" . }}
{{- $shared := not (empty .Values.postgresql.existingSecret) }}
{{- range $component := ternary (list "receiver" "worker") (list "standalone") $shared }}
{{- $own := get $.Values $component }}
{{- $label := dict "app.kubernetes.io/component" $component }}
{{- $selector := merge (include "spanjudge.selector" $ | fromYaml) $label }}
{{- with $ }}
---
apiVersion: apps/v1
kind: Deployment
{{ include "spanjudge.metadata" (dict "root" . "suffix" (ternary $component "" $shared) "labels" $label) }}
spec:
  {{- if not $shared }}
  replicas: 1
  # A SQLite file has one server.
  strategy: {type: Recreate}
  {{- else if not $own.autoscaling.enabled }}
  replicas: {{ kindIs "invalid" $own.replicas | ternary 2 $own.replicas }}
  {{- end }}
  selector:
    matchLabels: {{- toYaml $selector | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (dict) $selector .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        checksum/config: {{ include "spanjudge.config" . | sha256sum | quote }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      serviceAccountName: {{ $name }}
      automountServiceAccountToken: false
      # Their names would start with SPANJUDGE_, like the settings.
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ .Values.settings.shutdown_seconds | default 20 | ceil | add 15 }}
      securityContext: {{- toYaml .Values.podSecurityContext | nindent 8 }}
      {{- range $field := list "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
      {{- with get $.Values $field }}
      {{ $field }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      {{- if $shared }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- toYaml $selector | nindent 14 }}
      {{- end }}
      containers:
        - name: spanjudge
          {{- with .Values.image }}
          image: "{{ .repository }}:{{ .tag | default $.Chart.AppVersion }}{{ with .digest }}@{{ . }}{{ end }}"
          imagePullPolicy: {{ .pullPolicy }}
          {{- end }}
          command: [spanjudge, serve, --config, /etc/spanjudge/spanjudge.yaml]
          env:
            - {name: SPANJUDGE_ROLE, value: {{ ternary $component "all" $shared }}}
            {{- with .Values.env }}{{ toYaml . | nindent 12 }}{{ end }}
          {{- with .Values.envFrom }}
          envFrom: {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            {{- if ne $component "worker" }}
            - {name: otlp-grpc, containerPort: 4317}
            - {name: otlp-http, containerPort: 4318}
            {{- end }}
            - {name: web, containerPort: 9464}
          # Long enough to wait for the database and to migrate it.
          startupProbe:
            httpGet: {path: /healthz, port: web}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 300
          livenessProbe:
            httpGet: {path: /healthz, port: web}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: web}
            periodSeconds: 5
            timeoutSeconds: 5
          {{- if eq $component "receiver" }}
          # Requests keep coming until every node has seen the pod leave the Service.
          lifecycle:
            preStop:
              exec:
                command: [sleep, "5"]
          {{- end }}
          resources: {{- toYaml $own.resources | nindent 12 }}
          securityContext: {{- toYaml .Values.securityContext | nindent 12 }}
          volumeMounts:
            - {name: config, mountPath: /etc/spanjudge, readOnly: true}
            - {name: secrets, mountPath: /run/spanjudge, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            {{- if not $shared }}
            - {name: data, mountPath: /data}
            {{- end }}
      volumes:
        - name: config
          configMap: {name: {{ $name }}}
        - name: tmp
          emptyDir: {}
        {{- if not $shared }}
        - name: data
          persistentVolumeClaim: {claimName: {{ $own.persistence.existingClaim | default $name | quote }}}
        {{- end }}
        - name: secrets
          projected:
            defaultMode: 288 # 0440
            sources:
              - secret:
                  name: {{ include "spanjudge.tokenSecret" . | quote }}
                  items: [{key: ingest-token, path: ingest-token}, {key: web-token, path: web-token}]
              {{- range $path, $secret := dict "store-url" .Values.postgresql "judge-api-key" .Values.judge }}
              {{- if $secret.existingSecret }}
              - secret:
                  name: {{ quote $secret.existingSecret }}
                  items: [{key: {{ quote $secret.key }}, path: {{ $path }}}]
              {{- end }}
              {{- end }}
              {{- with .Values.tls.existingSecret }}
              - secret:
                  name: {{ quote . }}
                  items: [{key: tls.crt, path: tls.crt}, {key: tls.key, path: tls.key}]
              {{- end }}
{{- if and $shared .Values.podDisruptionBudget.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "spanjudge.metadata" (dict "root" . "suffix" $component) }}
spec:
  maxUnavailable: {{ .Values.podDisruptionBudget.maxUnavailable }}
  selector:
    matchLabels: {{- toYaml $selector | nindent 6 }}
{{- end }}
{{- end }}
{{- end }}
