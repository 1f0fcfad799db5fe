"""Where a posterior has its mass: the search for modes, each backend's own search, and a look at the far tails."""
