"""Generates the chart's rules, dashboards and values schema: `python -m monitoring`. Not part of the wheel."""
