components: [fluency, coherence, intent_resolution, groundedness, task_adherence, task_completion]
