question: >-
  Did the agent choose the right tools among those on offer? Weigh the choice alone, not arguments or results. An
  extra but related call passes.
scores:
  0: >-
    It called a tool unrelated or unsuited to the request, or did without an essential one that it could have called
    by now and had not used earlier.
  1: Every tool chosen fits, and no essential one was left out.
threshold: 1
not_applicable: No call was made and none was needed.
needs: [request, tools]
depends_on: [user_message, tool_calls, history]
reads: [tool_definitions]
decided: {unknown_tool: 0}
