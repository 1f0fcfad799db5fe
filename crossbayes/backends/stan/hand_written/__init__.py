"""Stan programs that people wrote themselves."""
