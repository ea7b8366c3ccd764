"""Sample agents for `spanjudge demo`. Their models are scripts; their telemetry is real."""
