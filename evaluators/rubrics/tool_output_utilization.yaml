question: >-
  Did the agent use tool results faithfully, in its text and in later calls? Compare each reused value with its
  source. Ignore the choice of tool, and tool failures that it reported honestly. Rounding and summary are fine.
scores:
  0: >-
    It changed a value, unit or entity, made up a result, passed off a failure as success, or ignored a result that
    the request depended on.
  1: Every use is faithful, and nothing essential was ignored.
threshold: 1
not_applicable: The agent has said and done nothing since the results.
needs: [tool_results]
depends_on: [answer, tool_calls, tool_results]
weighs_evidence: true
