# `promtool test rules` on this file. Every alert has a case in which it fires and one in which it stays quiet.
rule_files:
  - ../../helm/spanjudge/files/rules.yaml
  - ../../deploy/floors.yaml
evaluation_interval: 1m
group_eval_order: [spanjudge.settings, spanjudge.quality, spanjudge.pipeline]

tests:
  - name: A drop from 90% to 60% is one alert, names its component, and ends with the drop
    interval: 1m
    input_series:
      - series: 'spanjudge_evaluations_total{service="shop", agent="a \"b\" & c", environment="prod", evaluator="quality", level="turn", sample="random", result="pass"}'
        values: 0+18x40 732+12x20 990+18x40
      - series: 'spanjudge_evaluations_total{service="shop", agent="a \"b\" & c", environment="prod", evaluator="quality", level="turn", sample="random", result="fail"}'
        values: 0+2x40 88+8x20 250+2x40
      - series: 'spanjudge_evaluations_total{service="shop", agent="a \"b\" & c", environment="prod", evaluator="quality.grounded", level="turn", sample="random", result="pass"}'
        values: 0+20x40 814+14x20
      - series: 'spanjudge_evaluations_total{service="shop", agent="a \"b\" & c", environment="prod", evaluator="quality.grounded", level="turn", sample="random", result="fail"}'
        values: 0+0x40 6+6x20
      - series: 'spanjudge_evaluations_total{service="shop", agent="a \"b\" & c", environment="prod", evaluator="quality.fluent", level="turn", sample="random", result="pass"}'
        values: 0+18x60
      - series: 'spanjudge_evaluations_total{service="shop", agent="a \"b\" & c", environment="prod", evaluator="quality.fluent", level="turn", sample="random", result="fail"}'
        values: 0+2x60
      - series: 'spanjudge_evaluator_info{evaluator="quality", criterion="quality", kind="criterion", version="a"}'
        values: 1x102
      - series: 'spanjudge_evaluator_info{evaluator="quality.grounded", criterion="quality", kind="component", version="a"}'
        values: 1x102
      - series: 'spanjudge_evaluator_info{evaluator="quality.fluent", criterion="quality", kind="component", version="a"}'
        values: 1x102
    alert_rule_test:
      - {eval_time: 40m, alertname: AgentPassRateDropped, exp_alerts: []}
      - eval_time: 45m
        alertname: AgentPassRateDropped
        exp_alerts:
          - exp_labels: {severity: critical, service: shop, environment: prod, agent: 'a "b" & c', evaluator: quality, level: turn}
            exp_annotations:
              runbook_url: http://localhost:9464/runbook#agentpassratedropped
              turns_url: http://localhost:9464/turns?service=shop&environment=prod&agent=a+%22b%22+%26+c&evaluator=quality&result=fail&since=1h
              summary: The pass rate of quality of a "b" & c has dropped.
              description: 60% of 100 verdicts passed in the last 5m, against a baseline of 90%.
              components: quality.grounded
              changes_url: http://localhost:9464/changes?service=shop&environment=prod&agent=a+%22b%22+%26+c&evaluator=quality
      - {eval_time: 95m, alertname: AgentPassRateDropped, exp_alerts: []}
    promql_expr_test:
      - eval_time: 65m
        expr: count(ALERTS{alertname="AgentPassRateDropped", alertstate="firing"})
        exp_samples: [{value: 1}]

  - name: Replicas add up, though one restarts and another is replaced
    interval: 1m
    input_series:
      - series: 'spanjudge_evaluations_total{service="shop", agent="travel", evaluator="quality", level="turn", sample="random", result="pass", instance="a"}'
        values: 0+9x20 0+9x19 177+6x10
      - series: 'spanjudge_evaluations_total{service="shop", agent="travel", evaluator="quality", level="turn", sample="random", result="fail", instance="a"}'
        values: 0+1x20 0+1x19 23+4x10
      - series: 'spanjudge_evaluations_total{service="shop", agent="travel", evaluator="quality", level="turn", sample="random", result="pass", instance="b"}'
        values: 0+9x30 stale
      - series: 'spanjudge_evaluations_total{service="shop", agent="travel", evaluator="quality", level="turn", sample="random", result="fail", instance="b"}'
        values: 0+1x30 stale
      - series: 'spanjudge_evaluations_total{service="shop", agent="travel", evaluator="quality", level="turn", sample="random", result="pass", instance="c"}'
        values: _x30 0+9x10 96+6x10
      - series: 'spanjudge_evaluations_total{service="shop", agent="travel", evaluator="quality", level="turn", sample="random", result="fail", instance="c"}'
        values: _x30 0+1x10 14+4x10
    alert_rule_test:
      - {eval_time: 40m, alertname: AgentPassRateDropped, exp_alerts: []}
    promql_expr_test:
      - eval_time: 45m
        expr: sum(spanjudge:verdicts{window="5m"})
        exp_samples: [{value: 100}]
      - eval_time: 45m
        expr: count(ALERTS{alertname="AgentPassRateDropped", alertstate="firing"})
        exp_samples: [{value: 1}]

  - name: Late and targeted failures, errors and results that do not apply are in no pass rate
    interval: 1m
    input_series:
      - series: 'spanjudge_evaluations_total{service="shop", agent="travel", evaluator="quality", level="turn", sample="random", result="pass"}'
        values: 0+18x60
      - series: 'spanjudge_evaluations_total{service="shop", agent="travel", evaluator="quality", level="turn", sample="random", result="fail"}'
        values: 0+2x60
      - series: 'spanjudge_evaluations_total{service="shop", agent="travel", evaluator="quality", level="turn", sample="late", result="fail"}'
        values: 0x40 50+50x20
      - series: 'spanjudge_evaluations_total{service="shop", agent="travel", evaluator="quality", level="turn", sample="targeted", result="fail"}'
        values: 0x40 50+50x20
      - series: 'spanjudge_evaluations_total{service="shop", agent="travel", evaluator="quality", level="turn", sample="random", result="error"}'
        values: 0x40 50+50x20
      - series: 'spanjudge_evaluations_total{service="shop", agent="travel", evaluator="quality", level="turn", sample="random", result="not_applicable"}'
        values: 0x40 50+50x20
    promql_expr_test:
      - eval_time: 60m
        expr: count(max_over_time(ALERTS{alertname=~"AgentPassRate.+"}[60m])) or vector(0)
        exp_samples: [{value: 0}]

  - name: A sure drop of 3 points is too small
    interval: 1m
    input_series:
      - series: 'spanjudge_evaluations_total{service="shop", agent="travel", evaluator="quality", level="turn", sample="random", result="pass"}'
        values: 0+9900x40 405600+9600x20
      - series: 'spanjudge_evaluations_total{service="shop", agent="travel", evaluator="quality", level="turn", sample="random", result="fail"}'
        values: 0+100x40 4400+400x20
    promql_expr_test:
      - eval_time: 60m
        expr: count(max_over_time(ALERTS{alertname=~"AgentPassRate.+"}[60m])) or vector(0)
        exp_samples: [{value: 0}]

  - name: The least drop can be raised
    interval: 1m
    input_series:
      - series: 'spanjudge_evaluations_total{service="shop", agent="travel", evaluator="quality", level="turn", sample="random", result="pass"}'
        values: 0+18x40 732+12x20 990+18x40
      - series: 'spanjudge_evaluations_total{service="shop", agent="travel", evaluator="quality", level="turn", sample="random", result="fail"}'
        values: 0+2x40 88+8x20 250+2x40
      - series: 'spanjudge:pass_rate_min_drop{service="shop", agent="travel", evaluator="quality", level="turn"}'
        values: 0.4x60
    promql_expr_test:
      - eval_time: 60m
        expr: count(max_over_time(ALERTS{alertname=~"AgentPassRate.+"}[60m])) or vector(0)
        exp_samples: [{value: 0}]

  - name: One conversation that fails 30 times is no incident
    interval: 1m
    input_series:
      - series: 'spanjudge_evaluations_total{service="shop", agent="travel", evaluator="quality", level="turn", sample="random", result="pass"}'
        values: 0+2x60
      - series: 'spanjudge_evaluations_total{service="shop", agent="travel", evaluator="quality", level="turn", sample="random", result="fail"}'
        values: 0x40 3+3x9 30x10
      - series: 'spanjudge_verdict_pairs_total{service="shop", agent="travel", evaluator="quality", level="turn", pair="fail_fail"}'
        values: 0x40 3 15 36 66 105 153 210 276 351 435x11
      - series: 'spanjudge_verdict_pairs_total{service="shop", agent="travel", evaluator="quality", level="turn", pair="pass_fail"}'
        values: 0x60
      - series: 'spanjudge_verdict_pairs_total{service="shop", agent="travel", evaluator="quality", level="turn", pair="pass_pass"}'
        values: 0x60
    promql_expr_test:
      - eval_time: 60m
        expr: count(max_over_time(ALERTS{alertname=~"AgentPassRate.+"}[60m])) or vector(0)
        exp_samples: [{value: 0}]

  - name: As many failures in separate conversations are
    interval: 1m
    input_series:
      - series: 'spanjudge_evaluations_total{service="shop", agent="travel", evaluator="quality", level="turn", sample="random", result="pass"}'
        values: 0+2x60
      - series: 'spanjudge_evaluations_total{service="shop", agent="travel", evaluator="quality", level="turn", sample="random", result="fail"}'
        values: 0x40 3+3x9 30x10
      - series: 'spanjudge_verdict_pairs_total{service="shop", agent="travel", evaluator="quality", level="turn", pair="fail_fail"}'
        values: 0x60
      - series: 'spanjudge_verdict_pairs_total{service="shop", agent="travel", evaluator="quality", level="turn", pair="pass_fail"}'
        values: 0x60
      - series: 'spanjudge_verdict_pairs_total{service="shop", agent="travel", evaluator="quality", level="turn", pair="pass_pass"}'
        values: 0x60
    promql_expr_test:
      - eval_time: 45m
        expr: count(ALERTS{alertname="AgentPassRateDropped", alertstate="firing"})
        exp_samples: [{value: 1}]

  - name: A sub-agent does not page
    interval: 1m
    input_series:
      - series: 'spanjudge_evaluations_total{service="shop", agent="travel", evaluator="quality", level="sub_agent", sample="random", result="pass"}'
        values: 0+18x40 732+12x20 990+18x40
      - series: 'spanjudge_evaluations_total{service="shop", agent="travel", evaluator="quality", level="sub_agent", sample="random", result="fail"}'
        values: 0+2x40 88+8x20 250+2x40
    promql_expr_test:
      - eval_time: 60m
        expr: count(max_over_time(ALERTS{alertname=~"AgentPassRate.+"}[60m])) or vector(0)
        exp_samples: [{value: 0}]

  - name: A harsher judge is no drop, and gets a baseline of its own
    interval: 1m
    input_series:
      - series: 'spanjudge_evaluations_total{service="shop", agent="travel", evaluator="quality", level="turn", sample="random", result="pass"}'
        values: 0+18x40 0+12x39 469+1x10
      - series: 'spanjudge_evaluations_total{service="shop", agent="travel", evaluator="quality", level="turn", sample="random", result="fail"}'
        values: 0+2x40 0+8x39 331+19x10
      - series: 'spanjudge_evaluator_info{evaluator="quality", criterion="quality", kind="criterion", version="a"}'
        values: 1x40 stale
      - series: 'spanjudge_evaluator_info{evaluator="quality", criterion="quality", kind="criterion", version="b"}'
        values: _x41 1x50
    promql_expr_test:
      - eval_time: 80m
        expr: count(max_over_time(ALERTS{alertname=~"AgentPassRate.+"}[80m])) or vector(0)
        exp_samples: [{value: 0}]
      - eval_time: 86m
        expr: count(ALERTS{alertname="AgentPassRateDropped", alertstate="firing"})
        exp_samples: [{value: 1}]

  - name: Nor is a rolling update to it, or the way back
    interval: 1m
    input_series:
      - series: 'spanjudge_evaluations_total{service="shop", agent="travel", evaluator="quality", level="turn", sample="random", result="pass", instance="old"}'
        values: 0+18x80
      - series: 'spanjudge_evaluations_total{service="shop", agent="travel", evaluator="quality", level="turn", sample="random", result="fail", instance="old"}'
        values: 0+2x80
      - series: 'spanjudge_evaluations_total{service="shop", agent="travel", evaluator="quality", level="turn", sample="random", result="pass", instance="new"}'
        values: _x40 0+10x14 stale
      - series: 'spanjudge_evaluations_total{service="shop", agent="travel", evaluator="quality", level="turn", sample="random", result="fail", instance="new"}'
        values: _x40 0+90x14 stale
      - series: 'spanjudge_evaluator_info{evaluator="quality", criterion="quality", kind="criterion", version="a", instance="old"}'
        values: 1x80
      - series: 'spanjudge_evaluator_info{evaluator="quality", criterion="quality", kind="criterion", version="b", instance="new"}'
        values: _x40 1x14 stale
    promql_expr_test:
      - eval_time: 80m
        expr: count(max_over_time(ALERTS{alertname=~"AgentPassRate.+"}[80m])) or vector(0)
        exp_samples: [{value: 0}]

  - name: A floor needs no baseline, and ends when the pass rate is surely over it
    interval: 1m
    input_series:
      - series: 'spanjudge_evaluations_total{service="shop", agent="travel", evaluator="answered", level="turn", sample="all", result="pass"}'
        values: 0+10x20 220+20x20
      - series: 'spanjudge_evaluations_total{service="shop", agent="travel", evaluator="answered", level="turn", sample="all", result="fail"}'
        values: 0+10x20 200x20
    alert_rule_test:
      - eval_time: 5m
        alertname: AgentPassRateUnderFloor
        exp_alerts:
          - exp_labels: {severity: critical, service: shop, agent: travel, evaluator: answered, level: turn}
            exp_annotations:
              runbook_url: http://localhost:9464/runbook#agentpassrateunderfloor
              turns_url: http://localhost:9464/turns?service=shop&environment=&agent=travel&evaluator=answered&result=fail&since=1h
              summary: The pass rate of answered of travel is under its floor.
              description: 50% of 100 verdicts passed in the last 5m, against a floor of 80%.
              components: ''
              changes_url: http://localhost:9464/changes?service=shop&environment=&agent=travel&evaluator=answered
      - {eval_time: 20m, alertname: AgentPassRateDropped, exp_alerts: []}
      - {eval_time: 27m, alertname: AgentPassRateUnderFloor, exp_alerts: []}

  - name: Six verdicts under the floor are not sure
    interval: 1m
    input_series:
      - series: 'spanjudge_evaluations_total{service="shop", agent="travel", evaluator="answered", level="turn", sample="all", result="pass"}'
        values: 0 1 2 3x10
      - series: 'spanjudge_evaluations_total{service="shop", agent="travel", evaluator="answered", level="turn", sample="all", result="fail"}'
        values: 0 1 2 3x10
    alert_rule_test:
      - {eval_time: 10m, alertname: AgentPassRateUnderFloor, exp_alerts: []}

  - name: An agent falls silent
    interval: 1m
    input_series:
      - series: 'spanjudge_turns_total{service="shop", agent="travel"}'
        values: 0+10x10 stale
    alert_rule_test:
      - {eval_time: 30m, alertname: AgentTurnsMissing, exp_alerts: []}
      - eval_time: 45m
        alertname: AgentTurnsMissing
        exp_alerts:
          - exp_labels: {severity: warning, service: shop, agent: travel}
            exp_annotations:
              runbook_url: http://localhost:9464/runbook#agentturnsmissing
              turns_url: http://localhost:9464/turns?service=shop&environment=&agent=travel&since=24h
              summary: No turns have arrived from travel for 30 minutes.

  - name: An agent with a few turns an hour is often silent
    interval: 1m
    input_series:
      - series: 'spanjudge_turns_total{service="shop", agent="travel"}'
        values: 0+1x5 5x60
    alert_rule_test:
      - {eval_time: 60m, alertname: AgentTurnsMissing, exp_alerts: []}

  - name: An agent that was as quiet yesterday keeps office hours
    interval: 1m
    input_series:
      - series: 'spanjudge_turns_total{service="shop", agent="travel"}'
        values: 0+10x10 100x1429 100+10x10 200x60
    alert_rule_test:
      - {eval_time: 25h, alertname: AgentTurnsMissing, exp_alerts: []}

  - name: No agent has ever sent a turn
    interval: 1m
    input_series:
      - series: 'spanjudge_spans_received_total'
        values: 0+5x40
    alert_rule_test:
      - {eval_time: 20m, alertname: AgentTurnsMissing, exp_alerts: []}
    promql_expr_test:
      - eval_time: 35m
        expr: count(ALERTS{alertname="AgentTurnsMissing", alertstate="firing"})
        exp_samples: [{value: 1}]

  - name: Checks pass, but the judge has nothing to read
    interval: 1m
    input_series:
      - series: 'spanjudge_turns_total{service="shop", agent="travel"}'
        values: 0+10x20
      - series: 'spanjudge_evaluations_total{service="shop", agent="travel", evaluator="answered", level="turn", sample="all", result="pass"}'
        values: 0+10x20
      - series: 'spanjudge_evaluations_total{service="shop", agent="travel", evaluator="quality", level="turn", sample="random", result="not_applicable"}'
        values: 0+10x20
    alert_rule_test:
      - eval_time: 15m
        alertname: AgentTurnsNotScored
        exp_alerts:
          - exp_labels: {severity: warning, service: shop, agent: travel}
            exp_annotations:
              runbook_url: http://localhost:9464/runbook#agentturnsnotscored
              turns_url: http://localhost:9464/turns?service=shop&environment=&agent=travel&since=1h
              summary: Turns of travel arrive, but have not been scored for 30 minutes.

  - name: No verdict at all
    interval: 1m
    input_series:
      - series: 'spanjudge_turns_total{service="shop", agent="travel"}'
        values: 0+10x20
    promql_expr_test:
      - eval_time: 15m
        expr: count(ALERTS{alertname="AgentTurnsNotScored", alertstate="firing"})
        exp_samples: [{value: 1}]

  - name: The judge's verdicts stop
    interval: 1m
    input_series:
      - series: 'spanjudge_turns_total{service="shop", agent="travel"}'
        values: 0+10x70
      - series: 'spanjudge_evaluations_total{service="shop", agent="travel", evaluator="answered", level="turn", sample="all", result="pass"}'
        values: 0+10x70
      - series: 'spanjudge_evaluations_total{service="shop", agent="travel", evaluator="quality", level="turn", sample="random", result="pass"}'
        values: 0+5x30 150x40
    alert_rule_test:
      - {eval_time: 55m, alertname: AgentTurnsNotScored, exp_alerts: []}
    promql_expr_test:
      - eval_time: 70m
        expr: count(ALERTS{alertname="AgentTurnsNotScored", alertstate="firing"})
        exp_samples: [{value: 1}]

  - name: Checks alone are enough where no judge is set
    interval: 1m
    input_series:
      - series: 'spanjudge_turns_total{service="shop", agent="travel"}'
        values: 0+10x60
      - series: 'spanjudge_evaluations_total{service="shop", agent="travel", evaluator="answered", level="turn", sample="all", result="pass"}'
        values: 0+10x60
    alert_rule_test:
      - {eval_time: 60m, alertname: AgentTurnsNotScored, exp_alerts: []}

  - name: The store is away, then the scrapes stop
    interval: 1m
    input_series:
      - series: 'spanjudge_spans_received_total'
        values: 0x30 stale
      - series: 'spanjudge_store_up{instance="a"}'
        values: 0x20 1x9 stale
      - series: 'spanjudge_store_up{instance="b"}'
        values: 1x10 0x19 stale
    alert_rule_test:
      - {eval_time: 10m, alertname: SpanjudgeDown, exp_alerts: []}
      - eval_time: 18m
        alertname: SpanjudgeDown
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              runbook_url: http://localhost:9464/runbook#spanjudgedown
              turns_url: http://localhost:9464/turns?since=1h
              summary: No replica of spanjudge is being scraped, or none reaches the store.
      - {eval_time: 25m, alertname: SpanjudgeDown, exp_alerts: []}
    promql_expr_test:
      - eval_time: 40m
        expr: count(ALERTS{alertname="SpanjudgeDown", alertstate="firing"})
        exp_samples: [{value: 1}]

  - name: Senders lack the token
    interval: 1m
    input_series:
      - series: 'spanjudge_requests_total{signal="traces", outcome="accepted"}'
        values: 0+30x20
      - series: 'spanjudge_requests_total{signal="traces", outcome="unauthenticated"}'
        values: 0+10x20
    alert_rule_test:
      - eval_time: 20m
        alertname: SpanjudgeRequestsRefused
        exp_alerts:
          - exp_labels: {severity: warning, outcome: unauthenticated}
            exp_annotations:
              runbook_url: http://localhost:9464/runbook#spanjudgerequestsrefused
              turns_url: http://localhost:9464/turns?since=1h
              summary: 25% of OTLP requests are refused as unauthenticated.

  - name: A few refusals
    interval: 1m
    input_series:
      - series: 'spanjudge_requests_total{signal="traces", outcome="accepted"}'
        values: 0+100x20
      - series: 'spanjudge_requests_total{signal="traces", outcome="overloaded"}'
        values: 0+1x20
      - series: 'spanjudge_requests_total{signal="metrics", outcome="unsupported"}'
        values: 0+50x20
    alert_rule_test:
      - {eval_time: 20m, alertname: SpanjudgeRequestsRefused, exp_alerts: []}

  - name: Half of the judge's calls fail
    interval: 1m
    input_series:
      - series: 'spanjudge_judge_calls_total{outcome="ok"}'
        values: 0+2x20
      - series: 'spanjudge_judge_calls_total{outcome="invalid"}'
        values: 0+1x20
      - series: 'spanjudge_judge_calls_total{outcome="unavailable"}'
        values: 0+1x20
    alert_rule_test:
      - eval_time: 20m
        alertname: SpanjudgeJudgeErrors
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              runbook_url: http://localhost:9464/runbook#spanjudgejudgeerrors
              turns_url: http://localhost:9464/turns?result=error&since=1h
              summary: 50% of the judge's work ends without a verdict.

  - name: The judge answers, but leaves dimensions out
    interval: 1m
    input_series:
      - series: 'spanjudge_judge_calls_total{outcome="ok"}'
        values: 0+20x20
      - series: 'spanjudge_evaluations_total{service="shop", agent="travel", evaluator="quality", level="turn", sample="random", result="pass"}'
        values: 0+10x20
      - series: 'spanjudge_evaluations_total{service="shop", agent="travel", evaluator="quality", level="turn", sample="random", result="error"}'
        values: 0+10x20
    promql_expr_test:
      - eval_time: 20m
        expr: count(ALERTS{alertname="SpanjudgeJudgeErrors", alertstate="firing"})
        exp_samples: [{value: 1}]

  - name: A few of the judge's calls fail
    interval: 1m
    input_series:
      - series: 'spanjudge_judge_calls_total{outcome="ok"}'
        values: 0+20x20
      - series: 'spanjudge_judge_calls_total{outcome="unavailable"}'
        values: 0+1x20
    alert_rule_test:
      - {eval_time: 20m, alertname: SpanjudgeJudgeErrors, exp_alerts: []}

  - name: The judge's queue falls behind
    interval: 1m
    input_series:
      - series: 'spanjudge_backlog_age_seconds{queue="judge"}'
        values: 0+60x20
      - series: 'spanjudge_backlog_age_seconds{queue="assembly"}'
        values: 2x20
    alert_rule_test:
      - {eval_time: 8m, alertname: SpanjudgeBacklogOld, exp_alerts: []}
      - eval_time: 15m
        alertname: SpanjudgeBacklogOld
        exp_alerts:
          - exp_labels: {severity: warning, queue: judge}
            exp_annotations:
              runbook_url: http://localhost:9464/runbook#spanjudgebacklogold
              turns_url: http://localhost:9464/turns?since=1h
              summary: The judge queue is 15m 0s behind.

  - name: The budget cuts the sample
    interval: 1m
    input_series:
      - series: 'spanjudge_sampling_rate{kind="configured"}'
        values: 0.5x80
      - series: 'spanjudge_sampling_rate{kind="effective"}'
        values: 0.4x40 0.1x40
    alert_rule_test:
      - {eval_time: 40m, alertname: SpanjudgeBudgetSqueezesSample, exp_alerts: []}
      - eval_time: 75m
        alertname: SpanjudgeBudgetSqueezesSample
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              runbook_url: http://localhost:9464/runbook#spanjudgebudgetsqueezessample
              turns_url: http://localhost:9464/turns?since=1h
              summary: The token budget leaves 20% of the configured sample.

  - name: Forwarding fails while export works
    interval: 1m
    input_series:
      - series: 'spanjudge_exports_total{destination="export", outcome="sent"}'
        values: 0+50x20
      - series: 'spanjudge_exports_total{destination="export", outcome="failed"}'
        values: 0+1x20
      - series: 'spanjudge_exports_total{destination="forward", outcome="sent"}'
        values: 0x20
      - series: 'spanjudge_exports_total{destination="forward", outcome="failed"}'
        values: 0+2x20
    alert_rule_test:
      - {eval_time: 5m, alertname: SpanjudgeExportFailing, exp_alerts: []}
      - eval_time: 20m
        alertname: SpanjudgeExportFailing
        exp_alerts:
          - exp_labels: {severity: warning, destination: forward}
            exp_annotations:
              runbook_url: http://localhost:9464/runbook#spanjudgeexportfailing
              turns_url: http://localhost:9464/turns?since=1h
              summary: Deliveries to forward.endpoint fail or are dropped.

  - name: The outbox drops entries
    interval: 1m
    input_series:
      - series: 'spanjudge_exports_total{destination="export", outcome="sent"}'
        values: 0+50x20
      - series: 'spanjudge_exports_total{destination="export", outcome="dropped"}'
        values: 0 1x19
    promql_expr_test:
      - eval_time: 12m
        expr: count(ALERTS{alertname="SpanjudgeExportFailing", alertstate="firing"})
        exp_samples: [{value: 1}]
