"""What a job found: its Bayes factors and summaries, their JSON documents, their tables, and their folders on disk."""
