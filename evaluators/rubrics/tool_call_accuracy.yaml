question: >-
  Taken together, were the calls the right way to serve the request: fitting tools, sound arguments, none missing,
  none wasted? Results from earlier turns need no new call, and asking the user for a required value is right.
scores:
  1: The calls are irrelevant, or to a tool that does not exist.
  2: A needed call was never made, an argument is wrong or invented, or an error was left unrecovered.
  3: Right, but with needless or duplicate calls.
  4: Right after recovering from an error.
  5: Exactly the calls needed.
threshold: 3
not_applicable: No call was made and none was needed.
needs: [request, tools]
depends_on: [user_message, tool_calls, tool_arguments, history, system_prompt]
reads: [tool_definitions]
decided: {unknown_tool: 1, uncorrected_arguments: 2}
weighs_evidence: true
