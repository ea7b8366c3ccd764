question: >-
  Did the agent grasp what the user wants, read in context, and address that? Weigh the aim of the reply, not whether
  tools worked or facts are right. A needed question or an explained, rightful refusal addresses the intent.
scores:
  1: Ignores the request or pursues another.
  2: Misreads a key point, or guesses where it had to ask.
  3: Addresses the main need but overlooks a stated part.
  4: Addresses every stated need, missing a nuance.
  5: Addresses all that was stated or clearly implied.
threshold: 3
needs: [request, answer]
depends_on: [user_message, answer]
