apiVersion: v2
name: spanjudge
description: Online evaluation of AI agents. OpenTelemetry spans in, Prometheus metrics out.
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.25.0-0"
keywords: [opentelemetry, prometheus, evaluation, agents]
