"""Bridge sampling, and the proposal distribution that it needs."""
