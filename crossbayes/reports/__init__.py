"""Results as people read them: on the terminal, as plots, and as a page."""
