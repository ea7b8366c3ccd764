"""From stored spans to results: assemble, check, sample, judge."""
