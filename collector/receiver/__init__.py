"""OTLP over gRPC and HTTP, as thin shells around one ingest."""
