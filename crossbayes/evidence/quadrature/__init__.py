"""Numerical integration without random numbers, for a few parameters."""
