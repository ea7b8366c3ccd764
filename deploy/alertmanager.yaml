# One incident is one page: all of an agent's alerts share a notification. Give the two receivers your integrations.
route:
  receiver: ticket
  group_by: [alertname, service, environment, agent]
  routes:
    - matchers: ['severity="critical"']
      receiver: page
      group_by: [service, environment, agent]
      # The rules have already waited for evidence.
      group_wait: 10s
      group_interval: 10m
      repeat_interval: 12h

inhibit_rules:
  - source_matchers: ['alertname="AgentPassRateDropped"']
    target_matchers: ['alertname="AgentPassRateUnderFloor"']
    equal: [service, environment, agent, evaluator, level]
  - source_matchers: ['alertname="SpanjudgeDown"']
    target_matchers: ['severity="warning"', 'alertname=~"AgentTurns.+|Spanjudge.+"']
  - source_matchers: ['alertname="SpanjudgeJudgeErrors"']
    target_matchers: ['alertname="AgentTurnsNotScored"']
  - source_matchers: ['alertname="SpanjudgeJudgeErrors"']
    target_matchers: ['alertname="SpanjudgeBacklogOld"', 'queue="judge"']
  - source_matchers: ['alertname="SpanjudgeExportFailing"']
    target_matchers: ['alertname="SpanjudgeBacklogOld"', 'queue=~"export|forward"']

receivers:
  - name: page
  - name: ticket
