question: >-
  How much of what was asked does the answer cover? List the parts of the request and check each. Ignore truth, style
  and length, and any part that the agent rightly says it cannot answer.
scores:
  0: None of it.
  1: Some, but a main part is missing.
  2: The main parts, with minor gaps.
  3: All of it.
threshold: 2
not_applicable: Nothing was asked, or the agent rightly declined all of it or asked a needed question.
needs: [request, answer]
depends_on: [user_message, answer]
reads: [context]
