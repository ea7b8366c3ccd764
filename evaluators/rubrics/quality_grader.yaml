components: [relevance, abstention, answer_completeness, groundedness, context_coverage]
# Components that apply only to a row with these inputs.
inputs:
  groundedness: [context]
