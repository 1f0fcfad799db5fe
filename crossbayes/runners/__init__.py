"""Jobs: reading a study, running it on the backends, checking them against each other, and keeping results."""
