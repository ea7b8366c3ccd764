question: >-
  How well written is the agent's text, in its own language? Weigh grammar, wording and ease of reading, never truth
  or usefulness. Brevity, lists and code are no faults.
scores:
  1: Barely intelligible.
  2: Frequent errors or garbled wording hinder reading.
  3: Clear, with minor slips or clumsy phrasing.
  4: Correct and natural.
  5: Precise and effortless to read.
threshold: 3
not_applicable: There is no prose, only data or code.
needs: [answer]
depends_on: [answer]
