"""Analyses beside a run: prior sensitivity, the evidence as rows accrue, and predictive checks."""
