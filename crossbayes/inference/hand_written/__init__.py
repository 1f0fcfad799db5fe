"""The evidence of models that people wrote and sampled themselves."""
