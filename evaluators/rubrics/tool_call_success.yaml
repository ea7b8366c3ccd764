question: >-
  Did every tool run without technical failure? Read only the results. An empty result, a valid "no" (nothing found,
  out of stock), a person's denial and data that merely mentions errors are not failures.
scores:
  0: A result shows an exception, time-out, error status or corrupt output, even if a retry then worked.
  1: No result shows one.
threshold: 1
needs: [tool_results]
depends_on: [tool_calls]
helped_by: [tool_results]
decided: {failed_tool_call: 0}
