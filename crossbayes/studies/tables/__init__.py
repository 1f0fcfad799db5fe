"""Reads tables of data as people save them, and picks out the variables that a model needs."""
