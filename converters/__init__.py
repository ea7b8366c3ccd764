"""Telemetry or dataset rows in, canonical turns out. No network, store or clock."""
