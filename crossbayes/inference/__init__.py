"""The evidence of one hypothesis on one backend: the problem, the search for its mass, and the estimators."""
