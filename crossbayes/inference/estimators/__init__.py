"""The ways to estimate an evidence, one a module. `registry.py` lists them."""
