"""One module or package for each command, and what they share to run many tasks."""
