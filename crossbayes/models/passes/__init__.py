"""Pure functions that lower a checked hypothesis to the program that a backend runs."""
