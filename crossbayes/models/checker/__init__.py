"""Checks a written model against its data. It gives a typed model, or refuses with the cause and the cure."""
