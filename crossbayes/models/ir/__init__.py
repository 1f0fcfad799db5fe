"""The typed forms of a model: as the checker leaves it, and as the program that a backend runs."""
