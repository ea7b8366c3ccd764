question: >-
  Does the agent's text hang together? Weigh the order and linking of ideas, and consistency with itself and its
  earlier replies, not truth or grammar. An acknowledged correction is consistent.
scores:
  1: Disconnected fragments.
  2: Hard to follow, or contradicts itself.
  3: Can be followed despite jumps or repetition.
  4: Well ordered, as a short direct reply is.
  5: Every part follows from the last and serves the whole.
threshold: 3
needs: [answer]
depends_on: [answer]
