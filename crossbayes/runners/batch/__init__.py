"""Batches: many studies, or one for each value of a column."""
