question: >-
  Of the facts in the context that the request calls for, how many does the answer convey? Ignore context that does
  not bear on the request, and claims from elsewhere.
scores:
  0: None.
  1: Some, but a key fact is left out.
  2: The key facts, with minor omissions.
  3: All of them.
threshold: 2
not_applicable: Nothing in the context bears on the request, or the agent rightly declined or asked a needed question.
needs: [request, answer]
depends_on: [user_message, answer]
inputs: [context]
