"""The `run` command."""
