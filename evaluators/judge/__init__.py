"""Everything between a set of rubrics and a model's validated verdicts."""
