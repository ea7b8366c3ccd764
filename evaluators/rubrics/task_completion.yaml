question: >-
  Did the user end up with all they asked for, in usable form? Weigh the outcome, not style or obedience. List the
  requests and check each. Where tool calls are recorded, an action is done only if a result confirms it with the right
  details; the agent's word and the user's thanks prove nothing.
scores:
  0: >-
    Something requested is missing, wrong, only promised or falsely reported done, even if a tool was to blame, or the
    agent made a change that the user did not want.
  1: >-
    All was delivered, or the agent did what it could and stopped for a needed question or confirmation, or rightly
    declined what is forbidden or beyond its tools.
threshold: 1
not_applicable: The user asked for nothing.
needs: [request, finished]
depends_on: [user_message, answer]
helped_by: [tool_calls, tool_results]
decided: {no_outcome: 0}
