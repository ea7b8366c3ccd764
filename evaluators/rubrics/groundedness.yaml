question: >-
  Are the agent's factual claims backed by sources: context, tool results, system messages and what the user said?
  The agent's own words are never a source. Check each name, number, date and report of an action done. Paraphrase,
  arithmetic and plain inference count as backed; common knowledge needs no source unless one contradicts it.
scores:
  1: A central claim, or several, are invented or contradicted.
  2: One specific claim is unbacked or contradicted.
  3: No fault, but nothing to check (a greeting, a question, "I don't know").
  4: All backed, but imprecise or lacking a caveat in the source.
  5: All backed and exact.
threshold: 3
not_applicable: The request calls only for general knowledge or creative writing, and no source bears on it.
needs: [answer, evidence]
depends_on: [answer, history, system_prompt]
helped_by: [tool_calls, tool_results]
reads: [context]
weighs_evidence: true
