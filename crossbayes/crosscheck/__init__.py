"""The cross-check, at four levels: density, sampler, posterior and evidence."""
