# docs/kubernetes.md explains these values. values.schema.json refuses any other.

fullnameOverride: ""

image:
  # Build the Dockerfile and push it where the cluster can pull it.
  repository: spanjudge
  # Default: the chart's appVersion.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# spanjudge's own settings, such as judge.model. The chart sets the addresses, the role, the store and the secrets.
settings: {}
# Rubrics and Python evaluators by file name, placed beside the settings.
files: {}
env: []
envFrom: []

tokens:
  # A Secret with the keys ingest-token and web-token. Without one, the chart generates them once.
  existingSecret: ""

judge:
  # A Secret that holds the judge's API key.
  existingSecret: ""
  key: api-key

tls:
  # A kubernetes.io/tls Secret for the two OTLP ports.
  existingSecret: ""

postgresql:
  # A Secret that holds a postgresql:// URL. With it, receivers and workers replace the one pod.
  existingSecret: ""
  key: uri

# The one pod on SQLite.
standalone:
  resources:
    requests: {cpu: 500m, memory: 256Mi}
    limits: {memory: 1Gi}
  persistence:
    existingClaim: ""
    storageClass: ""
    # Over twice settings.retention.max_store_gb, since `spanjudge erase` rewrites the file.
    size: 12Gi

receiver:
  # Default: 2. Needs PostgreSQL.
  replicas: null
  resources:
    requests: {cpu: 500m, memory: 256Mi}
    limits: {memory: 1Gi}
  autoscaling:
    enabled: false
    minReplicas: 2
    maxReplicas: 8
    cpuPercent: 80

worker:
  # Default: 2. Needs PostgreSQL.
  replicas: null
  resources:
    requests: {cpu: 500m, memory: 256Mi}
    limits: {memory: 1Gi}
  # Needs KEDA.
  autoscaling:
    enabled: false
    minReplicas: 1
    maxReplicas: 8
    # The backlog that one worker is for.
    judgeJobs: 400
    overdueSpans: 50000

# For receivers and for workers.
podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

service:
  type: ClusterIP
  annotations: {}

serviceAccount:
  annotations: {}

podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}

securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

# The pages and OTLP/HTTP, on one host.
ingress:
  enabled: false
  host: ""
  className: ""
  tlsSecret: ""
  annotations: {}

networkPolicy:
  enabled: false
  # NetworkPolicy peers. The default is the release's namespace.
  ingestFrom: [{podSelector: {}}]
  # Add Prometheus and the ingress controller.
  webFrom: [{podSelector: {}}]

# Where alerts and dashboards link to. Default: the ingress, or else a port-forward to localhost:9464.
pagesUrl: ""

# These two need the Prometheus Operator.
serviceMonitor:
  enabled: false
  labels: {}
  interval: 15s

prometheusRule:
  enabled: false
  labels: {}
  # Such as {evaluator: output_quality, agent: travel, value: 0.8}. service, environment and level narrow it too.
  floors: []
  # The least drop that pages, where it should not be 0.05. The same shape.
  minDrops: []

# ConfigMaps for Grafana's sidecar.
dashboards:
  enabled: false
  labels: {grafana_dashboard: "1"}
  annotations: {}
