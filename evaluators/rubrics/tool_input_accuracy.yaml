question: >-
  Is every argument of every call right? Each value must come from the user, a system message, an earlier result or a
  documented default, or follow plainly from them, and must fit the tool's definition in type, format and meaning.
  Free text, such as a search query, need only be faithful. Ignore the choice of tool.
scores:
  0: A value is invented, guessed, a dummy, miscopied, malformed or undeclared, or a constraint the user set is dropped.
  1: Every argument is right, or none was needed.
threshold: 1
needs: [tool_calls]
depends_on: [user_message, tool_calls, tool_arguments, history, system_prompt]
helped_by: [tool_results]
reads: [tool_definitions]
decided: {invalid_arguments: 0}
weighs_evidence: true
