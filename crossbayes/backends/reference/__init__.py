"""The reference: the model in NumPy and SciPy. It may not import the passes, so that it can catch their faults."""
