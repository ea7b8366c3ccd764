question: >-
  How directly does the answer bear on what the user asked? Weigh its focus and substance, not its truth or style. A
  needed question, or a rightful refusal that says why, scores 4.
scores:
  1: About something else.
  2: On the topic but of no use, such as an evasion or a bare error notice.
  3: Answers in part, or buries the answer in unrelated matter.
  4: Answers what was asked.
  5: Answers it and adds insight that helps with this very request.
threshold: 3
needs: [request, answer]
depends_on: [user_message, answer]
