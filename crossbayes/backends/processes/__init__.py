"""Runs each backend in a process of its own."""
