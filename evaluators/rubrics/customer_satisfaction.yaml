question: >-
  How would a typical user feel afterwards? Weigh helpfulness, completeness, clarity, tone, whether the matter was
  resolved, and the effort it cost them, such as repeating themselves. Go only by what the user could see. Their
  reactions are evidence, but polite thanks prove nothing. A needed question, or a courteous and explained refusal of
  what cannot be done, scores at least 3.
scores:
  1: "Very unhappy: ignored, misled or treated rudely."
  2: "Unhappy: the need is unmet, or they rejected an unhelpful answer and the agent never recovered."
  3: "Neutral: partly helped, or helped after needless effort."
  4: "Happy: helped, with small friction."
  5: "Very happy: fully helped, promptly and pleasantly."
threshold: 3
needs: [request, answer]
depends_on: [user_message, answer]
