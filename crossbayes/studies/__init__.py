"""From a study file and its tables to a checked model."""
