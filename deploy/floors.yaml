# Floors under pass rates. Each rule multiplies a value by a selection of `spanjudge:evaluated`, and has a `setting`
# label of its own. Where two select the same series, the higher applies. See docs/alerts.md.
groups:
  - name: spanjudge.settings
    interval: 1m
    rules:
      - record: spanjudge:pass_rate_floor
        expr: 0.8 * spanjudge:evaluated{evaluator="answered"}
        labels: {setting: answered}
