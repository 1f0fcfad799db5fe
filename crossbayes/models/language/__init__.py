"""The model language: its syntax, its one table of functions and its one table of distributions."""
